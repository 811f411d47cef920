import base64
import io

import numpy as np
import pytest
from PIL import Image

from mmagri.data import load_data
from mmagri.errors import InputError


def encoded(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def labels(write, *shapes):
    write.labelme(shapes=shapes)
    return load_data(write.root).splits["train"][0].labels


@pytest.mark.parametrize("corner", range(4))
def test_a_rectangle_from_any_corner(write, corner):
    corners = write.outline((8, 12, 20, 54))
    (label,) = labels(write, {"shape_type": "rectangle", "points": [corners[corner], corners[corner - 2]]})
    assert (label.box_xyxy, label.mask().area) == ((8, 12, 20, 54), 12 * 42)


def test_a_circle(write):
    (label,) = labels(write, {"shape_type": "circle", "points": [[40, 30], [52, 46]]})
    assert label.box_xyxy == (20, 10, 60, 50)
    assert label.mask().area == pytest.approx(np.pi * 20**2, rel=0.02)


def test_a_mask_shape(write):
    patch = np.tri(4, 5, 1, dtype=np.uint8)
    (label,) = labels(write, {"shape_type": "mask", "points": [[10, 20], [14, 23]], "mask": encoded(patch)})
    assert label.box_xyxy == (10, 20, 15, 24)
    assert np.array_equal(label.mask().pixels, patch)


def test_a_group_is_one_instance_per_class(write):
    other = write.outline((30, 0, 40, 10))
    found = labels(
        write,
        {"group_id": 0},
        {"group_id": 0, "points": other, "label": "Stem"},
        {"group_id": 0, "points": other, "label": "leaf"},
        {"group_id": None},
        {"label": "__ignore__"},
    )
    assert [(one.name, one.mask().area, one.ignore) for one in found] == [
        ("stem", 604, False),
        ("leaf", 100, False),
        ("stem", 504, False),
        ("", 504, True),
    ]


@pytest.mark.parametrize("stated", ["..\\photos\\b.png", "D:\\gone\\B.PNG", "/home/gone/b.png", None])
def test_the_photo_is_found_or_embedded(write, boxes_of, stated):
    rgb = write.photo("photos/b.png") if stated else write.pixels()
    write.labelme(
        "drawn/a", photo=False, imagePath=stated or "gone.png", imageData=None if stated else encoded(rgb)
    )
    (sample,) = load_data(write.root).splits["train"]
    assert boxes_of(sample) == write.boxes
    assert np.array_equal(sample.read(), rgb[..., ::-1])


def test_renamed_pairs_keep_their_own_photo(write):
    write.labelme("a", imagePath="b.jpg")
    write.labelme("b", imagePath="c.jpg")
    assert [(s.name, s.label_path.name) for s in load_data(write.root).splits["train"]] == [
        ("a.jpg", "a.json"),
        ("b.jpg", "b.json"),
    ]


def test_conditions(write):
    write.labelme("a", flags={"sunny": True, "dull": False})
    write.labelme("b", condition="night")
    write.labelme("c", flags={"sunny": False})
    write.labelme("d", condition=" Sunny")
    assert [sample.condition for sample in load_data(write.root).splits["train"]] == [
        "sunny",
        "night",
        None,
        "sunny",
    ]


@pytest.mark.parametrize(
    ("kind", "points", "problem", "box"),
    [
        ("line", [[1, 1], [9, 9]], "skipped-shape", None),
        ("point", [[1, 1]], "skipped-shape", None),
        ("polygon", [[1, 1], [9, 9]], "skipped-shape", None),
        ("polygon", [], "skipped-shape", None),
        ("polygon", [[5, 5]] * 3, "skipped-shape", None),
        ("polygon", [[90, 1], [99, 1], [99, 9]], "skipped-shape", None),
        ("rectangle", [[5, 1], [5, 9]], "skipped-shape", None),
        ("rectangle", [[-9, 50], [9, 70]], "clipped-shape", (0, 50, 9, 60)),
        ("polygon", [[70, -5], [99, -5], [99, 9], [70, 9]], "clipped-shape", (70, 0, 80, 9)),
        ("polygon", [[0, 0], [40, 20], [40, 0], [0, 20]], "self-crossing", (0, 0, 40, 20)),
    ],
)
def test_a_faulty_shape_is_reported_then_skipped_or_clipped(write, found, kind, points, problem, box):
    write.labelme(shapes=[{}, {"shape_type": kind, "points": points}])
    data = load_data(write.root)
    (message,) = found(data, problem)
    assert "a.json: shape 2 ('stem')" in message
    assert [label.box_xyxy for label in data.splits["train"][0].labels[1:]] == ([box] if box else [])


def test_flags_and_extra_keys(write):
    rectangle = {"label": "truss", "shape_type": "rectangle", "points": [[30.5, 20], [50, 40]]}
    peduncle, truss, crowd = labels(
        write,
        {"truss_id": 7, "junction": [9, 13], "centre_lines": [[[14, 12, 12], [14, 54, 11]]]},
        rectangle | {"id": 7, "flags": {"box-only": True}},
        {"flags": {"ignore": True}},
    )
    assert (peduncle.truss_box_xyxy, peduncle.junction_xy) == ((30.5, 20, 50, 40), (9, 13))
    assert peduncle.centre_lines[0].tolist() == [[14, 12, 12], [14, 54, 11]]
    assert (truss.rle, truss.truss_box_xyxy) == (None, None)
    assert (crowd.name, crowd.ignore, peduncle.ignore) == ("stem", True, False)


@pytest.mark.parametrize("seed", range(10))
def test_background_shapes_erase_what_was_drawn_before_them(write, seed):
    rng = np.random.default_rng(seed)
    shapes, painted = [], []
    for name in [*rng.choice(["leaf", "_background_"], 6).tolist(), "stem"]:
        x, y = rng.integers(0, 30, 2).tolist()
        width, height = rng.integers(3, 30, 2).tolist()
        shapes.append({"label": name, "points": write.outline((x, y, x + width, y + height))})
        pixels = np.zeros((60, 80), bool)
        pixels[y : y + height, x : x + width] = True
        painted = [one & ~pixels for one in painted] if name == "_background_" else [*painted, pixels]
    found = [label.mask().to_full((80, 60)).tolist() for label in labels(write, *shapes)]
    assert found == [pixels.tolist() for pixels in painted if pixels.any()]


def test_a_quadrilateral_is_a_polygon_and_an_unknown_kind_is_named(write):
    (label,) = labels(write, {"shape_type": "quadrilateral"})
    assert (label.box_xyxy, label.mask().area) == ((8, 12, 20, 54), 12 * 42)
    with pytest.raises(InputError, match=r"a\.json: shape 1 is a 'cuboid', a kind of shape that is not read"):
        labels(write, {"shape_type": "cuboid"})
