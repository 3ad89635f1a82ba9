"""What is asked of a server, and how long its answers are waited for."""

import abc
import asyncio
import concurrent.futures
import contextlib
import importlib
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tensorbind._base.arguments import seconds
from tensorbind.errors import RuntimeUnavailableError, TensorbindError
from tensorbind.formats.remote._failures import TIMEOUT_VARIABLE, explained, too_slow
from tensorbind.formats.remote._url import Url

T = TypeVar("T")
Received = Callable[[int], None]

_TIMEOUT = 30.0
_PROGRESS_BYTES = 2**16
_GLANCE_SECONDS = 0.5


class Entry(NamedTuple):
    """A file on a server. `version` changes with its content, and is None if nothing tells that."""

    size: int | None
    version: str | None
    is_page: bool = False


def timeout() -> float:
    given: object = os.environ.get(TIMEOUT_VARIABLE) or _TIMEOUT
    with contextlib.suppress(ValueError):
        given = float(str(given))
    return seconds(TIMEOUT_VARIABLE, given)


def imported(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise RuntimeUnavailableError(
            f"a URL needs {name.partition('.')[0]}, which cannot be imported "
            f"({error!s:.120}); run `pip install 'tensorbind[remote]'`"
        ) from None


class Store(abc.ABC):
    """One server, for one fetch. Requests run in fsspec's own thread, which a fork starts anew.

    `while_waiting` is called about twice a second during a request.
    """

    def __init__(self, url: Url) -> None:
        self.url, self.timeout = url, timeout()
        self.while_waiting: Callable[[], None] = lambda: None
        self._loop = imported("fsspec.asyn").get_loop()
        self._deadline = 0.0

    def identity(self) -> list[str]:
        """What the source's copy is kept under."""
        return self.url.identity()

    def stat(self, url: Url) -> Entry | None:
        """None is a folder."""
        return self._wait(url, lambda: self._stat(url))

    def children(self, url: Url) -> dict[str, Entry | None] | None:
        """What a folder holds, by name, or None if the server cannot list folders."""
        return None

    def download(self, url: Url, target: Path, check_size: Received) -> None:
        """`check_size` is given the number of bytes so far, and raises to stop."""
        total = unreported = 0

        def received(count: int) -> None:
            nonlocal total, unreported
            total, unreported = total + count, unreported + count
            check_size(total)
            if unreported >= _PROGRESS_BYTES:
                unreported, self._deadline = 0, time.monotonic() + self.timeout

        self._wait(url, lambda: self._download(url, target, received))

    def close(self) -> None:
        with contextlib.suppress(TensorbindError):
            self._wait(self.url, self._close)

    @abc.abstractmethod
    async def _stat(self, url: Url) -> Entry | None: ...

    @abc.abstractmethod
    async def _download(self, url: Url, target: Path, received: Received) -> None: ...

    @abc.abstractmethod
    async def _close(self) -> None: ...

    async def _perform(self, request: Callable[[], Awaitable[T]]) -> T:
        return await request()

    def _wait(self, url: Url, request: Callable[[], Awaitable[T]]) -> T:
        self._deadline = time.monotonic() + self.timeout
        future = asyncio.run_coroutine_threadsafe(self._perform(request), self._loop)
        try:
            while not future.done():
                self.while_waiting()
                if (left := self._deadline - time.monotonic()) <= 0:
                    raise too_slow(url, self.timeout)
                concurrent.futures.wait([future], min(left, _GLANCE_SECONDS))
        finally:
            future.cancel()
        # The library's error is not chained, since it may hold the whole URL.
        if (error := future.exception()) is not None:
            raise explained(error, url)
        return future.result()
