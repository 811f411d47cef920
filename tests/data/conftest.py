"""One small scene that every format can write, so that each test states only its own fault."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

SIZE_WH = (80, 60)
BOXES = {"leaf": (40, 6, 72, 30), "stem": (8, 12, 20, 54)}


class Writer:
    """Writes files below `root`. Unless told otherwise, each photo holds `BOXES`."""

    def __init__(self, root):
        self.root = root
        self.boxes = BOXES
        self.rng = np.random.default_rng(0)

    def path(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def text(self, name, text):
        self.path(name).write_bytes(text.encode())

    def json(self, name, content):
        self.text(name, json.dumps(content, ensure_ascii=False, indent=1))

    def pixels(self, size_wh=SIZE_WH):
        return cv2.resize(
            self.rng.integers(30, 200, (18, 24, 3), np.uint8), size_wh, interpolation=cv2.INTER_CUBIC
        )

    def photo(self, name, rgb=None, size_wh=SIZE_WH, **options):
        rgb = self.pixels(size_wh) if rgb is None else rgb
        Image.fromarray(rgb).save(self.path(name), **options)
        return rgb

    @staticmethod
    def outline(box):
        x1, y1, x2, y2 = box
        return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]

    def coco(self, folder="train", annotations=None, **image):
        self.photo(f"{folder}/a.jpg")
        if annotations is None:
            annotations = [
                {"category_id": index, "segmentation": [np.ravel(self.outline(box)).tolist()]}
                for index, box in enumerate(BOXES.values(), 1)
            ]
        content = {
            "images": [{"id": 0, "file_name": "a.jpg", "width": 80, "height": 60} | image],
            "annotations": [
                {"id": i, "image_id": 0, "category_id": 2} | one for i, one in enumerate(annotations)
            ],
            "categories": [{"id": 1, "name": "leaf"}, {"id": 2, "name": "stem"}],
        }
        self.json(f"{folder}/annotations.json", content)
        return content

    def labelme(self, stem="a", shapes=None, photo=True, **fields):
        if photo:
            self.photo(f"{stem}.jpg")
        if shapes is None:
            shapes = [{"label": name, "points": self.outline(box)} for name, box in BOXES.items()]
        shapes = [{"label": "stem", "points": self.outline(BOXES["stem"])} | shape for shape in shapes]
        self.json(f"{stem}.json", {"shapes": shapes, "imagePath": f"{stem.split('/')[-1]}.jpg"} | fields)

    def yolo(self, photo="images/a.jpg", text="0 0.7 0.3 0.4 0.4\n1 0.175 0.55 0.15 0.7\n"):
        self.photo(photo)
        self.text(photo.replace("images", "labels").replace(".jpg", ".txt"), text)

    def voc(self, stem="a", folder=".", boxes=BOXES, extra=""):
        self.photo(f"{folder}/JPEGImages/{stem}.jpg")
        sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        objects = "".join(
            f"<object>\n<name>{name}</name>{extra}\n<bndbox>{sides.format(*box)}</bndbox></object>\n"
            for name, box in boxes.items()
        )
        size = "<size><width>80</width><height>60</height></size>"
        self.text(f"{folder}/Annotations/{stem}.xml", f"<annotation>\n{size}\n{objects}</annotation>\n")

    def indices(self, values=(1, 2), background=0):
        """The scene as a mask with these values, or colours, for `leaf` and `stem`."""
        mask = np.full((60, 80, *np.shape(values[0])), background, np.uint8)
        for (x1, y1, x2, y2), value in zip(BOXES.values(), values, strict=True):
            mask[y1:y2, x1:x2] = value
        return mask

    def mask(self, pixels, name="a.png", palette=None, **options):
        self.photo(f"images/{name.split('.')[0]}.jpg", size_wh=pixels.shape[1::-1])
        image = Image.fromarray(pixels)
        if palette:
            image.putpalette(palette)
        image.save(self.path(f"masks/{name}"), **options)

    def scene(self, format_name):
        if format_name == "masks":
            self.mask(self.indices())
            self.text("classes.txt", "background\nleaf\nstem\n")
        else:
            getattr(self, format_name)()
        if format_name == "yolo":
            self.text("classes.txt", "leaf\nstem\n")


@pytest.fixture
def write(tmp_path):
    return Writer(tmp_path / "data")


@pytest.fixture
def boxes_of():
    return lambda sample: {one.name: tuple(round(side, 4) for side in one.box_xyxy) for one in sample.labels}


@pytest.fixture
def found():
    """The problems of one kind, as text."""
    return lambda data, kind: [str(problem) for problem in data.problems if problem.kind == kind]
