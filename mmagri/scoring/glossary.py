"""What each metric means, in the report's words, and the counts that it rests on."""

from dataclasses import dataclass

from mmagri.scoring.cut_matches import THICK_PX
from mmagri.scoring.harm import PARTS


@dataclass(frozen=True)
class Term:
    meaning: str = ""
    counts: str = ""
    """A format string over the other metrics of its group. `labels` is `instance/labels` in any group."""
    needs: tuple[str, ...] = ()
    """Counts of the same kind. Where all are 0, the metric is stored as 0 but was not measured."""
    lack: str = ""
    """Why it was then not measured."""


def _success(meaning: str) -> Term:
    return Term(meaning, "{right} of {actual}", ("actual",), "no such place is labelled")


def _harm(meaning: str, *parts: str) -> Term:
    return Term(meaning, "", tuple(f"labelled_{part}" for part in parts), "no such label is scored")


def _average_precision(meaning: str) -> Term:
    return Term(meaning, "{labels} labels", ("labels",), "no labels")


def _mean(meaning: str) -> Term:
    return Term(meaning, "{photos} photos")


def _merging(meaning: str) -> Term:
    return Term(meaning, "{merged} of {split_branches}", ("split_branches",), "none came in pieces")


_F1 = "One number for both: the harmonic mean of precision and {}."
_AP = "Precision averaged over recall and over overlaps of {} from IoU 0.5 to 0.95, as COCO does."
_AP50 = "Precision averaged over recall, where {} must overlap by IoU 0.5."

GLOSSARY = {
    "cut/success": _success("Labelled places to cut that got a right cut."),
    "cut/thin/success": _success(f"A stalk's mean width is under {THICK_PX} px in a photo scaled to 960 px."),
    "cut/thick/success": _success("The other stalks."),
    "cut/precision": Term(
        "Cuts made that were right.", "{right} of {points}", ("points",), "no cut was made"
    ),
    "cut/f1": Term(
        _F1.format("success"),
        "{right} right, {points} made, {actual} places",
        ("points", "actual"),
        "no labels",
    ),
    "cut/ap": Term(
        "Precision averaged over success, with all cuts ranked by score. No threshold changes it.",
        "{actual} places",
        ("actual",),
        "no such place is labelled",
    ),
    "cut/success_at_90": Term(
        "The best success of any threshold that gives 90% precision on these same photos.",
        "{actual} places",
        ("actual",),
        "no such place is labelled",
    ),
    "cut/refused_photos": Term("Photos that got no cut at all, as by the scene check.", "of {photos} photos"),
    "cut/derived": Term(
        "Places that a rule found from the masks, since the labels state no junction or truss for them.",
        "of {actual} places",
    ),
    "cut/junction_distance_px": Term(
        "How far a right cut lies from where its lateral leaves the stem.",
        "{right} cuts",
        ("right",),
        "no cut was right",
    ),
    "cut/false": Term("Not at a place to cut, or a second cut there, but on nothing that must stay whole."),
    "cut/harmful": Term(
        "Cuts on something that must stay whole.",
        "of {points} cuts",
        tuple(f"labelled_{part}" for part in PARTS),
        "no such label is scored",
    ),
    "cut/on_main_stem": _harm("Such a cut severs the plant.", "main_stem"),
    "cut/on_peduncle": _harm("The stalk of a truss that should stay.", "peduncle"),
    "cut/on_rachis": _harm("The truss's axis beyond its first fork.", "rachis"),
    "cut/on_other": _harm("The mask of a fruit, a wire or another keep-out class.", "other"),
    "merge/success": _merging("Branches that the model found in pieces and the rule joined into one."),
    "merge/lateral/success": _merging(""),
    "merge/main_stem/success": _merging(""),
    "merge/wrong_joins": Term("Joined branches that hold pieces of two labelled ones."),
    "instance/labels": Term("Labelled objects, without crowds."),
    "instance/precision": Term(
        "Predicted objects that overlap a label of their class by IoU 0.5 or more.",
        "{right} of {predicted}",
        ("predicted",),
        "nothing was predicted",
    ),
    "instance/recall": Term(
        "Labelled objects that a prediction matches.", "{right} of {labels}", ("labels",), "no labels"
    ),
    "instance/f1": Term(
        _F1.format("recall"), "{right} right, {predicted} predicted", ("labels", "predicted"), "no labels"
    ),
    "mask/ap": _average_precision(_AP.format("masks")),
    "mask/ap50": _average_precision(_AP50.format("masks")),
    "box/ap": _average_precision(_AP.format("boxes")),
    "box/ap50": _average_precision(_AP50.format("boxes")),
    "pixel/precision": Term(
        "Predicted pixels that are labelled.",
        "{shared} of {predicted} px",
        ("predicted",),
        "nothing was predicted",
    ),
    "pixel/recall": Term(
        "Labelled pixels that are predicted.", "{shared} of {labelled} px", ("labelled",), "no labels"
    ),
    "pixel/f1": Term(_F1.format("recall"), "{labelled} px labelled", ("union",), "no labels"),
    "pixel/iou": Term(
        "Pixels that are both predicted and labelled, of those that are either.",
        "{shared} of {union} px",
        ("union",),
        "no labels",
    ),
    "pixel/miou": Term("The mean pixel IoU of the classes and the background.", "{labelled} px labelled"),
    "pixel/mpa": Term("The mean pixel recall of the classes and the background.", "{labelled} px labelled"),
    "fruit/accuracy": Term(
        "Fruit found, of all found, missed and false.",
        "{found} found, {missed} missed, {false} false",
        ("found", "missed", "false"),
        "no labels",
    ),
    "fruit/iou": _mean("A photo's pixels that are both predicted and labelled, of those that are either."),
    "rate/error": _mean("How far the impurity's predicted share of a photo lies from the labelled share."),
    "rate/relative_error": Term("", "{photos} photos", ("labelled",), "no impurity is labelled"),
    "rate/bias": _mean("Above 0, the model reports too much."),
    "rate/worst_error": _mean(""),
    "rate/predicted": _mean(""),
    "rate/labelled": _mean(""),
    "spray/covered": Term(
        "Labelled canopy that lies under an open nozzle.", "{wetted} of {canopy} px", ("canopy",), "no labels"
    ),
    "spray/covered_by_labels": Term(
        "What a perfect model would reach.", "{wetted_by_labels} of {canopy} px", ("canopy",), "no labels"
    ),
    "spray/saved": _mean("Liquid saved, against spraying with every nozzle all the time."),
    "spray/saved_by_labels": _mean("What a perfect model would save."),
    "spray/saving_ratio": _mean("The saving, against what a perfect model would save."),
    "spray/score": _mean("Coverage to the fourth power, times that share."),
    "crown/accuracy": Term("Pixels that are rightly called crown or background.", "{right} of {pixels} px"),
    "crown/mean_accuracy": _mean("That accuracy on the photos of each form, averaged over the forms."),
    "crown/iou": Term(
        "Pixels that are both predicted and labelled, of those that are either.",
        "{shared} of {union} px",
        ("union",),
        "no labels",
    ),
    "form/accuracy": Term(
        "Found crowns that got their labelled form.",
        "{right} of {matched}",
        ("matched",),
        "no crown was found",
    ),
}
SAME_GROUP = {"paper_rule": "cut", "hough_rule": "cut", "paper_merge": "merge"}
"""Groups that score another rule in the same way."""
