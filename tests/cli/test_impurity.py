"""`predict` on videos and `calibrate`, with a network that takes whatever is bright for straw."""

import json
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from mmagri.apis import load as loading
from mmagri.apis import predict as predicting
from mmagri.card import ModelCard, Preparation
from mmagri.cli.calibrate import calibrate
from mmagri.cli.main import run_alone
from mmagri.data.capture import BLANK_FRAME, FROZEN_FRAME

TYPED_IN = "area_percent,mass_percent\n" + "".join(f"{2 * x},{x}\n" for x in range(5))


@pytest.fixture(autouse=True)
def bright_is_straw(monkeypatch, tmp_path):
    preparation = Preparation(100, 100, (0, 0, 0), (255, 255, 255), rgb=False)
    card = ModelCard(("straw",), "semantic", preparation, {}, "impurity", (("straw", "impurity"),))

    def network(batch):
        return {"probabilities": np.stack([1 - batch[:, 0], batch[:, 0]], axis=1)}

    monkeypatch.setattr(loading, "_open", lambda path, *_: (replace(card, weights_id=path.name), network))
    monkeypatch.chdir(tmp_path)


def photo(percent):
    image = np.zeros((100, 100, 3), np.uint8)
    image[:percent] = 255
    return image


def write_video(path, percents):
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v")), 5, (100, 100)
    )
    for percent in percents:
        writer.write(photo(percent))
    writer.release()
    return path


def results(out):
    return [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]


def run_calibrate(*arguments):
    with pytest.raises(SystemExit) as stopped:
        run_alone(calibrate, list(arguments))
    return stopped.value.code


@pytest.mark.parametrize("name", ["belt.avi", "12:30 稻.MP4"])
def test_a_video_gives_timed_frames_and_a_few_pictures(command, tmp_path, monkeypatch, name):
    monkeypatch.setattr(predicting, "VIDEO_PICTURES", 3)
    write_video(tmp_path / name, range(8, 88, 8))
    assert command("predict", "model", name, "--out", "out") == 0
    lines = results(tmp_path / "out")
    assert [(x["source"], x["frame"], x["timestamp"]) for x in lines] == [(name, i, i / 5) for i in range(10)]
    assert [x["summary"]["area_rate"] for x in lines] == pytest.approx(np.arange(8, 88, 8) / 100)
    assert lines[-1]["summary"]["smoothed_area_rate"] == pytest.approx(0.44)
    assert {path.name for path in (tmp_path / "out").rglob("[!.]*.*")} == {
        *("results.jsonl", "impurity.csv", "impurity.result.png"),
        *(f"{name}.00000{frame}.result.jpg" for frame in (0, 4, 8)),
    }


def test_without_matplotlib_the_table_is_still_written(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    video = write_video(tmp_path / "belt.avi", [8, 16])
    assert command("predict", "model", video, "--out", "out", "--pictures", 0) == 0
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {"results.jsonl", "impurity.csv"}


def test_a_video_that_is_cut_short_keeps_its_results_and_says_so(command, tmp_path, capsys):
    video = write_video(tmp_path / "belt.avi", [8] * 100)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert command("predict", "model", video, "--out", "out", "--pictures", 0) == 2
    assert f"only {len(results(tmp_path / 'out'))} of about 100 frames" in capsys.readouterr().err
    assert not (tmp_path / "out/pictures").exists()


def test_a_file_that_is_no_video_is_refused(command, tmp_path, capsys):
    (tmp_path / "belt.mp4").write_text("not a video")
    assert command("predict", "model", "belt.mp4", "--out", "out") == 2
    assert "belt.mp4: the video cannot be opened" in capsys.readouterr().err


def test_photos_come_in_natural_order(command, tmp_path):
    names = ["row2/9.png", "row2/10.png", "row10/f1.png", "row10/F2.png", "row10/f2_b.png", "row10/f011.png"]
    for name in names:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"in/{name}", photo(5))
    for _ in range(2):  # the first run's pictures and plot are no photos
        assert command("predict", "model", "in", "--out", "in/out") == 0
    assert [line["source"] for line in results(tmp_path / "in/out")] == names
    assert len(list((tmp_path / "in/out/pictures").rglob("*.jpg"))) == 6
    assert command("predict", "model", "in/row2/9.png", "--out", "one") == 0
    assert not (tmp_path / "one/impurity.csv").exists()


def test_weighed_photos_give_predict_a_mass_rate(command, tmp_path, capsys):
    rows = ["photo,impurity_g,total_g"]
    for percent in (4, 8, 12, 16, 20):
        (tmp_path / f"bag{percent}").mkdir()
        for change in (-1, 1):
            cv2.imwrite(f"bag{percent}/{change + 1}.png", photo(percent + change))
        rows.append(f"bag{percent},{percent + 2},400")
    (tmp_path / "bags.csv").write_text("\n".join(rows))
    assert run_calibrate("bags.csv", "--out", "line.json", "--model", "model") == 0
    assert "0.25 x area rate +0.500%, from 5 samples" in capsys.readouterr().out
    assert command("predict", "model", "bag20", "--out", "out", "--settings", "line.json") == 0
    assert [x["summary"]["mass_rate"] for x in results(tmp_path / "out")] == [pytest.approx(21 / 400), None]

    (tmp_path / "bags.csv").write_text("\n".join([*rows, "gone,1,400"]))
    assert run_calibrate("bags.csv", "--out", "again.json", "--model", "model") == 2
    assert "line 7: gone does not exist" in capsys.readouterr().err


def test_a_calibration_suits_only_its_own_model_and_threshold(command, tmp_path, capsys):
    cv2.imwrite("belt.png", photo(4))
    (tmp_path / "bags.csv").write_text(TYPED_IN)
    assert (
        run_calibrate("bags.csv", "--out", "line.json", "--model", "model", "--score-threshold", "0.6") == 0
    )

    def predict(model, *options):
        return command("predict", model, "belt.png", "--out", "out", "--settings", "line.json", *options)

    assert predict("other", "--score-threshold", 0.6) == 2
    assert "made with another model" in capsys.readouterr().err
    assert predict("model") == 2
    assert "at the score threshold 0.6, and not 0.5" in capsys.readouterr().err
    assert predict("model", "--score-threshold", 0.6) == 0
    assert results(tmp_path / "out")[0]["summary"]["mass_rate"] == pytest.approx(0.02)


def test_calibrate_replaces_no_file(tmp_path):
    (tmp_path / "bags.csv").write_text(TYPED_IN)
    codes = [run_calibrate("bags.csv", "--out", out) for out in ("a.json", "a.json", "bags.csv")]
    assert codes == [0, 2, 2]
    assert json.loads((tmp_path / "a.json").read_text())["calibration"]["slope"] == pytest.approx(0.5)


def test_black_and_frozen_frames_give_no_rate_and_are_not_smoothed_in(command, tmp_path):
    write_video(tmp_path / "belt.avi", [8, 0, 16, 16, 24])
    assert command("predict", "model", "belt.avi", "--out", "out") == 0
    lines = results(tmp_path / "out")
    assert [line["no_measurement"] for line in lines] == [None, BLANK_FRAME, None, FROZEN_FRAME, None]
    assert [line["summary"]["area_rate"] for line in lines] == pytest.approx([0.08, None, 0.16, None, 0.24])
    smoothed = [line["summary"]["smoothed_area_rate"] for line in lines]
    assert smoothed == pytest.approx([0.08, None, 0.12, None, 0.16])
    assert not lines[3]["targets"]
    assert (tmp_path / "out/impurity.csv").read_text().splitlines()[2] == "belt.avi,1,0.200,,"
