"""What OpenMMLab needs to run from plain wheels on today's PyTorch. Import this before mmdet or mmseg."""

from mmagri.upstream.configs import accept_package_prefixes
from mmagri.upstream.quiet import silence_known_warnings

silence_known_warnings()
accept_package_prefixes()
