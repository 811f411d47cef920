from pathlib import Path

import numpy as np
import pytest
import torch

from mmagri.data.samples import Label, Sample
from mmagri.datasets.field import IGNORED_ID, RandomView
from mmagri.datasets.plant import LoadPlantMap, PackPlantTargets
from mmagri.masks import Mask
from mmagri.models.heads.cut_points import JUNCTION_UNIT_PX, TRUSS_UNIT_PX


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


@pytest.mark.parametrize("seed", range(6))
def test_the_heatmap_and_the_offsets_follow_the_photo_through_any_view(seed):
    """The cut, the junction and the truss are each a dot in one of the photo's colour planes."""
    torch.manual_seed(seed)
    site_xy = np.array([(130.0, 120.0), (110.0, 112.0), (150.0, 140.0)])
    rows, columns = np.indices((256, 256))
    photo = np.dstack([255 * (np.hypot(columns - x, rows - y) < 4) for x, y in site_xy]).astype(np.uint8)
    loaded = {
        "img": photo,
        "ids": np.zeros((256, 256), np.uint16),
        "id_labels": np.zeros(1, int),
        "id_boxes": np.zeros((1, 4)),
        "id_weights": np.ones(1),
        "sites_xy": site_xy[None],
        "site_labels": np.array([1]),
        "site_weights": np.ones(1),
        "class_count": 2,
    }
    view = RandomView(size_wh=(256, 256), max_degrees=30, any_side_up=1).transform(loaded)
    dots_xy = [np.argwhere(view["img"][..., plane] > 200).mean(axis=0)[::-1] for plane in range(3)]

    targets = {name: x.numpy() for name, x in PackPlantTargets().transform(view)["data_samples"].items()}
    label, row, column = np.unravel_index(targets["point_heatmap"].argmax(), (2, 64, 64))
    cell_xy = 4 * np.array([column, row]) + 1.5
    to_junction, to_truss = targets["point_offsets"][:, row, column].reshape(2, 2)
    assert label == 1 and cell_xy == pytest.approx(dots_xy[0], abs=2.5)
    assert cell_xy + JUNCTION_UNIT_PX * to_junction == pytest.approx(dots_xy[1], abs=0.7)
    assert cell_xy + TRUSS_UNIT_PX * to_truss == pytest.approx(dots_xy[2], abs=0.7)
