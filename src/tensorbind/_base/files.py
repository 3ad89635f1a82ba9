"""Paths from users, and writes that are whole or not at all."""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from tensorbind import errors
from tensorbind._base.arguments import flag
from tensorbind._base.messages import short_str, warn

PathLike = str | os.PathLike[str]

# What makes a folder a model, in order of preference.
GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt", "tfhub_module.pb", "saved_model.cpb")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # pathlib folds "gs://bucket" into "gs:/bucket"
_OTHER_FORMATS = (".h5", ".hdf5", ".keras", ".tflite", ".onnx")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ERRORS = {
    errno.ENOENT: errors.PathNotFoundError,
    errno.ENOTDIR: errors.PathNotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.ENOTEMPTY: errors.AlreadyExistsError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    **dict.fromkeys(_NO_ROOM, errors.ResourceExhaustedError),
}


def _temporary_name() -> str:
    return f".{os.urandom(6).hex()}.partial"


def is_temporary(name: str) -> bool:
    """Whether a write here gave this name, with no suffix. A kill leaves such things behind."""
    return re.fullmatch(r"\.[0-9a-f]{12}\.partial", name) is not None


def as_path(path: PathLike) -> Path:
    """An absolute path, with `~` expanded."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise errors.InvalidTypeError(f"expected a path, but got {type(path).__name__}")
    name = os.fsdecode(path)
    try:
        is_valid = name and b"\0" not in os.fsencode(name)
    except UnicodeEncodeError:
        is_valid = False
    if not is_valid:
        raise errors.InvalidArgumentError(f"expected a path, but got {name[:80]!r}")
    if not os.path.lexists(name):
        if _URL.match(name):
            raise errors.InvalidArgumentError(
                f"{short_str(name)} is a URL, which can stand only for a model to open; pass a "
                "local path, and download or upload it yourself"
            )
        name = os.path.expanduser(name)
    parts = Path(name).parts
    with file_errors("find", name):  # the working folder may have been deleted
        if ".." in parts:  # after a symbolic link, that is the parent of what the link points to
            after = len(parts) - parts[::-1].index("..")
            parts = (os.path.realpath(Path(*parts[:after])), *parts[after:])
        return Path(os.path.abspath(Path(*parts)))


@contextlib.contextmanager
def file_errors(action: str, path: PathLike) -> Iterator[None]:
    """Turn an OSError into the matching TensorbindError: "cannot {action} {path}: why"."""
    try:
        yield
    except errors.TensorbindError as error:
        # The runtime names a temporary file, and takes one that is too large for "out of range".
        for why in map(os.strerror, _NO_ROOM):
            if why in (error.native_message or ""):
                raise errors.ResourceExhaustedError(
                    f"cannot {action} {short_str(path)}: {why}"
                ) from None
        raise
    except OSError as error:
        cls = _ERRORS.get(error.errno or 0, errors.InvalidArgumentError)
        raise cls(f"cannot {action} {short_str(path)}: {error.strerror or error}") from None


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Give a temporary name to write a file to, which replaces `path` if the block succeeds.

    A symbolic link stays, and the file that it points to is written. So do a file's permissions.
    """
    with file_errors("write", path):
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise errors.InvalidArgumentError(
                f"expected a file to write, but {short_str(path)} is a device or a pipe; name a "
                "file"
            )
        target = Path(os.path.realpath(path))
        temporary = target.parent / f"{_temporary_name()}{path.suffix}"
        try:
            yield temporary
            with open(temporary, "rb") as written:
                os.fsync(written.fileno())
            if target.is_file():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_folder(path: Path, overwrite: bool) -> Iterator[Path]:
    """Give a temporary folder to write a model in, which becomes `path` if the block succeeds.

    A folder that is not empty is replaced only with `overwrite`, and only if it holds a model.
    A symbolic link stays, and the folder that it points to is written.
    """
    overwrite = flag("overwrite", overwrite)
    if path.suffix.lower() in _OTHER_FORMATS:
        warn(
            f"{short_str(path)} will be a SavedModel's folder, and not a {path.suffix} file; "
            "leave out the suffix",
            stacklevel=4,
        )
    with file_errors("write", path):
        target = Path(os.path.realpath(path))
        _is_occupied(target, overwrite)
        with scratch_folder(target) as scratch:
            yield scratch
            for folder, _, names in os.walk(scratch):
                for name in (*names, "."):
                    sync(Path(folder, name))
            occupied = _is_occupied(target, overwrite)
            was_inside = target.exists() and _working_folder().is_relative_to(target)
            if target.exists():
                shutil.copymode(target, scratch)
            if occupied:
                _swap(scratch, target)
            else:
                scratch.replace(target)
            sync(target.parent)
            if was_inside:  # or the process would be left in a deleted folder
                os.chdir(target)


@contextlib.contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """A hidden folder from which things can be renamed to `beside`. It is deleted afterwards."""
    with contextlib.suppress(FileExistsError):  # a file in the way is reported by the next mkdir
        beside.parent.mkdir(parents=True, exist_ok=True)
    scratch = beside.parent / _temporary_name()
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def restorable(prefix: Path) -> Iterator[bytes]:
    """A checkpoint's prefix for RestoreV2, which takes it as a pattern: "run[1]" finds nothing."""
    if not set("*?[\\") & set(str(prefix)):
        yield os.fsencode(prefix)
        return
    import tempfile

    with tempfile.TemporaryDirectory(prefix="tensorbind-") as links:
        with file_errors("read", prefix):
            for file in prefix.absolute().parent.iterdir():
                if file.name.startswith(f"{prefix.name}."):
                    Path(links, "link" + file.name.removeprefix(prefix.name)).symlink_to(file)
        yield os.fsencode(Path(links, "link"))


def sync(path: Path) -> None:
    """Wait until a file's contents, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot do it for a folder
            raise
    finally:
        os.close(descriptor)


def _is_occupied(target: Path, overwrite: bool) -> bool:
    """Whether there is a model to replace. Raises if there is something that must stay."""
    name = short_str(target)
    if not target.exists():
        return False
    if not target.is_dir():
        raise errors.AlreadyExistsError(f"expected a folder, but {name} is a file; choose another")
    if not any(target.iterdir()):
        return False
    if not any((target / each).is_file() for each in GRAPH_FILES):
        raise errors.AlreadyExistsError(
            f"{name} has files but no SavedModel, so it is never replaced; "
            "choose a new or empty folder"
        )
    if (target / ".git").exists():
        raise errors.AlreadyExistsError(
            f"{name} is a Git repository, whose history would be deleted; choose another folder"
        )
    if not overwrite:
        raise errors.AlreadyExistsError(
            f"{name} already holds a model; pass overwrite=True to replace the whole folder"
        )
    return True


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path()


def _swap(new: Path, target: Path) -> None:
    from tensorbind._base.path_swap import exchange

    if exchange(new, target):
        return
    # A kill between the next two renames leaves the earlier model whole, under this name.
    aside = target.with_name(f"{target.name[:50]}.earlier-{os.urandom(4).hex()}")
    try:
        target.rename(aside)
        new.rename(target)
    finally:
        if aside.exists():
            aside.rename(new if target.exists() else target)
