import json
from pathlib import Path

import pytest

from tests.support import run_python

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs a program on a small model in a child, and gives what that printed as JSON."""
    model = tmp_path_factory.mktemp("robustness") / "model"
    run_python(PROGRAMS / "small_model.py", model)

    def run(name, *arguments, timeout=120):
        env = {"PYTHONFAULTHANDLER": "1"}
        done = run_python(PROGRAMS / f"{name}.py", model, *arguments, env=env, timeout=timeout)
        assert "Traceback" not in done.stderr, done.stderr[-4000:]
        return json.loads(done.stdout)

    return run
