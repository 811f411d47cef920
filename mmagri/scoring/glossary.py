"""Each metric's title and meaning, in the report's words, and the counts that it rests on."""

from collections.abc import Mapping
from dataclasses import dataclass

from mmagri.scoring.cut_matches import THICK_PX
from mmagri.scoring.harm import PARTS


@dataclass(frozen=True)
class Term:
    title: str = ""
    meaning: str = ""
    counts: str = ""
    """A format string over the other metrics of its group. `labels` is `instance/labels` in any group."""
    needs: tuple[str, ...] = ()
    """Counts of the same kind. Where all are 0, the metric was not measured."""
    lack: str = ""
    """Why it was then not measured."""

    def is_measured(self, counts: Mapping[str, float]) -> bool:
        return not self.needs or any(counts.get(name) != 0 for name in self.needs)


def _success(title: str, meaning: str) -> Term:
    return Term(title, meaning, "{right} of {actual}", ("actual",), "no such place is labelled")


def _harm(title: str, meaning: str, *parts: str) -> Term:
    return Term(title, meaning, "", tuple(f"labelled_{part}" for part in parts), "no such label is scored")


def _average_precision(title: str, meaning: str) -> Term:
    return Term(title, meaning, "{labels} labels", ("labels",), "no labels")


def _mean(title: str, meaning: str) -> Term:
    return Term(title, meaning, "{photos} photos")


def _merging(title: str, meaning: str) -> Term:
    return Term(title, meaning, "{merged} of {split_branches}", ("split_branches",), "none came in pieces")


_F1 = "One number for both: the harmonic mean of precision and {}."
_AP = "Precision averaged over recall and over overlaps of {} from IoU 0.5 to 0.95, as COCO does."
_AP50 = "Precision averaged over recall, where {} must overlap by IoU 0.5."

