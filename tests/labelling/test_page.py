"""The page in headless Chromium: photos are labelled by mouse and keys, and what is saved is checked."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

from mmagri.data import load_data
from mmagri.data.formats.labelme_writer import mask_shape
from mmagri.labelling.stalks import line_fields
from mmagri.masks import Mask

PLANT_CLASSES = ["main_stem", "lateral", "peduncle", "truss"]
PLANT_CONFIG = """
_base_ = ["mmagri::pruning/fieldnet-plant_mnv4-s_pruning.py"]
model = dict(backbone=dict(name="mobilenetv4_conv_small_050", pretrained=False))
preparation = dict(long_side=160, short_side=160)
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_iters=1)
"""


def test_fruit_are_labelled_by_clicking(scene, serve, user):
    (scene.root / "a.json").write_text('{"shapes": []}')  # finished, so that training reads each step
    user.open(serve(scene.root, classes=["ripe", "green"]))
    user.press("a")
    user.slide(k=3, x=0, y=0)
    user.drag((60, 80))
    [(name, pair)] = scene.saved()
    assert name == "ripe"
    assert scene.iou(pair, scene.left | scene.right) > 0.97

    user.press("s")
    user.page.mouse.wheel(0, -100)
    user.drag((245, 45))
    user.press("2")
    user.drag((160, 185))
    saved = scene.saved()
    assert [name for name, _ in saved] == ["ripe", "ripe", "ripe", "green"]
    for fruit in (scene.left, scene.right, scene.ring, scene.green):
        assert max(scene.iou(mask, fruit) for _, mask in saved) > 0.92
    np.testing.assert_array_equal(saved[0][1] | saved[1][1], pair)

    user.drag((160, 185), button="right")
    assert len(scene.saved()) == 3
    user.press("Control+z", "c")
    user.drag((160, 140), (160, 230))
    assert [mask.sum() for _, mask in scene.saved()[3:]] == pytest.approx(
        [scene.green.sum() / 2] * 2, rel=0.06
    )
    user.press("Control+z", "b", "1")
    user.drag((245, 45), button="right")
    assert (saved[2][1] & ~scene.saved()[2][1]).sum() == pytest.approx(np.pi * 8**2, rel=0.1)
    user.drag((245, 115), (245, 135))
    assert scene.saved()[2][1][138, 245]
    user.press("l", "0")
    user.drag((20, 160), (59, 160), (59, 199), (20, 199))
    user.drag((10, 150), (29, 150), (29, 210), (10, 210), button="right")
    assert scene.saved()[4][1].sum() == 30 * 40
    user.press(*["Control+z"] * 4)
    np.testing.assert_equal(scene.saved(), saved)


def test_a_plant_reaches_training_as_it_was_drawn(toy, serve, user, command, tmp_path, monkeypatch):
    from mmagri.datasets.labelled import LabelledDataset

    data = toy.write_photos(tmp_path / "data" / "val", [101]).parent
    (data / "train").mkdir()
    cv2.imwrite(str(data / "train/plant.png"), toy.plant(1)[0])
    server = serve(data, classes=PLANT_CLASSES)
    user.open(server)

    user.stalk("1", 21, (160, 5), (160, 100))
    user.drag((160, 130), key="Shift")
    user.drag((160, 230))
    user.drag((100, 100), button="right")
    user.stalk("2", 9, (160, 60), (200, 60))
    user.drag((220, 50), key="Shift")
    user.stalk("2", 9, (250, 50), (250, 50))
    user.stalk("2", 9, (147, 180), (80, 170))
    user.press("q")
    user.drag((80, 170), (70, 180))
    user.press("w")
    user.stalk("3", 7, (171, 148), (230, 152))
    user.page.mouse.wheel(0, -100)
    user.page.wait_for_function("width.value === '8'")
    user.press("4", "x")
    user.drag((231, 130), (290, 199))
    user.press("k")
    user.drag((200, 150))
    user.press("Shift+Enter")

    server.shutdown()
    server.server_close()
    user.open(serve(data))
    assert user.listed("objects") == ["main_stem", "lateral", "lateral", "peduncle", "truss"]
    given, build = {}, LabelledDataset.__init__

    def spy(self, samples, *arguments, **options):
        given.update({sample.name: sample for sample in samples})
        build(self, samples, *arguments, **options)

    monkeypatch.setattr(LabelledDataset, "__init__", spy)
    (config := tmp_path / "plant.py").write_text(PLANT_CONFIG)
    assert command("train", config, "--data", data, "--work-dir", tmp_path / "run") == 0

    sample = given["train/plant.png"]
    stem, right, left, peduncle, truss = sample.labels
    expected = np.zeros((3, 240, 320), bool)
    expected[0, 5:101, 150:171] = expected[0, 130:231, 150:171] = True
    expected[1, 56:65, 171:201] = expected[1, 46:55, 220:251] = True
    expected[2, 176:185, 70:148] = True
    for label, pixels in zip((stem, right, left), expected, strict=True):
        np.testing.assert_array_equal(label.mask().to_full((320, 240)), pixels)
    assert stem.junction_xy is None
    np.testing.assert_allclose([right.junction_xy, left.junction_xy], [(171, 60), (147, 180)], atol=0.6)
    assert (sample.truss_of(peduncle), peduncle.junction_xy) == (truss, None)
    assert (truss.box_xyxy, truss.rle) == ((231, 130, 291, 200), None)


def test_only_accepted_proposals_of_finished_photos_are_trained_on(scene, model, serve, user):
    shutil.copy(scene.root / "b.png", scene.root / "c.png")
    for folder in (scene.root, scene.root / "depth"):
        shutil.copy(folder / "a.png", folder / "b.png")
    user.open(serve(scene.root, model=model))
    user.page.click("#propose-all")
    user.page.wait_for_selector("#message:has-text('3 of 3')")
    assert (user.photo_states(), scene.trained_on()) == (["proposed"] * 3, [])

    user.press("y", "Shift+Enter")
    assert "1 proposal(s) await" in user.page.inner_text("#message")
    assert (user.photo_states()[0], scene.trained_on()) == ("in progress", [])
    user.press("n", "Shift+Enter")
    assert (user.photo_states(), scene.trained_on()) == (["finished", "proposed", "proposed"], ["a.png"])
    np.testing.assert_equal(scene.saved(), [("ripe", scene.ring)])
    assert user.chosen("photos") == ["c.png"]  # where the model is least sure


class DiscFinder:
    """Stands in for SAM: it gives those of the discs that hold a point `inside`, or the box's middle."""

    def __init__(self, *discs):
        self.discs, self.encoded = [Mask.crop(disc) for disc in discs], []

    def encode(self, bgr):
        self.encoded.append(bgr)

    def segment(self, embedding, inside=(), outside=(), box=None):
        points = inside if box is None else [np.reshape(box, (2, 2)).mean(axis=0)]
        return Mask.union([disc for disc in self.discs if any(map(disc.contains, points))])


