"""Paths from users, and writes that are whole or not at all."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from tensorbind import errors

PathLike = str | os.PathLike[str]

_ERRORS = {
    errno.ENOENT: errors.PathNotFoundError,
    errno.ENOTDIR: errors.PathNotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.ENOTEMPTY: errors.AlreadyExistsError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EDQUOT: errors.ResourceExhaustedError,
    errno.EFBIG: errors.ResourceExhaustedError,
}


def as_path(path: PathLike) -> Path:
    """An absolute path, with `~` expanded."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise errors.InvalidTypeError(f"expected a path, but got {type(path).__name__}")
    name = os.fsdecode(path)
    if not name or "\0" in name:
        raise errors.InvalidArgumentError(f"expected a path, but got {name[:80]!r}")
    return Path(os.path.abspath(os.path.expanduser(name)))


@contextlib.contextmanager
def file_errors(action: str, path: Path) -> Iterator[None]:
    """Turn an OSError into the matching TensorbindError: "cannot {action} {path}: why"."""
    try:
        yield
    except errors.TensorbindError:
        raise
    except OSError as error:
        cls = _ERRORS.get(error.errno or 0, errors.InvalidArgumentError)
        raise cls(f"cannot {action} {str(path)[-300:]}: {error.strerror or error}") from None


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Give a temporary name to write a file to, which replaces `path` if the block succeeds."""
    temporary = path.with_name(f".{os.urandom(6).hex()}.partial{path.suffix}")
    with file_errors("write", path):
        try:
            yield temporary
            with open(temporary, "rb") as written:
                os.fsync(written.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
