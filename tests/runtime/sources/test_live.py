import json
import queue
import time

import cv2
import numpy as np
import pytest

from mmagri import open_source
from mmagri.apis import load as loading
from mmagri.runtime.sources import live
from tests.streams import painted_model


class MockDevice:
    """Like a driver, it queues every frame that is not fetched."""

    def __init__(self):
        self.queue, self.is_open = queue.Queue(), True

    def expose(self, *levels):
        for level in levels:
            self.queue.put(np.full((24, 32, 3), level, np.uint8))

    def isOpened(self):
        return self.is_open

    def get(self, name):
        return 30

    def grab(self):
        self.is_waiting = self.queue.empty()
        if not self.is_waiting:
            self.frame = self.queue.get()
        return not self.is_waiting

    def retrieve(self):
        return True, self.frame

    def release(self):
        self.is_open = False


@pytest.fixture
def device(monkeypatch, tmp_path):
    device = MockDevice()
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: device)
    monkeypatch.setattr(loading, "_open", lambda *_: painted_model())
    monkeypatch.chdir(tmp_path)
    return device


def test_frames_that_came_during_a_prediction_are_dropped(device):
    device.expose(0)
    with open_source(0) as source:
        frames = iter(source)
        assert next(frames).index == 0
        began = time.time()
        device.expose(*range(1, 8))
        while not (device.queue.empty() and device.is_waiting):
            time.sleep(0.01)
        drained = time.time()
        newest = next(frames)
    assert (newest.index, newest.capture.bgr[0, 0, 0]) == (7, 7)
    assert began <= newest.timestamp <= drained
    assert not device.is_open


def test_an_unplugged_camera_ends_the_run_and_keeps_its_results(
    command, device, monkeypatch, capsys, tmp_path
):
    monkeypatch.setattr(live, "SILENCE_S", 0.5)
    device.expose(9)
    assert command("predict", "model", 2, "--out", "out") == 2
    assert "camera2 gave no frame" in capsys.readouterr().err
    assert json.loads((tmp_path / "out/results.jsonl").read_text())["source"] == "camera2"


def test_a_camera_that_does_not_open_is_named(command, device, capsys):
    device.is_open = False
    assert command("predict", "model", 3, "--out", "out") == 2
    assert "Camera 3 cannot be opened" in capsys.readouterr().err
