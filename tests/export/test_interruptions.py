"""A full disk or a kill during a save leaves the earlier files, or the new ones, whole."""

import signal
from pathlib import Path

import pytest

import tensorbind as tb
from tests.support import run_python

pytestmark = pytest.mark.parametrize("kind", ["traced", "loaded", "checkpoint"])


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    """Gives the folder that a kind of save left after a fault, which ended it with that status."""
    top = tmp_path_factory.mktemp("interrupted")
    done = run_python(Path(__file__).with_name("interrupt_save.py"), top)

    def left_by(kind, fault, status):
        assert int((top / kind / fault / "status").read_text()) == status, done.stderr
        return top / kind / fault

    return left_by


def version(kind, folder):
    if kind == "checkpoint":
        (values,) = tb.read_checkpoint(folder / "saved").values()
    else:
        with tb.load(folder / "saved") as model:
            values = model()[0]
    (number,) = set(values.tolist())
    assert len(values) == 50_000 * number
    return number


def test_a_full_disk(kind, interrupted):
    root = interrupted(kind, "fill_the_disk", 0)
    assert version(kind, root / "files") == 1
    assert not list(root.glob("files/.*"))


def test_dying_in_the_middle_of_a_write(kind, interrupted):
    root = interrupted(kind, "die_in_a_write", -signal.SIGXFSZ)
    assert version(kind, root / "files") == 1


def test_a_kill_between_any_two_steps(kind, interrupted):
    root = interrupted(kind, "kill", -signal.SIGKILL)
    versions = [version(kind, each) for each in sorted(root.glob("step-*"))]
    assert versions == sorted(versions)
    assert set(versions) == {1, 2}
    assert version(kind, root / "files") in (1, 2)
    assert list(root.glob("files/.*.partial"))

    w = tb.Variable([3.0] * 150_000)
    if kind == "checkpoint":
        tb.save_checkpoint(root / "files/saved", {"w": w})
    else:
        tb.save(root / "files/saved", tb.function(w.read).trace(), overwrite=True)
    assert version(kind, root / "files") == 3
