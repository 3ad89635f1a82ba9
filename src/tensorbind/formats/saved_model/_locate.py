"""Find a model's folder from whichever path its user has."""

import contextlib
import os
import re
import shutil
import weakref
from collections.abc import Iterator
from pathlib import Path

from tensorbind._base.closing import Closing
from tensorbind._base.files import GRAPH_FILES, PathLike, as_path, file_errors
from tensorbind._base.messages import short_str
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats.saved_model import _wrong_kind
from tensorbind.formats.saved_model._files import graph_file, head


class ModelFolder(Closing):
    """The folder that holds a model's graph file. One that was `made_from` a path is temporary.

    source: the lasting name for the model: its URL, the file it was made from, or the folder.
    original: the folder that its assets are in, if it only links to them.
    """

    def __init__(self, path: Path, made_from: Path | None = None) -> None:
        self.path = self.original = path
        self.source: Path | str = made_from or path
        self.held: object = None  # what keeps fetched files in their cache
        self.unpacked: ModelFolder | None = None  # the archive's files, which are closed with it
        self._cleanup = weakref.finalize(self, _remove, path, os.getpid()) if made_from else None

    def close(self) -> None:
        self.held = None
        if self._cleanup is not None:
            self._cleanup()
        if self.unpacked is not None:
            self.unpacked.close()

    def __repr__(self) -> str:
        return f"ModelFolder({str(self.path)!r})"


def _remove(scratch: Path, owner: int) -> None:
    # A forked child inherits the finalizer while its parent is still using the files.
    if os.getpid() == owner:
        shutil.rmtree(scratch, ignore_errors=True)


def locate(path: PathLike) -> ModelFolder:
    """Find the model at a folder, a graph file or a parent of numbered versions."""
    given = as_path(path)
    with file_errors("read", given):
        if given.is_dir():
            if folder := _model_in(given):
                return ModelFolder(folder)
            raise _wrong_kind.of_folder(given, short_str(given))
        if not given.exists():
            raise _wrong_kind.of_missing(given)
        if not given.is_file():
            raise InvalidArgumentError(f"{short_str(given)} is neither a regular file nor a folder")
        if given.name in GRAPH_FILES:
            return ModelFolder(given.parent)
        raise _wrong_kind.of_file(given, short_str(given))


def _model_in(folder: Path) -> Path | None:
    if graph_file(folder):
        return folder
    versions = [child for child in folder.iterdir() if re.fullmatch(r"[0-9]+", child.name)]
    versions.sort(key=lambda child: (int(child.name), child.name), reverse=True)
    return next((child for child in versions if graph_file(child)), None)


@contextlib.contextmanager
def temporary_folder(source: Path) -> Iterator[ModelFolder]:
    """An empty folder to write the model of `source` into. It is closed if the block fails."""
    import tempfile

    with file_errors("make a temporary folder for", source):
        model = ModelFolder(Path(tempfile.mkdtemp(prefix="tensorbind-")).absolute(), source)
    try:
        yield model
    except BaseException:
        model.close()
        raise


def is_archive(path: Path) -> bool:
    start = head(path) if path.is_file() else b""
    return start.startswith((b"PK", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or start[257:262] == b"ustar"


def unpack(archive: Path) -> tuple[ModelFolder, Path]:
    """A temporary folder with an archive's files, and the folder in it where a model would be."""
    from tensorbind.formats.saved_model._archive import unpack_tar, unpack_zip

    with temporary_folder(archive) as folder:
        inner = folder.path
        (unpack_zip if head(archive).startswith(b"PK") else unpack_tar)(archive, inner)
        while _model_in(inner) is None and len(children := _wrapped(inner)) == 1:
            inner = children[0]
    return folder, inner


def _wrapped(folder: Path) -> list[Path]:
    """The subfolders worth descending into: those that lead to a model, else a lone wrapper."""
    children = list(folder.iterdir())
    if len(children) == 1 and children[0].is_dir():
        return children
    return [
        child
        for child in children
        if any(name in GRAPH_FILES for _, _, names in os.walk(child) for name in names)
    ]
