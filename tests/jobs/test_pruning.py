import numpy as np
import pytest

from mmagri.errors import InputError
from mmagri.jobs.pruning import Pruning, find_targets
from mmagri.masks import Mask
from mmagri.results import Instance


@pytest.mark.parametrize(
    ("classes", "given", "roles"),
    [
        (["Main Stem", "side-shoot", "leaf", "wire"], {}, ["main_stem", "lateral", None, "keep_out"]),
        (["anything"], {}, ["branch"]),
        (
            ["1", "2", "wire"],
            {"1": "lateral", "2": "main_stem", "wire": "none"},
            ["lateral", "main_stem", None],
        ),
    ],
)
def test_roles_come_from_the_user_or_the_names(classes, given, roles):
    assigned = Pruning.assign_roles(classes, given)
    assert [assigned.get(name) for name in classes] == roles


@pytest.mark.parametrize("classes", [["1", "2"], ["lateral"], ["main_stem", "leaf"]])
def test_classes_that_do_not_tell_stem_from_lateral_are_refused(classes):
    with pytest.raises(InputError, match="--role"):
        Pruning.assign_roles(classes, {})


def test_targets_index_all_instances_and_keep_out_classes_are_spared():
    def bar(label, x1, y1, x2, y2):
        return Instance(label, 1.0, (x1, y1, x2, y2), Mask(x1, y1, np.ones((y2 - y1, x2 - x1), bool)))

    plant = [bar("leaf", 220, 170, 400, 240), bar("trunk", 200, 0, 230, 480), bar("twig", 230, 200, 400, 212)]
    roles = {"trunk": "main_stem", "twig": "lateral"}
    targets, _ = find_targets(plant, roles, (640, 480))
    assert [target.instance for target in targets] == [2]
    targets, skipped = find_targets(plant, {**roles, "leaf": "keep_out"}, (640, 480))
    assert (targets, [refusal.instance for refusal in skipped]) == ([], [2])
