"""Input files, which are named by a path or by a URL of object storage."""

import contextlib
import io
import itertools
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tensorbind._base.files import PathLike
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats import remote

if TYPE_CHECKING:
    from tensorbind.formats.remote import Listed, ObjectPath

MAX_FILE_BYTES = 1 << 30
_URL = re.compile(r"(\w+::)*[A-Za-z][A-Za-z0-9+.-]+:(/+)")


class ListedUrl(str):
    """An object's URL, with what the listing said of it, so that nothing need be asked again."""

    listed: "Listed"

    @classmethod
    def of(cls, path: "ObjectPath", listed: "Listed") -> "ListedUrl":
        url = cls(path)
        url.listed = listed
        return url


def is_remote(name: str) -> bool:
    """For a name from `input_files` or `located`."""
    return name.startswith(("s3://", "gs://"))


def as_object(given: PathLike) -> "ObjectPath | None":
    """None for what is not a URL. One slash after the scheme will do, since pathlib folds two."""
    text = os.fsdecode(given) if isinstance(given, str | bytes | os.PathLike) else ""
    if not (match := _URL.match(text)) or (match[2] == "/" and os.path.lexists(text)):
        return None
    return remote.ObjectPath.parse(text)


def located(folder: str | None, name: str) -> str:
    """Where a path points, from a folder or else from the working one."""
    if isinstance(name, ListedUrl) or os.path.isabs(name) or "://" in name[:8]:
        return name
    if folder and is_remote(folder):
        scheme, _, rest = folder.partition("://")
        bucket, _, key = rest.partition("/")
        return f"{scheme}://{bucket}/{posixpath.normpath(posixpath.join(key, name))}"
    return os.path.join(folder or os.getcwd(), name)


def absolute(name: str) -> str:
    return name if is_remote(name) else os.path.abspath(name)


def file_size(name: str) -> int:
    """0 for a file that cannot be read, which is reported when it is tried."""
    if isinstance(name, ListedUrl):
        return name.listed.size
    with contextlib.suppress(OSError):
        return os.path.getsize(name)
    return 0


def openable(name: str) -> "Path | ObjectPath":
    if not is_remote(name):
        return Path(name)
    scheme, _, rest = name.partition("://")
    bucket, _, key = rest.partition("/")
    version = name.listed.version if isinstance(name, ListedUrl) else None
    return remote.ObjectPath(scheme, bucket, key, version)


def read_files(names: Sequence[str]) -> list[bytes | str]:
    """Each file's bytes, or why it has none. Only a failure of the storage itself is raised."""
    found: list[bytes | str] = []
    for is_url, run in itertools.groupby(names, lambda name: "://" in name[:8]):
        alike = list(run)
        found += _read_objects(alike) if is_url else map(_read_file, alike)
    return found


def _read_file(name: str) -> bytes | str:
    try:
        # A pipe with no writer would otherwise never open.
        with io.FileIO(name, opener=_open_at_once) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return "it cannot be read: it is a pipe or device"
            return _too_large(status.st_size) if status.st_size > MAX_FILE_BYTES else file.readall()
    except (OSError, ValueError) as error:
        return f"it cannot be read: {getattr(error, 'strerror', 'no file can have such a name')}"


def _open_at_once(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NONBLOCK)


def _read_objects(urls: Sequence[str]) -> Iterator[bytes | str]:
    paths = list(map(_named_object, urls))
    contents = remote.read_objects((x for x in paths if not isinstance(x, str)), MAX_FILE_BYTES)
    for path in paths:
        content = path if isinstance(path, str) else next(contents)
        if content is None:
            yield "it cannot be read: No such object"
        else:
            yield _too_large(content) if isinstance(content, int) else content


def _named_object(url: str) -> "ObjectPath | str":
    try:
        path = openable(url) if isinstance(url, ListedUrl) else remote.ObjectPath.parse(url)
    except InvalidArgumentError as error:
        return str(error)
    # Clients and servers disagree on what dots in a key mean, and a key has at most 1,024 bytes.
    if isinstance(path, Path) or not path.name or ".." in path.key.split("/"):
        return "it cannot be read: no object can have such a name"
    return path if len(path.key.encode()) <= 1024 else "it cannot be read: its name is too long"


def _too_large(size: int) -> str:
    return f"expected at most 1 GB, but it has {size:,} bytes"
