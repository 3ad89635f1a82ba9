"""A full disk or a kill while `convert` or `optimize` writes leaves the earlier output whole."""

import signal
from pathlib import Path

import pytest

import tensorbind as tb
from tests.serving.support import until

pytestmark = pytest.mark.slow

WORK = ["folder", *(pytest.param(each, marks=pytest.mark.long) for each in ("onnx", "optimize"))]


@pytest.mark.timeout(1000)
@pytest.mark.parametrize("work", WORK)
def test_a_full_disk(run, tmp_path, work):
    *failures, last = run("interruptions", tmp_path, work, "full_disk", timeout=900)
    assert (set(failures), last) == ({"ResourceExhaustedError"}, "right")


@pytest.mark.long
@pytest.mark.parametrize("work", WORK)
def test_the_output_is_whole_before_every_step(run, tmp_path, work):
    assert run("interruptions", tmp_path, work, "steps") == ["earlier", "later"]


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


@pytest.mark.long
@pytest.mark.parametrize("work", ["folder", "optimize"])
def test_a_kill_ends_the_children_and_does_not_hinder_the_next_run(run, models, tmp_path, work):
    children = run("interruptions", tmp_path, work, "kill", status=-signal.SIGKILL, is_tidy=False)
    until(lambda: all(map(has_ended, children)))
    assert "rows" not in tb.inspect(tmp_path / "out").meta_graphs[0].signatures
    assert all(each.name == "out" or each.match(".*.partial") for each in tmp_path.iterdir())
    tb.convert(models / "model", tmp_path / "out", overwrite=True)
    assert "rows" in tb.inspect(tmp_path / "out").meta_graphs[0].signatures


def test_loading_with_no_room_for_temporary_files(run, tmp_path):
    forms = ["zip", "tar", "h5", "keras", "frozen", "checkpoint", "cut"]
    outcomes = run("interruptions", tmp_path, "folder", "loading_on_a_full_disk", *forms)
    assert outcomes == dict.fromkeys(forms, "ResourceExhaustedError")
