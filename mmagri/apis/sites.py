"""Training on several data folders at once, such as those of two greenhouses."""

from collections.abc import Sequence
from dataclasses import replace

from mmagri.console import say
from mmagri.data.load import check_samples
from mmagri.data.problems import Problems, brief
from mmagri.data.samples import LabelledSet, Sample

MOST_REPEATS = 5


def join_sites(sites: Sequence[LabelledSet]) -> LabelledSet:
    """Return one set with the `train` and `val` of them all. Each site has both, in the first one's classes.

    A photo's name gains its site's number, from the second site on.
    """
    first = sites[0]
    if len(sites) == 1:
        return first
    for site in sites[1:]:
        labelled = {label.name for sample in site.splits["train"] for label in sample.labels}
        if absent := [name for name in first.classes if name not in labelled]:
            say(f"Warning: {site.root} has no {' or '.join(absent)}, so any there is learnt as background.")
    splits = {split: list(first.splits[split]) for split in ("train", "val")}
    for number, site in enumerate(sites[1:], 2):
        for split, samples in splits.items():
            samples += [replace(one, name=f"{number}:{one.name}") for one in site.splits[split]]
    # Only now can a photo be seen to be in one site's `train` and another's `val`.
    joined = check_samples(replace(first, splits=splits), Problems(), need_masks=False)
    for line in brief(problem for problem in joined.problems if problem.kind == "leak"):
        say(line)
    return joined


def with_small_sites_repeated(joined: LabelledSet, sites: Sequence[LabelledSet]) -> dict[str, list[Sample]]:
    """Return the joined splits, with a small site's photos several times in `train`, lest it be drowned."""
    sizes = [len(site.splits["train"]) for site in sites]
    repeats = [min(max(sizes) // size, MOST_REPEATS) for size in sizes for _ in range(size)]
    train = zip(joined.splits["train"], repeats, strict=True)
    return joined.splits | {"train": [sample for sample, times in train for _ in range(times)]}
