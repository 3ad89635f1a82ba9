"""Growth of memory, open files, threads and temporary files. Pass -rP to see the figures."""

import pytest

from tests.formats.remote.conftest import cache, start  # noqa: F401
from tests.robustness.form_names import FEW, FORMATS, LOCAL, OTHER_ENGINES

ON_TENSORFLOW = ["numbers", "timed", "strings", "errors", "inner_errors", "eager"]
ON_OTHERS = ["numbers", "timed", "inner_errors"]
SHORT = {
    **{f"loads:{form}": 3 for form in [*FEW, "http"]},
    **{f"{kind}:saved_model": 2000 for kind in ON_TENSORFLOW},
    **{f"{kind}:{form}": 500 for form in OTHER_ENGINES if form in FEW for kind in ON_OTHERS},
    "training:saved_model": 50,
}
LONG = {
    **{f"loads:{form}": 150 for form in [*FORMATS, "http"]},
    **{f"loads:{form}": 300 for form in OTHER_ENGINES},
    **{f"loads:{form}": 40 for form in ("s3", "gs")},
    **{f"{kind}:saved_model": 100_000 for kind in ON_TENSORFLOW},
    **{f"{kind}:{form}": 20_000 for form in OTHER_ENGINES for kind in ON_OTHERS},
    **{f"numbers:{form}": 100_000 for form in OTHER_ENGINES},
    **{f"numbers:{form}": 1_000_000 for form in ("saved_model", "onnxruntime")},
    "loads:saved_model": 1000,
    "training:saved_model": 3000,
}


@pytest.fixture
def publish(start, models, temporary, monkeypatch):  # noqa: F811
    """Puts the model on a loopback server. The cache's files count as temporary ones."""

    def publish(scheme):
        server = start(scheme)
        server.put_folder("model", models / "model")
        server.files["model.zip"] = (models / "model.zip").read_bytes()
        url = server.url("model.zip" if scheme == "http" else "model")
        monkeypatch.setenv(f"MODEL_AT_{scheme.upper()}", url)
        monkeypatch.setenv("TENSORBIND_CACHE", str(temporary))

    return publish


def leaks(growth, megabytes):
    print(*growth.items(), sep="\n")
    allowed = {"megabytes": megabytes, "files": 0, "threads": 0, "temporary": 0}
    return {
        work: found for work, found in growth.items() if any(found[x] > allowed[x] for x in allowed)
    }


def test_nothing_grows(run, publish, temporary):
    publish("http")
    growth = run("growth", *(f"{work}={count}" for work, count in SHORT.items()), is_tidy=False)
    assert growth.keys() == SHORT.keys()
    assert not leaks(growth, megabytes=2)
    assert [each.name for each in temporary.iterdir()] == ["remote-1"]


@pytest.mark.long
@pytest.mark.timeout(1000)
@pytest.mark.parametrize("work", LONG)
def test_nothing_grows_in_a_long_run(run, publish, work):
    if is_remote := (form := work.partition(":")[2]) not in LOCAL:
        publish(form)
    growth = run("growth", f"{work}={LONG[work]}", timeout=900, is_tidy=not is_remote)
    # Each fetch from S3 makes a large client, whose room the heap may keep.
    assert not leaks(growth, megabytes=40 if form == "s3" else 5)


def test_closing_a_large_model_gives_its_memory_back(run, tmp_path):
    resident = run("large_model", tmp_path / "large")
    print(resident)
    assert resident["open"] - resident["before"] > 150
    assert resident["closed"] - resident["before"] < 15
    assert resident["collected"] - resident["before"] < 15
