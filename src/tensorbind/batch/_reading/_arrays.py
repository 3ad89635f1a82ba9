"""NumPy's .npy and .npz files, read a few rows at a time and never unpickled."""

import contextlib
import functools
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from tensorbind._base.messages import short_repr, short_reprs, short_str
from tensorbind.batch._reading import _pieces
from tensorbind.batch._reading._pieces import Chunk, Partition, ReadOptions, damaged, share, spans
from tensorbind.batch._reading._storage import file_size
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
                f"array {short_repr(name)} in {short_str(path)} holds pickled objects, which are "
                "never loaded; save it as numbers, or as text with astype(str)"
            )
        if not self.shape or self.row_bytes <= 0 or min(self.shape) < 0:
            raise InvalidArgumentError(
                f"expected rows of values, but array {short_repr(name)} in {short_str(path)} has "
                f"shape {list(self.shape)}; give it a first axis of rows"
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
            if not (more := self._file.read(min(size - len(data), 4 * _pieces.CHUNK_BYTES))):
                raise EOFError(f"array {short_repr(self.name)} ends early")
            data += more
        return np.frombuffer(data, self.dtype)


def split(path: str, options: ReadOptions, target_bytes: int) -> list[Partition]:
    with _contents(path) as (arrays, can_split):
        if len({array.shape[0] for array in arrays}) != 1:
            raise InvalidArgumentError(
                f"expected arrays with equally many rows, but {short_str(path)} has "
                + short_reprs(f"{array.name}: {array.shape[0]}" for array in arrays)
            )
    count, row_bytes = arrays[0].shape[0], sum(array.row_bytes for array in arrays)
    total = file_size(path)
    if can_split and count * row_bytes > total:
        raise damaged(path, f"it is too short for {count:,} rows")
    step = max(1, target_bytes // row_bytes if can_split else count)
    found = []
    for rows in spans(count, step):
        size = share(total, rows, count)
        read = functools.partial(_read, path, rows, size)
        found.append(Partition(size, _pieces.fingerprint([path], rows), read))
    return found


@contextlib.contextmanager
def _contents(path: str) -> Iterator[tuple[list[_Stored], bool]]:
    """The arrays, and whether their rows can be split among partitions."""
    compressed = _pieces.is_gzip(path)
    with _pieces.opened(path, compressed) as (file, _), contextlib.ExitStack() as stack:
        try:
            if file.peek(2)[:2] == b"PK":
                archive = stack.enter_context(zipfile.ZipFile(file))
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                _pieces.check_width(path, len(names))
                arrays = [
                    _Stored(path, name[:-4], stack.enter_context(archive.open(name)))
                    for name in names
                ]
                yield arrays, False
            else:
                array = _Stored(path, "x", file)
                yield [array], not compressed and not array.by_columns
        except TensorbindError:
            raise
        except (*_DAMAGE, RuntimeError) as error:
            raise damaged(path, error) from None


def _read(path: str, rows: range, size: int) -> Iterator[Chunk]:
    with _contents(path) as (arrays, _):
        step = _pieces.chunk_rows(1, sum(array.row_bytes for array in arrays))
        for part in spans(len(rows), step):
            start, stop = rows.start + part.start, rows.start + part.stop
            names, columns = [], []
            for array in arrays:
                values = array.rows(start, stop)
                for name in values.dtype.names or [None]:
                    names.append(name or array.name)
                    columns.append(_column(path, names[-1], values[name] if name else values))
            batch = pa.RecordBatch.from_arrays(columns, names)
            yield Chunk(batch, share(size, part, len(rows)), path, range(start + 1, stop + 1))


def _column(path: str, name: str, values: Any) -> Any:
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    try:
        # pyarrow would end each byte string at its first zero.
        column = pa.array(flat.tolist(), pa.binary()) if flat.dtype.kind == "S" else pa.array(flat)
    except pa.ArrowException:
        raise InvalidTypeError(
            f"expected real numbers or text, but {short_repr(name)} in {short_str(path)} holds "
            f"{values.dtype}"
        ) from None
    for size in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
