"""The manual is true: its examples run as written, and what it quotes or links to exists."""

import ast
import functools
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from tensorbind.cli import main
from tests import manual_pages
from tests.loading.keras.replay import saved
from tests.manual_pages import examples, prose, run_examples, shell_lines
from tests.models.op_fixtures import model_of, triple_library, write
from tests.support import REPOSITORY, made_by_official, run_python
from tests.tuning.shortcuts import in_process, untimed  # noqa: F401

DOCS = REPOSITORY / "docs"
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
GUIDES = [page for page in PAGES if not page.is_symlink()]
# What these do cannot be undone, so a page that has one gets a process of its own.
LASTING = re.compile(r"tb\.configure|load_library|op.librar|register_gradient|os\.environ")


def name_of(page):
    return str(page.relative_to(REPOSITORY).with_suffix("")).removeprefix("docs/")


def provide_models(folder):
    made = made_by_official(REPOSITORY / "tests/models/make_guide_models.py")
    (folder / "models").mkdir()
    for model in made.iterdir():
        (folder / "models" / model.name).symlink_to(model)


def provide_op_libraries(folder):
    """What the page compiles, and models that need it."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    provide_models(folder)
    write(model_of(serving_default="Triple"), folder / "models/tripler")
    shutil.copy(triple_library(), folder / "triple.so")


def provide_custom_layers(folder):
    shutil.copy(saved("core", "custom_code", "tf_keras") / "model.h5", folder / "custom.h5")


# These pages speak of the reader's own files.
PROVIDERS = {
    "advanced/calling": provide_models,
    "advanced/op-libraries": provide_op_libraries,
    "guides/keras": provide_custom_layers,
    "reference/command-line": provide_models,
}


@pytest.mark.usefixtures("in_process", "untimed")
@pytest.mark.filterwarnings("default::tensorbind.TensorbindWarning")
@pytest.mark.parametrize("page", list(filter(examples, GUIDES)), ids=name_of)
def test_the_examples_run_as_written(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    if provide := PROVIDERS.get(name_of(page)):
        provide(tmp_path)
    monkeypatch.chdir(tmp_path)
    if any(LASTING.search(text) for _, text in examples(page)):
        run_python(Path(manual_pages.__file__), page)
    else:
        run_examples(page)


@pytest.mark.parametrize(
    "block",
    ["python\nassert 1 == 2", "sh\ntensorbind show nothing", "sh\ntensorbind show nothing | cat"],
)
def test_a_broken_example_is_noticed(block, tmp_path):
    (tmp_path / "page.md").write_text(f"Text\n\n```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_examples(tmp_path / "page.md")


CONTEXT = click.Context(main, help_option_names=["-h", "--help"])


def unknown_words(line):
    """The command, or the flags, of a `tensorbind ...` line that do not exist."""
    _, name, *arguments = shlex.split(line.partition(" | ")[0], comments=True)
    command = main if name.startswith("-") else main.get_command(CONTEXT, name)
    if command is None:
        return [name]
    known = {
        flag for each in command.get_params(CONTEXT) for flag in each.opts + each.secondary_opts
    }
    flags = [word.partition("=")[0] for word in (name, *arguments) if re.match("--?[a-z]", word)]
    return [flag for flag in flags if flag not in known]


def test_commands_and_flags_exist():
    assert unknown_words("tensorbind fly MODEL") == ["fly"]
    assert unknown_words("tensorbind run MODEL -x --json --batch=2 # --why") == ["-x", "--batch"]
    for page in GUIDES:
        in_prose = re.findall(r"`(tensorbind [^`]+)`", page.read_text())
        for line in [*shell_lines(page), *in_prose]:
            if line.startswith("tensorbind "):
                assert not unknown_words(line), f"{page.name}: {line}"


@pytest.mark.parametrize("name", main.list_commands(CONTEXT))
def test_the_reference_lists_every_option_and_no_other(name):
    parts = re.split(r"^## (.*)", prose(DOCS / "reference/command-line.md"), flags=re.M)
    sections = {
        title: set(re.findall(r"`(--[\w-]+)", text))
        for title, text in zip(parts[1::2], parts[2::2], strict=True)
    }
    listed = sections[name] | sections["Shared options"] | sections["Coming from saved_model_cli"]
    options = [
        {*each.opts, *each.secondary_opts}
        for each in main.get_command(CONTEXT, name).params
        if isinstance(each, click.Option) and not each.hidden and each.name != "version"
    ]
    assert [flags for flags in options if not flags & listed] == []
    assert sections[name] - set().union(*options) == set()


@functools.cache
def strings_in(source):
    nodes = ast.walk(ast.parse(source))
    return "\n".join(n.value for n in nodes if isinstance(n, ast.Constant) and type(n.value) is str)


def test_quoted_messages_are_in_the_source():
    paths = (REPOSITORY / "src").rglob("*.py")
    sources = [path.read_text() for path in paths if "_generated" not in path.parts]

    def is_in_the_source(message):
        words = re.findall(r"\w+", message)  # to parse only the files that may have it
        return any(message in strings_in(s) for s in sources if all(word in s for word in words))

    tables = [
        table
        for page in GUIDES
        for table in re.findall(r"^\| The message says \|.*\n((?:\|.*\n)+)", page.read_text(), re.M)
    ]
    # What a cell has in brackets is a remark.
    cells = [
        row.split("|")[1].partition(" (`")[0] for table in tables for row in table.splitlines()
    ]
    messages = [message for cell in cells for message in re.findall("`([^`]+)`", cell)]
    assert messages
    assert [message for message in messages if not is_in_the_source(message)] == []


def anchors(page):
    """Those that MkDocs and GitHub both give to its headings."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    plain = [re.sub(r"\]\([^)]*\)|[^\w -]", "", title).lower() for title in titles]
    on_github = {title.replace(" ", "-") for title in plain}
    return on_github & {re.sub("[ -]+", "-", title.strip()) for title in plain}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for link in re.findall(r'(?:\]\(|\b(?:src|srcset|href)=")(?!https?:)([^)" ]+)', text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def test_links_anchors_and_images_lead_somewhere(tmp_path):
    good = "[a](#the-tbload-call) [b](page.md#the-tbload-call) `f[0](x)` [c](https://example.com)"
    bad = '[d](#gone) [e](page.md#gone) [f](gone.md) ![g](gone.png) <img src="gone.svg">'
    (tmp_path / "page.md").write_text(f"# The `tb.load` call\n{good}\n{bad}\n")
    wanted = ["#gone", "page.md#gone", "gone.md", "gone.png", "gone.svg"]
    assert broken_links(tmp_path / "page.md") == wanted
    assert [f"{name_of(page)}: {link}" for page in PAGES for link in broken_links(page)] == []


def test_the_site_lists_every_page_once():
    nav = (REPOSITORY / "mkdocs.yml").read_text().partition("\nnav:")[2]
    pages = [str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md")]
    assert sorted(re.findall(r"[\w/-]+\.md", nav)) == sorted(pages)
