from pathlib import Path

import cv2
import numpy as np
import pytest

from mmagri.data.samples import Label, Sample
from mmagri.datasets.field import IGNORED_ID
from mmagri.datasets.guided import Encoding, GuidedView
from mmagri.datasets.plant import LoadPlantMap
from mmagri.engine.guide_hook import POSES, pose_matrix
from mmagri.masks import Mask


def test_crowds_teach_their_class_tangles_nothing_and_boxes_paint_nothing():
    def label(name, x1, y1, x2, y2, **facts):
        rle = Mask(x1, y1, np.ones((y2 - y1, x2 - x1), bool)).to_rle((100, 100))
        return Label(name, (x1, y1, x2, y2), rle, **facts)

    labels = (
        label("lateral", 15, 10, 95, 16),
        label("main_stem", 10, 0, 30, 20),
        label("lateral", 0, 40, 50, 46, ignore=True),
        label("lateral", 0, 80, 20, 100, ignore=True),
        label("rachis", 0, 80, 20, 100, ignore=True),
        Label("truss", (60, 60, 100, 100)),
        Label("lateral", (40, 80, 50, 100), ignore=True),
    )
    ids = LoadPlantMap(100, 100).paint(Sample("a", Path("a.png"), (100, 100), labels))
    points_xy = [(60, 12), (20, 12), (20, 42), (10, 90), (80, 80), (45, 90)]
    assert [ids[y, x] for x, y in points_xy] == [1, 2, 3, IGNORED_ID, 0, IGNORED_ID]


@pytest.mark.parametrize(("turns", "is_mirrored", "scale"), POSES)
def test_a_views_tokens_lie_on_its_pixels_in_every_pose(tmp_path, turns, is_mirrored, scale):
    """Each pixel's colour is its place, and a token is the mean colour of its patch."""
    rows, columns = np.indices((192, 256), np.uint8)
    photo = np.dstack([columns, rows, rows])
    scaled_wh = round(256 * scale), round(192 * scale)
    posed = np.rot90(cv2.resize(photo, scaled_wh)[:, :: -1 if is_mirrored else 1], turns)
    padded = np.pad(posed, [(0, -side % 16) for side in posed.shape[:2]] + [(0, 0)], "edge")
    np.save(tmp_path / "tokens.npy", padded.reshape(len(padded) // 16, 16, -1, 16, 3).mean(axis=(1, 3)))

    view = GuidedView(size_wh=(96, 96), scale=(0.9, 1.1), max_degrees=10)
    view.encodings["a"] = [
        Encoding(tmp_path / "tokens.npy", pose_matrix((256, 192), scaled_wh, turns, is_mirrored))
    ]
    loaded = {"img": photo, "ids": rows * 0, "id_labels": np.zeros(1), "id_boxes": np.zeros((1, 4))}
    cut = view.transform({"name": "a", **loaded})
    patches = cut["img"].reshape(6, 16, 6, 16, 3).mean(axis=(1, 3))
    assert cut["tokens"].permute(1, 2, 0).numpy()[2:4, 2:4] == pytest.approx(patches[2:4, 2:4], abs=1)
    assert view.transform({"name": "not encoded", **loaded}) is None
