"""A drawn photo whose fruit are known, and a labelling server for it."""

import threading
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmagri.data import load_data
from mmagri.labelling.album import Album
from mmagri.labelling.server import LabelServer
from mmagri.labelling.session import Session


def disc(x, y, radius):
    rows, columns = np.indices((240, 320))
    return np.hypot(columns - x, rows - y) <= radius


@dataclass
class Scene:
    """Two touching red fruit, one with a leaf in its middle, and one that only depth tells from leaves."""

    root: Path
    left, right = disc(70, 80, 40), disc(138, 80, 40)
    ring, green = disc(245, 80, 45) & ~disc(245, 80, 18), disc(160, 185, 35)

    def saved(self, name="a.png", root=None):
        """The classes and masks that training would read."""
        [sample] = [s for s in load_data(root or self.root).splits["train"] if s.path.name == name]
        return [(label.name, label.mask().to_full(sample.size_wh)) for label in sample.labels]

    @staticmethod
    def iou(one, other):
        return (one & other).sum() / (one | other).sum()


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path / "data")
    (scene.root / "depth").mkdir(parents=True)
    red = scene.left | scene.right | scene.ring
    bgr = np.where(red[..., None], (30, 40, 210), (50, 140, 60)).astype(np.uint8)
    depth = np.where(red | scene.green, 500, 900).astype(np.uint16)
    cv2.imwrite(str(scene.root / "a.png"), bgr)
    cv2.imwrite(str(scene.root / "depth/a.png"), depth)
    cv2.imwrite(str(scene.root / "b.png"), bgr[::-1])
    return scene


@pytest.fixture
def serve():
    servers = []

    def start(root, port=0, **options):
        servers.append(server := LabelServer(Session(Album(root), **options), port))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
