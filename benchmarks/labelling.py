"""How many clicks each labelling tool needs, with a simulated user, and how fast the page's server answers.

python benchmarks/labelling.py fruit DATA [--sam] [--photos 12]   # photos with instance masks
python benchmarks/labelling.py stalks DATA                        # labels with centre lines, and boxes
python benchmarks/labelling.py speed DATA                         # photos with depth/ and ir/

Every click goes through the server's own session, and is saved. Times are processor time: set
OMP_NUM_THREADS=1.
"""

import argparse
import shutil
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import shapely

from mmagri.cli.label import SAM_MODEL
from mmagri.data import load_data
from mmagri.errors import InputError
from mmagri.labelling import editing
from mmagri.labelling.clustering import DEFAULT, MAX_K, PAPER
from mmagri.labelling.dataset import Dataset
from mmagri.labelling.session import Session
from mmagri.masks import Mask

WIDTH_ERROR = 0.1
WHEEL_STEP = 1.12
FRUIT_CLICKS, STALK_CLICKS = (1, 2, 3, 5), (2, 4, 6, 8)

seconds = defaultdict(list)
random = np.random.default_rng(0)


@contextmanager
def timed(step):
    start = time.process_time()
    yield
    seconds[step].append(time.process_time() - start)


def clustering_request(k, weights):
    return {"k": k, "weights": ",".join(map(str, weights))}


class User:
    """Labels one object at a time on a copy of a photo, which is otherwise unlabelled."""

    def __init__(self, sample, folder, aim_px, sam=None):
        self.aim_px = aim_px
        shutil.copyfile(sample.path, folder / sample.path.name)
        self.session, self.size_wh = Session(Dataset(folder), sam=sam), sample.size_wh
        [(key, self.photo)] = self.session.dataset.photos.items()
        self.request = {"photo": key, "label": "object"}
        self.start_object()

    def start_object(self):
        self.photo.label_path.unlink(missing_ok=True)
        self.state = self.session.labels(self.request)

    def do(self, action, step=None, **details):
        """Return the mask that the action leaves. One that the page refuses changes nothing."""
        known = {"revision": self.state["revision"], "selected": 0}
        with suppress(InputError), timed(step):
            self.state = self.session.edit(self.request | known | {"action": action} | details)
        objects = self.session.dataset.open(self.photo, self.size_wh).objects
        return Mask.union([one.mask for one in objects.values()])

    def click_through(self, truth, add, remove, step):
        """Return the IoU after each click, at the middle of the largest error. A harmful click is undone."""
        self.start_object()
        mask, tried, ious = Mask.union([]), Mask.union([]), []
        for _ in range(max(FRUIT_CLICKS)):
            errors = {add: editing.subtract(truth, mask), remove: editing.subtract(mask, truth)}
            errors = {action: editing.subtract(error, tried) for action, error in errors.items()}
            action = max(errors, key=lambda action: errors[action].area)
            if errors[action].area:
                point, revision = editing.middle(errors[action]), self.state["revision"]
                edited = self.do(action, step, points=self.aimed_at([point]), join=True)
                if edited.iou(truth) > mask.iou(truth):
                    mask = edited
                else:
                    tried = Mask.union([tried, editing.stroke(point[None], 10, self.size_wh)])
                    if self.state["revision"] != revision:
                        self.do("undo")
            ious.append(mask.iou(truth))
        return [ious[clicks - 1] for clicks in FRUIT_CLICKS]

    def drag_box(self, action, box_xyxy, step):
        self.start_object()
        return self.do(action, step, points=self.aimed_at(np.reshape(box_xyxy, (2, 2))))

    def aimed_at(self, points):
        return random.normal(points, self.aim_px).tolist()

    def clicked_line(self, line):
        vertices = np.array(line)
        notches = np.log(vertices[:, 2] * random.lognormal(0, WIDTH_ERROR, len(line))) / np.log(WHEEL_STEP)
        return np.c_[self.aimed_at(vertices[:, :2]), WHEEL_STEP ** notches.round()].tolist()


def users(given, sam=None):
    """Yield photos spread evenly over the split, each with its user."""
    samples = load_data(given.data, splits=[given.split]).splits[given.split]
    count = min(given.photos or len(samples), len(samples))
    chosen = np.linspace(0, len(samples) - 1, count).round().astype(int)
    print(f"{len(chosen)} of the {len(samples)} photos of {given.split}\n")
    for index in chosen:
        with tempfile.TemporaryDirectory() as folder:
            yield samples[index], User(samples[index], Path(folder), given.aim, sam)