GLOSSARY = {
    "cut/success": _success("Success", "Labelled places to cut that got a right cut."),
    "cut/thin/success": _success(
        "Success on thin stalks", f"A stalk's mean width is under {THICK_PX} px in a photo scaled to 960 px."
    ),
    "cut/thick/success": _success("Success on thick stalks", "The other stalks."),
    "cut/precision": Term(
        "Precision", "Cuts made that were right.", "{right} of {points}", ("points",), "no cut was made"
    ),
    "cut/f1": Term(
        "F1",
        _F1.format("success"),
        "{right} right, {points} made, {actual} places",
        ("points", "actual"),
        "no labels",
    ),
    "cut/ap": Term(
        "AP of the ranked cuts",
        "Precision averaged over success, with all cuts ranked by score. No threshold changes it.",
        "{actual} places",
        ("actual",),
        "no such place is labelled",
    ),
    "cut/success_at_90": Term(
        "Success at 90% precision",
        "The best success of any threshold that gives 90% precision on these same photos.",
        "{actual} places",
        ("actual",),
        "no such place is labelled",
    ),
    "cut/junction_distance_px": Term(
        "Median distance from the junction",
        "How far a right cut lies from where its lateral leaves the stem.",
        "{right} cuts",
        ("right",),
        "no cut was right",
    ),
    "cut/right_truss": Term(
        "Right cuts that name their truss",
        "The box of `details.truss` overlaps the labelled truss by IoU 0.5 or more.",
        "of {right} cuts",
        ("right",),
        "no cut was right",
    ),
    "cut/false": Term(
        "Wrong cuts", "Not at a place to cut, or a second cut there, but on nothing that must stay whole."
    ),
    "cut/harmful": Term(
        "Harmful cuts",
        "Cuts on something that must stay whole.",
        "of {points} cuts",
        tuple(f"labelled_{part}" for part in PARTS),
        "no such label is scored",
    ),
    "cut/on_main_stem": _harm("On a main stem", "Such a cut severs the plant.", "main_stem"),
    "cut/on_peduncle": _harm("On a peduncle", "The stalk of a truss that should stay.", "peduncle"),
    "cut/on_rachis": _harm("On a rachis", "The truss's axis beyond its first fork.", "rachis"),
    "cut/on_other": _harm(
        "On another keep-out class", "The mask of a fruit, a wire or another keep-out class.", "other"
    ),
    "cut/on_keep_out": _harm("", "The sum of the last three.", "peduncle", "rachis", "other"),
    "cut/refused_photos": Term(
        "Photos refused whole", "Photos that got no cut at all, as by the scene check.", "of {photos} photos"
    ),
    "cut/derived": Term(
        "Places derived from masks",
        "Places that a rule found from the masks, since the labels state no junction or truss for them.",
        "of {actual} places",
    ),
    "merge/success": _merging(
        "Success", "Branches that the model found in pieces and the rule joined into one."
    ),
    "merge/lateral/success": _merging("Success on laterals", ""),
    "merge/main_stem/success": _merging("Success on main stems", ""),
    "merge/split_branches": Term("Branches found in pieces"),
    "merge/merged": Term("Merged into one"),
    "merge/wrong_joins": Term(
        "Different branches joined", "Joined branches that hold pieces of two labelled ones."
    ),
    "instance/labels": Term("Labels", "Labelled objects, without crowds."),
    "instance/precision": Term(
        "Precision",
        "Predicted objects that overlap a label of their class by IoU 0.5 or more.",
        "{right} of {predicted}",
        ("predicted",),
        "nothing was predicted",
    ),
    "instance/recall": Term(
        "Recall",
        "Labelled objects that a prediction matches.",
        "{right} of {labels}",
        ("labels",),
        "no labels",
    ),
    "instance/f1": Term(
        "F1",
        _F1.format("recall"),
        "{right} right, {predicted} predicted",
        ("labels", "predicted"),
        "no labels",
    ),
    "mask/ap": _average_precision("Mask AP", _AP.format("masks")),
    "mask/ap50": _average_precision("Mask AP50", _AP50.format("masks")),
    "box/ap": _average_precision("Box AP", _AP.format("boxes")),
    "box/ap50": _average_precision("Box AP50", _AP50.format("boxes")),
    "pixel/precision": Term(
        "Precision",
        "Predicted pixels that are labelled.",
        "{shared} of {predicted} px",
        ("predicted",),
        "nothing was predicted",
    ),
    "pixel/recall": Term(
        "Recall",
        "Labelled pixels that are predicted.",
        "{shared} of {labelled} px",
        ("labelled",),
        "no labels",
    ),
    "pixel/f1": Term("F1", _F1.format("recall"), "{labelled} px labelled", ("union",), "no labels"),
    "pixel/iou": Term(
        "Pixel IoU",
        "Pixels that are both predicted and labelled, of those that are either.",
        "{shared} of {union} px",
        ("union",),
        "no labels",
    ),
    "pixel/miou": Term(
        "Mean IoU", "The mean pixel IoU of the classes and the background.", "{labelled} px labelled"
    ),
    "pixel/mpa": Term(
        "Mean pixel accuracy",
        "The mean pixel recall of the classes and the background.",
        "{labelled} px labelled",
    ),
    "fruit/accuracy": Term(
        "Fruit accuracy",
        "Fruit found, of all found, missed and false.",
        "{found} found, {missed} missed, {false} false",
        ("found", "missed", "false"),
        "no labels",
    ),
    "fruit/iou": _mean(
        "Fruit IoU", "A photo's pixels that are both predicted and labelled, of those that are either."
    ),
    "rate/error": _mean(
        "Mean error, in points of area",
        "How far the impurity's predicted share of a photo lies from the labelled share.",
    ),
    "rate/relative_error": Term(
        "The same, as a share of the labelled rate",
        "",
        "{photos} photos",
        ("labelled",),
        "no impurity is labelled",
    ),
    "rate/bias": _mean("Mean of predicted less labelled", "Above 0, the model reports too much."),
    "rate/worst_error": _mean("Largest error", ""),
    "rate/predicted": _mean("Mean predicted rate", ""),
    "rate/labelled": _mean("Mean labelled rate", ""),
    "spray/covered": Term(
        "Labelled canopy covered",
        "Labelled canopy that lies under an open nozzle.",
        "{wetted} of {canopy} px",
        ("canopy",),
        "no labels",
    ),
    "spray/covered_by_labels": Term(
        "Covered by the plan from the labels",
        "What a perfect model would reach.",
        "{wetted_by_labels} of {canopy} px",
        ("canopy",),
        "no labels",
    ),
    "spray/saved": _mean("Spray saved", "Liquid saved, against spraying with every nozzle all the time."),
    "spray/saved_by_labels": _mean("Saved by the plan from the labels", "What a perfect model would save."),
    "spray/saving_ratio": _mean(
        "Saving, as a share of the labels' saving", "The saving, against what a perfect model would save."
    ),
    "spray/score": _mean("Score", "Coverage to the fourth power, times that share."),
    "crown/accuracy": Term(
        "Pixel accuracy", "Pixels that are rightly called crown or background.", "{right} of {pixels} px"
    ),
    "crown/mean_accuracy": _mean(
        "Mean accuracy over the forms", "That accuracy on the photos of each form, averaged over the forms."
    ),
    "crown/iou": Term(
        "IoU",
        "Pixels that are both predicted and labelled, of those that are either.",
        "{shared} of {union} px",
        ("union",),
        "no labels",
    ),
    "form/accuracy": Term(
        "Forms right",
        "Found crowns that got their labelled form.",
        "{right} of {matched}",
        ("matched",),
        "no crown was found",
    ),
}
SAME_GROUP = {"paper_rule": "cut", "hough_rule": "cut", "paper_merge": "merge"}
"""Groups that score another rule in the same way."""


def titles_of(group: str) -> dict[str, str]:
    """Return the titles of a group's metrics, such as `cut`, by the rest of their keys."""
    start = f"{group}/"
    return {
        key.removeprefix(start): term.title
        for key, term in GLOSSARY.items()
        if key.startswith(start) and term.title
    }
