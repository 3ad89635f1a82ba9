"""Objects in S3 and in Google Cloud Storage."""

import abc
import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from tensorbind.formats.remote._failures import DENIED, explained
from tensorbind.formats.remote._store import Entry, Received, Store, imported
from tensorbind.formats.remote._url import Url

T = TypeVar("T")

_FRESH = {"asynchronous": True, "skip_instance_cache": True, "use_listings_cache": False}


class BucketStore(Store):
    """What the user's credentials may not read, or there are none for, is asked for without."""

    endpoint_variables: tuple[str, ...]

    def __init__(self, url: Url, kind: Any) -> None:
        super().__init__(url)
        self._kind = kind
        self._settings: dict[str, Any] = imported("fsspec.config").apply_config(kind, {})
        self._systems: dict[bool, Any] = {}
        self._is_anonymous = False

    def identity(self) -> list[str]:
        """A bucket of the same name on another server is another source."""
        own = [self._settings, self._settings.get("client_kwargs") or {}]
        endpoints = [str(each.get("endpoint_url", "")) for each in own]
        endpoints += [os.environ.get(name, "") for name in self.endpoint_variables]
        return [*super().identity(), *endpoints]

    def children(self, url: Url) -> dict[str, Entry | None]:
        prefix = f"{_key(url)}/"
        found: dict[str, Entry | None] = {}
        for info in self._wait(url, lambda: self._system._ls(_key(url), detail=True)):
            name = info["name"].removeprefix(prefix)
            # Some tools mark a folder with an empty object, of its name or with a slash after it.
            if info["name"].startswith(prefix) and name and not name.endswith("/"):
                found[name] = _entry(info) if found.get(name, True) else None
        return found

    def system(self, is_anonymous: bool) -> Any:
        """The file system of s3fs or gcsfs. Call it in fsspec's thread."""
        if is_anonymous not in self._systems:
            self._systems[is_anonymous] = self._open(is_anonymous)
        return self._systems[is_anonymous]

    @abc.abstractmethod
    def _open(self, is_anonymous: bool) -> Any: ...

    @property
    def _system(self) -> Any:
        return self.system(self._is_anonymous)

    async def _perform(self, request: Callable[[], Awaitable[T]]) -> T:
        try:
            return await request()
        except Exception as error:
            if self._is_anonymous or not isinstance(explained(error, self.url), DENIED):
                raise
            refusal = error
        self._is_anonymous = True
        try:
            return await request()
        except Exception as error:
            if not isinstance(explained(error, self.url), DENIED):
                raise
        self._is_anonymous = False
        raise refusal

    async def _stat(self, url: Url) -> Entry | None:
        return _entry(await self._system._info(_key(url))) if url.name else None


class S3Store(BucketStore):
    endpoint_variables = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE")

    def __init__(self, url: Url) -> None:
        super().__init__(url, imported("s3fs").S3FileSystem)

    def _open(self, is_anonymous: bool) -> Any:
        patience = dict.fromkeys(("connect_timeout", "read_timeout"), 2 * self.timeout)
        config = patience | {"retries": {"total_max_attempts": 1}, "max_pool_connections": 100}
        config |= self._settings.get("config_kwargs") or {}
        return self._kind(config_kwargs=config, **_FRESH, **{"anon": True} if is_anonymous else {})

    async def _download(self, url: Url, target: Path, received: Received) -> None:
        # With several streams it holds hundreds of megabytes in memory, and reports no progress.
        callback = _callback(received)
        await self._system._get_file(_key(url), str(target), callback=callback, max_concurrency=1)

    async def _close(self) -> None:
        for system in self._systems.values():
            if system._s3 is not None:
                await system._s3.close()


class GcsStore(BucketStore):
    endpoint_variables = ("STORAGE_EMULATOR_HOST", "GOOGLE_CLOUD_UNIVERSE_DOMAIN")

    def __init__(self, url: Url) -> None:
        # gcsfs reads this at each request. Without it, it probes the machine and reports on it.
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
        # The package's own class of this name would also open gRPC channels.
        super().__init__(url, imported("gcsfs.core").GCSFileSystem)

    def _open(self, is_anonymous: bool) -> Any:
        session = {"trust_env": True} | (self._settings.get("session_kwargs") or {})
        token = {"token": "anon"} if is_anonymous else {}
        system = self._kind(session_kwargs=session, **_FRESH, **token)
        # Its retries have no setting. They take half a minute, even for credentials that were
        # refused, and then log a traceback.
        for name in ("_request", "_get_file_request"):
            if method := getattr(self._kind, name, None):
                setattr(system, name, functools.partial(inspect.unwrap(method), system))
        return system

    async def _download(self, url: Url, target: Path, received: Received) -> None:
        callback = _callback(received)
        await self._system._get_file(_key(url), str(target), callback=callback, concurrency=1)

    async def _close(self) -> None:
        for system in self._systems.values():
            if system._session is not None:
                await system._session.close()


def _key(url: Url) -> str:
    return f"{url.host}{url.path}".rstrip("/")


def _entry(info: Mapping[str, Any]) -> Entry | None:
    if info["type"] == "directory":
        return None
    mark = info.get("generation") or info.get("ETag") or info.get("LastModified")
    is_encoded = info.get("contentEncoding") == "gzip"  # Cloud Storage unpacks it on the way
    return Entry(None if is_encoded else info["size"], f"{mark} {info['size']}" if mark else None)


def _callback(received: Received) -> Any:
    callback = imported("fsspec.callbacks").Callback()
    callback.relative_update = received
    return callback
