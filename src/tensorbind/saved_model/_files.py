"""What every reader of a model's files shares: their names, and errors that say what went wrong."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from tensorbind.core._files import file_errors
from tensorbind.errors import DataLossError
from tensorbind.saved_model._text import printable

# In order of preference.
GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt", "tfhub_module.pb", "saved_model.cpb")
COPY_AGAIN = "Copy or download the model again."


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
        raise DataLossError(f"{label} is empty. {COPY_AGAIN}")
    if start.startswith(b"version https://git-lfs"):
        raise DataLossError(
            f"{label} is a Git LFS pointer, not the file itself. "
            "Run `git lfs install` and `git lfs pull` in its repository."
        )


def shown(text: object, limit: int = 200) -> str:
    """A path or a name from a file, fit for a message: short, and free of control characters."""
    plain = printable(str(text))
    if len(plain) > limit:
        plain = f"{plain[: limit // 3]}...{plain[-(limit * 2 // 3 - 3) :]}"
    return plain


def listed(names: Iterable[str], limit: int = 160) -> str:
    """As many names as fit in about `limit` characters, and a count of the rest."""
    every = [shown(name, 80) for name in names]
    count = 1
    while count < len(every) and len(", ".join(every[: count + 1])) <= limit:
        count += 1
    rest = f" and {len(every) - count} more" if count < len(every) else ""
    return ", ".join(every[:count]) + rest


def reading(path: str | Path) -> AbstractContextManager[None]:
    """Turn the operating system's errors into ours."""
    return file_errors("read", Path(shown(path)))
