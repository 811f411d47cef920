"""Tiles, with networks that tell objects by their paint, so that the whole frame's result is known."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage

import mmagri
from mmagri.apis import load as loading
from mmagri.errors import InputError
from mmagri.jobs import build_job
from mmagri.jobs.cutting import UNFAMILIAR
from mmagri.masks import Mask, SoftMask
from mmagri.results import SCORE_FLOOR, Instance
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.tiling import lay_tiles, stitch, suggested_tile_px
from tests.streams import LATERAL, STEM, painted_model, row_frame

TILE_PX = 320
TWO_TILES = lay_tiles((160, 100), 100)
"""They share the columns from 60 to 100, and their cores meet at 80."""


def tiled(card, network):
    model = Predictor(card, network)
    model.use_tiles(TILE_PX)
    return model


def unshrunk(card, network, bgr):
    side = max(bgr.shape)
    return Predictor(
        replace(card, preparation=replace(card.preparation, long_side=side, short_side=side)), network
    )


def detector(output):
    """Gives each painted piece as a detection."""
    card, segment = painted_model()

    def network(batch):
        dets, labels, masks = [], [], []
        for label, painted in enumerate(segment(batch)["probabilities"][0, 1:]):
            pieces, _ = ndimage.label(painted, np.ones((3, 3)))
            for number, (rows, columns) in enumerate(ndimage.find_objects(pieces), 1):
                dets.append((columns.start, rows.start, columns.stop, rows.stop, 0.9))
                labels.append(label)
                masks.append(pieces == number)
        return {
            "dets": np.reshape(dets, (1, -1, 5)),
            "labels": np.array([labels]),
            "masks": np.array([masks]),
        }

    return replace(card, output=output, job=None, roles=()), network


def scattered_discs(seed):
    """Apart from each other, some of them larger than the tiles' overlap."""
    random, bgr = np.random.default_rng(seed), np.full((500, 800, 3), 230, np.uint8)
    discs = []
    for x, y, radius in random.integers((0, 0, 4), (800, 500, 70), (40, 3)).tolist():
        if all(np.hypot(x - a, y - b) > radius + other + 4 for a, b, other in discs):
            discs.append((x, y, radius))
            cv2.circle(bgr, (x, y), radius, (STEM, LATERAL)[len(discs) % 2], -1)
    return bgr


def outlines(instances):
    return sorted((x.label, x.box, x.mask and x.mask.pixels.tobytes()) for x in instances)


def bar(label, score, x1, x2, y1=40, y2=50):
    return Instance(label, score, (x1, y1, x2, y2), Mask(x1, y1, np.ones((y2 - y1, x2 - x1), bool)))


