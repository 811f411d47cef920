import re
from pathlib import Path

import pytest
import torch
import yaml
from mmengine.registry import MODELS, DefaultScope

from mmagri.engine.allowed_types import check_stored_model
from mmagri.engine.config import is_semantic, job_of, preparation_of, read_config
from mmagri.engine.resolve import resolve_model

ROOT = Path(__file__).parents[1]
TRAINABLE = [
    *(path for path in ROOT.glob("configs/[a-z]*/*.py") if path.parent.name != "deploy"),
    *ROOT.glob("configs/_base_/models/fieldnet*.py"),
]


@pytest.mark.parametrize("path", sorted(TRAINABLE), ids=lambda path: path.stem)
def test_every_config_gives_a_model_that_its_checkpoint_may_name(path, capsys):
    config = read_config(path)
    resolve_model(config, 3, [(960, 704)])
    assert "Note" not in capsys.readouterr().err
    config.model = check_stored_model(config.to_dict()["model"])
    with DefaultScope.overwrite_default_scope(config.default_scope), torch.device("meta"):
        model = MODELS.build(config.model)
    sizes = {part.num_classes for part in model.modules() if hasattr(part, "num_classes")}
    assert 3 + is_semantic(config) in sizes
    assert sizes <= {0, 1, 3 + is_semantic(config)}  # an RPN has one class, and a frozen encoder none
    assert len(preparation_of(config).mean) == 3
    job_of(config)


@pytest.mark.parametrize(
    ("sizes", "long_side"),
    [([(512, 400)] * 2 + [(4000, 3000)], 512), ([(720, 960)], 640), ([(224, 224)], 320)],
)
def test_photos_are_seen_at_their_own_size_within_limits(sizes, long_side):
    config = read_config("mmagri::_base_/models/fieldnet.py")
    resolve_model(config, 1, sizes)
    assert config.preparation.long_side == config.preparation.short_side == long_side


def test_the_model_index_lists_every_config():
    index = yaml.safe_load((ROOT / "mmagri/.mim/model-index.yml").read_text())
    shipped = {path for path in TRAINABLE if "_base_" not in path.parts}
    assert {ROOT / model["Config"] for model in index["Models"]} == shipped
    assert {model["In Collection"] for model in index["Models"]} == {x["Name"] for x in index["Collections"]}


def test_the_docs_name_only_configs_that_exist():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("configs/**/*.md")]
    named = {
        name
        for page in pages
        for name in re.findall(
            r"[\w-]+_[\w-]+_[\w-]+\.py|fieldnet[\w-]*\.py|[\w-]+_dynamic\.py", page.read_text()
        )
    }
    assert named and named <= {
        path.name for folder in ("configs", "tests") for path in ROOT.glob(f"{folder}/**/*.py")
    }