def test_clicks_add_refine_and_select_fruit(scene, serve, user):
    small = scene.right & (np.indices((240, 320))[1] < 130) & ~scene.left
    sam = DiscFinder(scene.left, small, scene.green)
    user.open(serve(scene.root, sam=sam))
    user.drag((60, 80))
    user.drag((120, 80), key="Shift")
    user.drag((120, 145), (200, 225))
    user.drag((60, 80))
    user.press("Shift+Enter")
    user.press("a")
    np.testing.assert_equal(scene.saved(), [("fruit", scene.left | small), ("fruit", scene.green)])
    user.drag((120, 80), button="right")
    np.testing.assert_array_equal(scene.saved()[0][1], scene.left)
    assert len(sam.encoded) == 2  # each photo once, though the second was never clicked


def test_the_brush_paints_the_chosen_class_and_undo_keeps_the_selection(scene, serve, user):
    user.open(serve(scene.root, classes=["ripe", "green"]))
    user.press("l")
    user.loop(20, 20, 99, 99)
    user.press("2", "b")
    user.drag((90, 50), (150, 50))
    assert user.listed("objects") == ["ripe", "green"]
    user.drag((150, 50), (150, 90))
    user.press("Control+z")
    assert user.chosen("objects") == ["green"]
    user.press("Shift+Enter")
    assert scene.saved()[0][1].sum() == 80 * 80


