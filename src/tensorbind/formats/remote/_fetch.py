"""Bringing a source's copy up to date."""

import contextlib
import os
import time
import weakref
from collections.abc import Iterator

from tensorbind._base.files import file_errors
from tensorbind._base.messages import short_str, warn
from tensorbind.errors import (
    AbortedError,
    DataLossError,
    DeadlineExceededError,
    PathNotFoundError,
    PermissionDeniedError,
    TensorbindError,
    UnavailableError,
)
from tensorbind.formats.remote._buckets import GcsStore, S3Store
from tensorbind.formats.remote._cache import Record, Shelf
from tensorbind.formats.remote._downloads import Downloads
from tensorbind.formats.remote._failures import MOVE_CACHE
from tensorbind.formats.remote._selection import take_model
from tensorbind.formats.remote._store import Store
from tensorbind.formats.remote._url import Url
from tensorbind.formats.remote._web import WebStore

_PAUSES = (0.1, 0.5)
_LOOKS = 4
_MIN_PATIENCE = 2.0  # in seconds: a process that waits for a server shows life twice a second


class Copy:
    """A source's files in the cache. They stay there for as long as this is referred to."""

    def __init__(self, url: Url, shelf: Shelf, record: Record) -> None:
        self._root = shelf.files_of(record.copy)
        self._folder = str(url.parent if record.target else url).rstrip("/")
        self.path = self._root / record.target
        self.digests = _digests(record)
        weakref.finalize(self, os.close, shelf.use(record.copy))

    def with_urls(self, text: str) -> str:
        """The text with the URL of each of these files in place of its path."""
        return text.replace(str(self._root), self._folder)


def _store_of(url: Url) -> contextlib.closing[Store]:
    kinds: dict[str, type[Store]] = {"s3": S3Store, "gs": GcsStore}
    return contextlib.closing(kinds.get(url.scheme, WebStore)(url))


def folders_at(url: Url) -> dict[str, Url]:
    """Those inside it, by name. There are none if the server does not list them."""
    with _store_of(url) as store, contextlib.suppress(PathNotFoundError, PermissionDeniedError):
        children = store.children(url) or {}
        return {name: url.child(name) for name, entry in children.items() if entry is None}
    return {}


def fetch(url: Url) -> Copy:
    with _store_of(url) as store, _cache_errors(url):
        shelf = Shelf.of(store.identity())
        with shelf.locked(max(store.timeout, _MIN_PATIENCE)):
            store.while_waiting = shelf.touch
            shelf.drop_unused_neighbours()
            shelf.tidy()
            try:
                return Copy(url, shelf, _updated(store, shelf))
            finally:
                shelf.tidy()


def _updated(store: Store, shelf: Shelf) -> Record:
    old = shelf.current()
    downloads = Downloads(store, shelf, old)
    try:
        target = _settled(store, downloads, old)
    except PathNotFoundError:
        shelf.make_current(None)
        raise
    except (UnavailableError, DeadlineExceededError) as error:
        if old is None or downloads.is_outdated or not shelf.is_whole(old):
            raise
        cause = str(error).rpartition("; ")[0]
        warn(f"{cause}; using the copy in the cache, which may be out of date")
        return old
    if (
        old
        and old.target == target
        and downloads.digests() == _digests(old)
        and shelf.is_whole(old)
    ):
        versions = {name: file.version for name, (file, _) in downloads.taken.items()}
        files = {name: file._replace(version=versions[name]) for name, file in old.files.items()}
        record = old._replace(files=files)
    else:
        record = downloads.as_copy(target)
    if record != old:
        shelf.make_current(record)
    return record


def _settled(store: Store, downloads: Downloads, old: Record | None) -> str:
    """Look until the files are those of the look before, so that two uploads are not mixed."""
    before = None if old is None else _digests(old)
    for _ in range(_LOOKS):
        target = _look(store, downloads)
        if downloads.digests() == before:
            return target
        before = downloads.digests()
    raise AbortedError(
        f"{short_str(store.url)} kept changing while it was downloaded; try again once its "
        "upload has ended"
    )


def _look(store: Store, downloads: Downloads) -> str:
    for pause in _PAUSES:
        downloads.start_over()
        try:
            return take_model(store, downloads)
        except (UnavailableError, DataLossError):
            time.sleep(pause)
    downloads.start_over()
    return take_model(store, downloads)


def _digests(record: Record) -> dict[str, str]:
    return {name: file.digest for name, file in record.files.items()}


@contextlib.contextmanager
def _cache_errors(url: Url) -> Iterator[None]:
    try:
        yield
    except TensorbindError:
        raise
    except OSError as error:
        with file_errors("keep a copy of", str(url)):
            raise OSError(error.errno, f"{error.strerror}; {MOVE_CACHE}") from None
