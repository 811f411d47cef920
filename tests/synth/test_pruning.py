import numpy as np
import pytest
from scipy import ndimage

from mmagri.synth.pruning import draw_scene

SIZE_WH = (640, 480)


@pytest.fixture(scope="module")
def scenes():
    return [draw_scene(seed) for seed in range(30)]


def pixels_of(scene, *names):
    masks = [label.mask().to_full(SIZE_WH) for label in scene.labels if label.name in names]
    return np.sum(masks, axis=0)


def test_a_seed_always_draws_the_same_scene(scenes):
    again = draw_scene(3)
    assert np.array_equal(again.image, scenes[3].image)
    assert again.labels == scenes[3].labels != scenes[4].labels


@pytest.mark.parametrize("size_wh", [(320, 240), (480, 640), (961, 703)])
def test_draws_at_the_size_asked(size_wh):
    scene = draw_scene(0, size_wh)
    assert (scene.image.shape, scene.image.dtype) == ((size_wh[1], size_wh[0], 3), np.uint8)
    assert {tuple(label.rle["size"]) for label in scene.labels} == {size_wh[::-1]}


def test_masks_are_visible_pixels_so_never_overlap(scenes):
    assert {pixels_of(scene, "main_stem", "lateral").max() for scene in scenes} == {1}
    assert {sum(label.name == "main_stem" for label in scene.labels) for scene in scenes} == {1, 2}


def test_junctions_lie_where_lateral_meets_stem_and_a_few_are_hidden(scenes):
    gaps = []
    for scene in scenes:
        to_stem = ndimage.distance_transform_edt(pixels_of(scene, "main_stem") == 0)
        for label in scene.labels:
            if label.junction_xy:
                x, y = np.round(label.junction_xy).astype(int)
                to_lateral = np.hypot(*(np.argwhere(label.mask().to_full(SIZE_WH)) - (y, x)).T).min()
                gaps.append(max(to_stem[y, x], to_lateral))
    assert len(gaps) > 100
    assert 0.01 < np.mean(np.array(gaps) > 3) < 0.15


def test_sunny_scenes_are_brighter(scenes):
    sunny, cloudy = ([s.image.mean() for s in scenes if s.condition == tag] for tag in ("sunny", "cloudy"))
    assert np.mean(sunny) > 1.2 * np.mean(cloudy)


def test_no_colour_threshold_finds_the_branches(scenes):
    """Even the best set of colour cells, fitted to the answer, which bounds any threshold on those cells."""
    cells = np.concatenate([(scene.image // 8).reshape(-1, 3) @ [1024, 32, 1] for scene in scenes])
    on_branch = np.concatenate([pixels_of(scene, "main_stem", "lateral").ravel() for scene in scenes])
    branch, total = np.bincount(cells, on_branch), np.bincount(cells)
    purest_first = np.argsort(-branch / total.clip(1))
    hits, taken = branch[purest_first].cumsum(), total[purest_first].cumsum()
    assert (hits / (taken + branch.sum() - hits)).max() < 0.35
