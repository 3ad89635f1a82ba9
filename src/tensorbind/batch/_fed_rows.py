"""From a table to the columns that feed the model: missing values, files and `prepare`."""

import contextlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tensorbind._base.dtypes import Array
from tensorbind.batch._column_names import find, require
from tensorbind.batch._columns import ColumnOptions, with_blanks
from tensorbind.batch._named_files import BYTES_AT_ONCE, Contents, bytes_in, contents
from tensorbind.batch._preparing import Preparer
from tensorbind.batch._row_errors import Reject

_ROWS_AT_ONCE = 256
_BYTES = pa.large_binary()


class FedRows(NamedTuple):
    """Some of a table's rows, and their `positions` in it. `unprepared` are the columns that
    `prepare` left as they were, and `rejects` the rows whose files could not be read."""

    batch: Any
    positions: Array
    unprepared: tuple[str, ...] = ()
    rejects: tuple[Reject, ...] = ()


def fed_rows(
    batch: Any,
    options: ColumnOptions,
    prepare: Preparer | None,
    table: str | None,
    batch_size: int | None,
) -> Generator[FedRows, None, None]:
    """Files and prepared columns can be far larger than the table, so few rows have them at once.

    `prepare` gets the bytes of the files that the table names, and may itself name others.
    """
    whole = FedRows(with_blanks(batch, options.na_values), np.arange(len(batch)))
    step = batch_size or _ROWS_AT_ONCE
    most = step * max(1, _ROWS_AT_ONCE // step)
    later = [name for name in options.files if prepare and not find(name, batch.schema.names)]
    first = [name for name in options.files if name not in later]
    for rows in _with_files(whole, first, table, most):
        if prepare is None:
            yield rows
            continue
        if rows.rejects:
            yield rows._replace(batch=rows.batch[:0], positions=rows.positions[:0])
        for start in range(0, len(rows.batch), step):
            prepared, left = prepare(rows.batch.slice(start, step))
            some = FedRows(prepared, rows.positions[start : start + step], left)
            yield from _with_files(some, later, table, most)


def _with_files(
    rows: FedRows, names: Sequence[str], table: str | None, most: int
) -> Iterator[FedRows]:
    """The same rows with the files' bytes in place of their paths."""
    if not names:
        yield rows
        return
    columns = list(dict.fromkeys(require(name, rows.batch.schema.names) for name in names))
    start = 0
    with contextlib.closing(contents(rows.batch, columns, table)) as files:
        for run in _runs(files, most):
            batch = rows.batch.slice(start, len(run))
            positions = rows.positions[start : start + len(run)]
            start += len(run)
            rejects: dict[int, Reject] = {}
            for name, cells in zip(columns, zip(*run, strict=True), strict=True):
                for at, cell in enumerate(cells):
                    if isinstance(cell, str):
                        rejects.setdefault(at, Reject(int(positions[at]), name, cell))
                column = pa.array([None if isinstance(x, str) else x for x in cells], _BYTES)
                batch = batch.set_column(batch.schema.names.index(name), name, column)
            if rejects:
                good = np.delete(np.arange(len(run)), list(rejects))
                batch, positions = batch.take(good), positions[good]
            yield FedRows(batch, positions, rows.unprepared, tuple(rejects.values()))


def _runs(files: Iterable[Contents], most: int) -> Iterator[list[Contents]]:
    run: list[Contents] = []
    size = 0
    for row in files:
        run.append(row)
        size += bytes_in(row)
        if len(run) == most or size >= BYTES_AT_ONCE:
            yield run
            run, size = [], 0
    if run:
        yield run
