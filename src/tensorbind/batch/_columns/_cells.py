"""The cells of a column as the dtype that the model wants."""

import contextlib
import json
import math
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorbind._base import dtypes
from tensorbind._base.conversion import as_array
from tensorbind._base.dtypes import Array
from tensorbind._base.messages import short_repr
from tensorbind.batch._decimal_marks import UNKNOWN, with_points
from tensorbind.batch._row_errors import BadCells
from tensorbind.errors import InvalidTypeError, TensorbindError

_TRUTH = {"true": 1, "false": 0}
_MAX_DIGITS = 400  # more than any dtype holds
_AS_TYPED = json.JSONDecoder(parse_int=str, parse_float=str)


class Cells(NamedTuple):
    """Row `i` has `values[offsets[i]:offsets[i + 1]]`: a NumPy array, or Arrow's large_binary."""

    values: Any
    offsets: Array

    @property
    def counts(self) -> Array:
        return np.diff(self.offsets)


def read_cells(column: Any, dtype: str, decimal: str = ".", lists_in_text: bool = False) -> Cells:
    """A blank cell has no values, a list has its items however it is nested, and others have one.

    `lists_in_text` reads text such as "[1, 2]" as a list, which is how a CSV file holds one.
    """
    values = plain_column(column)
    if decimal == UNKNOWN and dtype != "string":
        values, decimal = with_points(values), "."
    if lists_in_text and is_text(values.type) and pc.any(pc.starts_with(values, "[")).as_py():
        values = _lists_from_text(values)
    offsets = np.arange(len(values) + 1)
    if dtype != "string" and is_text(values.type) and not values.null_count:
        # Most columns are clean, and trimming them costs more than parsing.
        with contextlib.suppress(pa.ArrowInvalid, TensorbindError):
            numbers = _all_at_once(values, dtype, decimal)
            return Cells(as_array(numbers, dtypes.CODES[dtype], "the column"), offsets)
    is_nested = is_list(values.type)
    while is_list(values.type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        offsets, values = np.append(0, np.cumsum(lengths))[offsets], plain_column(values.flatten())
    if dtype != "string" and is_text(values.type):
        values = pc.utf8_trim_whitespace(values)
        values = pc.if_else(pc.equal(values, ""), None, values)
    try:
        if values.null_count:
            present = values.is_valid().to_numpy(zero_copy_only=False)
            if is_nested:
                raise BadCells(
                    dict.fromkeys(np.flatnonzero(~present), "its list has an empty item")
                )
            offsets, values = np.append(0, np.cumsum(present)), values.drop_null()
        return Cells(
            _strings(values) if dtype == "string" else _numbers(values, dtype, decimal), offsets
        )
    except BadCells as bad:
        rows = np.searchsorted(offsets, list(bad.reasons), "right") - 1
        raise BadCells(dict(zip(rows.tolist(), bad.reasons.values(), strict=True))) from None


def size_of(shape: Sequence[int | None] | None) -> int | None:
    """How many values have this shape, if that is fixed."""
    sizes = [size for size in shape or () if size is not None]
    return None if shape is None or len(sizes) < len(shape) else math.prod(sizes)


def common_shape(column: Any) -> tuple[int, ...] | None:
    """The sizes of every cell: () for single values, and None if they vary or one is 0."""
    sizes = []
    while is_list(column.type):
        ends = pc.min_max(pc.list_value_length(column)).as_py()
        if not ends["min"] or ends["min"] != ends["max"]:
            return None
        sizes.append(ends["min"])
        column = column.flatten()
    return tuple(sizes)


def nested_shape(column: Any) -> tuple[int, ...] | None:
    """The sizes of cells that are lists of lists, which must agree. None for other cells.

    `read_cells` must have accepted the column.
    """
    values = plain_column(column)
    if is_list(values.type) and is_list(values.type.value_type):
        has_items = pc.greater(pc.list_value_length(values).fill_null(0), 0)
        filled = values if pc.all(has_items).as_py() else values.filter(has_items)
        shapes = {common_shape(filled)} if len(filled) else set()
    elif is_text(values.type) and pc.any(pc.match_substring_regex(values, r"^\[\s*\[")).as_py():
        shapes = {_array_in(text).shape for text in values.to_pylist() if text}
    else:
        return None
    if len(shapes) > 1 or None in shapes:
        raise InvalidTypeError("expected lists of equal length, but they differ")
    return next(iter(shapes), None)


def is_text(kind: Any) -> bool:
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or kind == pa.string_view()
    )