def test_arrows_turn_the_photo_whatever_was_clicked_and_keys_outlast_a_restart(scene, serve, user):
    user.open(serve(scene.root, classes=["ripe", "green"]))
    user.press("l")
    user.loop(20, 20, 99, 99)
    user.page.click("#classes [value=green]")
    user.press("ArrowRight")
    assert (user.chosen("photos"), user.chosen("classes")) == (["b.png"], ["green"])
    user.press("ArrowLeft")
    user.drag((50, 50))
    user.page.focus("#rename")
    user.press("ArrowRight")
    assert (user.chosen("photos"), user.chosen("classes")) == (["b.png"], ["ripe"])

    user.open(serve(scene.root, classes=["bud", "green", "ripe"]))
    assert user.listed("classes") == ["ripe", "green", "bud"]
    user.press("2")
    assert user.chosen("classes") == ["green"]


def test_no_duplicate_or_speck_is_saved_and_an_emptied_photo_is_unlabelled(scene, serve, user):
    user.open(serve(scene.root))
    user.press("l")
    user.loop(200, 35, 290, 125)
    user.loop(202, 37, 288, 124)
    user.drag((50, 200), (55, 201))
    for tool in "bxwl":
        user.press(tool)
        user.drag((50, 200))
    user.press("Shift+Enter")
    user.press("a")
    assert [mask.sum() for _, mask in scene.saved()] == [87 * 88]

    user.drag((245, 80))
    x, y = user.on_screen(245, 50)
    shot = user.page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
    # A selected fruit shows in its own colour, by which its ripeness is judged.
    np.testing.assert_allclose(cv2.imdecode(np.frombuffer(shot, np.uint8), 1)[0, 0], (30, 40, 210), atol=4)

    user.press("Delete", "Shift+Enter")
    assert (user.photo_states()[0], scene.trained_on()) == ("unlabelled", [])
    user.page.click("#empty")
    user.wait()
    assert scene.trained_on() == ["a.png"]


def test_an_old_tab_cannot_write_into_the_next_folder_and_names_stay_text(scene, serve, user):
    name = "<img src=x onerror=alert(1)> 番茄"
    (scene.root / "b.png").rename(scene.root / f"b{name}.png")
    other = shutil.copytree(scene.root, scene.root.with_name("other"))
    user.open(server := serve(scene.root))
    user.slide(k=2, x=0, y=0)
    user.page.click("#next")
    user.page.fill("#new-class input", name)
    user.press("Enter")
    user.drag((245, 195))
    user.page.reload()
    user.wait()
    assert (user.chosen("photos"), user.listed("objects")) == ([f"b{name}.png"], [name])
    assert (user.page.input_value("input[name=k]"), user.page.locator("img").count()) == ("2", 0)

    user.press("a")
    server.shutdown()
    server.server_close()
    user.drag((60, 80))
    assert "is not running" in user.page.inner_text("#message")
    serve(other, server.server_address[1])
    user.drag((60, 80))
    assert "Open the whole address" in user.page.inner_text("#message")
    assert not list(other.glob("*.json"))


