import pytest

from mmagri.results import Instance, Result, Target
from mmagri.runtime.agreement import disagreements, drift


def result(*cuts):
    """One lateral for each (x of its cut, score, label)."""
    instances = [
        Instance(label, score, (0, 100 * row, 90, 100 * row + 9))
        for row, (_, score, label) in enumerate(cuts)
    ]
    return Result(
        (99, 999), instances, [Target("cut", row, (x, 100 * row)) for row, (x, _, _) in enumerate(cuts)]
    )


@pytest.mark.parametrize(
    ("other", "count"),
    [
        ([(11.9, 0.8, "a")], 0),
        ([(12.1, 0.8, "a")], 2),
        ([(10, 0.8, "b")], 2),
        ([], 2),
        ([(10, 0.8, "a"), (10, 0.501, "a")], 0),
        ([(10, 0.8, "a"), (10, 0.6, "a")], 2),
    ],
)
def test_only_small_shifts_and_scores_at_the_threshold_are_excused(other, count):
    assert len(disagreements(result((10, 0.8, "a")), result(*other), threshold=0.5)) == count


def test_drift_weighs_lost_scores_shifts_and_lone_instances():
    one = Instance("a", 0.8, (0, 0, 10, 10))
    assert drift([[one], []], [[one], []]) == drift([[]], [[]]) == 0
    assert drift([[one]], [[]]) == drift([[one]], [[Instance("b", 0.8, one.box)]]) == 1
    # Each side keeps 0.4 times an IoU of 0.5, out of scores that sum to 1.2.
    assert drift([[one]], [[Instance("a", 0.4, (0, 0, 10, 5))]]) == pytest.approx(1 - 0.4 / 1.2)
