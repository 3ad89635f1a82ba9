"""A process's connection to one bucket: its threads share it, and wait only so long for it."""

import asyncio
import concurrent.futures
import functools
import itertools
import os
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from tensorbind import errors
from tensorbind._base.messages import short_str
from tensorbind.formats.remote._buckets import BucketStore, GcsStore, S3Store
from tensorbind.formats.remote._failures import DENIED, explained, status_of, too_slow
from tensorbind.formats.remote._object_requests import GcsRequests, Requests, S3Requests
from tensorbind.formats.remote._store import imported
from tensorbind.formats.remote._url import Url

T = TypeVar("T")
Request = Callable[[Requests], Awaitable[T]]

_AT_ONCE = 16
_PAUSES = (0.1, 0.5, 2.0)
# After a server has been given up on, tidying up must not wait for it all over again.
_REST_SECONDS = 1.0
_GLANCE_SECONDS = 0.2
_SENT_IN_A_TIMEOUT = 2 << 20
_SETTINGS = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_HOST", "TENSORBIND_REMOTE_")
_OPENING = threading.Lock()


class _Attempt(NamedTuple):
    requests: Requests
    future: concurrent.futures.Future[Any]


class BucketClient:
    def __init__(self, url: Url) -> None:
        is_s3 = url.scheme == "s3"
        self._url = url
        self._store: BucketStore = S3Store(url) if is_s3 else GcsStore(url)
        self._requests: type[Requests] = S3Requests if is_s3 else GcsRequests
        self._loop = imported("fsspec.asyn").get_loop()
        self._is_anonymous = self._has_answered = False
        self._given_up: tuple[float, errors.TensorbindError] | None = None
        weakref.finalize(self, _close, self._store, self._loop, os.getpid())

    def ask(self, key: str, request: Request[T], sent: int = 0) -> T:
        """`sent` is how many bytes go up, which takes time and gives no sign of progress."""
        return self._answer(key, request, self._start(request), sent)

    def ask_each(
        self, asked: Iterable[tuple[str, Request[T]]]
    ) -> Iterator[T | errors.PathNotFoundError]:
        """Several are under way at once. An object that is missing does not stop the others."""
        asked = iter(asked)
        while group := list(itertools.islice(asked, _AT_ONCE)):
            attempts = [self._start(request) for _, request in group]
            try:
                for (key, request), attempt in zip(group, attempts, strict=True):
                    try:
                        yield self._answer(key, request, attempt, 0)
                    except errors.PathNotFoundError as error:
                        yield error
            finally:
                for attempt in attempts:
                    attempt.future.cancel()

    def _start(self, request: Request[T]) -> _Attempt:
        if self._given_up and time.monotonic() < self._given_up[0] + _REST_SECONDS:
            raise type(self._given_up[1])(str(self._given_up[1]))
        requests = self._requests(self._url.host)
        work = self._perform(requests, request)
        return _Attempt(requests, asyncio.run_coroutine_threadsafe(work, self._loop))

    async def _perform(self, requests: Requests, request: Request[T]) -> T:
        """As for a model, what the credentials may not have is asked for without them."""
        refusals = {}
        for is_anonymous in (self._is_anonymous, not self._is_anonymous):
            try:
                requests.system = self._store.system(is_anonymous)
                result = await request(requests)
            except Exception as error:
                if not isinstance(explained(error, self._url), DENIED):
                    raise
                refusals[is_anonymous] = error
            else:
                self._is_anonymous = is_anonymous
                return result
        raise refusals[False]

    def _answer(self, key: str, request: Request[T], attempt: _Attempt, sent: int) -> T:
        url, pauses, has_stalled = self._url.child(key), iter(_PAUSES), False
        patience = self._store.timeout * (1 + sent // _SENT_IN_A_TIMEOUT)
        while True:
            if not _ends(attempt, patience):
                error = too_slow(url, patience)
                may_pass, has_stalled = self._has_answered and not has_stalled, True
            elif (failure := attempt.future.exception()) is None:
                self._has_answered = True
                return attempt.future.result()  # type: ignore[no-any-return]
            else:
                # The library's error is not chained, since it may hold a secret.
                error = _changed(url) if status_of(failure) == 412 else explained(failure, url)
                may_pass = isinstance(error, errors.UnavailableError | errors.DataLossError)
            if not may_pass or (pause := next(pauses, None)) is None:
                break
            time.sleep(pause)
            attempt = self._start(request)
        if isinstance(error, errors.UnavailableError | errors.DeadlineExceededError):
            self._given_up = time.monotonic(), type(error)(str(error))
            self._has_answered = False
        elif isinstance(error, DENIED):
            _client.cache_clear()  # so that credentials that are mended are read again
        raise error


def client_of(scheme: str, bucket: str) -> BucketClient:
    """There is a new one after a fork, and when the endpoint or the credentials are changed."""
    names = sorted(name for name in os.environ if name.startswith(_SETTINGS))
    settings = repr([(name, os.environ.get(name)) for name in names])
    configured = repr(imported("fsspec.config").conf)
    with _OPENING:
        return _client(Url(scheme, bucket, ""), os.getpid(), hash((settings, configured)))


@functools.lru_cache(8)
def _client(url: Url, _process: int, _settings: int) -> BucketClient:
    return BucketClient(url)


def _ends(attempt: _Attempt, patience: float) -> bool:
    """Whether it ends before the server has been silent for that long. If not, it is cancelled."""
    try:
        while not attempt.future.done():
            if time.monotonic() > attempt.requests.heard + patience:
                return False
            concurrent.futures.wait([attempt.future], _GLANCE_SECONDS)
        return True
    finally:
        attempt.future.cancel()


def _changed(url: Url) -> errors.TensorbindError:
    return errors.AbortedError(
        f"{short_str(url)} was replaced while it was being read; try again once it stays the same"
    )


def _close(store: BucketStore, loop: asyncio.AbstractEventLoop, process: int) -> None:
    if process != os.getpid():
        return
    closing = asyncio.run_coroutine_threadsafe(store._close(), loop)
    if threading.current_thread() is threading.main_thread():  # which may be about to exit
        concurrent.futures.wait([closing], 1)
