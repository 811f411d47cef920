"""The tracker, on made-up results over a picture that really moves."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mmagri import Tracker
from mmagri.data.capture import FROZEN_FRAME, Capture
from mmagri.errors import InputError
from mmagri.masks import Mask
from mmagri.results import Instance, Result, Target
from mmagri.runtime import tracking
from mmagri.runtime.predictor import Predictor
from tests.streams import CAMERA, PLANT_M, painted_model, row_frame, row_pose

GROUND = cv2.resize(np.random.default_rng(0).integers(0, 255, (30, 250, 3), np.uint8), (2000, 240))
NOISE = np.random.default_rng(1)


def exposed(bgr):
    """With a sensor's noise, without which a still scene is a frozen stream."""
    return bgr ^ NOISE.integers(0, 2, bgr.shape, np.uint8)


@pytest.fixture
def tracker():
    return Tracker(Predictor(*painted_model()))


def show(tracker, left_px, points, depth_m=None, posed=False, label="ripe", dark=False, seconds=None):
    """Fruit at `points` of the ground, seen from `left_px` along it."""
    pose = row_pose(left_px) if posed else np.eye(4)
    targets = [Target("fruit", i, (x - left_px, y)) for i, (x, y) in enumerate(points)]
    if depth_m:
        rays = CAMERA.pixels_to_rays([target.xy for target in targets])
        targets = [
            replace(x, xyz=tuple(depth_m * ray + pose[:3, 3])) for x, ray in zip(targets, rays, strict=True)
        ]
    instances = [Instance(label, 1, (x - 9, y - 9, x + 9, y + 9)) for x, y in (t.xy for t in targets)]
    camera = replace(CAMERA, pose=pose if posed else None)
    capture = Capture(exposed(GROUND[:, left_px : left_px + 320] * np.uint8(not dark)), camera=camera)
    return tracker.update(Result((320, 240), instances, targets, timestamp=seconds), capture).targets


def states(targets):
    return [(target.id, target.confirmed) for target in targets]


def test_a_target_is_confirmed_on_its_third_frame_and_reported_only_when_seen(tracker):
    seen = [states(show(tracker, 0, points)) for points in [[(99, 99)]] * 4 + [[], [(99, 99)]]]
    assert seen == [[(0, False)]] * 2 + [[(0, True)]] * 2 + [[], [(0, True)]]


@pytest.mark.parametrize("seed", range(12))
def test_a_target_is_confirmed_anew_after_any_break_of_four_frames_or_more(tracker, seed):
    random = np.random.default_rng(seed)
    interval_s, posed = random.choice([0.1, 0.2, 2.0]), bool(seed % 2)
    seconds = random.uniform(0, 1.7e9)

    def confirmed(points=((99, 99),), dark=False):
        nonlocal seconds
        seconds += interval_s * random.uniform(0.9, 1.1)
        return [x.confirmed for x in show(tracker, 0, points, PLANT_M, posed, dark=dark, seconds=seconds)]

    assert [confirmed() for _ in range(7)] == [[False]] * 2 + [[True]] * 5
    for kind in random.permutation(["gap", "long gap", "set back", "unseen", "dark"]):
        count = random.integers(4, 9)
        seconds += {"gap": count * interval_s, "long gap": 600, "set back": -30}.get(kind, 0)
        for _ in range(count if kind in ("unseen", "dark") else 0):
            confirmed([], dark=kind == "dark")
        assert [confirmed() for _ in range(6)] == [[False]] * 2 + [[True]] * 4, kind


def test_a_few_dropped_frames_of_a_fast_camera_are_no_gap(tracker):
    seen = [show(tracker, 0, [(99, 99)], seconds=frame / 30)[0] for frame in (0, 1, 2, 3, 9, 10, 15)]
    assert [target.confirmed for target in seen] == [False] * 2 + [True] * 5


@pytest.mark.parametrize(("posed", "expected"), [(True, 0), (False, 1)])
def test_only_poses_keep_an_id_over_a_long_gap(tracker, posed, expected):
    seen = [show(tracker, 0, [(99, 99)], PLANT_M, posed, seconds=t) for t in (0, 0.1, 0.2, 9)]
    assert states(seen[-1]) == [(expected, False)]


def test_a_frozen_stream_confirms_nothing_even_in_a_buffer_that_is_reused(tracker):
    bgr, seen = row_frame(0)[0], []
    for is_new in [True] * 3 + [False] * 4 + [True] * 3:
        if is_new:
            bgr[:] = exposed(bgr)
        result = tracker(bgr, timestamp=len(seen) / 10)
        assert result.no_measurement == (None if is_new else FROZEN_FRAME)
        seen.append(sorted(states(result.targets)))
    assert seen == [[(0, x), (1, x)] for x in [False, False, True] + [False] * 6 + [True]]


