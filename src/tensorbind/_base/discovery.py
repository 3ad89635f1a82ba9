"""Where the runtime's two shared libraries are. Nothing is opened or imported here."""

import importlib.util
import os
import sys
from pathlib import Path

from tensorbind.errors import RuntimeUnavailableError

VARIABLE = "TENSORBIND_RUNTIME"
OLDEST = (2, 19)  # that of conda-forge's libtensorflow; earlier ones are untested
REMEDY = "run `pip install 'tensorflow>=2.20,<2.23'`"
# The folder that this package is installed in, and what `tensorbind pack` puts there.
SITE = Path(__file__).parents[2]
PACKED = "tensorbind_runtime"
PACKED_OPS = f"{PACKED}/ops"
PACKED_ENGINE = f"{PACKED}/engine.txt"  # in place of the libraries: the only engine that it has


def check_version(version: str, source: object, remedy: str) -> tuple[int, int]:
    """The first two numbers of a version, unless it is one that the binding does not support."""
    major, minor = (int(part) for part in version.split(".")[:2])
    if major != OLDEST[0] or minor < OLDEST[1]:
        raise RuntimeUnavailableError(
            f"expected TensorFlow {OLDEST[0]}.{OLDEST[1]} or a later {OLDEST[0]}.x, but {source} "
            f"has {version}; {remedy}"
        )
    return major, minor


def library_names(stem: str) -> list[str]:
    if sys.platform == "darwin":
        return [f"lib{stem}.2.dylib", f"lib{stem}.dylib"]
    return [f"lib{stem}.so.2", f"lib{stem}.so"]


def find_libraries() -> tuple[Path, Path]:
    """The framework library, and the one with the C API and the kernels, which needs it."""
    if sys.platform in ("win32", "cygwin"):
        raise RuntimeUnavailableError(
            "Windows is not supported, as its TensorFlow wheel has no C library; "
            "install tensorbind under WSL (Windows Subsystem for Linux)"
        )
    if named := os.environ.get(VARIABLE):
        folder = Path(named).expanduser().absolute()
        folders, remedy = [folder, folder / "lib"], f"correct or unset {VARIABLE}"
    elif engine := packed_engine():
        raise RuntimeUnavailableError(
            f"this deployment has only {engine}, and not TensorFlow; for that, pack the model "
            "again with --wheel"
        )
    elif is_packed():
        folders, remedy = [SITE / PACKED], "copy the whole deployment, or pack the model again"
    else:
        folders, remedy = _package_folders(), REMEDY
    for folder in folders:
        framework = _first(folder, "tensorflow_framework")
        # libtensorflow archives call the second library "tensorflow".
        main = _first(folder, "tensorflow_cc") or _first(folder, "tensorflow")
        if framework and main:
            return framework, main
    wanted = " and ".join(library_names(s)[0] for s in ("tensorflow_cc", "tensorflow_framework"))
    raise RuntimeUnavailableError(f"expected {wanted} in {folders[0]}; {remedy}")


def is_packed() -> bool:
    """Whether this copy of tensorbind is in a deployment, which pip must not install over."""
    return (SITE / PACKED).is_dir()


def packed_engine() -> str | None:
    """The engine of a deployment that was packed without TensorFlow, if this is one."""
    file = SITE / PACKED_ENGINE
    return file.read_text().strip() if file.is_file() else None


def frozen_folder(package: str) -> Path | None:
    """Where a frozen application has a package's libraries, without the package's Python code."""
    return SITE / package if getattr(sys, "frozen", False) and (SITE / package).is_dir() else None


def _package_folders() -> list[Path]:
    if frozen := frozen_folder("tensorflow"):
        return [frozen]
    spec = importlib.util.find_spec("tensorflow")
    if spec is not None and spec.submodule_search_locations:
        return [Path(folder) for folder in spec.submodule_search_locations]
    shadow = f" ({spec.origin} hides it)" if spec is not None else ""
    raise RuntimeUnavailableError(
        f"TensorFlow's runtime was not found{shadow}; {REMEDY}, "
        f"or set {VARIABLE} to a folder that has its libraries"
    )


def _first(folder: Path, stem: str) -> Path | None:
    return next((folder / n for n in library_names(stem) if (folder / n).is_file()), None)
