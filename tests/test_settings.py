from typing import Annotated, Literal

import pytest

from mmagri.errors import InputError
from mmagri.settings import Settings, between


class Mower(Settings):
    height_m: Annotated[float, between(0.01, 0.2)] | None = None
    side: Literal["left", "right"] = "left"
    mulches: bool = False


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"height_m": 5}, "height_m must be from 0.01 to 0.2, not 5."),
        ({"height_m": "0,1"}, "height_m must be a valid number"),
        ({"height_m": float("nan")}, "height_m must be a finite number"),
        ({"height_m": True}, "height_m is not a switch"),
        ({"side": "up"}, "side must be 'left' or 'right', not 'up'."),
        ({"height": 1}, "height is no setting (did you mean height_m?). The settings are height_m, side, "),
    ],
)
def test_an_error_names_the_key_and_what_it_allows(values, message):
    with pytest.raises(InputError) as caught:
        Mower.parse(values)
    assert message in str(caught.value)


def test_a_number_that_yaml_reads_as_text_is_a_number():
    assert Mower.parse({"height_m": "5e-2", "mulches": True}) == Mower(height_m=0.05, mulches=True)