def test_without_timestamps_a_pause_between_calls_is_a_gap(tracker, monkeypatch):
    times = iter([0, 0.1, 0.2, 0.9, 60])
    monkeypatch.setattr(tracking, "time", SimpleNamespace(monotonic=lambda: next(times)))
    seen = [tracker(exposed(row_frame(0)[0])).targets[0].confirmed for _ in range(5)]
    assert seen == [False, False, True, True, False]


def test_a_flicker_is_never_confirmed(tracker):
    seen = [x.confirmed for i in range(20) for x in show(tracker, 0, [(99, 99)] * (i % 2))]
    assert seen == [False] * 10


@pytest.mark.parametrize("pattern", ["A.A.A.A", "ABABABA"])
def test_frames_that_come_again_confirm_nothing(tracker, pattern):
    bgr, depth = row_frame(0)
    frames = {"A": exposed(bgr), "B": exposed(bgr), ".": np.zeros_like(bgr)}
    results = [tracker(frames[x], depth, camera=CAMERA, timestamp=i / 10) for i, x in enumerate(pattern)]
    assert len(results[-1].targets) == 2 and results[-1].no_measurement == FROZEN_FRAME
    assert not any(target.confirmed for result in results for target in result.targets)


@pytest.mark.parametrize(
    ("colour_step", "depth_step", "confirmed"), [(2, 0, False), (2, 2, True), (0, 0, True)]
)
def test_one_depth_image_under_moving_colour_confirms_nothing(tracker, colour_step, depth_step, confirmed):
    noise_mm = np.random.default_rng(0).integers(0, 2, (240, 320), np.uint16)
    for index in range(5):
        bgr = exposed(row_frame(colour_step * index)[0])
        depth = row_frame(depth_step * index)[1] + np.roll(noise_mm, depth_step * index)
        result = tracker(bgr, depth, camera=CAMERA, timestamp=index / 10)
    assert [target.confirmed for target in result.targets] == [confirmed] * 2


