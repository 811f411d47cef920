"""Ribbons, junctions, boxes and links."""

import numpy as np
import pytest
import shapely

from mmagri.data import load_data
from mmagri.errors import InputError
from mmagri.labelling import stalks

STEM = {"label": "main_stem", "lines": [[[160, 0, 21], [160, 239, 21]]]}
LATERAL = {"label": "lateral", "lines": [[[160, 60, 9], [250, 60, 9]]]}


def sample_of(scene, page):
    page.do("finish")
    return load_data(scene.root).splits["train"][0]


@pytest.mark.parametrize("seed", range(10))
def test_a_ribbon_is_the_line_buffered_by_half_its_width(scene, seed):
    random = np.random.default_rng(seed)
    width = random.uniform(8, 40)
    points = np.c_[np.linspace(0, 319, 5), random.uniform(0, 240, 5)]
    rows, columns = np.indices((240, 320))
    expected = shapely.contains_xy(
        shapely.LineString(points).buffer(width / 2, cap_style="flat"), columns, rows
    )
    found = stalks.ribbon([np.c_[points, np.full(5, width)]], (320, 240)).to_full((320, 240))
    assert scene.iou(found, expected) > 0.92
    assert found.sum() == pytest.approx(expected.sum(), rel=0.04)


def test_the_width_changes_evenly_between_vertices():
    pixels = stalks.ribbon([np.array([[10, 50, 31], [110, 50, 11.0]])], (200, 100)).pixels
    assert pixels.sum(axis=0)[[0, 50, 100]].tolist() == [31, 21, 11]


@pytest.mark.parametrize("order", [(STEM, LATERAL), (LATERAL, STEM)])
def test_a_lateral_starts_at_the_stems_edge_whichever_is_drawn_first(scene, photo, order):
    page = photo(scene.root).do("add_line", **order[0]).do("add_line", **order[1])
    lateral, stem = sorted(sample_of(scene, page).labels, key=lambda label: label.name)
    assert lateral.junction_xy == pytest.approx((171, 60), abs=0.5)
    assert (lateral.mask().overlap(stem.mask()), lateral.mask().area) == (0, 80 * 9)


def test_a_junction_goes_when_the_start_leaves_the_stem_or_the_class_changes(scene, photo):
    page = photo(scene.root).do("add_line", **STEM).do("add_line", **LATERAL)
    assert page.do("change_line", lines=[[[190, 60, 9], [250, 60, 9]]]).shown("junction") == [None, None]
    assert page.do("change_line", lines=[[[173, 90, 9], [250, 60, 9]]]).shown("junction") == [None, [173, 90]]
    assert page.do("rename", label="peduncle").shown("junction") == [None, None]


def test_two_clicks_beside_the_photo_make_no_stalk(scene, photo):
    with pytest.raises(InputError, match="too small"):
        photo(scene.root).do("add_line", lines=[[[400, 300, 9], [500, 300, 9]]])
    assert not (scene.root / "a.json").exists()


def test_roles_name_the_stems_where_class_names_do_not(scene, photo):
    page = photo(scene.root, roles={"Vine": "main_stem", "shoot": "lateral"})
    page.do("add_line", **STEM | {"label": "vine"}).do("add_line", **LATERAL | {"label": "shoot"})
    assert page.shown("junction")[1] == pytest.approx([171, 60], abs=0.5)


def test_the_piece_at_the_stem_keeps_the_junction_when_a_lateral_is_cut(scene, photo):
    page = photo(scene.root).do("add_line", **STEM).do("add_line", **LATERAL).do("cut", (190, 50), (190, 70))
    assert [box[0] for box in page.shown("box")[1:]] == pytest.approx([171, 191], abs=1)
    assert [junction is not None for junction in page.shown("junction")] == [False, True, False]
    assert page.shown("lines")[1:] == [None, None]


def test_a_link_follows_its_truss_and_goes_with_it(scene, photo):
    page = photo(scene.root).do("add_box", (251, 40), (300, 99), label="truss")
    page.do("add_line", **LATERAL | {"label": "peduncle"}).do("link", clicked=0)
    page.do("change_box", (251, 40), (309, 119), selected=0)
    page.do("add_box", (252, 41), (309, 119), label="truss")
    sample = sample_of(scene, page)
    assert [label.truss_box_xyxy for label in sample.labels] == [None, (252, 41, 310, 120)]

    page.do("delete", selected=0).do("add_box", (10, 10), (50, 50), label="truss")
    page.do("add_line", label="peduncle", lines=[[[60, 20, 5], [100, 20, 5]]]).do("link", clicked=1)
    assert page.shown("truss") == [None, None, 1]


def test_a_box_owns_no_pixels_and_never_replaces_an_outline(scene, photo):
    page = photo(scene.root).do("add_box", (200, 35), (290, 125), label="truss").do("add_regions", (245, 45))
    assert page.shown("label") == ["truss", "ripe"]
    page.do("delete", selected=0)
    with pytest.raises(InputError, match="labelled already, as ripe"):
        page.do("add_box", (200, 35), (290, 125))


def test_an_ignored_stalk_is_a_crowd_of_its_class(scene, photo):
    page = photo(scene.root).do("add_line", **STEM).do("add_line", **LATERAL).do("toggle_ignore")
    assert [(x.name, x.ignore) for x in sample_of(scene, page).labels] == [
        ("main_stem", False),
        ("lateral", True),
    ]


def test_a_stem_that_grows_over_a_stated_junction_moves_it_to_the_edge(scene, photo):
    page = photo(scene.root).do("add_line", **STEM).do("add_line", **LATERAL).do("cut", (190, 50), (190, 70))
    page.do("change_line", selected=0, lines=[[[160, 0, 31], [160, 239, 31]]])
    assert page.shown("junction") == [None, [176, 60], None]
