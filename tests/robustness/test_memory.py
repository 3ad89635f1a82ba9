import pytest

CALLS = ["numbers", "strings", "errors", "inner_errors", "eager"]
FULL = {"loads": 1000, "training": 10_000, **dict.fromkeys(CALLS, 1_000_000)}


def test_memory_does_not_grow(run):
    counts = {"loads": 10, "training": 100, **dict.fromkeys(CALLS, 3000)}
    growth = run("growth", *(f"{kind}={count}" for kind, count in counts.items()))
    assert growth.keys() == counts.keys()
    assert max(growth.values()) < 2, growth


@pytest.mark.long
@pytest.mark.timeout(1000)
@pytest.mark.parametrize("kind", FULL)
def test_memory_does_not_grow_in_a_long_run(run, kind):
    growth = run("growth", f"{kind}={FULL[kind]}", timeout=900)
    print(growth)
    assert growth[kind] < 10


def test_closing_a_large_model_gives_its_memory_back(run, tmp_path):
    resident = run("large_model", tmp_path / "large")
    print(resident)
    assert resident["open"] - resident["before"] > 150
    assert resident["closed"] - resident["before"] < 15
    assert resident["collected"] - resident["before"] < 15
