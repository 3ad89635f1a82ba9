"""Objects as files: read in ranges, or written in pieces that appear together."""

import contextlib
import functools
import io
import os
from typing import Any

from tensorbind.errors import TensorbindError
from tensorbind.formats.remote._bucket_client import BucketClient
from tensorbind.formats.remote._failures import StatusError, status_of
from tensorbind.formats.remote._object_requests import Listed, Piece, Requests

LONGEST_READ = 4 << 20
_FIRST_READ = 1 << 18
_UPLOAD_BYTES = 8 << 20
# S3 takes 10,000 pieces, so they double in size after this many.
_PIECES_OF_A_SIZE = 1000


async def read_start(key: str, size: int, version: str | None, requests: Requests) -> Piece:
    try:
        return await requests.read(key, range(size), version)
    except Exception as error:
        if status_of(error) != 416:  # an empty object has no first byte
            raise
    return Piece(b"", Listed(0, version))


@functools.lru_cache(4)
def _listed_start(client: BucketClient, key: str, version: str) -> Piece:
    """A file is opened several times to tell its format, and a small one is then read only once."""
    return client.ask(key, functools.partial(read_start, key, _FIRST_READ, version))


class ObjectReader(io.RawIOBase):
    """One version of an object. The further it is read without a jump, the more is asked for."""

    def __init__(self, client: BucketClient, key: str, start: Piece) -> None:
        self._client, self._key = client, key
        self._held, self._whole = start
        self._start = self._position = 0

    @classmethod
    def of(cls, client: BucketClient, key: str, version: str | None) -> "ObjectReader":
        if version:
            start = _listed_start(client, key, version)
            return cls(client, key, start._replace(whole=Listed(start.whole.size, version)))
        request = functools.partial(read_start, key, _FIRST_READ, None)
        return cls(client, key, client.ask(key, request))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := (0, self._position, self._whole.size)[whence] + offset) < 0:
            raise OSError("cannot seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._whole.size:
            return 0
        if not 0 <= self._position - self._start < len(self._held):
            self._fetch(len(buffer))
        at = self._position - self._start
        data = memoryview(self._held)[at : at + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self, wanted: int) -> None:
        follows = self._position == self._start + len(self._held)
        size = min(max(wanted, _FIRST_READ, follows * 4 * len(self._held)), LONGEST_READ)
        span = range(self._position, min(self._position + size, self._whole.size))

        async def read(requests: Requests) -> bytes:
            data, whole = await requests.read(self._key, span, self._whole.version)
            if whole.size != self._whole.size or not data:  # a server that ignores versions
                raise StatusError(412)
            return data

        self._held, self._start = self._client.ask(self._key, read), span.start


class ObjectWriter(io.RawIOBase):
    """Nothing appears until `commit`. Closing it without that drops what was sent."""

    def __init__(self, client: BucketClient, key: str) -> None:
        self._client, self._key = client, key
        self._pending = bytearray()
        self._upload: str | None = None
        self._receipts: list[str] = []
        self._sent = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._sent + len(self._pending)

    def write(self, data: Any) -> int:
        before = self.tell()
        self._pending += memoryview(data)
        # Something is always held back, since the last piece may not be empty.
        while len(self._pending) > (
            size := _UPLOAD_BYTES << len(self._receipts) // _PIECES_OF_A_SIZE
        ):
            self._append(bytes(memoryview(self._pending)[:size]))
            del self._pending[:size]
        return self.tell() - before

    def commit(self) -> None:
        key, upload, data = self._key, self._upload, bytes(self._pending)

        def send(requests: Requests) -> Any:
            if upload is None:
                return requests.write(key, data)
            return requests.complete(key, upload, self._receipts, self._sent, data)

        self._client.ask(key, send, len(data))
        self._upload = None

    def close(self) -> None:
        if upload := self._upload:
            self._upload = None
            with contextlib.suppress(TensorbindError):
                self._client.ask(self._key, lambda requests: requests.abort(self._key, upload))
        super().close()

    def _append(self, data: bytes) -> None:
        key, number, start = self._key, len(self._receipts) + 1, self._sent
        upload = self._upload or self._client.ask(key, lambda requests: requests.begin(key))
        self._upload = upload
        receipt = self._client.ask(
            key, lambda requests: requests.append(key, upload, number, start, data), len(data)
        )
        self._receipts.append(receipt)
        self._sent += len(data)
