import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support import REPOSITORY, made_by_official, run_python

PROGRAMS = Path(__file__).parent / "programs"
ENVIRONMENT = {
    "PYTHONFAULTHANDLER": "1",
    "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(REPOSITORY)])),
}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder with a small model in each of the forms that `programs/forms.py` lists."""
    folder = tmp_path_factory.mktemp("robustness") / "models"
    shutil.copytree(made_by_official(Path(__file__).with_name("make_formats.py")), folder)
    run_python(PROGRAMS / "write_models.py", folder / "model")
    return folder


@pytest.fixture
def temporary(tmp_path_factory):
    """Where the child's temporary files go."""
    return tmp_path_factory.mktemp("temporary")


@pytest.fixture
def run(models, temporary):
    """Runs a program on the small model in a child, and gives what that printed as JSON."""

    def run(name, *arguments, timeout=240, status=0, is_tidy=True):
        env = {**ENVIRONMENT, "TMPDIR": str(temporary)}
        program = PROGRAMS / f"{name}.py"
        done = run_python(
            program, models / "model", *arguments, env=env, timeout=timeout, check=False
        )
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr[-4000:]
        assert not is_tidy or not os.listdir(temporary)
        return json.loads(done.stdout)

    return run
