import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from mmagri.cli.data import check, convert
from mmagri.data.images import read_image
from mmagri.errors import InputError


def run(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_json_report(write, tmp_path):
    write.labelme("train/a", [{"points": write.outline((8, 12, 15, 54))}])
    write.labelme("val/a", [])
    before = sorted(write.root.rglob("*"))
    result = run(check, write.root, "--json", "--out", tmp_path, "--rename", "stem=trunk")
    report = json.loads(result.stdout)
    assert result.exit_code == 0
    assert [(s["images"], s["images_without_objects"], s["objects"]) for s in report["splits"].values()] == [
        (1, 0, {"trunk": 1}),
        (1, 1, {"trunk": 0}),
    ]
    assert [spread["median"] for spread in report["object_sizes"]["trunk"].values()] == [42, 7]
    assert report["sheet"] == str(tmp_path / "labels.png")
    assert sorted(write.root.rglob("*")) == before


def test_the_sheet_paints_the_label_where_it_is(write, tmp_path):
    write.photo("a.png", np.zeros((60, 80, 3), np.uint8))
    write.labelme(shapes=[{}], photo=False)
    run(check, write.root, "--out", tmp_path)
    blue, green, _ = read_image(tmp_path / "labels.png")[56:, 3:].astype(int).transpose(2, 0, 1)
    rows, columns = np.nonzero(blue > green + 50)
    box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert box.tolist() == [5.5 * side for side in write.boxes["stem"]]


def test_a_class_named_after_a_colour_is_drawn_in_it(write, tmp_path):
    write.photo("a.png", np.zeros((60, 80, 3), np.uint8))
    write.labelme(shapes=[{"label": "red"}], photo=False)
    run(check, write.root, "--out", tmp_path)
    assert read_image(tmp_path / "labels.png")[200, 80].tolist() == [0, 0, 102]


def test_errors_give_status_1_and_names_stay_text(write, tmp_path):
    write.labelme("a", [{"label": "[/b]\x1b[2J"}])
    write.text("b\x1b[2J.json", "{")
    result = run(check, write.root, "--out", tmp_path)
    assert result.exit_code == 1
    assert "[/b]\\x1b[2J" in result.stdout and "b\\x1b[2J.json: broken JSON" in result.stdout


def test_the_sheet_is_never_written_among_the_data(write):
    write.labelme()
    with pytest.raises(InputError, match="inside the data folder"):
        run(check, write.root, "--out", write.root / "sheet")


def test_the_options_choose_the_folders(write, tmp_path):
    for folder in ("Left", "Right"):
        write.photo(f"{folder}/a.jpg")
    write.text("First/a.txt", "0 .5 .5 .2 .2")
    write.text("Second/a.txt", "1 .5 .5 .2 .2")
    options = ("--images", "Left", "--labels", write.root / "Second")
    assert json.loads(run(check, write.root, "--json", "--out", tmp_path, *options).stdout)["classes"] == [
        "class_1"
    ]
    assert run(convert, write.root, "--out", tmp_path / "out", *options).exit_code == 0


def test_convert(write, tmp_path):
    write.voc()
    assert (
        run(convert, write.root, "--to", "coco", "--out", tmp_path / "out", "--drop", "leaf").exit_code == 0
    )
    content = json.loads((tmp_path / "out/train/annotations.json").read_text())
    assert [annotation["bbox"] for annotation in content["annotations"]] == [[8, 12, 12, 42]]
