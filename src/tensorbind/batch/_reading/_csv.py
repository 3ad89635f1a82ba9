"""CSV and TSV files. pyarrow splits the cells; this finds where rows end and numbers them."""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tensorbind.batch._reading import _text
from tensorbind.batch._reading._layout import Layout, find_layout
from tensorbind.batch._reading._pieces import (
    MAX_COLUMNS,
    Chunk,
    Partition,
    ReadOptions,
    Unreadable,
    chunks,
    damaged,
)
from tensorbind.batch._reading._text import BLOCK_BYTES, Block, TextRange, count_lines, cut_lines
from tensorbind.core._wording import shown
from tensorbind.errors import DataLossError

_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+("|\Z)'
_QUOTE, _LF, _CR = b'"\n\r'


def split(path: str, options: ReadOptions, target_bytes: int, usual: str = ",") -> list[Partition]:
    whole = TextRange.whole(path, options.encoding)
    layout = find_layout(path, _sample(whole, options.skip_rows or 0), options, usual)
    blocks = whole.blocks(functools.partial(_cut, path, layout), min(BLOCK_BYTES, target_bytes))
    read = functools.partial(_read, layout)
    return [_text.partition(piece, read) for piece in _text.ranges(whole, blocks, target_bytes)]


def _sample(whole: TextRange, skipped: int) -> str:
    parts: list[bytes] = []
    with contextlib.closing(whole.blocks(cut_lines)) as blocks:
        for block in blocks:
            if block.row > skipped + 20 or (block.row > skipped + 2 and len(parts) > 8):
                break
            parts.append(block.text)
    return b"".join(parts).decode()


def _cut(path: str, layout: Layout, text: bytes, row: int, is_last: bool) -> tuple[int, int]:
    end, count = cut_lines(text, row, is_last)
    if b'"' not in text:
        return end, count
    ends, unclosed = _row_ends(text[:end], layout)
    if unclosed is not None and (is_last or unclosed < end):
        raise DataLossError(
            f"a quote opens a cell in row {row + np.searchsorted(ends, unclosed)} of {shown(path)} "
            "and does not close it; close it, or double it within a quoted cell"
        )
    return end if is_last else int(ends[-1]) if len(ends) else 0, len(ends)


def _row_ends(text: bytes, layout: Layout) -> tuple[Any, int | None]:
    """The offset after each row, and an offset within a row whose quote is left open."""
    data = np.frombuffer(text + b"\0", np.uint8)
    is_break = data == _LF
    if b"\r" in text:
        is_break[:-1] |= (data[:-1] == _CR) & ~is_break[1:]
    breaks, quotes = np.flatnonzero(is_break), np.flatnonzero(data == _QUOTE)
    unclosed = len(text) if len(quotes) % 2 else None
    if _has_stray_quotes(text, layout.delimiter, layout.is_spaced):
        # Some quotes are plain text, as in 5" nail, so counting them is not enough.
        marks, unclosed, edges = [], None, b"\r\n " + layout.delimiter.encode()
        for cell in _quoted_cells(layout.delimiter, layout.is_spaced).finditer(text):
            marks += [cell.start(), cell.end() - bool(cell[1])]
            if not cell[1]:
                unclosed = len(text)
            elif text[cell.end() : cell.end() + 1] not in edges and count_lines(cell[0]):
                # The quote that seems to close it opens a cell in some later row.
                unclosed = cell.start() + 1
                break
        quotes = np.array(marks)
    return breaks[np.searchsorted(quotes, breaks, "right") % 2 == 0] + 1, unclosed


def _has_stray_quotes(text: bytes, delimiter: str, is_spaced: bool = False) -> bool:
    """Whether any quote is neither at the edge of a cell nor doubled."""
    if is_spaced:
        text = text.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
    data = np.frombuffer(text + b"\n", np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    is_edge = np.zeros(256, bool)
    is_edge[[_QUOTE, _LF, _CR, ord(delimiter)]] = True
    return not (is_edge[data[quotes[::2] - 1]].all() and is_edge[data[quotes[1::2] + 1]].all())


def _requoted(text: bytes, delimiter: str) -> bytes:
    """Keep the quotes of a cell such as `"Alien" is good`, which pyarrow would drop."""

    def whole(cell: re.Match[bytes]) -> bytes:
        return b'"%s"' % cell[0].replace(b'"', b'""') if cell[3].strip(b" ") else cell[1]

    mark = re.escape(delimiter.encode())
    return re.sub(rb"(?<![^\n%s])(%s)([^\n%s]*+)" % (mark, _QUOTED, mark), whole, text)


@functools.cache
def _quoted_cells(delimiter: str, is_spaced: bool) -> re.Pattern[bytes]:
    start = rb"(?<![^\r\n%s])" % re.escape(delimiter.encode())
    return re.compile(start + (b" *+" if is_spaced else b"") + _QUOTED)


def _unspaced(text: bytes, delimiter: str) -> bytes:
    """Without the spaces that cells start with, outside quotes."""
    if _has_stray_quotes(text, delimiter, True):
        start = rb"(?<![^\n%s])" % re.escape(delimiter.encode())
        return re.sub(rb'%s(?: ++|(?="))(%s)?' % (start, _QUOTED), rb"\1", text)
    data = np.frombuffer(b"\n" + text, np.uint8)
    spaces = np.flatnonzero(data == ord(" "))
    # For each space, where its run of spaces starts.
    starts = np.maximum.accumulate(np.where(data[spaces - 1] == ord(" "), 0, spaces))
    is_leading = np.isin(data[starts - 1], [_LF, ord(delimiter)])
    is_outside = np.searchsorted(np.flatnonzero(data == _QUOTE), spaces) % 2 == 0
    return np.delete(data, spaces[is_leading & is_outside])[1:].tobytes()


def _read(layout: Layout, piece: TextRange) -> Iterator[Chunk]:
    schema = pa.schema(
        [(name, pa.string()) for name in layout.names], {b"decimal": layout.decimal.encode()}
    )
    for block in piece.blocks(functools.partial(_cut, piece.path, layout)):
        try:
            columns, rows, unreadable = _parse(piece.path, layout, block)
        except pa.ArrowInvalid as error:
            raise damaged(piece.path, error) from None
        batch = pa.RecordBatch.from_arrays(columns, schema=schema)
        yield from chunks(batch, piece.path, rows, block.size, unreadable)


def _parse(path: str, layout: Layout, block: Block) -> tuple[list[Any], Any, list[Unreadable]]:
    text = _unspaced(block.text, layout.delimiter) if layout.is_spaced else block.text
    if b'"' in text and _has_stray_quotes(text, layout.delimiter):
        text = _requoted(text, layout.delimiter)
    width = len(layout.names)
    columns, misfits = _cells(text, layout.delimiter, layout.fields)
    rows = np.arange(len(columns[0]) + len(misfits)) + block.row
    groups = [(columns, np.delete(rows, [each.number - 2 for each in misfits]))]
    unreadable: list[Unreadable] = []

    def refuse(row: int, count: int) -> None:
        reason = f"expected {width} cell{'s' * (width > 1)} as in the first row, but got {count}"
        unreadable.append((path, row, reason))

    by_count = defaultdict(list)
    for misfit in misfits:
        row = block.row + misfit.number - 2
        if row < layout.first_row or not misfit.text.strip(f' \t"{layout.delimiter}'):
            continue
        if width <= misfit.actual_columns <= MAX_COLUMNS:
            by_count[misfit.actual_columns].append((row, misfit.text))
        else:
            refuse(row, misfit.actual_columns)
    for count, found in by_count.items():
        again = "\n".join(line for _, line in found).encode()
        groups.append((_cells(again, layout.delimiter, count)[0], np.array([n for n, _ in found])))

    kept = []
    for columns, rows in groups:
        is_data = rows >= layout.first_row
        is_over = ~_blank(columns[width:], len(rows)) & is_data
        for row in rows[is_over].tolist():
            refuse(row, len(columns))
        keep = is_data & ~is_over & ~_blank(columns[:width], len(rows))
        columns = columns[:width] if keep.all() else [each.filter(keep) for each in columns[:width]]
        kept.append((columns, rows[keep]))
    if len(kept) == 1:
        return *kept[0], unreadable
    rows = np.concatenate([rows for _, rows in kept])
    order = np.argsort(rows)
    parts = zip(*(columns for columns, _ in kept), strict=True)
    return [pa.concat_arrays(part).take(order) for part in parts], rows[order], unreadable


def _cells(text: bytes, delimiter: str, count: int) -> tuple[list[Any], list[Any]]:
    """The columns of the rows that have `count` cells, and the other rows, numbered from 2."""
    misfits = []

    def set_aside(row: Any) -> str:
        misfits.append(row)
        return "skip"

    names = [str(at) for at in range(count)]
    # The empty first line keeps pyarrow from taking a cell's U+FEFF for a byte-order mark.
    table = pyarrow.csv.read_csv(
        pa.BufferReader(b"\n" + text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 2),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return [column.combine_chunks()[1:] for column in table.columns], misfits


def _blank(columns: list[Any], count: int) -> Any:
    blank = np.ones(count, bool)
    for column in columns:
        if not blank.any():
            break
        blank &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
    return blank
