"""Users' tables, and what their `prepare` functions return, as Arrow batches."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tensorbind._base.messages import short_repr
from tensorbind._base.sparse_and_ragged import Ragged, Sparse
from tensorbind.batch._columns import as_column
from tensorbind.errors import InvalidTypeError


def is_frame(table: object) -> bool:
    return type(table).__module__.startswith("pandas") and hasattr(table, "columns")


def as_batch(table: Any) -> Any:
    if is_frame(table):
        try:
            table = pa.Table.from_pandas(_for_arrow(table), preserve_index=False)
        except (pa.ArrowException, ValueError) as error:
            raise InvalidTypeError(f"cannot read the data frame: {error!s:.300}") from None
    if isinstance(table, pa.Table):
        return pa.RecordBatch.from_arrays(
            [c.combine_chunks() for c in table.columns], schema=table.schema
        )
    if not isinstance(table, pa.RecordBatch):
        raise InvalidTypeError(
            f"expected an Arrow RecordBatch or Table, or a DataFrame, but got {short_repr(table)}"
        )
    return table


def prepared_columns(result: Any) -> dict[str, Any]:
    """From a table, or a mapping of arrays or lists."""
    if is_frame(result) or isinstance(result, pa.Table | pa.RecordBatch):
        batch = as_batch(result)
        return dict(zip(batch.schema.names, batch.columns, strict=True))
    if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
        raise InvalidTypeError(
            "expected prepare to return a dict of arrays by name, an Arrow table or a DataFrame, "
            f"but got {type(result).__name__}"
        )
    return {name: _column(name, values) for name, values in result.items()}


def _for_arrow(frame: Any) -> Any:
    """Arrow takes neither Path objects nor matrices as cells."""
    frame = frame.rename(columns=str)
    for at in np.flatnonzero(frame.dtypes.to_numpy() == np.dtype(object)).tolist():
        cells = frame.iloc[:, at]
        if any(isinstance(x, os.PathLike) or getattr(x, "ndim", 0) > 1 for x in cells):
            frame.isetitem(at, cells.map(_plain_cell))
    return frame


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    return np.asarray(cell).tolist() if getattr(cell, "ndim", 0) > 1 else cell


def _column(name: str, values: Any) -> Any:
    if isinstance(values, pa.ChunkedArray):
        return values.combine_chunks()
    if isinstance(values, pa.Array):
        return values
    if isinstance(values, Ragged | Sparse):
        return as_column(name, values, values.shape[0] or 0)
    is_series = type(values).__module__.startswith("pandas")
    try:
        if is_series and values.dtype != object:
            return _column(name, pa.array(values))
        if hasattr(values, "__array__") and not is_series:
            values = np.asarray(values)
            if values.ndim and values.dtype.kind in "biuf":
                return as_column(name, values, len(values))
            values = values.tolist()
        if isinstance(values, str | bytes | Mapping):
            raise TypeError(f"it is a single {type(values).__name__}")
        cells = list(values)
        if _are_alike_matrices(cells):
            return _column(name, np.stack(cells))
        return _column(name, pa.array([_plain_cell(x) for x in cells], from_pandas=is_series))
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InvalidTypeError(
            f"expected prepare to return an array or a list as {short_repr(name)}, with an item "
            f"for each row, but {error!s:.200}"
        ) from None


def _are_alike_matrices(cells: list[Any]) -> bool:
    shapes = {cell.shape if isinstance(cell, np.ndarray) else () for cell in cells}
    return len(shapes) == 1 and len(shapes.pop()) > 1
