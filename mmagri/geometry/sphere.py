"""A fruit's centre and radius in space, from its outline and its depth together.

Each side of the outline spans a plane with the lens, and the sphere touches those planes. They fix its
direction and apparent size, which a noisy cap of depth does poorly; depth fixes the distance. A side that a
leaf hides cuts into the sphere, and loses its weight.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from mmagri.geometry import depth_view
from mmagri.geometry.depth_view import DepthView, NoDepth, noise_m, quantile_of_sorted, tukey
from mmagri.geometry.pixels import contours_xy
from mmagri.geometry.surface import sample_pixels
from mmagri.results import Instance

_SIDES = 24
_SQUASH = 0.04
"""The spread of a real fruit's surface about its sphere, as a share of the radius."""
_TOLERANCE = 3.0
"""In spreads."""
_MIN_READINGS = 12
_FREE_READINGS, _FREE_SIDES = 16, 6
"""How many independent errors the depth and the outline of a whole fruit hold."""
_MAX_ERROR = 0.15
"""The centre's standard error, as a share of the radius."""


@dataclass(frozen=True)
class Sphere:
    centre_xyz: np.ndarray
    radius_m: float


def fit_sphere(view: DepthView, fruit: Instance, stands_out: bool) -> Sphere:
    """Fit a sphere, or raise `NoDepth`. Unless the fruit `stands_out` in depth, it must bulge too."""
    pixels = sample_pixels(fruit)
    readings = view.read(pixels)
    seen = np.isfinite(readings)
    if seen.sum() < max(_MIN_READINGS, 0.2 * len(seen)):
        raise NoDepth(depth_view.TOO_FEW_READINGS)
    points = view.camera.pixels_to_rays(pixels[seen]) * readings[seen, None]
    planes, beyond_m = _outline_planes(view, fruit)
    middle_m = quantile_of_sorted(np.sort(points[:, 2]), 0.5)
    in_view = ~(beyond_m < middle_m - 2 * noise_m(middle_m)) | (fruit.mask is None)

    guess = _best_guess(view, points, planes, in_view)
    # Neighbouring readings and sides share their errors, so each counts as a fraction of one.
    shares = _FREE_READINGS / len(seen), min(_FREE_SIDES / len(planes), 1)
    fit = _refine(view, guess, points, planes, in_view, shares)
    sphere = fit.sphere

    has_readings = fit.on_sphere.sum() >= max(_MIN_READINGS, (0.6 if fruit.mask else 0.4) * len(points))
    has_sides = fit.touching.mean() >= (0.25 if fruit.mask else 0.75)
    is_precise = fit.centre_error_m <= _MAX_ERROR * sphere[3] + noise_m(sphere[2]) / 2
    if not (has_readings and has_sides and is_precise):
        raise NoDepth(depth_view.NOT_ROUND)
    if not (stands_out or _shows_bulge(sphere)):
        raise NoDepth(depth_view.LIKE_BACKGROUND)
    if not (stands_out and fruit.mask):
        _check_bulge(sphere, points, fit.misses_m, fit.spread_m)
    return Sphere(sphere[:3], float(sphere[3]))


def _best_guess(view: DepthView, points: np.ndarray, planes: np.ndarray, in_view: np.ndarray) -> np.ndarray:
    """Return the candidate (x, y, z, radius) that most readings and sides agree with."""
    guesses = np.concatenate([_from_outline(points, planes), _from_depth(points)])
    guesses = guesses[(guesses[:, 3] > 0) & (guesses[:, 2] > guesses[:, 3])]
    if not len(guesses):
        raise NoDepth(depth_view.NOT_ROUND)
    centres, radii = guesses[:, :3], guesses[:, 3:]
    surface_spread, outline_spread = _spreads(view, guesses[:, 2:3], radii, planes)
    on_surface = (cdist(centres, points) - radii) / (_TOLERANCE * surface_spread)
    on_outline = (centres @ planes.T + radii) / (_TOLERANCE * outline_spread)
    surface_support = tukey(on_surface)
    # A leaf can hide a side, but no side lies outside the fruit.
    outline_support = in_view * tukey(on_outline) - (on_outline < -1)
    return guesses[np.argmax(surface_support.mean(axis=1) + 0.5 * outline_support.mean(axis=1))]


@dataclass(frozen=True)
class _Fit:
    sphere: np.ndarray
    centre_error_m: float
    on_sphere: np.ndarray
    touching: np.ndarray
    """Which readings lie on the sphere, and which sides touch it."""
    misses_m: np.ndarray
    spread_m: float
    """How far each reading lies outside the sphere, and how far one is expected to."""


def _refine(
    view: DepthView,
    sphere: np.ndarray,
    points: np.ndarray,
    planes: np.ndarray,
    in_view: np.ndarray,
    shares: tuple[float, float],
) -> _Fit:
    """Improve a sphere by Gauss-Newton steps, with Tukey's weights on the readings and then the sides."""
    count = len(points)
    shares_in_view = np.concatenate([np.full(count, shares[0]), shares[1] * in_view])
    # A column for each reading and each side. Only the readings' directions change from step to step.
    jacobian, spreads = np.full((4, count + len(planes)), -1.0), np.empty(count + len(planes))
    jacobian[:3, count:], jacobian[3, count:] = planes.T, 1
    for _ in range(5):
        to_centre = sphere[:3, None] - points.T
        distances = np.sqrt(np.maximum((to_centre**2).sum(axis=0), 1e-12))
        misses = np.concatenate([distances - sphere[3], planes @ sphere[:3] + sphere[3]])
        spreads[:count], spreads[count:] = _spreads(view, sphere[2], sphere[3], planes)
        weights = tukey(misses / spreads / _TOLERANCE)
        jacobian[:3, :count] = to_centre / distances
        weighted = jacobian * (shares_in_view * weights / spreads**2)
        covariance = np.linalg.inv(weighted @ jacobian.T + np.eye(4) / sphere[3] ** 2)
        sphere = sphere - covariance @ (weighted @ misses)
    on_sphere, touching = weights[:count] > 0.2, (weights[count:] > 0.2) & in_view
    centre_error_m = float(np.sqrt(np.trace(covariance[:3, :3])))
    return _Fit(sphere, centre_error_m, on_sphere, touching, misses[:count], float(spreads[0]))