@pytest.mark.parametrize("seed", range(10))
def test_tiles_overlap_and_their_cores_divide_the_frame(seed):
    width, height, tile_px = np.random.default_rng(seed).integers((1, 1, 50), (700, 700, 300)).tolist()
    owners = np.zeros((height, width), int)
    for tile in lay_tiles((width, height), tile_px):
        x1, y1, x2, y2 = tile.core
        owners[y1:y2, x1:x2] += 1
        assert np.subtract(tile.box[2:], tile.box[:2]).tolist() == [min(tile_px, width), min(tile_px, height)]
        is_inner = np.not_equal(tile.core, (0, 0, width, height))
        assert (np.abs(np.subtract(tile.core, tile.box))[is_inner] >= tile_px // 10 - 1).all()
    assert (owners == 1).all()


@pytest.mark.parametrize("output", ["semantic", "full_masks", "boxes"])
@pytest.mark.parametrize("seed", range(2))
def test_objects_are_whole_across_the_seams(output, seed):
    card, network = painted_model() if output == "semantic" else detector(output)
    card, bgr = replace(card, job=None, roles=()), scattered_discs(seed)
    expected = unshrunk(card, network, bgr)(bgr).instances
    assert len(expected) > 12
    assert outlines(tiled(card, network)(bgr).instances) == outlines(expected)


def test_a_ring_round_a_whole_tile_and_a_zigzag_along_a_seam_are_one_object_each():
    card, network = painted_model()
    card, bgr = replace(card, job=None, roles=()), np.full((800, 800, 3), 230, np.uint8)
    cv2.circle(bgr, (400, 400), 370, STEM, 9)
    cv2.polylines(
        bgr, [np.array([(200 + 170 * (i % 2), 200 + 40 * i) for i in range(10)])], False, LATERAL, 7
    )
    found = tiled(card, network)(bgr).instances
    assert len(found) == 2
    assert outlines(found) == outlines(unshrunk(card, network, bgr)(bgr).instances)


def test_cuts_are_those_of_the_whole_frame_with_the_stubs_of_one_photo():
    bgr = np.hstack([row_frame(0)[0], row_frame(320)[0]])
    card, network = painted_model()
    whole, found = unshrunk(card, network, bgr)(bgr).targets, tiled(card, network)(bgr).targets
    assert len(whole) >= 4
    np.testing.assert_allclose(*(sorted(x.junction for x in cuts) for cuts in (found, whole)), atol=0.01)
    in_one_photo = Predictor(card, network)(row_frame(0)[0]).targets
    stubs_px = [{round(math.dist(x.xy, x.junction), 1) for x in cuts} for cuts in (found, in_one_photo)]
    assert stubs_px[0] == stubs_px[1]


def test_one_unfamiliar_tile_refuses_every_cut():
    card, segment = painted_model()
    novelties = iter([1.0, 1.0, 3.0])
    model = tiled(replace(card, novelty_limit=2.0), lambda x: segment(x) | {"novelty": [next(novelties)]})
    result = model(np.hstack([row_frame(0)[0], row_frame(320)[0]]))
    assert not result.targets
    assert UNFAMILIAR in {one.reason for one in result.skipped}


def test_each_stretch_of_a_disputed_stalk_keeps_its_tiles_class_and_loses_score():
    found, other = stitch(TWO_TILES, [[bar("lateral", 0.9, 20, 100)], [bar("main_stem", 0.8, 0, 60)]])
    assert (found.label, found.box) == ("lateral", (20, 40, 80, 50))
    assert found.score == pytest.approx(0.9 * 60 / 100)
    assert (other.label, other.score, other.box) == ("main_stem", SCORE_FLOOR, (80, 40, 120, 50))


def test_a_dispute_lowers_the_soft_mask_that_scores_the_cuts():
    seen = bar("lateral", 0.9, 20, 100), bar("main_stem", 0.8, 0, 60)
    soft = [[replace(x, soft_mask=SoftMask(np.full((2, 2), x.score), x.box))] for x in seen]
    found = stitch(TWO_TILES, soft)[0]
    assert (found.score_at((30, 45)), found.score_at((90, 45))) == (pytest.approx(found.score), 0)


@pytest.mark.parametrize(("label", "cuts"), [("lateral", 1), ("main_stem", 0)])
def test_no_cut_lands_where_its_own_tile_sees_a_main_stem(label, cuts):
    """The first tile sees the whole lateral, whose base is in the second's core."""
    first = [bar("main_stem", 0.95, 380, 400, 0, 400), bar("lateral", 0.9, 20, 380, 190, 204)]
    second = [bar("main_stem", 0.95, 140, 170, 0, 400), bar(label, 0.85, 0, 140, 190, 204)]
    found = stitch(lay_tiles((640, 400), 400), [first, second])
    assert len(build_job(painted_model()[0]).plan(found, (640, 400)).targets) == cuts


def test_a_stem_on_a_seam_that_the_next_tile_misses_stays_as_an_obstacle():
    (found,) = stitch(TWO_TILES, [[bar("main_stem", 0.95, 76, 88, 0, 100)], []])
    assert (found.label, found.score, found.mask.box_xyxy) == ("main_stem", SCORE_FLOOR, (76, 0, 88, 100))


def test_a_fruit_that_its_own_tile_sees_whole_keeps_that_tiles_class_and_score():
    found, _ = stitch(TWO_TILES, [[bar("ripe", 0.9, 76, 96)], [bar("green", 0.6, 16, 36)]])
    assert (found.label, found.score, found.box) == ("green", 0.6, (76, 40, 96, 50))


def test_a_guess_at_a_tiles_side_neither_adds_an_object_nor_fuses_two():
    guesses = [bar("ripe", 0.9, 76, 100, 10, 20), bar("ripe", 0.9, 88, 100, 40, 60)]
    pair = [bar("ripe", 0.8, 28, 50, 40, 50), bar("ripe", 0.7, 28, 50, 50, 60)]
    sure = [x for x in stitch(TWO_TILES, [guesses, pair]) if x.score > SCORE_FLOOR]
    assert [x.box for x in sure] == [(88, 40, 110, 50), (88, 50, 110, 60)]


def test_a_blob_outside_its_tiles_core_does_not_chain_the_objects_of_two_other_tiles():
    blob = bar("ripe", 0.9, 84, 100, 62, 98)
    upper, lower = bar("ripe", 0.8, 24, 50, 62, 80), bar("ripe", 0.7, 24, 50, 20, 38)
    found = stitch(lay_tiles((160, 160), 100), [[blob], [upper], [], [lower]])
    assert [x.box for x in found] == [(84, 62, 110, 80), (84, 80, 110, 98)]


@pytest.mark.parametrize(
    ("photo_size", "frame_wh", "expected"),
    [
        ((480, 640), (4000, 3000), 640),
        ((640, 480), (1000, 750), None),
        ((4000, 3000), (4000, 3000), None),
        ((160, 120), (320, 240), None),
        (None, (4000, 3000), None),
    ],
)
def test_tiles_are_suggested_only_for_a_frame_that_is_shrunk_far_more(photo_size, frame_wh, expected):
    assert suggested_tile_px(replace(painted_model()[0], photo_size=photo_size), frame_wh) == expected


def test_predict_names_the_option_once_and_takes_it(command, monkeypatch, tmp_path, capsys):
    card, network = painted_model()
    monkeypatch.setattr(loading, "_open", lambda *_: (replace(card, photo_size=(320, 240)), network))
    (tmp_path / "photos").mkdir()
    bgr = np.full((240, 1280, 3), 230, np.uint8)
    bgr[101, 100:1200] = STEM  # too thin to outlast the shrinking
    for name in "ab":
        cv2.imwrite(str(tmp_path / "photos" / f"{name}.png"), bgr)
    for options, notes, stems in (((), 1, 0), (("--tile", 320), 0, 2)):
        assert command("predict", "model", tmp_path / "photos", "--out", tmp_path / "out", *options) == 0
        assert "".join(capsys.readouterr()).count("--tile 320") == notes
        assert (tmp_path / "out" / "results.jsonl").read_text().count('"label": "main_stem"') == stems
    assert mmagri.load("model", tile=320)(bgr).instances[0].box == (100, 101, 1200, 102)
    for bad in (0, 79, 320.5, "320"):
        with pytest.raises(InputError, match="80 or more"):
            mmagri.load("model", tile=bad)
