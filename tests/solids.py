"""Plants of known shape, ray-cast into masks and depth, and a model that finds them."""

from dataclasses import replace

import cv2
import numpy as np

from mmagri.card import ModelCard, Preparation
from mmagri.data.capture import Capture
from mmagri.geometry.camera import Camera
from mmagri.jobs import JOBS
from mmagri.masks import Mask
from mmagri.results import Instance
from mmagri.runtime.predictor import Predictor

SIZE, WALL_M = (320, 240), 2.0
CAMERA = Camera(500, 500, 160, 120, (-0.4, 0.1, 0.002, 0), SIZE)
PIXELS = np.stack(np.meshgrid(*map(np.arange, SIZE)), axis=2).astype(float)
RAYS = cv2.undistortPoints(PIXELS.reshape(-1, 1, 2), CAMERA.matrix, np.array(CAMERA.distortion))
RAYS = np.dstack([RAYS.reshape(240, 320, 2), np.ones((240, 320))])
BLACK = np.zeros((240, 320, 3), np.uint8)
NOISE = np.random.default_rng(0).integers(0, 255, BLACK.shape, np.uint8)
CLASSES = {"pruning": ("main_stem", "lateral"), "picking": ("ripe_truss", "stem")}


def hits(rays, centre, radius):
    squares, along = (rays**2).sum(axis=2), rays @ centre
    inside = along**2 - squares * (centre @ centre - radius**2)
    return np.where(inside > 0, (along - np.sqrt(abs(inside))) / np.maximum(squares, 1e-12), np.inf)


def ball(centre, radius):
    return hits(RAYS, np.array(centre), radius)


def tube(start, stop, radius):
    length = np.linalg.norm(np.subtract(stop, start))
    axis = np.subtract(stop, start) / length
    across = np.eye(3) - np.outer(axis, axis)
    depth = hits(RAYS @ across, start @ across, radius)
    along = (RAYS * depth.clip(max=9)[..., None] - start) @ axis
    return np.where((along > 0) & (along < length), depth, np.inf)


def leaf(where, depth_m):
    return np.where(where, depth_m, np.inf)


def view(*solids):
    """Each solid is (class or None, depth). Gives the instances that show, and the depth before a wall."""
    depths = np.array([*(depth for _, depth in solids), np.full((240, 320), WALL_M)])
    masks = [(name, Mask.crop(depths.argmin(axis=0) == index)) for index, (name, _) in enumerate(solids)]
    return [Instance(name, 1, x.box_xyxy, x) for name, x in masks if name], depths.min(axis=0).astype(
        np.float32
    )


def finder(name, instances, **settings):
    """A model that finds `instances` in any frame."""
    job, classes = JOBS[name], tuple(dict.fromkeys([*CLASSES.get(name, ()), *(x.label for x in instances)]))
    roles = tuple(job.assign_roles(classes, {}).items())
    card = ModelCard(
        classes, "dense", Preparation(320, 320, (0,) * 3, (1,) * 3, True), {}, name, roles, settings
    )
    model = Predictor(card, network=None)
    model.find_instances = lambda capture, threshold: instances
    return model


def locate(name, instances, depth_m, camera=CAMERA, **settings):
    return finder(name, instances, **settings).predict(Capture(NOISE, depth_m, None, camera))


def plant(z=0.4, radius=0.004, heading=(1, 0, 0), x=-0.05, off_stem=0.0):
    base = np.array([x, 0.03, z + off_stem])
    stem = tube(np.array([x, -0.5, z]), (x, 0.5, z), 0.009)
    return view(("main_stem", stem), ("lateral", tube(base, base + 0.08 * np.array(heading), radius)))


def truss(z=0.45):
    fruit = np.min(
        [ball((x, y, z), 0.016) for x, y in ((0, 0), (-0.02, 0.025), (0.018, 0.03), (0, 0.055))], axis=0
    )
    instances, depth_m = view(
        ("ripe_truss", fruit), ("stem", tube(np.array([0, -0.08, z]), (0, 0, z), 0.003))
    )
    return [replace(instances[0], mask=None), instances[1]], depth_m