def _outline_planes(view: DepthView, fruit: Instance) -> tuple[np.ndarray, np.ndarray]:
    """The planes through the lens that touch the mask or the box, in turn, as outward unit normals (n, 3).

    With them, the depth just beyond where each touches. Something nearer there hides that side.
    """
    if mask := fruit.mask:
        outline = cv2.convexHull(np.concatenate(contours_xy(mask)))[:, 0]
    else:
        x1, y1, x2, y2 = np.subtract(fruit.box, (0, 0, 1, 1))
        outline = np.array(
            [(x1, (y1 + y2) / 2), (x2, (y1 + y2) / 2), ((x1 + x2) / 2, y1), ((x1 + x2) / 2, y2)]
        )
    angles = np.linspace(0, 2 * np.pi, _SIDES if fruit.mask else 4, endpoint=False)
    outward = np.column_stack([np.cos(angles), np.sin(angles)])
    reaches = view.camera.pixels_to_rays(outline)[:, :2] @ outward.T
    reach = reaches.max(axis=0) + 0.3 / view.focal_px  # the outline runs through pixel centres
    beyond_m = view.read(outline[reaches.argmax(axis=0)] + 0.008 * view.focal_px * outward)
    return np.column_stack([outward, -reach]) / np.hypot(1, reach)[:, None], beyond_m


def _from_outline(points: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Spheres (n, 4) as centre and radius: in the cones of three sides each, as far off as the depth says."""
    count = len(planes)
    starts = np.arange(0, count, max(count // 12, 1))
    triples = np.concatenate(
        [starts[:, None] + step * np.arange(3) for step in {count // 3, count // 6 or 1}]
    )
    centres = np.linalg.solve(planes[triples % count], -np.ones((len(triples), 3, 1)))[..., 0]  # at radius 1
    ranges = np.linalg.norm(points, axis=1)
    along = centres @ (points.T / ranges)
    unit_ranges = along - np.sqrt(np.maximum(along**2 + 1 - (centres**2).sum(axis=1, keepdims=True), 0))
    radii_by_reading = np.sort(ranges / np.maximum(unit_ranges, 1e-6), axis=1)
    radii = radii_by_reading[:, [len(points) // 3, 2 * len(points) // 3]]
    return (np.column_stack([centres, np.ones(len(centres))]) * radii.T[..., None]).reshape(-1, 4)


def _from_depth(points: np.ndarray) -> np.ndarray:
    """Spheres through a few readings each, for a fruit of whose outline little shows."""
    samples = points[np.random.default_rng(0).integers(len(points), size=(32, 5))]
    means = samples.mean(axis=1)
    offsets = samples - means[:, None]
    squares, across = (offsets**2).sum(axis=2, keepdims=True), offsets.transpose(0, 2, 1)
    centres = np.linalg.solve(across @ offsets + 1e-12 * np.eye(3), across @ squares / 2)[..., 0]
    return np.column_stack([means + centres, np.sqrt(squares.mean(axis=(1, 2)) + (centres**2).sum(axis=1))])


def _spreads(
    view: DepthView, depths: np.ndarray, radii: np.ndarray, planes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far a reading is expected to lie off each sphere, and how far a side of the outline."""
    # A sphere much larger than the outline must not earn itself a wide tolerance.
    outline_m = -planes[:, 2].sum() / len(planes) * depths
    squash_m = _SQUASH * np.minimum(radii, 1.5 * outline_m)
    return np.hypot(noise_m(depths), squash_m), np.hypot(view.to_metres(0.7, depths), squash_m)


def _shows_bulge(sphere: np.ndarray) -> bool:
    """Whether the middle half of its face stands clear of the depth's noise."""
    return bool(0.3 * sphere[3] > 2 * noise_m(sphere[2]))


def _check_bulge(sphere: np.ndarray, points: np.ndarray, misses_m: np.ndarray, spread_m: float) -> None:
    """Refuse the sphere if a plane suits the readings as well."""
    centre, radius_m = sphere[:3], sphere[3]
    parts = [(np.ones(len(points), bool), 1.0)]
    # A leaf with the fruit's rim behind it is round enough as a whole. Its middle gives it away.
    if _shows_bulge(sphere):
        parts.append(((centre - points) @ centre > 0.7 * radius_m * np.linalg.norm(centre), 1.1))
    design = np.column_stack([points[:, :2] / points[:, 2:], np.ones(len(points))])
    for part, margin in parts:
        on_sphere = part * tukey(misses_m / spread_m / _TOLERANCE)
        plane = np.linalg.lstsq(design * on_sphere[:, None], points[:, 2] * on_sphere, rcond=None)[0]
        if part @ tukey((design @ plane - points[:, 2]) / spread_m / _TOLERANCE) >= margin * on_sphere.sum():
            raise NoDepth(depth_view.FLAT)