@pytest.mark.parametrize("posed", [False, True])
@pytest.mark.parametrize(("mark", "reason"), [("mark_done", tracking.DONE), ("mark_failed", tracking.FAILED)])
def test_a_marked_target_is_not_offered_again_until_a_reset(tracker, posed, mark, reason):
    bgr, depth = row_frame(0)
    camera = replace(CAMERA, pose=np.eye(4) if posed else None)

    def look(frames):
        return [tracker(exposed(bgr), depth, camera=camera, timestamp=next(times)) for _ in range(frames)][-1]

    times = iter(np.arange(100) / 10)
    first, second = look(3).targets
    getattr(tracker, mark)(first.id)
    for hidden_frames in (0, 2 * tracking.MEMORY_FRAMES):
        for _ in range(hidden_frames):
            tracker(exposed(GROUND[:, :320] // 8 + 200), timestamp=next(times))
        result = look(3)
        (offered,) = result.targets
        assert offered.confirmed and offered.xy == pytest.approx(second.xy, abs=1)
        assert result.skipped[-1].reason == reason

    tracker.reset()
    assert [(x.id > offered.id, x.confirmed) for x in look(3).targets] == [(True, True)] * 2
    with pytest.raises(InputError, match=f"id {first.id}"):
        getattr(tracker, mark)(first.id)


def test_with_poses_a_late_mark_holds_for_good_and_spares_a_neighbour(tracker):
    pair, far = [(99, 99), (109, 99)], (200, 99)  # 17 mm apart
    for seconds in (0, 0.1, 0.2):
        show(tracker, 0, pair, PLANT_M, posed=True, seconds=seconds)
    tracker.mark_done(0)
    assert states(show(tracker, 0, pair, PLANT_M, posed=True, seconds=0.3)) == [(1, True)]
    show(tracker, 900, [], posed=True, seconds=600)
    tracker.mark_failed(1)
    (offered,) = show(tracker, 50, [*pair, far], PLANT_M, posed=True, seconds=600.1)
    assert offered.xy == (150, 99)


@pytest.mark.parametrize("posed", [False, True])
@pytest.mark.parametrize("fault", [{"points": [(108, 99)]}, {"depth_m": 2.0}, {"label": "green"}])
def test_one_bad_frame_is_not_confirmed_and_moves_no_later_point(tracker, fault, posed):
    usual = {"points": [(99, 99)], "depth_m": 0.5, "posed": posed}
    before = [show(tracker, 0, **usual) for _ in range(5)][-1]
    assert states(show(tracker, 0, **usual | fault)) == [(0, False)]
    after = show(tracker, 0, **usual)
    assert states(after) == [(0, True)]
    assert after[0].xyz == pytest.approx(before[0].xyz, abs=1e-4)


def test_a_change_that_lasts_is_confirmed_under_the_same_id(tracker):
    seen = [show(tracker, 0, [(x, 99)])[0] for x in [99] * 5 + [108] * 3]
    assert states(seen[4:]) == [(0, True), (0, False), (0, False), (0, True)]
    assert seen[-1].xy == pytest.approx((108, 99), abs=0.1)


def test_xyz_needs_its_own_frames(tracker):
    seen = [show(tracker, 0, [(99, 99)], depth_m)[0].confirmed for depth_m in [None] * 3 + [0.5] * 3]
    assert seen == [False, False, True, False, False, True]


@pytest.mark.parametrize("posed", [False, True])
def test_a_jerky_pan_is_smoothed_without_lag(tracker, posed):
    random, errors, noises = np.random.default_rng(0), [], []
    points = np.array([(200, y) for y in range(30, 220, 25)], float)
    for index, left_px in enumerate(np.rint(70 - 70 * np.cos(np.arange(40) / 3)).astype(int)):
        noise = random.normal(0, 0.7, points.shape)
        targets = show(tracker, left_px, points + noise, PLANT_M, posed)
        assert [target.id for target in targets] == list(range(len(points)))
        if index > 4:
            errors.append(np.array([target.xy for target in targets]) + np.array([left_px, 0]) - points)
            noises.append(noise)
    assert np.sqrt(np.mean(np.square(errors))) < 0.6 * np.std(noises)


def test_a_step_as_long_as_the_targets_spacing_swaps_no_ids(tracker):
    points = [(x, 99) for x in range(150, 300, 40)]
    for left_px in (0, 40, 80, 120):
        assert [target.id for target in show(tracker, left_px, points)] == [0, 1, 2, 3]


def test_a_near_target_whose_own_flow_fails_moves_with_its_neighbours(tracker):
    """Four patches pass a far ground at four times its speed. The last is hidden for three frames."""
    for index in range(7):
        bgr = GROUND[:, 6 * index : 6 * index + 320].copy()
        x, rows = 260 - 24 * index, (30, 90, 150) if index in (3, 4, 5) else (30, 90, 150, 210)
        for y in rows:
            bgr[y - 16 : y + 16, x - 16 : x + 16] = GROUND[y - 16 : y + 16, 900:932]
        instances = [Instance("ripe", 1, (x - 16, y - 16, x + 16, y + 16)) for y in rows]
        targets = [Target("fruit", number, (x, y)) for number, y in enumerate(rows)]
        result = tracker.update(Result((320, 240), instances, targets), Capture(bgr))
    assert [target.id for target in result.targets] == [0, 1, 2, 3]


def test_a_cut_whose_direction_flips_keeps_its_id_and_is_not_confirmed(tracker):
    instances, seen = [Instance("lateral", 1, (60, 90, 140, 110))], []
    for sign in (1, 1, 1, 1, -1, 1):
        result = Result((320, 240), instances, [Target("cut", 0, (99, 99), (sign, 0))])
        seen += tracker.update(result, Capture(exposed(GROUND[:, :320]))).targets
    assert states(seen[3:]) == [(0, True), (0, False), (0, True)]
    assert seen[-1].direction == pytest.approx((1, 0), abs=1e-3)


def test_a_cut_that_jumps_along_its_lateral_keeps_its_id_and_is_not_confirmed(tracker):
    lateral = Instance("lateral", 1, (60, 94, 200, 104), Mask(60, 94, np.ones((10, 140), bool)))
    for x in (75, 75, 75, 130):
        result = Result((320, 240), [lateral], [Target("cut", 0, (x, 99), (1, 0))])
        targets = tracker.update(result, Capture(exposed(GROUND[:, :320]))).targets
    assert states(targets) == [(0, False)] and targets[0].xy == (130, 99)


def test_ids_outlast_dark_frames_on_a_pan(tracker):
    for index in range(9):
        dark = index in (5, 6)
        targets = show(tracker, 12 * index, [] if dark else [(200, 99)], dark=dark)
    assert states(targets) == [(0, True)]


@pytest.mark.parametrize(("posed", "expected"), [(True, 0), (False, 1)])
def test_with_poses_a_target_is_known_again_after_looking_away(tracker, posed, expected):
    for _ in range(3):
        show(tracker, 0, [(99, 99)], PLANT_M, posed)
    for _ in range(tracking.MEMORY_FRAMES + 3):
        show(tracker, 900, [], PLANT_M, posed)
    assert states(show(tracker, 50, [(99, 99)], PLANT_M, posed)) == [(expected, False)]


def test_depth_is_smoothed_in_the_robot_s_frame(tracker):
    depths = [
        show(tracker, 5 * i, [(160, 120)], PLANT_M + 0.003 * (-1) ** i, True)[0].xyz[2] for i in range(12)
    ]
    assert np.abs(np.array(depths[5:]) - PLANT_M).max() < 0.001


@pytest.mark.parametrize(
    ("posed", "settings", "most_degrees", "left_share"),
    [(True, {}, 15, 0.55), (False, {}, 3, 0.8), (True, {"tool_size_mm": (10, 30, 100)}, 3, 0.8)],
)
def test_a_cut_s_orientation_is_smoothed_within_what_was_checked(posed, settings, most_degrees, left_share):
    card, network = painted_model()
    tracker = Tracker(Predictor(replace(card, job_settings=settings), network))
    camera, random = replace(CAMERA, pose=np.eye(4) if posed else None), np.random.default_rng(0)
    truth, raw_errors, errors = Rotation.from_euler("y", 20, degrees=True), [], []
    for index in range(30):
        raw = Rotation.from_rotvec(np.radians(random.normal(0, 3, 3))) * truth
        pose = {
            "direction_xyz": tuple(raw.apply((1, 0, 0))),
            "orientation": tuple((-1) ** index * raw.as_quat()),
        }
        cut = Target("cut", 0, (160, 120), (1, 0), (0, 0, PLANT_M), **pose)
        result = Result((320, 240), [Instance("lateral", 1, (120, 110, 200, 130))], [cut])
        (steady,) = tracker.update(result, Capture(exposed(GROUND[:, :320]), camera=camera)).targets
        smooth = Rotation.from_quat(steady.orientation)
        assert steady.direction_xyz == pytest.approx(smooth.apply((1, 0, 0)))
        assert np.degrees((smooth * raw.inv()).magnitude()) <= most_degrees + 1e-6
        raw_errors.append((raw * truth.inv()).magnitude())
        errors.append((smooth * truth.inv()).magnitude())
    assert np.mean(errors[4:]) < left_share * np.mean(raw_errors[4:])


def test_an_approach_point_is_tracked_by_its_truss_as_the_line_of_sight_swings():
    card, network = painted_model()
    tracker = Tracker(Predictor(replace(card, job="truss"), network))
    truss = np.array([0.2, 0, PLANT_M])
    for left_px in range(0, 200, 40):
        pose, xy = row_pose(left_px), (280 - left_px, 120)
        sight = truss - pose[:3, 3]
        xyz = tuple(truss - 0.1 * sight / np.linalg.norm(sight))
        target = Target("approach", 0, xy, xyz=xyz, details={"truss_xyz": tuple(truss)})
        result = Result((320, 240), [Instance("ripe", 1, (*np.subtract(xy, 20), *np.add(xy, 20)))], [target])
        capture = Capture(GROUND[:, left_px : left_px + 320], camera=replace(CAMERA, pose=pose))
        (steady,) = tracker.update(result, capture).targets
        assert steady.xyz == pytest.approx(xyz, abs=2e-4)
    assert states([steady]) == [(0, True)]


def test_lost_tracks_are_forgotten(tracker):
    for index in range(60):
        show(tracker, 0, [(30 + 40 * (index % 7), 20 + 20 * (index // 7))])
    assert len(tracker._tracks) <= tracking.MEMORY_FRAMES + 1


def test_called_like_the_model_it_follows_cuts_against_a_far_wall(tracker):
    for index in range(6):
        bgr, depth = row_frame(9 * index)
        camera = replace(CAMERA, pose=row_pose(9 * index))
        result = tracker(bgr, depth, camera=camera) if index > 2 else tracker(bgr)
    assert sorted(states(result.targets)) == [(0, True), (1, True)]
    for steady, raw in zip(result.targets, tracker.model(bgr, depth, camera=camera).targets, strict=True):
        assert steady.xy == pytest.approx(raw.xy, abs=0.7)


def test_a_job_whose_targets_hold_for_one_frame_is_refused():
    card, network = painted_model()
    with pytest.raises(InputError, match="spraying"):
        Tracker(Predictor(replace(card, job="spraying"), network))
