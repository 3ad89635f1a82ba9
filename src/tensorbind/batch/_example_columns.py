"""Serialized tf.Examples for a whole batch, built a column at a time.

Two things in the wire format allow it. Messages that are written one after another merge, so each
feature can be a whole Example of its own. And a varint may be padded, so each header has one width.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorbind._native.dtypes import Array
from tensorbind.batch._cells import Cells
from tensorbind.batch._row_errors import BadCells

_LENGTH = 4  # bytes for each length, of seven bits each
_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A  # the tags of fields that hold bytes
_LISTS = {"string": _FIRST, "float32": _SECOND, "int64": _THIRD}


def encode_columns(features: Mapping[str, tuple[str, Cells]], rows: int) -> Array:
    """An object array of bytes. Each feature has its dtype and its cells; blanks are left out."""
    parts = [part for name, each in features.items() for part in _parts(name.encode(), *each)]
    joined = _join(*parts) if parts else pa.array([b""] * rows, pa.large_binary())
    records: Array = joined.to_numpy(zero_copy_only=False)
    return records


def _parts(name: bytes, dtype: str, cells: Cells) -> tuple[Any, Any]:
    """The header and the values of one feature, for each row."""
    if dtype == "string":
        lengths = pc.binary_length(cells.values).to_numpy()
        items = _join(_rows(_field(_FIRST, lengths)), cells.values)
        starts, data = np.append(0, np.cumsum(lengths + 1 + _LENGTH)), items.buffers()[2]
    else:
        table = (
            _varints(cells.values, 10)
            if dtype == "int64"
            else cells.values.view(np.uint8).reshape(-1, 4)
        )
        starts, data = np.arange(len(table) + 1) * table.shape[1], pa.py_buffer(table.ravel())
    offsets = starts[cells.offsets]
    sizes = np.diff(offsets)
    if (too_long := np.flatnonzero(sizes >> 27)).size:
        raise BadCells(dict.fromkeys(too_long.tolist(), "a feature is past the limit of 128 MiB"))
    size = np.unique(sizes)  # few, and a header depends on nothing else
    # From the inside out: packed numbers, their list, the value, its key, the entry, features.
    header: list[Array] = []

    def wrap(tag: int) -> None:
        header.insert(0, _field(tag, size + sum(each.shape[1] for each in header)))

    for tag in (*([] if dtype == "string" else [_FIRST]), _LISTS[dtype], _SECOND):
        wrap(tag)
    key = np.append(_field(_FIRST, np.array([len(name)])), np.frombuffer(name, np.uint8))
    header.insert(0, np.broadcast_to(key, (len(size), len(key))))
    wrap(_FIRST)
    wrap(_FIRST)
    present = sizes > 0
    table = np.hstack(header).take(np.searchsorted(size, sizes[present]), axis=0)
    ends = np.append(0, np.cumsum(present * table.shape[1]))
    return _binary(ends, pa.py_buffer(table.ravel())), _binary(offsets, data or pa.py_buffer(b""))


def _field(tag: int, lengths: Array) -> Array:
    return np.hstack([np.full((len(lengths), 1), tag, np.uint8), _varints(lengths, _LENGTH)])


def _varints(numbers: Array, width: int) -> Array:
    shifts = np.arange(width, dtype=np.uint64) * np.uint64(7)
    table: Array = (numbers.astype(np.uint64)[:, None] >> shifts).astype(np.uint8) | 0x80
    table[:, -1] &= 0x7F
    return table


def _rows(table: Array) -> Any:
    return _binary(np.arange(len(table) + 1) * table.shape[1], pa.py_buffer(table.ravel()))


def _binary(offsets: Array, data: Any) -> Any:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), data]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _join(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()))
