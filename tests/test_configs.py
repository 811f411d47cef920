import re
from pathlib import Path

import pytest
import torch
from mmengine.registry import MODELS, DefaultScope

from mmagri.engine import configuring
from mmagri.upstream.allowed import check_stored_model

ROOT = Path(__file__).parents[1]
TRAINABLE = [*ROOT.glob("configs/pruning/*.py"), *ROOT.glob("configs/_base_/models/*.py")]


@pytest.mark.parametrize("path", sorted(TRAINABLE), ids=lambda path: path.stem)
def test_every_config_gives_a_model_that_its_checkpoint_may_name(path):
    config = configuring.read_config(path)
    configuring.fit_model_to_classes(config, 3)
    configuring.fit_size_to_photos(config, [(960, 704)])
    configuring.finish(config)
    config.model = check_stored_model(config.to_dict()["model"])
    with DefaultScope.overwrite_default_scope(config.default_scope), torch.device("meta"):
        model = MODELS.build(config.model)
    assert (model.head.sizes[1] if hasattr(model, "head") else model.roi_head.bbox_head.num_classes) == 3
    assert configuring.preparation_of(config).mean == pytest.approx((123.675, 116.28, 103.53))


@pytest.mark.parametrize(
    ("sizes", "long_side"), [([(512, 400)] * 2 + [(4000, 3000)], 512), ([(720, 960)], 640)]
)
def test_photos_are_seen_at_their_own_size_up_to_a_limit(sizes, long_side):
    config = configuring.read_config("mmagri::_base_/models/fieldnet.py")
    configuring.fit_size_to_photos(config, sizes)
    assert config.preparation.long_side == long_side


def test_the_docs_name_only_configs_that_exist():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("configs/**/*.md")]
    named = {
        name for page in pages for name in re.findall(r"(?:fieldnet|mask-rcnn)[\w-]*\.py", page.read_text())
    }
    assert named and named <= {path.name for path in ROOT.glob("configs/**/*.py")}
