"""Arrow columns as CSV cells and JSON values, a whole column at a time."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorbind.batch._columns._cells import is_bytes, is_list, is_number, is_text

_TEXT = pa.large_string()
# Semicolons and tabs are quoted too, since a spreadsheet may split at them.
_NEEDS_QUOTES = r'[",;\t\r\n]'
_FORMULA = r"(?s)^(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}].|[\t\r])"
_MAY_START_FORMULA = np.isin(np.arange(256), list(b" \t\n\v\f\r=+-@\xef"))
_NUMBER = r"^ *[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)? *$"


def joined(*pieces: Any, separator: str = "") -> Any:
    """Each row's pieces, which are text columns or strings. A null counts as empty."""
    arguments = [_scalar(each) if isinstance(each, str) else each for each in (*pieces, separator)]
    return pc.binary_join_element_wise(*arguments, null_handling="replace")


def as_bytes(lines: Any) -> Any:
    """The buffer that holds all the rows of a text column, end to end."""
    _, offsets, data = lines.buffers()
    ends = np.frombuffer(offsets, np.int64)
    return data[int(ends[lines.offset]) : int(ends[lines.offset + len(lines)])]


def csv_lines(
    columns: Sequence[Any], delimiter: str, escapes: bool, widths: Sequence[int] = ()
) -> Any:
    """`widths` says how many of each column's values go on a line. By default, one does."""
    cells = [
        _in_runs(_csv_cells(column, escapes), width, delimiter)
        for column, width in zip(columns, widths or [1] * len(columns), strict=True)
        if width
    ]
    if len(cells) == 1:  # readers pass over an empty line
        cells[0] = pc.if_else(pc.equal(cells[0].fill_null(""), ""), _scalar('""'), cells[0])
    cells[-1] = joined(cells[-1], "\n")
    return as_bytes(joined(*cells, separator=delimiter))


def csv_header(names: Sequence[str], delimiter: str, escapes: bool) -> bytes:
    cells = _csv_cells(pa.array(names, _TEXT), escapes).to_pylist()
    return f"{delimiter.join(cells)}\n".encode()


def formula_count(columns: Sequence[Any]) -> int:
    """How many of these cells `csv_lines` escapes."""
    others = [column for column in map(_plain, columns) if not is_number(column.type)]
    return sum(_is_formula(_cell_texts(column)).true_count for column in others)


def json_key(name: str) -> str:
    return f"{json.dumps(name, ensure_ascii=False)}:"


def json_objects(names: Sequence[str], columns: Sequence[Any], end: str = "") -> Any:
    pieces = []
    for at, (name, column) in enumerate(zip(names, columns, strict=True)):
        comma = "," if at else ""
        pieces += [comma + json_key(name), _json_values(column)]
    return joined("{", *pieces, "}" + end)


def _csv_cells(column: Any, escapes: bool) -> Any:
    column = _plain(column)
    if is_number(column.type):
        return column.cast(_TEXT)
    texts = _cell_texts(column)
    if not pc.any(pc.match_substring_regex(texts, f"{_NEEDS_QUOTES}|{_FORMULA}")).as_py():
        return texts
    if escapes:
        texts = pc.if_else(_is_formula(texts), joined("'", texts), texts)
    enclosed = joined('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(texts, _NEEDS_QUOTES), enclosed, texts)


def _in_runs(cells: Any, width: int, delimiter: str) -> Any:
    if width == 1:
        return cells
    runs = pa.LargeListArray.from_arrays(np.arange(0, len(cells) + 1, width), cells.fill_null(""))
    return pc.binary_join(runs, _scalar(delimiter))


def _cell_texts(column: Any) -> Any:
    if pa.types.is_nested(column.type):
        return pc.if_else(column.is_valid(), _json_values(column), _scalar(None))
    texts, others = _texts(column)
    return texts if others is None else pc.coalesce(texts, others)


def _is_formula(texts: Any) -> Any:
    """The patterns are slow, so they are tried only where a cell's first byte allows a match."""
    found = np.zeros(len(texts), bool)
    _, offsets, data = texts.buffers()
    if len(texts) and data:
        starts = np.frombuffer(offsets, np.int64, len(texts), 8 * texts.offset)
        firsts = np.frombuffer(data, np.uint8).take(starts, mode="clip")
        rows = np.flatnonzero(_MAY_START_FORMULA[firsts])
        some = texts.take(rows)
        runs = pc.and_not(*(pc.match_substring_regex(some, each) for each in (_FORMULA, _NUMBER)))
        found[rows] = runs.fill_null(False).to_numpy(zero_copy_only=False)
    return pa.array(found)


def _json_values(column: Any) -> Any:
    column = _plain(column)
    kind = column.type
    if is_list(kind):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
        items = pa.LargeListArray.from_arrays(offsets, _json_values(column.flatten()))
        texts = joined("[", pc.binary_join(items, _scalar(",")), "]")
    elif pa.types.is_struct(kind):
        texts = json_objects([field.name for field in kind], column.flatten())
    elif is_number(kind):
        texts = column.cast(_TEXT)
        if pa.types.is_floating(kind) and not pc.all(pc.is_finite(column)).as_py():
            for spelling, word in (("nan", "NaN"), ("inf", "Infinity"), ("-inf", "-Infinity")):
                texts = pc.if_else(pc.equal(texts, spelling), _scalar(f'"{word}"'), texts)
    else:
        plain, others = _texts(column)
        if pc.any(pc.match_substring_regex(plain, r'["\\\x00-\x1f]')).as_py():
            texts = pa.array([json.dumps(x, ensure_ascii=False) for x in plain.to_pylist()], _TEXT)
        else:
            texts = joined('"', plain, '"')
        texts = texts if others is None else pc.coalesce(others, texts)
    return pc.if_else(column.is_valid(), texts, _scalar("null")) if column.null_count else texts


def _texts(column: Any) -> tuple[Any, Any]:
    """The cells that are text, and, if there are any, JSON for those that are other bytes."""
    try:
        return column.cast(_TEXT), None
    except pa.ArrowException:
        cells = column.to_pylist()
    texts: list[str | None] = [None] * len(cells)
    others = texts.copy()
    for at, cell in enumerate(cells):
        try:
            if cell is not None:
                texts[at] = cell.decode() if isinstance(cell, bytes) else str(cell)
        except UnicodeDecodeError:
            others[at] = f'{{"b64":"{base64.b64encode(cell).decode()}"}}'
    return pa.array(texts, _TEXT), pa.array(others, _TEXT)


def _plain(column: Any) -> Any:
    kind = column.type
    if is_text(kind) or is_bytes(kind):
        return column
    if isinstance(column, pa.ExtensionArray):
        if kind.extension_name == "arrow.uuid":
            return pa.array([cell and str(cell) for cell in column.to_pylist()], _TEXT)
        return _plain(column.storage)
    if pa.types.is_dictionary(kind):
        return _plain(column.dictionary_decode())
    if pa.types.is_map(kind):
        return column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column


def _scalar(text: str | None) -> Any:
    return pa.scalar(text, _TEXT)
