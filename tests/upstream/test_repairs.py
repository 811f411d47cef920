import mmagri.registry  # noqa: F401

# isort: split
import pytest
import torch
from mmdet.datasets.transforms import TranslateX
from mmengine.runner import set_random_seed
from mmseg.models.losses import CrossEntropyLoss


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_class_weights_ignore_the_padding():
    logits, labels = torch.randn(1, 3, 2, 2), torch.tensor([[[0, 2], [1, 255]]])
    expected = torch.nn.functional.cross_entropy(logits, labels, torch.tensor([1.0, 2, 5]), ignore_index=255)
    found = CrossEntropyLoss(class_weight=[1.0, 2, 5])(logits, labels, ignore_index=255)
    torch.testing.assert_close(found, expected)


def test_a_shift_takes_any_size_up_to_its_limit():
    set_random_seed(0)
    step = TranslateX(max_mag=0.1)
    shifts = [abs(step._get_mag()) for _ in range(200)]
    assert {int(100 * shift) for shift in shifts} == set(range(10))
