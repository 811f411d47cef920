"""Score a model's cuts on labelled photos that are turned, compressed, noisy, blurred or cropped.

    python benchmarks/changed_photos.py MODEL DATA [--split val] [--other-scenes FOLDER ...] [--pictures OUT]

Every row uses the model's stored thresholds. "Kept" counts the unchanged photos' cuts that are still in view
and are still made. Each folder of `--other-scenes` holds photos without the crop, which should get no cut.
"""

import argparse
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mmagri.apis.data import DataFolder, choose_split
from mmagri.apis.load import ModelChoice
from mmagri.card import ModelCard
from mmagri.data.capture import Capture
from mmagri.data.classes import ClassMap
from mmagri.data.images import read_image
from mmagri.data.samples import Label, Sample
from mmagri.jobs import build_job
from mmagri.jobs.variants import for_job, with_roles
from mmagri.masks import Mask
from mmagri.roles import LEAVE
from mmagri.runtime.predictor import Predictor
from mmagri.runtime.trial_frames import evenly
from mmagri.scoring import build_scorer

SAME_CUT_PX = 20
OTHER_PHOTOS = 25


def compressed(bgr: np.ndarray) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_COLOR)


def noisy(bgr: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).normal(bgr, 4).round().clip(0, 255).astype(np.uint8)


def cropped(bgr: np.ndarray) -> np.ndarray:
    """Keep the top or the left part, so that coordinates stay as they are. The long side keeps its length."""
    short_side = max(bgr.shape) * 9 // 16
    return bgr[:short_side] if bgr.shape[0] < bgr.shape[1] else bgr[:, :short_side]


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "JPEG at quality 85": compressed,
    "noise of 4 grey levels": noisy,
    "blur of 1 px": lambda bgr: cv2.GaussianBlur(bgr, (0, 0), 1),
    "16:9 crop": cropped,
}


def turned(sample: Sample) -> Sample:
    """Return the labels of the photo as `np.rot90` turns it."""
    width, height = sample.size_wh

    def turn_box(box: tuple[float, ...] | None):
        return box and (box[1], width - box[2], box[3], width - box[0])

    def turn(label: Label) -> Label:
        mask, xy = label.mask(), label.junction_xy
        return replace(
            label,
            box_xyxy=turn_box(label.box_xyxy),
            truss_box_xyxy=turn_box(label.truss_box_xyxy),
            junction_xy=xy and (xy[1], width - 1 - xy[0]),
            rle=mask and Mask.crop(np.rot90(mask.to_full(sample.size_wh))).to_rle((height, width)),
        )

    labels, dropped = tuple(map(turn, sample.labels)), tuple(map(turn, sample.dropped))
    return replace(sample, size_wh=(height, width), labels=labels, dropped=dropped)


def cards_by_title(card: ModelCard) -> Iterator[tuple[str, ModelCard]]:
    for job in (card.job, *(other.job for other in card.other_jobs)):
        yield str(job), for_job(card, job)
        if job == "picking" and (unripe := [f"{name}=pick" for name, role in card.roles if role == LEAVE]):
            yield "picking, every truss", with_roles(for_job(card, job), unripe)


def report_scores(title: str, card: ModelCard, samples: Sequence[Sample], predictions: list) -> None:
    metrics = build_scorer(card).cut_metrics(samples, predictions)
    cut = {key.removeprefix("cut/"): value for key, value in metrics.items()}
    print(
        f"{title}: AP {cut['ap']:.3f}, success at 90% precision {cut['success_at_90']:.1%}. "
        f"At the threshold, {cut['right']} of {cut['actual']} ({cut['success']:.1%}), "
        f"precision {cut['precision']:.1%}, {cut['harmful']} harmful, "
        f"{cut['on_peduncle']} of them on a peduncle. {cut['refused_photos']} photos refused."
    )


def cut_points(card: ModelCard, sizes_wh: Sequence[tuple[int, int]], predictions: list) -> list[list]:
    unlabelled = [Sample("", Path(), size_wh) for size_wh in sizes_wh]
    results = build_scorer(card).results(unlabelled, predictions)
    return [[target.xy for target in result.targets if target.kind == "cut"] for result in results]


def count_kept(before: list[list], after: list[list], sizes_wh: Sequence[tuple[int, int]]) -> tuple[int, int]:
    kept = in_view = 0
    for old_cuts, new_cuts, size_wh in zip(before, after, sizes_wh, strict=True):
        for xy in old_cuts:
            if np.less(xy, size_wh).all():
                in_view += 1
                kept += any(math.dist(xy, new_xy) <= SAME_CUT_PX for new_xy in new_cuts)
    return kept, in_view


def draw_mistakes(card: ModelCard, samples: Sequence[Sample], predictions: list, folder: Path) -> None:
    scorer = build_scorer(card)
    folder.mkdir(parents=True, exist_ok=True)
    for sample, result in zip(samples, scorer.results(samples, predictions), strict=True):
        for cut in scorer.matcher_for(sample)(result).wrong:
            picture = replace(result, classes=card.classes).plot(sample.read())
            cv2.circle(picture, np.rint(cut.xy).astype(int).tolist(), 30, (0, 0, 255), 3)
            cv2.imwrite(str(folder / f"{sample.path.stem}-{cut.xy[0]:.0f}.jpg"), picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--other-scenes", type=Path, nargs="*", default=[])
    parser.add_argument("--pictures", type=Path, help="a folder for a picture of each wrong cut")
    arguments = parser.parse_args()

    model: Predictor = ModelChoice(arguments.model).load()
    cards = dict(cards_by_title(model.card))
    samples = choose_split(DataFolder(arguments.data), arguments.split, model.card, ClassMap()).samples
    photos = [sample.read() for sample in samples]

    def predict(frames: Sequence[np.ndarray]) -> tuple[list[tuple[int, int]], list]:
        captures = [Capture(np.ascontiguousarray(frame)) for frame in frames]
        return [capture.size_wh for capture in captures], list(map(model.find_instances, captures))

    sizes_wh, unchanged = predict(photos)
    _, on_side = predict([np.rot90(bgr) for bgr in photos])
    for title, card in cards.items():
        report_scores(title, card, samples, unchanged)
        report_scores(f"{title}, turned", card, list(map(turned, samples)), on_side)
        if arguments.pictures:
            draw_mistakes(card, samples, unchanged, arguments.pictures / title)

    before = {title: cut_points(card, sizes_wh, unchanged) for title, card in cards.items()}
    for name, change in CHANGES.items():
        changed_wh, predictions = predict(list(map(change, photos)))
        for title, card in cards.items():
            kept, in_view = count_kept(before[title], cut_points(card, changed_wh, predictions), changed_wh)
            refused = sum(bool(build_job(card).reason_against_frame(found)) for found in predictions)
            print(f"{title}, {name}: kept {kept} of {in_view} cuts. {refused} photos refused.")

    for folder in arguments.other_scenes:
        paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".png"))
        other_wh, predictions = predict([read_image(path) for path in evenly(paths, OTHER_PHOTOS)])
        for title, card in cards.items():
            checked, unchecked = (
                sum(map(len, cut_points(one, other_wh, predictions)))
                for one in (card, replace(card, novelty_limit=None))
            )
            print(f"{title}, {folder}: {checked} cuts in {len(other_wh)} photos, {unchecked} if unchecked.")


if __name__ == "__main__":
    main()
