import math

import pytest

from mmagri.deploy.quantise import Measurement, check_loss
from mmagri.errors import InputError

FULL = Measurement(0.6, 1.0, [], [0.6] * 4)


def int8(score, group_scores, harmful_cuts=0):
    return Measurement(score, 1.0, [], group_scores, harmful_cuts)


def test_a_loss_is_excused_as_far_as_the_photos_disagree_about_it():
    check_loss("ap", FULL, int8(0.59, [0.59] * 4))
    with pytest.raises(InputError, match=r"may lose 1\.0 points"):
        check_loss("ap", FULL, int8(0.585, [0.585, 0.585, 0.585, math.nan]))
    # The groups' losses of 0, 0, 0 and 4 points have a standard error of 1.
    check_loss("ap", FULL, int8(0.585, [0.6, 0.6, 0.6, 0.56]))
    with pytest.raises(InputError, match=r"may lose 2\.0 points"):
        check_loss("ap", FULL, int8(0.575, [0.6, 0.6, 0.6, 0.56]))


def test_no_noise_excuses_a_large_loss_or_more_harm():
    with pytest.raises(InputError, match=r"may lose 3\.0 points"):
        check_loss("ap", FULL, int8(0.56, [0.9, 0.2, 0.9, 0.2]))
    with pytest.raises(InputError, match="harmful cuts on val are 1, against 0"):
        check_loss("ap", FULL, int8(0.6, [0.6] * 4, harmful_cuts=1))
