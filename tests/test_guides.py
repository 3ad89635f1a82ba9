"""The Python examples of the manual run as written, each page's in order."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.saved_model.op_fixtures import model_of, triple_library, write
from tests.support import REPOSITORY, made_by_official, run_python

BLOCK = re.compile(r"^```python\n(.*?)^```", re.S | re.M)
PAGES = [
    page
    for page in [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
    if BLOCK.search(page.read_text())
]


def provide_models(folder):
    made = made_by_official(REPOSITORY / "tests/saved_model/make_guide_models.py")
    (folder / "models").mkdir()
    for model in made.iterdir():
        (folder / "models" / model.name).symlink_to(model)


def provide_op_libraries(folder):
    """What the page's shell commands make, and models that need it."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    provide_models(folder)
    write(model_of(serving_default="Triple"), folder / "models/tripler")
    shutil.copy(triple_library(), folder / "triple.so")
    package = Path(importlib.util.find_spec("tensorflow_text").origin).parent
    options = ["--library", package / "python/ops/_normalize_ops.so", "-o", folder / "text_ops.py"]
    subprocess.run([sys.executable, "-m", "tensorbind.ops", *options], check=True, timeout=240)


# These pages speak of the reader's own files.
PROVIDERS = {
    "inspecting.md": provide_models,
    "op-libraries.md": provide_op_libraries,
    "running-models.md": provide_models,
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_as_written(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    if page.name in PROVIDERS:
        PROVIDERS[page.name](tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "guide.py").write_text("\n".join(BLOCK.findall(page.read_text())))
    run_python(tmp_path / "guide.py")


def test_links_between_pages_lead_somewhere():
    for page in [*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+\.md)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
