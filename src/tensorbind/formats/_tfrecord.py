"""TFRecord files: each record follows its length, and each of the two has a checksum after it."""

import io
import itertools
import os
import struct
from collections.abc import Iterator

from tensorbind._base.messages import short_str
from tensorbind.errors import DataLossError
from tensorbind.formats._checksum import masked_crc32c
from tensorbind.formats._compressed_files import (
    GZIP_MAGIC,
    Openable,
    damaged,
    decompressed,
    is_zlib,
)

MAX_RECORD_BYTES = 1 << 30
_HEADER = struct.Struct("<QI")  # a record's length, and the checksum of that length
_FOOTER = struct.Struct("<I")  # the checksum of the record
FRAME_BYTES = _HEADER.size + _FOOTER.size
_CHUNK = 1 << 16


def framed(record: bytes) -> bytes:
    """The record as a file holds it."""
    return _header(len(record)) + record + _footer(record)


def _header(length: int) -> bytes:
    return _HEADER.pack(length, masked_crc32c(length.to_bytes(8, "little")))


def _footer(record: bytes) -> bytes:
    return _FOOTER.pack(masked_crc32c(record))


def _length(header: bytes) -> int:
    return int.from_bytes(header[:8], "little")


def record_compression(path: Openable) -> str:
    with decompressed(path, "") as file:
        head = file.read(_HEADER.size)
    # The checksum comes first, since a record's length may begin like a gzip file.
    if not head or head == _header(_length(head)):
        return ""
    if head.startswith(GZIP_MAGIC):
        return "GZIP"
    if is_zlib(head):
        return "ZLIB"
    raise DataLossError(
        f"expected a plain, gzip or zlib TFRecord file, but {short_str(path)} starts with "
        f"{head!r}; it is damaged, or of another format"
    )


def read_records(
    path: Openable, compression: str, offset: int = 0, first_row: int = 1, *, checks: bool = False
) -> Iterator[bytes]:
    """Each record from byte `offset` of the contents on. `checks` compares their checksums."""
    with decompressed(path, compression) as file:
        _skip(file, offset)
        for row in itertools.count(first_row):
            if not (header := file.read(_HEADER.size)):
                return
            length = _length(header)
            if length > MAX_RECORD_BYTES:
                raise damaged(path, f"record {row} claims {length:,} bytes, past the limit of 1 GB")
            record = file.read(length)
            if len(footer := file.read(_FOOTER.size)) < _FOOTER.size:
                raise damaged(path, f"it ends within record {row}")
            if checks and (header, footer) != (_header(length), _footer(record)):
                raise damaged(path, f"record {row} is corrupted: its checksum is wrong")
            yield record


def check_last_record(path: Openable, compression: str) -> None:
    """Raise if the file ends within a header or its compressed data. No record is kept."""
    with decompressed(path, compression) as file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            _skip(file, _length(header) + _FOOTER.size)
        if header:
            raise EOFError("it ends within a record")


def _skip(file: io.BufferedIOBase, size: int) -> None:
    if file.seekable():
        file.seek(size, os.SEEK_CUR)
        return
    while size and (data := file.read(min(size, _CHUNK))):
        size -= len(data)
    if size:
        raise EOFError("it ends within a record")
