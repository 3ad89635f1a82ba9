import pytest

from tests.robustness.form_names import ENGINES, FEW, LOCAL

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("seed", "count"), [(0, 20), pytest.param(1, 200, marks=pytest.mark.long)])
def test_wrong_arguments_give_our_errors(run, seed, count):
    found = run("arguments", seed, count, *ENGINES)
    print(found)
    assert found["foreign"] == {}
    assert found["accepted"] > count
    assert found["refused"] > count


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("count", [2, pytest.param(100, marks=pytest.mark.long)])
def test_a_wrong_value_for_any_public_parameter_gives_our_error(run, count):
    found = run("parameters", 0, count, timeout=1700)
    assert found["broken"] == {}  # a new public name needs arguments that work, in the program
    assert found["foreign"] == {}
    assert min(found["accepted"], found["refused"]) > 100


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("count", [0, pytest.param(100, marks=pytest.mark.long)])
def test_a_wrong_value_for_opening_converting_scoring_or_serving_gives_our_error(run, count):
    found = run("entry_points", 0, count, timeout=1700)
    print(found)
    assert found["foreign"] == {}
    assert found["refused"] > 100 and found["accepted"] > 0


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("seed", "count", "forms"), [(0, 6, FEW), pytest.param(1, 200, LOCAL, marks=pytest.mark.long)]
)
def test_damaged_files_give_an_answer_or_our_error(run, tmp_path, seed, count, forms):
    """The program itself checks that the answer is right wherever a checksum covers the damage."""
    outcomes = run("damage", tmp_path, seed, count, *forms, timeout=1700)
    print(*outcomes.items(), sep="\n")
    assert [sum(each.values()) for each in outcomes.values()] == [count] * len(forms)
    assert sum(each.get("refused", 0) for each in outcomes.values()) > count * len(forms) / 3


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
