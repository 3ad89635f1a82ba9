import pytest


@pytest.mark.parametrize(("seed", "count"), [(0, 25), pytest.param(1, 400, marks=pytest.mark.long)])
def test_wrong_arguments_give_our_errors(run, seed, count):
    found = run("arguments", seed, count)
    assert found["foreign"] == {}
    assert found["accepted"] > count
    assert found["refused"] > count


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("count", [3, pytest.param(100, marks=pytest.mark.long)])
def test_a_wrong_value_for_any_public_parameter_gives_our_error(run, count):
    found = run("parameters", 0, count, timeout=1700)
    assert found["broken"] == {}  # a new public name needs arguments that work, in the program
    assert found["foreign"] == {}
    assert min(found["accepted"], found["refused"]) > 100


@pytest.mark.parametrize(("seed", "count"), [(0, 6), pytest.param(1, 150, marks=pytest.mark.long)])
def test_damaged_files_give_the_right_answer_or_our_error(run, tmp_path, seed, count):
    outcomes = run("damage", tmp_path, seed, count)
    assert sum(outcomes.values()) == 9 * count
    assert outcomes["DataLossError"] > count


def test_limits_are_refused_under_a_memory_cap(run, tmp_path):
    messages = run("limits", tmp_path)
    expected = {
        "graph size": "2 GiB",
        "frozen graph size": "2 GiB",
        "graph nesting": "nested too deeply",
        "index size": "256 MiB",
        "archive size": "32 GiB",
        "archive members": "20,000",
        "archive nesting": "64 deep",
    }
    for case, words in expected.items():
        assert words in messages[case]
