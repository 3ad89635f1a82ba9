"""Values that are made of several tensors."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np

from tensorbind._base.conversion import as_array
from tensorbind._base.dtypes import CODES, STRING, Array, from_numpy
from tensorbind._base.messages import shape_text, short_repr
from tensorbind.errors import InvalidArgumentError, ResourceExhaustedError

Composite = TypeVar("Composite", bound="Sparse | Ragged")

_INT64 = CODES["int64"]


@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Sparse:
    """A sparse tensor: `values[i]` is at position `indices[i]`, in a tensor of `dense_shape`."""

    indices: Array
    values: Array
    dense_shape: Array

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        if _has_no_value(indices, values, dense_shape):
            vars(self).update(indices=indices, values=values, dense_shape=dense_shape)
            return
        shape = as_array(dense_shape, _INT64, "dense_shape")
        where = as_array(indices, _INT64, "indices")
        items = as_array(values, None, "values")
        if not where.size and not items.size:
            where = where.reshape(0, shape.size)
        if shape.ndim != 1 or items.ndim != 1 or where.shape != (items.size, shape.size):
            raise InvalidArgumentError(
                "Sparse expects indices [N, rank], values [N] and dense_shape [rank], but got "
                f"{list(where.shape)}, {list(items.shape)} and {list(shape.shape)}"
            )
        if (shape < 0).any() or ((where < 0) | (where >= shape)).any():
            raise InvalidArgumentError(
                f"Sparse indices must lie within dense_shape {shape.tolist()!s:.200}, but do not"
            )
        vars(self).update(indices=where, values=items, dense_shape=shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """`dense_shape`, as a tuple."""
        return tuple(self.dense_shape.tolist())

    def to_dense(self, default: Any = None) -> Array:
        """An array with `default` (zero, or an empty string) where there is no value."""
        code = from_numpy(self.values.dtype)
        if default is None:
            default = b"" if code == STRING else 0
        filler = as_array(default, code, "default")
        if filler.ndim:
            raise InvalidArgumentError(f"expected one default value, but got {short_repr(default)}")
        try:
            dense = np.full(self.shape, filler)
        except (MemoryError, ValueError):
            raise ResourceExhaustedError(
                f"no memory for a dense array of shape {shape_text(self.shape)}; keep it sparse"
            ) from None
        places = self.indices @ (np.array(dense.strides, np.int64) // dense.itemsize)
        if len(np.unique(places)) < len(places):
            raise InvalidArgumentError(
                "expected one value for each position, but some indices are repeated; "
                "add up or drop those values first"
            )
        dense.reshape(-1)[places] = self.values
        return dense


@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Ragged:
    """Rows of different lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: "Array | Ragged"
    row_splits: Array

    def __init__(self, values: Any, row_splits: Any) -> None:
        if _has_no_value(values, row_splits):
            vars(self).update(values=values, row_splits=row_splits)
            return
        items = values if isinstance(values, Ragged) else as_array(values, None, "values")
        narrow = getattr(row_splits, "dtype", None) == np.int32
        splits = as_array(row_splits, None if narrow else _INT64, "row_splits")
        if not items.shape:
            raise InvalidArgumentError(
                "Ragged values need at least one dimension, but got a scalar"
            )
        rising = splits.ndim == 1 and splits.size and (splits[1:] >= splits[:-1]).all()
        if not rising or splits[0] != 0 or splits[-1] != len(items):
            raise InvalidArgumentError(
                f"row_splits must rise from 0 to the number of values, {len(items)}, "
                f"but got {splits.tolist()!s:.200}"
            )
        vars(self).update(values=items, row_splits=splits)

    @classmethod
    def from_rows(cls, rows: Sequence[Any], ragged_rank: int = 1) -> Self:
        """From nested lists, of which `ragged_rank` levels may vary in length."""
        if not isinstance(ragged_rank, int) or ragged_rank < 1:
            raise InvalidArgumentError(
                f"expected a ragged_rank of 1 or more, but got {short_repr(ragged_rank)}"
            )
        if not _is_row(rows) or not all(map(_is_row, rows)):
            raise InvalidArgumentError("expected a Ragged, or a list of rows that are each a list")
        flat = [item for row in rows for item in row]
        splits = list(itertools.accumulate(map(len, rows), initial=0))
        return cls(cls.from_rows(flat, ragged_rank - 1) if ragged_rank > 1 else flat, splits)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """With None for each dimension whose length varies."""
        return (len(self), None, *self.values.shape[1:])

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def to_list(self) -> list[Any]:
        """The rows, as nested Python lists."""
        items = self.values.to_list() if isinstance(self.values, Ragged) else self.values.tolist()
        return [items[a:b] for a, b in itertools.pairwise(self.row_splits.tolist())]


def unchecked(kind: type[Composite], **fields: Any) -> Composite:
    """Unlike the constructors, this checks nothing, and turns no tensor into an array."""
    made = object.__new__(kind)
    vars(made).update(fields)
    return made


def _has_no_value(*parts: Any) -> bool:
    """Specs and a graph's tensors, with which functions are traced, cannot be checked."""
    return any(getattr(part, "graph", None) or hasattr(part, "_is_spec") for part in parts)


def _is_row(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
