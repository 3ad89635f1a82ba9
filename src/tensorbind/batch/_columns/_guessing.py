"""Which columns an input takes when none has its name."""

from collections.abc import Collection
from typing import Any

import pyarrow.compute as pc

from tensorbind.batch._columns._cells import is_text, read_cells
from tensorbind.batch._columns._feeding import Source
from tensorbind.batch._decimal_marks import with_mark_from
from tensorbind.batch._row_errors import BadCells
from tensorbind.errors import InvalidTypeError

_SAMPLE_ROWS = 100
_FILE_NAME = r"(?i)\.(jpe?g|png|gif|bmp|webp|wav)\s*$"


def fitting_columns(
    batch: Any, free: list[str], kept: Collection[str], size: int, dtype: str
) -> list[str] | None:
    """`size` of the free columns, or one of lists. Those that are not kept are preferred."""
    choices = [[column for column in free if column not in kept], free]
    if dtype != "string":
        sample = batch.slice(0, _SAMPLE_ROWS)
        numeric = {column for column in free if _is_numeric(sample, column)}
        if kept:  # their decimal mark must not hide the other columns
            sample = with_mark_from(sample, choices[0])
            numeric.update(column for column in choices[0] if _is_numeric(sample, column))
        whole = [each for each in choices if numeric.issuperset(each)]
        choices = whole + [[column for column in each if column in numeric] for each in choices]
    for columns in choices:
        if len(columns) == size or (len(columns) == 1 and not is_scalar(batch[columns[0]])):
            return columns
    return None


def is_scalar(column: Any) -> bool:
    try:
        cells = read_cells(column[:_SAMPLE_ROWS], "string", lists_in_text=True)
    except (BadCells, InvalidTypeError):
        return True
    return bool(cells.counts.max(initial=0) <= 1)


def holds_paths(column: Any) -> bool:
    """Whether its first cells all look like the names of images or recordings."""
    if not is_text(column.type):
        return False
    sample = column[:_SAMPLE_ROWS].cast("large_string")
    return bool(pc.all(pc.match_substring_regex(sample, _FILE_NAME)).as_py())


def _is_numeric(sample: Any, column: str) -> bool:
    """Mostly, so that one bad cell does not hide a column."""
    try:
        Source([column]).cells(sample, "float64", takes_lists=True)
    except BadCells as bad:
        return 0 < 2 * len(bad.reasons) <= len(sample)
    return True
