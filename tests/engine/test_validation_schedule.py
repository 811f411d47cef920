import pytest

from mmagri.engine.loops import TrainingState, ValidationSchedule


@pytest.mark.parametrize(
    ("settings", "duration", "is_pressed", "expected"),
    [
        (dict(validations=3), 0, False, [4, 8]),
        (dict(validations=3), 0.5, False, [7]),  # half a second is 8% of 6.25 steps
        (dict(val_interval=3, val_begin=4), 100, False, [6, 9]),
        (dict(val_interval=4, dynamic_intervals=[(10, 1)]), 100, False, [4, 8, 9, 10, 11]),
        (dict(val_interval=1), 0.3, True, [4, 8]),
    ],
)
def test_the_validations_in_twelve_steps_of_a_second(settings, duration, is_pressed, expected):
    schedule, due = ValidationSchedule(12, **settings), []
    schedule.restart(TrainingState(), duration)
    for step in range(1, 13):
        state = TrainingState(step, step / 12, seconds=step)
        if schedule.is_due(state, is_pressed):
            due.append(step)
            schedule.restart(state, duration)
    assert due == expected
