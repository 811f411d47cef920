import cv2
import numpy as np
import pytest
from scipy import ndimage

from mmagri.data import load_data
from mmagri.errors import InputError

VOC_PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0]
GREEN, BLUE = (0, 255, 0), (0, 0, 255)


def painted(data, index=0):
    """The sample as a map of class numbers from 1, with 255 where it is ignored."""
    sample = data.splits["train"][index]
    result = np.zeros(sample.size_wh[::-1], np.uint8)
    for label in sample.labels:
        result[label.mask().to_full(sample.size_wh)] = (
            255 if label.ignore else data.classes.index(label.name) + 1
        )
    return result


def a_little_off(pixels):
    return (pixels + np.random.default_rng(0).integers(-2, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("value", [1, 255, 38, (128, 0, 0), (255, 255, 255), (54, 192, 230)])
@pytest.mark.parametrize("saved", ["png", "off", "jpeg", "soft"])
def test_a_two_valued_mask_is_one_class(write, value, saved):
    pixels = write.indices((value, value))
    if value != 1:
        pixels = {"off": a_little_off(pixels), "soft": cv2.GaussianBlur(pixels, (0, 0), 0.7)}.get(
            saved, pixels
        )
    write.mask(pixels, "a.jpg" if saved == "jpeg" and value != 1 else "a.png", quality=90)
    data = load_data(write.root)
    assert (data.classes, len(data.splits["train"][0].labels)) == (("class_1",), 2)
    assert np.count_nonzero(painted(data) != write.indices((1, 1))) <= (0 if saved in ("png", "off") else 25)


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 255)])
@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_resized_mask_is_one_object(write, colour, factor):
    disc = cv2.circle(np.zeros((120, 160, 3), np.uint8), (70, 60), 45, colour, -1)
    write.mask(cv2.resize(disc, None, fx=factor, fy=factor))
    (label,) = load_data(write.root).splits["train"][0].labels
    assert label.mask().area == pytest.approx(np.pi * (45 * factor) ** 2, rel=0.04)


@pytest.mark.parametrize(
    ("values", "palette"),
    [
        ((1, 2), None),
        ((1, 2), VOC_PALETTE),
        ((1, 2), [9] * 9),
        ((38, 75), None),
        (((128, 0, 0), (0, 128, 0)), None),
    ],
)
def test_indices_however_they_are_stored(write, values, palette):
    write.mask(write.indices(values), palette=palette)
    data = load_data(write.root)
    assert data.classes == ("class_1", "class_2")
    assert np.array_equal(painted(data), write.indices())


def test_colours_agree_across_files(write):
    colours = write.indices((BLUE, GREEN))
    write.mask(colours, "a.png")
    write.mask(a_little_off(colours), "b.png")
    write.mask(np.dstack([colours | 7, colours.max(axis=2)]), "c.png")
    write.mask(write.indices((0, 1), background=2), "d.png", palette=[*BLUE, *GREEN, 0, 0, 0])
    write.mask(colours, "e.jpg", quality=90)
    data = load_data(write.root)
    assert data.classes == ("blue", "green")
    for index in range(5):
        assert np.count_nonzero(painted(data, index) != write.indices()) <= (25 if index == 4 else 0)


def test_a_thin_diagonal_is_one_piece_of_its_own_class(write):
    pixels = write.indices((BLUE, BLUE))
    pixels[np.arange(32, 60), np.arange(32, 60)] = GREEN
    write.mask(pixels)
    labels = load_data(write.root).splits["train"][0].labels
    assert [label.mask().area for label in labels if label.name == "green"] == [28]


@pytest.mark.parametrize("density", [0.1, 0.4, 0.6, 0.95])
def test_pieces_are_the_connected_components(write, density):
    pixels = np.random.default_rng(0).random((40, 50)) < density
    write.mask(pixels.astype(np.uint8))
    ids, count = ndimage.label(pixels, np.ones((3, 3)))
    found = [
        label.mask().to_full((50, 40)).tobytes() for label in load_data(write.root).splits["train"][0].labels
    ]
    assert sorted(found) == sorted((ids == index).tobytes() for index in range(1, count + 1))


def test_255_beside_indices_is_ignored(write):
    write.mask(write.indices((1, 255)))
    data = load_data(write.root)
    assert data.classes == ("class_1",)
    assert np.array_equal(painted(data), write.indices((1, 255)))


@pytest.mark.parametrize(
    ("files", "reading"),
    [
        ([(1, 1), (255, 255)], "1 = class_1, 255 = class_1"),
        ([(1, 2), (255, 255)], "255 = ignored"),
        ([(128, 255)], "128 = class_128, 255 = white"),
    ],
)
def test_an_ambiguous_255_gets_a_warning(write, found, files, reading):
    for index, values in enumerate(files):
        write.mask(write.indices(values), f"{index}.png")
    assert reading in found(load_data(write.root), "ambiguous-mask")[0]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((1, 2), "leaf\nstem"),
        ((1, 2), "__ignore__\n_background_\nleaf\nstem\npole"),
        ((128, 255), "255\tstem\n128: leaf"),
        ((GREEN, BLUE), "0,255,0 leaf\n0 0 255 stem"),
        (
            (GREEN, BLUE),
            "# label:color_rgb:parts:actions\nbackground:0,0,0::\nleaf:0,255,0::\nstem:0,0,255::",
        ),
    ],
)
def test_names_files(write, boxes_of, values, text):
    write.mask(write.indices(values))
    write.text("classes.txt", text)
    assert boxes_of(load_data(write.root).splits["train"][0]) == write.boxes


@pytest.mark.parametrize(
    ("values", "text", "cause"),
    [
        ((1, 2), "soil\nleaf\nstem", "could be the mask value 0 or 1"),
        ((1, 2), "1 leaf", "value 2, which has no name"),
        ((GREEN, BLUE), "leaf\nstem", "a plain list cannot name"),
    ],
)
def test_names_that_do_not_fit_are_refused(write, values, text, cause):
    write.mask(write.indices(values))
    write.text("classes.txt", text)
    with pytest.raises(InputError, match=f"classes.txt: .*{cause}"):
        load_data(write.root)


def test_indices_saved_as_jpeg_are_refused(write):
    write.mask(write.indices(), "a.jpg")
    with pytest.raises(InputError, match="Export the masks as PNG"):
        load_data(write.root)


def test_roboflow_names_its_values_in_each_split(write, boxes_of):
    for split in ("train", "valid"):
        write.photo(f"{split}/a_jpg.rf.1f.jpg")
        write.photo(f"{split}/a_jpg.rf.1f_mask.png", write.indices((2, 1)))
        write.text(f"{split}/_classes.csv", "Pixel Value, Class\n0, background\n1, stem\n2, leaf")
    assert boxes_of(load_data(write.root).splits["val"][0]) == write.boxes
    write.text("valid/_classes.csv", "Class;Pixel Value\nbackground;0\nleaf;1.0\nstem;2")
    with pytest.raises(InputError, match="names the mask values differently"):
        load_data(write.root)
