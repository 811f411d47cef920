"""A drawn photo whose fruit are known, and users who label it: through a session, or in Chromium."""

import threading
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mmagri.data import inspect_data, load_data
from mmagri.labelling.dataset import Dataset
from mmagri.labelling.server import LabelServer
from mmagri.labelling.session import Session
from mmagri.masks import Mask
from mmagri.results import Instance, Result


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

    def trained_on(self):
        """The names of the photos that training would read."""
        return [sample.name for sample in inspect_data(self.root).splits.get("train", [])]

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
        servers.append(server := LabelServer(Session(Dataset(root), **options), port))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def model(scene):
    """Proposes the ring and the left fruit. It is less sure on b.png, which has no depth."""

    def predict(capture):
        scores = (0.6, 0.5) if capture.depth_m is None else (0.9, 0.8)
        masks = Mask.crop(scene.ring), Mask.crop(scene.left)
        found = [Instance("ripe", score, x.box_xyxy, x) for score, x in zip(scores, masks, strict=True)]
        return Result(capture.size_wh, found)

    card = SimpleNamespace(classes=("ripe",), job="fruit", preparation=SimpleNamespace(depth_scale=None))
    return SimpleNamespace(card=card, predict=predict)


class OpenPhoto:
    """Asks a session for what the page would."""

    def __init__(self, root, out=None, index=0, layout=None, **options):
        self.session = Session(Dataset(root, out, layout), **options)
        self.request = {
            "photo": list(self.session.dataset.photos)[index],
            "k": 3,
            "weights": "0,0,1,1,1,0,1,0",
        }
        self.state = self.session.labels(self.request)

    def do(self, action, *points, **details):
        known = {key: self.state.get(key) for key in ("revision", "selected")} | {"label": "ripe"}
        self.state = self.session.edit(self.request | known | {"action": action, "points": points} | details)
        return self

    def box(self, x1, y1, x2, y2, **details):
        """Draw a loop round the pixels from (x1, y1) to (x2, y2), both included."""
        return self.do("add_loop", (x1, y1), (x2, y1), (x2, y2), (x1, y2), **details)

    def shown(self, key):
        return [one[key] for one in self.state["objects"]]

    @property
    def progress(self):
        return self.state["progress"]["state"]


@pytest.fixture
def photo():
    return OpenPhoto


class User:
    """Works the page by mouse and keys. Points are the photo's pixels."""

    def __init__(self, page):
        self.page = page

    def wait(self):
        self.page.wait_for_selector("body[aria-busy=false]")

    def open(self, server):
        self.page.goto(server.url)
        self.wait()

    def on_screen(self, x, y):
        scale, left, top = self.page.evaluate("(m => [m.a, m.e, m.f])(stage.getScreenCTM())")
        return left + scale * (x + 0.5), top + scale * (y + 0.5)

    def drag(self, *points, button="left", key=None):
        """One point is a click."""
        if key:
            self.page.keyboard.down(key)
        for index, point in enumerate(points):
            self.page.mouse.move(*self.on_screen(*point))
            if not index:
                self.page.mouse.down(button=button)
        self.page.mouse.up(button=button)
        if key:
            self.page.keyboard.up(key)
        self.wait()

    def loop(self, x1, y1, x2, y2, **options):
        self.drag((x1, y1), (x2, y1), (x2, y2), (x1, y2), **options)

    def stalk(self, key, width, *vertices):
        self.press(key)
        self.slide(width=width)
        for vertex in vertices:
            self.drag(vertex)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait()

    def slide(self, **values):
        for name, value in values.items():
            self.page.fill(f"input[name={name}], input#{name}", str(value))
        self.wait()

    def listed(self, name, only=""):
        return self.page.locator(f"#{name} button{only} span").all_inner_texts()

    def chosen(self, name):
        return self.listed(name, "[aria-pressed=true]")

    def photo_states(self):
        return self.page.eval_on_selector_all("#photos button", "rows => rows.map(row => row.dataset.state)")


@pytest.fixture
def user(browser):
    page, errors = browser.new_page(viewport={"width": 1100, "height": 640}), []
    page.on("pageerror", lambda error: errors.append(error))
    yield User(page)
    page.close()
    assert not errors
