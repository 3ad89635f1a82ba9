"""Cells such as NA, which a user has said are missing."""

import contextlib
import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensorbind._base.arguments import one_or_many
from tensorbind._base.messages import short_repr
from tensorbind.batch._columns._cells import is_text, plain_column
from tensorbind.errors import InvalidTypeError

_NOT_UNICODE = re.compile("[\ud800-\udfff]")  # how Python holds bytes that it could not decode
_WHOLE = re.compile(r"(-?[0-9]{1,30})(?:\.0+)?")
_NO_FRACTION = ("", ".0", ".00", ",0", ",00")


def as_markers(given: object) -> tuple[str, ...]:
    """The values of `na_values`, as text. A blank cell is missing without being named."""
    values = [] if given is None else one_or_many(given)
    is_typed = all(isinstance(each, str | numbers.Real) for each in values)
    if not is_typed or any(_NOT_UNICODE.search(str(each)) for each in values):
        raise InvalidTypeError(
            f"expected texts or numbers as na_values, but got {short_repr(given)}"
        )
    return tuple(sorted({str(each).strip() for each in values} - {""}))


def with_blanks(batch: Any, markers: Sequence[str]) -> Any:
    """Text is compared without its outer spaces, and numbers by value."""
    if not markers:
        return batch
    # A program that holds -999 as a float writes it as -999.0.
    wholes = [match[1] for each in markers if (match := _WHOLE.fullmatch(each))]
    texts = pa.array([*markers, *(whole + end for whole in wholes for end in _NO_FRACTION)])
    columns = []
    for column in map(plain_column, batch.columns):
        if is_text(column.type):
            is_missing = pc.is_in(pc.utf8_trim_whitespace(column), texts)
        elif pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
            is_missing = _is_among(column, [*markers, *wholes])
        else:
            columns.append(column)
            continue
        columns.append(pc.if_else(is_missing, None, column))
    pairs = zip(batch.schema, columns, strict=True)
    fields = [field.with_type(column.type).with_nullable(True) for field, column in pairs]
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))


def _is_among(column: Any, markers: Sequence[str]) -> Any:
    values = []
    for marker in markers:
        with contextlib.suppress(pa.ArrowInvalid):
            values.append(pa.scalar(marker).cast(column.type).as_py())
    found = pc.is_in(column, pa.array(values, column.type))
    return pc.or_(found, pc.is_nan(column)) if any(map(math.isnan, values)) else found
