"""The memory layout in which convolutions run fastest."""

import torch


def channels_last(images: torch.Tensor) -> torch.Tensor:
    """Later maps inherit the layout, so oneDNN and cuDNN need not reorder them. ONNX has no layouts."""
    return images if torch.jit.is_tracing() else images.contiguous(memory_format=torch.channels_last)