def fruit(given):
    sam = None
    if given.sam:
        from mmagri.labelling.sam import Sam

        sam = Sam(SAM_MODEL)
    ious = defaultdict(list)
    for sample, user in users(given, sam):
        masks = [label.mask() for label in sample.labels if not label.ignore]
        if sam:
            with timed("Fruit: encode a photo, and one click"):
                user.do("add_segment", points=[[0, 0]])
            for truth in masks:
                clicked = user.click_through(truth, "add_segment", "remove_segment", "Fruit: click and save")
                ious["Fruit (SAM 2.1), clicks"].append(clicked)
                boxed = user.drag_box("add_segment", truth.box_xyxy, "Fruit: drag a box and save")
                ious["Fruit (SAM 2.1), one dragged box"].append([boxed.iou(truth)])
        for name, settings in (("Regions, default weights", DEFAULT), ("Regions, the paper's", PAPER)):
            user.request |= clustering_request(settings.k, settings.weights)
            user.session.regions(user.request)
            for truth in masks:
                ious[name].append(
                    user.click_through(truth, "add_regions", "remove_regions", "Regions: click")
                )
    print_ious("tool", FRUIT_CLICKS, ious)


def simplified(stretches, clicks):
    """Drop the vertex, or the two-vertex stretch, of least area, until `clicks` vertices are left."""
    lines = [stretch.tolist() for stretch in stretches]
    while sum(map(len, lines)) > clicks:
        losses = []
        for number, line in enumerate(lines):
            points = np.array(line)[:, :2]
            if len(line) <= 2:
                losses.append((np.linalg.norm(points[-1] - points[0]) * line[0][2], number, 0))
            for index in range(1, len(line) - 1):
                losses.append((shapely.Polygon(points[index - 1 : index + 2]).area, number, index))
        _, number, index = min(losses)
        if index:
            del lines[number][index]
        else:
            del lines[number]
    return lines


def stalks(given):
    ious = defaultdict(list)
    for sample, user in users(given):
        for label in sample.labels:
            if label.centre_lines and not label.ignore:
                row, truth = [], label.mask()
                for clicks in STALK_CLICKS:
                    user.start_object()
                    lines = [user.clicked_line(line) for line in simplified(label.centre_lines, clicks)]
                    row.append(user.do("add_line", "Stalk: click and save", lines=lines).iou(truth))
                ious[f"Stalk, `{label.name}`"].append(row)
                ious["Stalk, all"].append(row)
            elif label.rle is None and not label.ignore:
                box = user.drag_box("add_box", label.box_xyxy, "Box: drag and save")
                ious["Box, one drag"].append([box.iou(editing.filled_box(label.box_xyxy))])
    print_ious("tool and class", STALK_CLICKS, dict(sorted(ious.items(), reverse=True)))


def speed(given):
    """For clustering, the time includes the picture of the borders."""
    with tempfile.TemporaryDirectory() as out:
        session = Session(Dataset(given.data, Path(out)))
        for photo in session.dataset.photos:
            request = {"photo": photo, **clustering_request(DEFAULT.k, DEFAULT.weights)}
            with timed("open a photo and cluster it"):
                session.regions(request)
            for _ in range(given.repeats):
                labels = session.labels(request)
                click = {"action": "add_regions", "label": "fruit", "revision": labels["revision"]}
                with suppress(InputError), timed("click a region and save"):
                    session.edit(request | click | {"points": [random.uniform(0, labels["size"]).tolist()]})
            for k in (DEFAULT.k, MAX_K):
                for weights in random.uniform(0.2, 3, (given.repeats, len(DEFAULT.weights))):
                    with timed(f"re-cluster, k = {k}"):
                        session.regions(request | clustering_request(k, weights))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |")


def print_ious(title, clicks, ious):
    """Each cell is the mean IoU, and the share of objects at 0.8 or more."""
    print_row(title, "objects", *(f"{count} click(s)" for count in clicks))
    print("|---" * (2 + len(clicks)) + "|")
    for name, rows in ious.items():
        cells = [f"{column.mean():.2f} ({(column >= 0.8).mean():.0%})" for column in np.transpose(rows)]
        print_row(name, len(rows), *cells, *[""] * (len(clicks) - len(cells)))
    print()


def print_times():
    print("| step | median ms | slowest ms |\n|---|---|---|")
    for step, times in seconds.items():
        if step:
            print_row(step, f"{1e3 * np.median(times):.0f}", f"{1e3 * max(times):.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["fruit", "stalks", "speed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--photos", type=int, help="Use only so many, spread evenly over the split.")
    parser.add_argument("--aim", type=float, default=2, help="Standard deviation of each click, in px.")
    parser.add_argument("--sam", action="store_true", help="Also measure the Fruit tool.")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    cv2.setNumThreads(1)
    {"fruit": fruit, "stalks": stalks, "speed": speed}[given.measure](given)
    print_times()
