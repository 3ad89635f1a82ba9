"""NumPy's .npy and .npz files, read a few rows at a time and never unpickled."""

import contextlib
import functools
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from tensorbind.batch._reading._pieces import (
    CHUNK_BYTES,
    CHUNK_ROWS,
    Chunk,
    Partition,
    ReadOptions,
    check_width,
    damaged,
    fingerprint,
    is_gzip,
    opened,
)
from tensorbind.core._wording import listing, quoted
from tensorbind.errors import InvalidArgumentError, InvalidTypeError, TensorbindError

_DAMAGE = (ValueError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


class _Stored:
    """An array in a stream that stands at its header."""

    def __init__(self, path: str, name: str, file: Any) -> None:
        self.name, self._file = name, file
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        self.shape, self.by_columns, self.dtype = read_header(file, max_header_size=1 << 20)
        self._start = file.tell()
        self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if self.dtype.hasobject:
            raise InvalidTypeError(
                f"array {quoted(name)} in {path} holds pickled objects, which are never loaded; "
                "save it as numbers, or as text with astype(str)"
            )
        if not self.shape or self.row_bytes <= 0 or min(self.shape) < 0:
            raise InvalidArgumentError(
                f"expected rows of values, but array {quoted(name)} in {path} has shape "
                f"{list(self.shape)}; give it a first axis of rows"
            )

    def rows(self, start: int, stop: int) -> Any:
        if self.by_columns:
            return self._whole[start:stop]
        self._file.seek(self._start + start * self.row_bytes)
        return self._next(stop - start).reshape(stop - start, *self.shape[1:])

    @functools.cached_property
    def _whole(self) -> Any:
        return self._next(self.shape[0]).reshape(self.shape, order="F")

    def _next(self, count: int) -> Any:
        # In steps, so that a header that claims too much allocates nothing.
        data, size = bytearray(), count * self.row_bytes
        while len(data) < size:
            if not (more := self._file.read(min(size - len(data), 4 * CHUNK_BYTES))):
                raise EOFError(f"array {quoted(self.name)} ends early")
            data += more
        return np.frombuffer(data, self.dtype)


class _Contents(NamedTuple):
    arrays: list[_Stored]
    can_split: bool


def split(path: str, options: ReadOptions, target_bytes: int) -> list[Partition]:
    with _contents(path) as (arrays, can_split):
        if len({array.shape[0] for array in arrays}) != 1:
            raise InvalidArgumentError(
                f"expected arrays with equally many rows, but {path} has "
                + listing(f"{array.name}: {array.shape[0]}" for array in arrays)
            )
    count, row_bytes = arrays[0].shape[0], sum(array.row_bytes for array in arrays)
    total = os.path.getsize(path)
    if can_split and count * row_bytes > total:
        raise damaged(path, f"it is too short for {count:,} rows")
    step = max(1, target_bytes // row_bytes if can_split else count)
    found = []
    for start in range(0, count or 1, step):
        stop = min(start + step, count)
        size = total * stop // count - total * start // count if count else total
        read = functools.partial(_read, path, start, stop, size)
        found.append(Partition(path, size, fingerprint([path], start, stop), read))
    return found


@contextlib.contextmanager
def _contents(path: str) -> Iterator[_Contents]:
    compressed = is_gzip(path)
    with opened(path, compressed) as (file, _), contextlib.ExitStack() as stack:
        try:
            if file.peek(2)[:2] == b"PK":
                archive = stack.enter_context(zipfile.ZipFile(file))
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                check_width(path, len(names))
                arrays = [
                    _Stored(path, name[:-4], stack.enter_context(archive.open(name)))
                    for name in names
                ]
                yield _Contents(arrays, False)
            else:
                array = _Stored(path, "x", file)
                yield _Contents([array], not compressed and not array.by_columns)
        except TensorbindError:
            raise
        except (*_DAMAGE, RuntimeError) as error:
            raise damaged(path, error) from None


def _read(path: str, start: int, stop: int, size: int) -> Iterator[Chunk]:
    with _contents(path) as (arrays, _):
        step = max(1, min(CHUNK_ROWS, CHUNK_BYTES // sum(array.row_bytes for array in arrays)))
        count = stop - start
        for first in range(0, count or 1, step):
            last = min(first + step, count)
            names, columns = [], []
            for array in arrays:
                values = array.rows(start + first, start + last)
                for name in values.dtype.names or [None]:
                    names.append(name or array.name)
                    columns.append(_column(path, names[-1], values[name] if name else values))
            share = size * last // count - size * first // count if count else size
            rows = range(start + first + 1, start + last + 1)
            yield Chunk(pa.RecordBatch.from_arrays(columns, names), share, path, rows)


def _column(path: str, name: str, values: Any) -> Any:
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    try:
        # pyarrow would end each byte string at its first zero.
        column = pa.array(flat.tolist(), pa.binary()) if flat.dtype.kind == "S" else pa.array(flat)
    except pa.ArrowException:
        raise InvalidTypeError(
            f"expected real numbers or text, but {quoted(name)} in {path} holds {values.dtype}"
        ) from None
    for size in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