@pytest.mark.skipif(find_spec("labelme") is None, reason="labelme, of the dev extra, is not installed")
def test_labelme_opens_what_the_page_wrote(scene, model, photo):
    page = photo(scene.root, model=model, classes=["main_stem", "lateral"]).do("propose").do("accept_all")
    page.do("add_line", label="main_stem", lines=[[[150, 130, 11], [150, 230, 11]]])
    page.do("add_line", label="lateral", lines=[[[150, 180, 5], [100, 160, 5]]])
    page.do("add_line", label="peduncle", lines=[[[90, 190, 5], [60, 190, 5]]])
    page.do("add_box", (20, 150), (59, 199), label="truss", join=True).do("finish")
    # In a process of its own, since importing it loads Qt and lifts Pillow's size limit.
    script = (
        "import json, sys, labelme; shapes = labelme.LabelFile(sys.argv[1]).shapes;"
        "filled = [labelme.utils.shapes_to_label((240, 320), [x], {x['label']: 1})[0] for x in shapes[:4]];"
        "print(json.dumps([[x.nonzero()[1].tolist() for x in filled], [x['other_data'] for x in shapes]]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, scene.root / "a.json"])
    columns, extras = json.loads(output)
    [sample] = load_data(scene.root).splits["train"]
    assert columns == [x.mask().to_full((320, 240)).nonzero()[1].tolist() for x in sample.labels[:4]]
    assert tuple(extras[3]["junction"]) == sample.labels[3].junction_xy
    assert extras[4]["truss_id"] == extras[5]["id"]


def shapes_of(scene):
    return json.loads((scene.root / "a.json").read_text())["shapes"]


@pytest.mark.parametrize("button", ["#finish", "#empty"])
def test_a_double_click_finishes_one_photo(scene, serve, user, button):
    user.open(serve(scene.root))
    if button == "#finish":
        user.press("l")
        user.loop(20, 20, 99, 99)
    user.page.hover(button)
    for count in (1, 2):  # the next photo is shown between the two
        user.page.mouse.down(click_count=count)
        user.page.mouse.up(click_count=count)
        user.wait()
    assert (user.photo_states(), user.chosen("photos")) == (["finished", "unlabelled"], ["b.png"])


@pytest.mark.parametrize("tool", ["l", "g"])
def test_a_poor_outline_is_replaced_and_its_neighbour_is_not(scene, serve, user, tool):
    user.open(serve(scene.root, sam=DiscFinder(scene.left, scene.right)))
    user.press("l")
    user.loop(50, 60, 80, 90)
    user.press("Enter")
    user.drag((60, 70))
    user.press(tool)
    for x1, x2 in ((30, 110), (98, 178)):
        corners = [(x1, 40), (x2, 40), (x2, 120), (x1, 120)]
        user.drag(*corners[: 4 if tool == "l" else 3])
    user.press("Shift+Enter")
    area = 81 * 81 if tool == "l" else scene.left.sum()
    assert [mask.sum() for _, mask in scene.saved()] == [area, area]


def test_a_junction_follows_its_main_stem(scene, serve, user):
    user.open(serve(scene.root, classes=PLANT_CLASSES))
    user.stalk("1", 21, (160, 5), (160, 230))
    user.stalk("2", 9, (160, 10), (250, 10))
    assert shapes_of(scene)[1]["junction"] == pytest.approx([171, 10], abs=0.6)
    user.press("q")
    user.drag((160, 150))
    user.page.mouse.move(*user.on_screen(160, 5))
    with user.page.expect_response("**/api/edit*"):
        user.page.mouse.wheel(0, -100)
    user.wait()
    assert shapes_of(scene)[1]["junction"] == pytest.approx([172.5, 10], abs=1)
    user.drag((160, 5), (100, 5))
    assert "junction" not in shapes_of(scene)[1]
    user.press("Control+z")
    assert "junction" in shapes_of(scene)[1]
    user.drag((160, 150))
    user.press("Delete")
    assert [(shape["label"], shape.get("junction")) for shape in shapes_of(scene)] == [("lateral", None)]


def test_a_stated_junction_moves_with_a_nudged_base_and_with_nothing_else(scene, serve, user):
    lines = {"main_stem": [[160, 5, 21], [160, 230, 21]], "lateral": [[182, 60, 7], [250, 60, 7]]}
    shapes = [{"label": name} | line_fields([np.array(line)], (320, 240)) for name, line in lines.items()]
    shapes[1]["junction"] = [182, 60]
    shapes.append(mask_shape("lateral", Mask(100, 150, np.ones((9, 56), bool))) | {"junction": [154, 154]})
    (scene.root / "a.json").write_text(json.dumps({"shapes": shapes}))
    user.open(serve(scene.root))
    user.press("a", "q")
    user.drag((220, 60))
    user.drag((182, 60), (182, 65))
    junctions = [shape["junction"] for shape in shapes_of(scene)[1:]]
    np.testing.assert_allclose(junctions, [(182, 65), (154, 154)], atol=0.6)


def test_a_lateral_may_be_drawn_from_its_tip_or_across_a_stem(scene, serve, user):
    user.open(serve(scene.root, classes=PLANT_CLASSES))
    user.stalk("1", 21, (160, 5), (160, 230))
    user.stalk("2", 9, (280, 60), (220, 60), (160, 60), (160, 60))
    user.stalk("2", 9, (280, 160), (160, 160), (60, 160))
    _, from_tip, across = shapes_of(scene)
    np.testing.assert_allclose(
        from_tip["centre_lines"], [[(171, 60, 9), (220, 60, 9), (280, 60, 9)]], atol=0.7
    )
    assert from_tip["junction"] == from_tip["centre_lines"][0][0][:2]
    assert "junction" not in across
    assert [x for x, _, _ in across["centre_lines"][0]] == pytest.approx([280, 160, 60], abs=0.7)


@pytest.mark.parametrize("trusses", [["truss"], ["ripe_truss", "unripe_truss"]])
def test_only_a_peduncle_is_linked_and_only_to_a_truss(scene, serve, user, trusses):
    user.open(serve(scene.root, classes=[*PLANT_CLASSES[:3], *trusses]))
    user.stalk("1", 21, (160, 5), (160, 230))
    user.stalk("2", 9, (160, 60), (60, 60))
    user.stalk("3", 7, (171, 150), (230, 150))
    user.press("q")
    for first, second in (((160, 200), (100, 60)), ((200, 150), (160, 200))):
        user.drag(first)
        user.press("k")
        user.drag(second)
        assert "Nothing was linked" in user.page.inner_text("#message")
    user.press("x")
    if len(trusses) > 1:
        user.drag((231, 130), (290, 199), key="Shift")
        assert "Choose the truss's class" in user.page.inner_text("#message")
        user.press("4")
    user.drag((231, 130), (290, 199), key="Shift")
    shapes = shapes_of(scene)
    assert [shape["label"] for shape in shapes] == [*PLANT_CLASSES[:3], trusses[0]]
    assert [shape.get("truss_id") for shape in shapes] == [None, None, shapes[3]["id"], None]


def test_a_right_click_removes_the_larger_of_two_fruit(scene, serve, user):
    small = scene.right & (np.indices((240, 320))[1] < 130) & ~scene.left
    user.open(serve(scene.root, sam=DiscFinder(scene.left, small)))
    user.drag((60, 80))
    user.drag((120, 80), key="Shift")
    user.drag((60, 80), button="right")
    user.press("Shift+Enter")
    np.testing.assert_equal(scene.saved(), [("fruit", small)])


def test_clicks_that_wait_make_one_stalk_and_an_eraser_leaves_no_speck(scene, serve, user):
    user.open(server := serve(scene.root, classes=PLANT_CLASSES))
    with server.lock:  # nothing is saved until the tool has changed
        for y in (20, 80, 140, 200):
            user.page.mouse.click(*user.on_screen(160, y))
        user.page.keyboard.press("b")
    user.wait()
    assert [len(shape["centre_lines"][0]) for shape in shapes_of(scene)] == [4]

    user.press("Enter")
    user.slide(radius=3)
    user.drag((20, 50), (60, 50))
    assert len(shapes_of(scene)) == 2
    user.slide(radius=8)
    user.drag((10, 50), (53, 50), button="right")
    assert len(shapes_of(scene)) == 1


def test_one_key_rejects_all_proposals_for_good(scene, model, serve, user):
    user.open(serve(scene.root, model=model))
    user.press("p")
    assert len(user.listed("objects")) == 2
    user.press("Shift+n")
    user.open(serve(scene.root, model=model))
    user.page.click("#propose-all")
    user.page.wait_for_selector("#message:has-text('1 of 2')")
    assert (user.photo_states(), shapes_of(scene)) == (["unlabelled", "proposed"], [])
