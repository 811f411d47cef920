"""The impurity and the spraying scenes."""

import cv2
import numpy as np
import pytest

from mmagri.data import load_data
from mmagri.geometry.spraying import Boom
from mmagri.masks import Mask
from mmagri.scoring.sprays import score_sprays
from mmagri.synth import impurity, spraying, write_scenes
from mmagri.synth.painting import Canvas, Light
from mmagri.synth.scatter import visible_labels
from mmagri.synth.trees import grow_tree, paint_tree

SIZE_WH = (320, 240)
both = pytest.mark.parametrize("module", [impurity, spraying], ids=["impurity", "spraying"])


@pytest.fixture(scope="module")
def scenes():
    return {x: [x.draw_scene(seed, SIZE_WH) for seed in range(24)] for x in (impurity, spraying)}


def labelled(scene):
    return Mask.union([label.mask() for label in scene.labels])


@both
def test_a_seed_fixes_the_scene(module, scenes):
    again = module.draw_scene(3, SIZE_WH)
    assert np.array_equal(again.image, scenes[module][3].image)
    assert again.labels == scenes[module][3].labels != scenes[module][4].labels


@both
@pytest.mark.parametrize("size_wh", [(405, 719), (900, 120), (33, 32)])
def test_any_frame_size(module, size_wh):
    scene = module.draw_scene(1, size_wh)
    assert (scene.image.shape, scene.image.dtype) == ((*size_wh[::-1], 3), np.uint8)
    assert scene.labels
    assert sum(label.mask().area for label in scene.labels) == labelled(scene).area


@both
def test_no_set_of_colours_finds_the_objects(module, scenes):
    """A table of 16x16x16 colours, fitted to these very scenes, bounds any threshold on them."""
    colours = np.concatenate([(x.image // 16).reshape(-1, 3) @ [256, 16, 1] for x in scenes[module]])
    truth = np.concatenate([labelled(x).to_full(SIZE_WH).ravel() for x in scenes[module]])
    hits, pixels = np.bincount(colours, truth), np.bincount(colours)
    order = np.argsort(-hits / np.maximum(pixels, 1))
    assert (2 * hits[order].cumsum() / (pixels[order].cumsum() + truth.sum())).max() < 0.6


def test_straw_touches_and_is_cut_by_grain(scenes):
    def parts(mask):
        return cv2.connectedComponents(mask.pixels.view(np.uint8))[0] - 1

    counts = [[parts(label.mask()) for label in scene.labels] for scene in scenes[impurity] if scene.labels]
    assert np.mean(np.concatenate(counts) > 1) > 0.3
    fused = [parts(labelled(scene)) for scene in scenes[impurity] if scene.labels]
    assert np.mean(np.array(fused) < [sum(each) for each in counts]) > 0.5


def test_orchards_hold_every_form_and_condition(scenes):
    assert {label.name for scene in scenes[spraying] for label in scene.labels} == set(spraying.CLASSES)
    assert {len(scene.labels) for scene in scenes[spraying]} == {1, 2, 3}
    tags = {tag for scene in scenes[spraying] for tag in scene.condition.split("+")}
    assert tags == {*spraying.LIGHTS, *spraying.BACKGROUNDS, spraying.CLOSE}


@pytest.mark.parametrize("seed", range(5))
def test_a_crown_is_all_that_was_painted_but_the_trunk(seed):
    rng = np.random.default_rng(seed)
    canvas = Canvas(np.zeros((240, 320, 3), np.uint8), Light(np.array([0, -1]), 0.5))
    tree = grow_tree(rng)
    paint_tree(rng, canvas, tree, (160, 230), 200, np.array([60, 160, 60]), owner=1)
    (label,) = visible_labels(canvas, [tree.form])
    painted, crown = canvas.image.any(axis=2), label.mask().to_full(SIZE_WH)
    assert painted[crown].all()
    assert np.abs(np.nonzero(painted & ~crown)[1] - 160).max() < 10


def test_the_default_boom_covers_labelled_orchards(tmp_path):
    write_scenes("spraying", tmp_path / "out", counts={"train": 4})
    samples = load_data(tmp_path / "out").splits["train"]
    figures = score_sprays(samples, [[]] * 4, spraying.CLASSES, Boom())
    assert figures["spray/covered_by_labels"] > 0.99
    assert figures["spray/saved_by_labels"] > 0.5
    assert any(f"spray/condition/{light}/covered" in figures for light in spraying.LIGHTS)
