from pathlib import Path

import numpy as np
import pytest

from tensorbind.autodiff import _rule_table
from tensorbind.core.dispatch._op_spec import op_spec
from tests.autodiff.checking import MODES, Case, all_cases, check, complex_normal, normal, op
from tests.support import REPOSITORY, run_python

CASES = all_cases()
RULES = {name for name, entry in _rule_table.built_in().items() if entry.rule}
_checked = {}


def rules_checked_by(case, mode):
    if (case, mode) not in _checked:
        _checked[case, mode] = check(case, mode)
    return _checked[case, mode]


# A trace knows the shapes, as an eager tape does, and builds a graph, as "sizes" does. Where a
# case has both of those, only every fourth one is traced by default.
TRACED_IN_THE_SWEEP = [
    case
    for at, case in enumerate(CASES)
    if at % 4 and {"eager", "traced", "sizes"} <= {*case.modes}
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_gradient(case):
    for mode in case.modes:
        if mode != "traced" or case not in TRACED_IN_THE_SWEEP:
            rules_checked_by(case, mode)


@pytest.mark.long
@pytest.mark.parametrize("case", TRACED_IN_THE_SWEEP, ids=lambda case: case.id)
def test_traced_gradient(case):
    check(case, "traced")


def test_every_rule_is_checked():
    unchecked = set(RULES)
    for case in CASES:
        unchecked -= rules_checked_by(case, case.modes[0])
    # Some rules run only in graphs. Trying first the cases that are named for them saves time.
    for case in sorted(CASES, key=lambda case: unchecked.isdisjoint(case.id.split())):
        for mode in case.modes:
            if unchecked:
                unchecked -= rules_checked_by(case, mode)
    assert not unchecked, f"add a case to tests/autodiff/cases_*.py for {sorted(unchecked)}"


def test_there_are_at_least_200_rules():
    assert len(RULES) >= 200


def test_the_table_names_only_real_ops():
    assert [op_spec(name).name for name in _rule_table.built_in()] == list(_rule_table.built_in())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "wrong",
    [
        lambda op, g: g * op.outputs[0] * 1.0001,
        lambda op, g: g * op.outputs[0] * np.array([[1, 1, 1], [1, 1.001, 1]]),
        lambda op, g: op.outputs[0],
        lambda op, g: g * np.nan,
        lambda op, g: None,
    ],
    ids=["slightly off", "one element off", "ignores what arrives", "nan", "none"],
)
def test_the_checker_catches_a_wrong_rule(monkeypatch, wrong, mode):
    case = Case("exp", op("Exp"), normal(2, 3))
    assert check(case, mode) == {"Exp"}
    monkeypatch.setitem(_rule_table.BUILT_IN, "Exp", _rule_table.Entry(wrong))
    with pytest.raises(AssertionError, match="input 0"):
        check(case, mode)


def test_the_checker_catches_a_missing_conjugate(monkeypatch):
    monkeypatch.setitem(
        _rule_table.BUILT_IN, "Exp", _rule_table.Entry(lambda op, g: g * op.outputs[0])
    )
    with pytest.raises(AssertionError, match="input 0"):
        check(Case("exp", op("Exp"), complex_normal(3)), "eager")


def test_the_checker_catches_a_rule_that_is_wrong_only_at_second_order(monkeypatch):
    frozen = _rule_table.Entry(lambda record, g: g * op("StopGradient")(record.outputs[0]))
    monkeypatch.setitem(_rule_table.BUILT_IN, "Exp", frozen)
    check(Case("exp", op("Exp"), normal(3)), "eager")
    with pytest.raises(AssertionError, match="second order"):
        check(Case("exp", op("Exp"), normal(3), order=2), "eager")


def test_gradients_through_empty_tensors_are_zeros():
    """glibc fills new memory with a pattern here, so that what a kernel leaves unwritten shows."""
    env = {"MALLOC_PERTURB_": "165", "PYTHONPATH": str(REPOSITORY), "TF_ENABLE_ONEDNN_OPTS": ""}
    done = run_python(Path(__file__).with_name("empty_gradients.py"), env=env)
    *wrong, count = done.stdout.splitlines()
    assert not wrong
    assert int(count) > 300
