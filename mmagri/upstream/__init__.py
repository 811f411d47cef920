"""What OpenMMLab needs to run from plain wheels on today's PyTorch. Import this before mmdet or mmseg."""

import warnings

from mmagri.upstream.configs import accept_package_prefixes

# Warnings that OpenMMLab raises about its own code, which a user can do nothing about.
# Each has the start of the message, and the module that the warning is attributed to.
_KNOWN = (
    ("pkg_resources is deprecated", r"mmengine\."),
    ("``MultiScaleDeformableAttention`` has been moved", r"mmcv\."),
    ("``build_loss`` would be deprecated", r"mmseg\."),
    ("`torch.cuda.amp.autocast", r"mmdet\."),
    ("torch.meshgrid: in an upcoming release", r"torch\.functional"),
)


def silence_known_warnings() -> None:
    for message, module in _KNOWN:
        warnings.filterwarnings("ignore", message=message, module=module)


silence_known_warnings()
accept_package_prefixes()
