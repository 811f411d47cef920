import torch
from torch.nn import functional

from mmagri.models.necks.yolov4 import PyramidPooling


def test_chained_pooling_equals_the_published_windows():
    features = torch.randn(1, 2, 15, 20)
    expected = [functional.max_pool2d(features, size, 1, size // 2) for size in (1, 5, 9, 13)]
    assert torch.equal(PyramidPooling()(features), torch.cat(expected, dim=1))
