"""Finding a model's graph file, and telling real files from what a failed download leaves."""

from pathlib import Path

from tensorbind._base.files import GRAPH_FILES
from tensorbind.errors import DataLossError

# What belongs to a SavedModel, among all that its user may keep in its folder.
MODEL_PARTS = (
    *GRAPH_FILES,
    "fingerprint.pb",
    "keras_metadata.pb",
    "variables",
    "assets",
    "assets.extra",
)
ENGINE_FOLDER = Path("assets.extra", "tensorbind-engine")
COPY_AGAIN = "copy or download the model again"


def graph_file(folder: Path) -> Path | None:
    """The file that holds the graph, if this is a model's folder."""
    found = [folder / name for name in GRAPH_FILES if (folder / name).is_file()]
    return found[0] if found else None


def head(path: Path) -> bytes:
    """Enough of a file's start to tell its kind."""
    with path.open("rb") as file:
        return file.read(512)


def refuse_placeholder(start: bytes, label: str) -> None:
    """Raise if a file with these first bytes only stands in for the real one."""
    if not start:
        raise DataLossError(f"{label} is empty; {COPY_AGAIN}")
    if start.startswith(b"version https://git-lfs"):
        raise DataLossError(
            f"{label} is a Git LFS pointer, not the file itself; "
            "run `git lfs install` and `git lfs pull` in its repository"
        )
