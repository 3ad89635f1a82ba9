"""A user's function that makes a model's inputs from some rows, such as a tokenizer."""

import functools
import inspect
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np
import pyarrow as pa

from tensorbind._base.messages import counted, short_repr
from tensorbind.batch._column_names import plain_name
from tensorbind.batch._row_errors import PrepareFailed
from tensorbind.batch._tables import is_frame, prepared_columns
from tensorbind.errors import InvalidArgumentError, InvalidTypeError

_PLAIN = (str, bytes, int, float, type(None))


class Preparer:
    """Partitions are scored on several threads, but tokenizers are seldom safe for that, so the
    function gets one call at a time."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        if not callable(function):
            raise InvalidTypeError(
                f"expected a function as prepare, but got {short_repr(function)}"
            )
        self._function, self._turn = function, threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Preparer, (self._function,)

    def __call__(self, batch: Any) -> tuple[Any, tuple[str, ...]]:
        """The batch with the function's columns, and the names of the columns that it left."""
        with self._turn:
            try:
                result = self._function(pa.Table.from_batches([batch]))
            except Exception as error:
                raise PrepareFailed(error) from error
            columns = prepared_columns(result)
        _check_rows(result, columns, len(batch))
        replaced = set(map(plain_name, columns))
        left = [at for at, x in enumerate(batch.schema.names) if plain_name(x) not in replaced]
        merged = batch.select(left)
        notes = {field.name: field.metadata for field in batch.schema}
        for name, column in columns.items():
            field = pa.field(name, column.type, metadata=notes.get(name))
            merged = merged.append_column(field, column)
        return merged, tuple(batch.schema.names[at] for at in left)

    def description(self) -> list[object]:
        """What is the same in each process that has this function, and changes with its code."""
        return _description(self._function)


def _check_rows(result: Any, columns: dict[str, Any], rows: int) -> None:
    for name, column in columns.items():
        if len(column) != rows:
            raise InvalidArgumentError(
                f"prepare was given {counted(rows, 'row')}, but returned {len(column)} in "
                f"{short_repr(name)}; return every row, with None where a value cannot be made"
            )
    if is_frame(result) and result.index.name is None and result.index.dtype.kind == "i":
        index, given = result.index.to_numpy(), np.arange(rows)
        if np.array_equal(np.sort(index), given) and not np.array_equal(index, given):
            raise InvalidArgumentError(
                "prepare returned the rows in another order, which would part them from their "
                "kept columns; end it with .sort_index()"
            )


def _description(value: Any) -> list[object]:
    if isinstance(value, _PLAIN):
        return [repr(value)]
    if isinstance(value, tuple | frozenset):
        items = [_description(each) for each in value]
        return [*(items if isinstance(value, tuple) else sorted(items, key=repr))]
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, _description(value.co_consts)]
    if isinstance(value, functools.partial):
        return _description((value.func, value.args, tuple(sorted(value.keywords.items()))))
    if inspect.ismethod(value):
        return _description(value.__func__)
    if inspect.isfunction(value):
        defaults = (value.__defaults__, tuple((value.__kwdefaults__ or {}).items()))
        wrapped = getattr(value, "__wrapped__", None)
        return _description((value.__qualname__, value.__code__, defaults, wrapped))
    call = inspect.getattr_static(type(value), "__call__", None)
    return [type(value).__qualname__, *(_description(call) if inspect.isfunction(call) else [])]
