"""The forms in which pip is given tensorbind. Building them needs the package index."""

import shutil
import subprocess
import sys

from tests.support import REPOSITORY


def check(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=850)
    assert done.returncode == 0, done.stderr[-3000:]


def copied_sources(copy):
    shutil.copytree(REPOSITORY / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, copy)
    return copy


def as_wheel(sources):
    check(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", sources / "dist", sources)
    return next(sources.glob("dist/*-py3-none-any.whl"))


def as_git_url(sources):
    git = ("git", "-C", sources, "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        check(*git, *arguments)
    return f"git+file://localhost{sources}"  # older releases of pip want a host