def is_bytes(kind: Any) -> bool:
    return bool(
        pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or kind == pa.binary_view()
    )


def is_list(kind: Any) -> bool:
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def is_number(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def plain_column(values: Any) -> Any:
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values


def _lists_from_text(values: Any) -> Any:
    rows, reasons = [], {}
    for row, text in enumerate(values.to_pylist()):
        try:
            rows.append([_item(each) for each in _array_in(text).ravel()] if text else None)
        except (ValueError, RecursionError):
            reasons[row] = f"expected a list such as [1, 2], but got {short_repr(text)}"
    if reasons:
        raise BadCells(reasons)
    return pa.array(rows, pa.list_(pa.string()))


def _array_in(text: str) -> Array:
    return np.array(_AS_TYPED.decode(text) if text[0] == "[" else text, object)


def _item(value: object) -> str | None:
    if isinstance(value, list | dict):
        raise ValueError("the lists differ in length, or hold objects")
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _strings(values: Any) -> Any:
    try:
        text = values if is_bytes(values.type) else values.cast(pa.large_string())
        return text.cast(pa.large_binary())
    except pa.ArrowException:
        raise InvalidTypeError(f"expected text, but the column holds {values.type}") from None


def _numbers(values: Any, dtype: str, decimal: str) -> Array:
    code = dtypes.CODES[dtype]
    if pa.types.is_decimal(values.type) or is_bytes(values.type) or pa.types.is_null(values.type):
        values, decimal = _strings(values).view(pa.large_string()), "."
    elif not (is_text(values.type) or is_number(values.type)):
        raise InvalidTypeError(f"expected {dtype} numbers, but the column holds {values.type}")
    with contextlib.suppress(pa.ArrowInvalid, TensorbindError):
        return as_array(_all_at_once(values, dtype, decimal), code, "the column")
    # Something is unusual, so go cell by cell to accept what can be, and name the rest.
    result, reasons = np.zeros(len(values), dtypes.to_numpy(code)), {}
    items = (
        values.cast(pa.large_binary()).to_pylist() if is_text(values.type) else values.to_pylist()
    )
    for at, item in enumerate(items):
        cell = item.decode(errors="replace") if isinstance(item, bytes) else item
        try:
            result[at] = as_array(
                _number(cell, decimal) if isinstance(cell, str) else cell, code, ""
            )
        except (InvalidOperation, TensorbindError):
            reasons[at] = f"expected {dtype}, but got {short_repr(cell, 60)}{_hint(cell, decimal)}"
    if reasons:
        raise BadCells(reasons)
    return result


def _all_at_once(values: Any, dtype: str, decimal: str) -> Array:
    if is_text(values.type):
        if decimal == ",":
            # A point then groups thousands, or is a mistake. Either way it must not parse.
            values = pc.replace_substring(pc.replace_substring(values, ".", "?"), ",", ".")
        is_whole = "int" in dtype and not _has_x(values)
        if dtype == "bool" or ("int" in dtype and not is_whole):
            raise pa.ArrowInvalid
        values = values.cast(pa.int64() if is_whole else pa.float64())
    array: Array = values.to_numpy(zero_copy_only=False)
    return array


def _has_x(texts: Any) -> bool:
    """Arrow would read 0x10 as a number. A search of the bytes is far quicker than its own."""
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32 if texts.type == pa.string() else np.int64)
    letters = np.frombuffer(data or b"", np.uint8)
    return bool(
        (letters[ends[texts.offset] : ends[texts.offset + len(texts)]] | 0x20 == ord("x")).any()
    )


def _number(text: str, decimal: str) -> int | float | Decimal:
    """Through Decimal, so that "12.0" and "1e3" are exact whole numbers, and no other is one."""
    if text.lower() in _TRUTH:
        return _TRUTH[text.lower()]
    if "_" in text or (decimal == "," and "." in text) or len(text) > _MAX_DIGITS:
        raise InvalidOperation
    number = Decimal(text.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))
    if number.is_snan() or (number.is_finite() and abs(number.adjusted()) > _MAX_DIGITS):
        raise InvalidOperation
    if number.is_finite() and number == int(number):
        return int(number)
    return number if float(number).is_integer() else float(number)


def _hint(cell: object, decimal: str) -> str:
    other = "," if decimal == "." else "."
    if isinstance(cell, str) and other in cell and any(map(str.isdigit, cell)):
        return f"; the decimal mark is taken to be {decimal!r} (see --decimal), with no grouping"
    return ""
