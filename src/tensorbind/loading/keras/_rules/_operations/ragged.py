"""Ragged and sparse values in a graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorbind._base.dtypes import to_numpy
from tensorbind._base.sparse_and_ragged import Ragged, Sparse, unchecked
from tensorbind.autodiff import cast, run
from tensorbind.core.tensor import Int64, String
from tensorbind.layers.shapes import sizes
from tensorbind.loading.keras._structures import flat_values, with_values


def ragged_of(values: Any, row_splits: Any) -> Ragged:
    return unchecked(Ragged, values=values, row_splits=row_splits)


def sparse_of(indices: Any, values: Any, dense_shape: Any) -> Sparse:
    return unchecked(Sparse, indices=indices, values=values, dense_shape=dense_shape)


def mapped(function: Callable[[Any], Any], x: Any) -> Any:
    """A function of each element, of a dense, ragged or sparse value."""
    return with_values(x, function(flat_values(x)))


def nested_splits(x: Any) -> list[Any]:
    return [x.row_splits, *nested_splits(x.values)] if isinstance(x, Ragged) else []


def length(x: Any) -> Any:
    """The size of the first axis, as an Int64."""
    if isinstance(x, Ragged):
        return length(x.row_splits) - 1
    return x.dense_shape[0] if isinstance(x, Sparse) else run("Shape", x, out_type=Int64)[0]


def row_ids(x: Any) -> Any:
    """The row of each value."""
    if isinstance(x, Sparse):
        return x.indices[:, 0]
    ends, places = cast(x.row_splits, Int64)[1:], run("Range", 0, length(x.values), 1)
    return run("UpperBound", ends[None], places[None], out_type=Int64)[0]


def from_row_ids(values: Any, rows: Any, count: Any) -> Ragged:
    starts = run("Range", 0, count + 1, 1, Tidx=Int64)
    return ragged_of(values, run("LowerBound", rows[None], starts[None], out_type=Int64)[0])


def from_dense(x: Any) -> Ragged:
    rows, columns, *rest = sizes(x)
    splits = cast(run("Range", 0, rows + 1, 1) * columns, Int64)
    return ragged_of(run("Reshape", x, [rows * columns, *rest]), splits)


def to_dense(x: Any, default: Any = None, shape: Sequence[Any] | None = None) -> Any:
    """`shape` cuts or pads a ragged value, along the axes where it is not None."""
    if not isinstance(x, Ragged | Sparse):
        return x
    values = flat_values(x)
    if default is None:
        default = np.zeros((), to_numpy(values._code)) if not isinstance(values, String) else ""
    if isinstance(x, Sparse):
        return run(
            "SparseToDense", x.indices, x.dense_shape, values, default, validate_indices=False
        )
    splits = nested_splits(x)
    wanted = shape or [None] * (len(splits) + values.ndim)
    extent = [-1 if size is None else size for size in wanted]
    kinds = ["ROW_SPLITS"] * len(splits)
    return run("RaggedTensorToTensor", extent, values, default, splits, row_partition_types=kinds)


def split_text(text: Any, sep: str | None = None, maxsplit: int = -1) -> Ragged:
    """Each text as a row of its parts. Without a separator, those between runs of whitespace."""
    indices, parts, _ = run("StringSplitV2", text, sep or "", maxsplit=maxsplit)
    return from_row_ids(parts, indices[:, 0], length(text))


def split_characters(text: Any) -> Ragged:
    splits, codes = run("UnicodeDecode", text, input_encoding="UTF-8")
    each = run("Range", 0, length(codes) + 1, 1)
    return ragged_of(run("UnicodeEncode", codes, each, output_encoding="UTF-8"), splits)
