"""The manual is true: its examples run as written, and what it quotes exists."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tensorbind.cli import main
from tests.loading.keras.replay import saved
from tests.models.op_fixtures import model_of, triple_library, write
from tests.support import REPOSITORY, made_by_official, run_python

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted((REPOSITORY / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if not page.is_symlink()]
OURS = re.compile(r"tensorbind |python -m tensorbind|[A-Z]+=\$\(python ")
# These need the reader's own files, a cluster or gigabytes, or they never end.
NOT_RUN = re.compile(r"\bMODEL\b|--scheduler|^tensorbind (pack|serve) ")


def name_of(page):
    return str(page.relative_to(REPOSITORY).with_suffix("")).removeprefix("docs/")


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.S | re.M)


def shell_lines(page):
    text = "".join(blocks(page, "sh|bash|console")).replace("\\\n", " ")
    return [line.removeprefix("$ ") for line in text.splitlines()]


def commands_to_run(page):
    return [line for line in shell_lines(page) if OURS.match(line) and not NOT_RUN.search(line)]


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


def provide_keras_files(folder):
    for suffix in (".h5", ".keras"):
        shutil.copy(
            saved("core", "digits", "tf_keras") / f"model{suffix}", folder / f"digits{suffix}"
        )
    shutil.copy(saved("core", "custom_code", "tf_keras") / "model.h5", folder / "custom.h5")


# These pages speak of the reader's own files.
PROVIDERS = {
    "advanced/calling": provide_models,
    "advanced/inspecting": provide_models,
    "advanced/op-libraries": provide_op_libraries,
    "guides/fine-tune": provide_keras_files,
    "guides/keras": provide_keras_files,
    "guides/open": provide_models,
    "reference/command-line": provide_models,
    "reference/keras-files": provide_keras_files,
}


@pytest.mark.parametrize(
    "page",
    [page for page in GUIDES if blocks(page, "python") or commands_to_run(page)],
    ids=name_of,
)
def test_the_examples_run_as_written(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    if provide := PROVIDERS.get(name_of(page)):
        provide(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = "\n".join(commands_to_run(page))
    done = subprocess.run(["bash", "-exc", script], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    if python := blocks(page, "python"):
        (tmp_path / "guide.py").write_text("\n".join(python))
        run_python(tmp_path / "guide.py")


def unknown_words(line):
    """The command, or the flags, of a `tensorbind ...` line that do not exist."""
    _, name, *arguments = shlex.split(line, comments=True)
    context = click.Context(main, help_option_names=["-h", "--help"])
    command = main if name.startswith("-") else main.get_command(context, name)
    if command is None:
        return [name]
    known = {
        flag for each in command.get_params(context) for flag in each.opts + each.secondary_opts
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


def test_quoted_messages_are_in_the_source():
    texts = [
        node.value
        for path in (REPOSITORY / "src").rglob("*.py")
        if "_generated" not in path.parts
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    source = "\n".join(texts)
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
    assert [message for message in messages if message not in source] == []


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+\.md)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
