import pytest
import torch
from mmengine.registry import MODELS, DefaultScope

import mmagri.models  # noqa: F401
from mmagri.errors import InputError
from mmagri.models.backbones.wide import filters_for

FIVE = ("rgb", "depth", "ir")
RESNET = dict(type="ResNet", depth=18, base_channels=8, stem_channels=8, frozen_stages=1, out_indices=(1,))
FOCUS = dict(type="CSPDarknet", deepen_factor=0.1, widen_factor=0.125)
TIMM = dict(type="TimmBackbone", name="mobilenetv2_035", frozen_stride=2)


def colour_and_wide(settings, **options):
    with DefaultScope.overwrite_default_scope("mmdet"):
        colour = MODELS.build(settings)
        wide = MODELS.build(dict(type="WideInput", backbone=settings, channels=FIVE, **options))
    wide.load_state_dict(colour.state_dict())
    colour.eval(), wide.eval()
    return colour, wide


@pytest.mark.parametrize("settings", [RESNET, FOCUS, TIMM], ids=lambda settings: settings["type"])
def test_it_starts_as_the_colour_model_and_learns_in_a_frozen_stem(settings):
    colour, wide = colour_and_wide(settings)
    image = torch.randn(2, 5, 64, 64)
    torch.testing.assert_close(wide(image)[0], colour(image[:, :3])[0], atol=1e-5, rtol=1e-4)
    wide.train()
    wide(image)[0].relu().sum().backward()
    (first,) = (part for part in wide.modules() if hasattr(part, "input_names"))
    assert first.weight.grad.unflatten(1, (-1, 5))[:, :, 3:].any()


def test_the_gaussian_start_draws_every_plane_at_the_old_size():
    torch.manual_seed(0)
    colour, wide = colour_and_wide(RESNET, start="gaussian")
    old, new = colour.conv1.weight.detach(), wide.conv1.weight.detach().clone()
    assert abs(torch.corrcoef(torch.stack([old.flatten(), new[:, :3].flatten()]))[0, 1]) < 0.1
    assert new[:, 3:].std().item() == pytest.approx(new[:, :3].std().item(), rel=0.15)
    assert new.norm().item() == pytest.approx(old.norm().item(), rel=0.1)
    wide.load_state_dict(wide.state_dict())
    assert torch.equal(wide.conv1.weight, new)


def test_filters_follow_their_channels_name():
    weight = torch.tensor([1.0, 2, 3, 4]).view(1, 4, 1, 1)
    assert filters_for(weight, ("rgb", "ir"), FIVE).flatten().tolist() == [1, 2, 3, 0, 4]
    assert filters_for(weight, ("rgb", "ir"), ("rgb", "depth")).flatten().tolist() == [1, 2, 3, 0]


def test_a_model_without_convolutions_is_refused():
    with pytest.raises(InputError, match="cannot take depth"):
        colour_and_wide(dict(type="ColourBackbone"))
