import mmagri.models  # noqa: F401

# isort: split
import numpy as np
import torch
from mmdet.models.task_modules import AssignResult

from mmagri.models.task_modules.samplers import EvenIoUSampler


def test_every_call_draws_background_and_each_bin_alike():
    # As among real proposals, low overlaps are the commonest; the label itself comes last.
    overlaps = torch.tensor([0.0] * 300 + [0.05] * 300 + [0.25] * 30 + [0.4] * 20 + [0.49, 1.0])
    assigned = AssignResult(1, (overlaps >= 0.5).long(), overlaps, torch.zeros(len(overlaps)))
    sampler = EvenIoUSampler(num=64, pos_fraction=0.25)
    for _ in range(3):
        drawn = overlaps[sampler._sample_neg(assigned, 48)]
        assert np.histogram(drawn, [0, 0.01, 1 / 6, 1 / 3, 0.5, 1])[0].tolist() == [12, 12, 12, 12, 0]
