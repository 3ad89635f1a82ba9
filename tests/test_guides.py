"""The Python examples of the manual run as written, each page's in order."""

import re

import pytest

from tests.support import REPOSITORY, run_python

BLOCK = re.compile(r"^```python\n(.*?)^```", re.S | re.M)
# Their examples are of the reader's own models and op libraries.
ILLUSTRATIVE = {"inspecting.md", "op-libraries.md", "running-models.md"}
PAGES = [
    page
    for page in [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
    if BLOCK.search(page.read_text()) and page.name not in ILLUSTRATIVE
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_as_written(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "guide.py").write_text("\n".join(BLOCK.findall(page.read_text())))
    run_python(tmp_path / "guide.py")


def test_links_between_pages_lead_somewhere():
    for page in [*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+\.md)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
