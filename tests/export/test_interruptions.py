"""A full disk or a kill during a save leaves the earlier files, or the new ones, whole."""

import signal
from pathlib import Path

import pytest

import tensorbind as tb
from tests.support import run_python

pytestmark = pytest.mark.parametrize("kind", ["traced", "loaded", "checkpoint"])


def interrupted(kind, fault, root):
    return run_python(Path(__file__).with_name("interrupt_save.py"), kind, fault, root, check=False)


def version(kind, folder):
    if kind == "checkpoint":
        (values,) = tb.read_checkpoint(folder / "saved").values()
    else:
        with tb.load(folder / "saved") as model:
            values = model()[0]
    (number,) = set(values.tolist())
    assert len(values) == 50_000 * number
    return number


def test_a_full_disk(kind, tmp_path):
    done = interrupted(kind, "full", tmp_path)
    assert done.stdout.split() == ["True"] * 3, done.stderr
    assert version(kind, tmp_path / "files") == 1
    assert not list(tmp_path.glob("files/.*"))


def test_dying_in_the_middle_of_a_write(kind, tmp_path):
    assert interrupted(kind, "die in a write", tmp_path).returncode == -signal.SIGXFSZ
    assert version(kind, tmp_path / "files") == 1


def test_a_kill_between_any_two_steps(kind, tmp_path):
    assert interrupted(kind, "kill", tmp_path).returncode == -signal.SIGKILL
    versions = [version(kind, each) for each in sorted(tmp_path.glob("step-*"))]
    assert versions == sorted(versions)
    assert set(versions) == {1, 2}
    assert version(kind, tmp_path / "files") in (1, 2)
    assert list(tmp_path.glob("files/.*.partial"))

    w = tb.Variable([3.0] * 150_000)
    if kind == "checkpoint":
        tb.save_checkpoint(tmp_path / "files/saved", {"w": w})
    else:
        tb.save(tmp_path / "files/saved", tb.function(w.read).trace(), overwrite=True)
    assert version(kind, tmp_path / "files") == 3
