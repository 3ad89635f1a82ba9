"""Reading the files that a table's cells name."""

import os
import re
import urllib.parse
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa

from tensorbind._base.messages import short_repr, short_str
from tensorbind.batch._columns import is_text, plain_column
from tensorbind.batch._reading import is_remote, located, read_files
from tensorbind.errors import InvalidTypeError

# A row's files: for each column the bytes, or why there are none, or None for a blank cell.
Contents = tuple[bytes | str | None, ...]

BYTES_AT_ONCE = 64 << 20
_THREADS = 8
_ROWS_IN_A_TASK = 4
_MOST_TASKS_AHEAD = 64
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://|.{0,5}://", re.DOTALL)
_LOCAL_URL = re.compile(r"file:(?://(?:localhost)?)?(/[^/].*)", re.IGNORECASE | re.DOTALL)
_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")


class _Refusal(NamedTuple):
    reason: str


def contents(
    batch: Any, columns: Sequence[str], table: str | None
) -> Generator[Contents, None, None]:
    """Row by row. Threads read ahead, as far as the sizes so far allow. `table` is the file that
    the rows are from, if there is one."""
    rows = list(zip(*(_paths(batch, name) for name in columns), strict=True))
    folder = table and os.path.dirname(table)
    starts = deque(range(0, len(rows), _ROWS_IN_A_TASK))
    tasks: deque[Future[list[Contents]]] = deque()
    pool, ahead, largest = ThreadPoolExecutor(_THREADS), 2, 1
    try:
        while starts or tasks:
            while starts and len(tasks) < ahead:
                start = starts.popleft()
                tasks.append(pool.submit(_read, rows[start : start + _ROWS_IN_A_TASK], folder))
            found = tasks.popleft().result()
            largest = max(largest, sum(map(bytes_in, found)))
            ahead = max(1, min(2 * ahead, _MOST_TASKS_AHEAD, BYTES_AT_ONCE // largest))
            yield from found
    finally:
        pool.shutdown(cancel_futures=True)


def bytes_in(row: Contents) -> int:
    return sum(len(each) for each in row if isinstance(each, bytes))


def _paths(batch: Any, name: str) -> list[str | None]:
    column = plain_column(batch[name])
    kind = column.type
    if not (is_text(kind) or pa.types.is_integer(kind) or column.null_count == len(column)):
        raise InvalidTypeError(
            f"expected paths in column {short_repr(name)}, but it holds {short_str(kind)}; give "
            "--files (files=) a column of text, or leave it out if these are the files' bytes"
        )
    return [
        None if cell is None or not str(cell).strip() else str(cell) for cell in column.tolist()
    ]


def _read(rows: Sequence[Sequence[str | None]], folder: str | None) -> list[Contents]:
    places = {cell: _place(cell, folder) for row in rows for cell in row if cell}
    paths = {cell: place for cell, place in places.items() if isinstance(place, str)}
    read = dict(zip(paths, read_files(list(paths.values())), strict=True))

    def content(cell: str) -> bytes | str:
        place = places[cell]
        if isinstance(place, _Refusal):
            return place.reason
        found = read[cell]
        if isinstance(found, bytes):
            return found
        return f"{short_str(place)}: {found}{_hint(cell.strip(), place, folder)}"

    return [tuple(content(cell) if cell else None for cell in row) for row in rows]


def _place(cell: str, folder: str | None) -> str | _Refusal:
    """A file of exactly that name comes first. Otherwise the path is mended."""
    bucket = "/".join(folder.split("/")[:3]) + "/" if folder and is_remote(folder) else None
    name = cell.strip().replace("\\", "/")
    if match := _LOCAL_URL.fullmatch(name):
        return urllib.parse.unquote(match[1], errors="surrogateescape")
    if _URL.match(name):
        # Whoever wrote the table must not choose what is contacted, with the user's credentials.
        if bucket and name.startswith(bucket):
            return name
        return _Refusal(
            f"{short_repr(cell.partition('?')[0])} is a URL, and those are read only from the "
            "table's own bucket; download the file, or put the table in its bucket"
        )
    if not bucket and os.path.lexists(typed := located(folder, cell)):
        return typed
    return located(folder, os.path.expanduser(name) if name.startswith("~/") else name)


def _hint(cell: str, place: str, folder: str | None) -> str:
    if os.path.lexists(place):
        return ""
    if _WINDOWS.match(cell):
        return "; that is a path on a Windows machine, so make it relative to the table"
    if folder and os.path.isfile(cell):
        return "; paths start from the table's folder, not from the working one"
    return ""
