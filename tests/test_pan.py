import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
def test_on_a_synthetic_pan_laterals_keep_one_id_and_are_smoothed_without_lag():
    measure = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/pan.py"))["measure"]
    for tally in measure(None, range(100, 103), 24).values():
        figures = tally.figures()
        print(figures)
        assert figures["laterals"] > 40 and figures["keep one id, %"] >= 95
        assert figures["jitter after, px"] < 0.75 * figures["jitter before, px"]
        assert abs(figures["lag, px"]) < 0.5
