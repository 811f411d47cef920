import pytest
import torch
from mmengine.registry import MODELS, DefaultScope

from mmagri.errors import InputError
from mmagri.models.necks.eca import ECAFPN

from mmdet.models import FPN  # isort: skip

SETTINGS = dict(in_channels=[8, 16, 24, 32], out_channels=4, num_outs=5)


def test_only_the_chosen_levels_are_gated():
    neck, plain = ECAFPN(eca_levels=(1, 2), **SETTINGS), FPN(**SETTINGS)
    plain.load_state_dict(neck.state_dict(), strict=False)
    for weight in neck.attention.parameters():
        weight.data.zero_()  # every gate is then a half
    levels = [torch.rand(1, channels, 16 >> i, 16 >> i) for i, channels in enumerate(SETTINGS["in_channels"])]
    torch.testing.assert_close(neck(levels), plain([levels[0], levels[1] / 2, levels[2] / 2, levels[3]]))


@pytest.mark.parametrize("scope", ["mmdet", "mmseg"])
def test_found_from_upstreams_scopes(scope):
    with DefaultScope.overwrite_default_scope(scope):
        assert type(MODELS.build(dict(type="ECAFPN", eca_levels=[0], _scope_=scope, **SETTINGS))) is ECAFPN


def test_level_out_of_range_is_refused():
    with pytest.raises(InputError, match="from 0 to 3"):
        ECAFPN(eca_levels=(3, 4), **SETTINGS)
