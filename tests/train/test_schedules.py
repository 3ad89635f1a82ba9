import pytest

import tensorbind as tb
from tensorbind.errors import InvalidArgumentError
from tensorbind.train import schedules
from tests.train import keras_cases as cases
from tests.train.keras_oracle import answers, assert_close


@pytest.mark.parametrize("at", range(len(cases.SCHEDULES)), ids=[c[0] for c in cases.SCHEDULES])
def test_rates_equal_keras(at):
    name, _, arguments, options = cases.SCHEDULES[at]
    schedule = getattr(schedules, name)(*arguments, **options)
    expected, traced = answers()[f"schedule {at}"], tb.function(schedule)
    assert_close(schedule(list(range(40))), expected)
    assert_close([traced(tb.Int64(step)).item() for step in range(40)], expected)


def test_a_restart_falls_on_its_own_step():
    schedule = schedules.cosine_decay_restarts(1.0, 10, t_mul=3)
    assert_close(schedule([5 * (3**n - 1) for n in range(12)]), [1] * 12)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("exponential_decay", (0.1, 0, 0.5), "decay_steps"),
        ("cosine_decay", (float("nan"), 10), "peak_rate"),
        ("piecewise_constant", ([1, 2], [1, 2]), "3 values"),
        ("piecewise_constant", (None, [1, 2]), "a number for boundaries"),
        ("piecewise_constant", ([2, 1], [1, 2, 3]), "rising"),
    ],
)
def test_bad_settings_are_named(name, arguments, message):
    with pytest.raises(InvalidArgumentError, match=message):
        getattr(schedules, name)(*arguments)
