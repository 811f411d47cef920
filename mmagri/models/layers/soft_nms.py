"""Gaussian soft-NMS (Bodla et al., 2017), on any device and as an ONNX loop."""

import torch
from torch import Tensor


@torch.jit.script_if_tracing
def _scores_when_taken(boxes: Tensor, scores: Tensor, groups: Tensor, sigma: float, most: int) -> Tensor:
    """(N,), and 0 for a box that is not among the first `most` taken. No step waits for the device."""
    low, high = boxes[:, :2].t().contiguous(), boxes[:, 2:].t().contiguous()
    areas = (high[0] - low[0]) * (high[1] - low[1])
    nothing = torch.zeros_like(scores)
    taken, waiting = nothing, scores
    for _ in range(min(most, scores.size(0))):
        best = waiting.argmax(0, keepdim=True)
        taken = taken.scatter(0, best, taken.gather(0, best) + waiting.gather(0, best))
        shared_low = torch.max(low, low.index_select(1, best))
        sides = (torch.min(high, high.index_select(1, best)) - shared_low).clamp(min=0.0)
        shared = sides[0] * sides[1] * (groups == groups.gather(0, best)).float()
        iou = shared / (areas + areas.gather(0, best) - shared).clamp(min=1e-6)
        waiting = (waiting * (iou * iou / -sigma).exp()).scatter(0, best, nothing[:1])
    return taken


def soft_nms(boxes: Tensor, scores: Tensor, groups: Tensor, sigma: float, most: int) -> tuple[Tensor, Tensor]:
    """The indices of up to `most` of `boxes` (N, 4), best first, and their lowered scores.

    The best box is taken, the scores of the others in its group are multiplied by exp(-IoU^2 / sigma), and
    so on. A box that scores 0 is never taken.
    """
    taken = _scores_when_taken(boxes.float(), scores.float(), groups, float(sigma), most)
    lowered, order = taken.sort(descending=True)
    kept = (lowered > 0).nonzero()[:, 0]
    return order[kept], lowered[kept]
