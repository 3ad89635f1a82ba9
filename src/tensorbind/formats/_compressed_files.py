"""Reading plain, gzip and zlib files alike."""

import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any, Literal, Protocol

from tensorbind._base.files import file_errors
from tensorbind._base.messages import short_str
from tensorbind.errors import DataLossError

GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 1 << 16


class Openable(Protocol):
    """A Path, or a file elsewhere that opens like one."""

    def open(self, mode: Literal["rb"], /) -> io.BufferedReader: ...


@contextlib.contextmanager
def decompressed(path: Openable, compression: str) -> Iterator[io.BufferedIOBase]:
    with file_errors("read", str(path)), path.open("rb") as file:
        try:
            if compression == "ZLIB":
                yield io.BufferedReader(_ZlibFile(file), _CHUNK)
            else:
                yield gzip.GzipFile(fileobj=file) if compression == "GZIP" else file
        except (EOFError, OverflowError, gzip.BadGzipFile, zlib.error) as error:
            raise damaged(path, error) from None


def damaged(path: Openable, cause: Exception | str) -> DataLossError:
    return DataLossError(f"{short_str(path)} is damaged or cut short: {cause}")


def is_zlib(head: bytes) -> bool:
    """Whether it starts with the method "deflate", a valid window size and their check bits."""
    return len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0


class _ZlibFile(io.RawIOBase):
    """A zlib stream, read from start to end. It raises EOFError or zlib.error for damage."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._stream = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._stream.eof:
            packed = self._stream.unconsumed_tail or self._file.read(_CHUNK)
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._stream.eof:
                raise EOFError("its zlib stream ends early")
        # The runtime would stop here, and leave the rest unread.
        if self._stream.unused_data or self._file.read(1):
            raise zlib.error("more follows its zlib stream; such files cannot be joined")
        return 0
