"""tensorbind as applications really get it: installed, locked down, or frozen."""

import os
import shutil
import sys

import pytest

from tensorbind._base import discovery
from tests.deploy.distributions import as_git_url, as_wheel, check, copied_sources
from tests.deploy.environments import environment, run, text_model

DEPENDENCIES = [
    "cffi",
    "click",
    "cramjam",
    "google-crc32c",
    "ml_dtypes",
    "numpy",
    "protobuf",
    "rich",
]
APPLICATION = """
import sys
import tensorbind as tb
from tensorbind.cli import main

with tb.load(sys.argv[1]) as model:
    print(model(["LOUD"])["y"][0].decode())
w = tb.Variable(3.0)
with tb.GradientTape() as tape:
    square = w * w
print(float(tape.gradient(square, w)))
assert "tensorflow" not in sys.modules
main(["--version"])
"""


def install(source, site):
    """Builds in an isolated environment, as for a user, so it needs the package index."""
    check(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, source)


@pytest.mark.long
@pytest.mark.parametrize("source", [as_wheel, as_git_url])
def test_a_read_only_installation_with_no_home(source, tmp_path):
    sources = copied_sources(tmp_path / "sources")
    python, site = environment(tmp_path / "env", DEPENDENCIES)
    installed = discovery.find_libraries()[0].parents[1]
    for name in ("tensorflow", "tensorflow_text"):
        (site / name).symlink_to(installed / name)
    install(source(sources), site)
    shutil.rmtree(sources)

    def files():
        return {os.path.join(top, name) for top, _, names in os.walk(site) for name in names}

    before = files()
    for folder, _, _ in os.walk(site):
        os.chmod(folder, 0o555)
    printed = run(python, "-I", "-W", "error", "-c", APPLICATION, text_model(tmp_path / "model"))
    assert printed.split()[:3] == ["loud", "6.0", "tensorbind"]
    assert files() == before  # modes do not hold root back


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_frozen_application(tmp_path):
    (tmp_path / "app.py").write_text(APPLICATION)
    options = [f"--{name}path={tmp_path / name}" for name in ("dist", "work", "spec")]
    options += [f"--exclude-module={name}" for name in ("pyarrow", "dask", "distributed", "pandas")]
    check(sys.executable, "-m", "PyInstaller", *options, tmp_path / "app.py")
    printed = run(tmp_path / "dist/app/app", text_model(tmp_path / "model"))
    assert printed.split()[:3] == ["loud", "6.0", "tensorbind"]
    copies = [p for p in tmp_path.glob("dist/**/libtensorflow_framework*") if not p.is_symlink()]
    assert len(copies) == 1
