"""Parquet files, split by row groups."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from tensorbind.batch._reading import _pieces
from tensorbind.batch._reading._pieces import Chunk, Partition, ReadOptions, damaged, share, spans
from tensorbind.batch._reading._storage import file_size
from tensorbind.errors import TensorbindError

_ROWS_OF_A_CUT = 2048


def split(
    path: str, options: ReadOptions, target_bytes: int, cuts_groups: bool = False
) -> list[Partition]:
    """A partition that starts within a row group must decode the rows before it, so only one that
    has much to do for each row `cuts_groups`."""
    with _parquet(path) as file:
        _pieces.check_width(path, file.metadata.num_columns)
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
    starts, rows, weight = [0], [0], 0
    for at, group in enumerate(groups):
        if weight >= target_bytes:
            starts.append(at)
            weight = 0
        weight += group.total_byte_size
        rows.append(rows[-1] + group.num_rows)
    found, total = [], file_size(path)
    for start, stop in zip(starts, [*starts[1:], len(groups)], strict=True):
        first, count = rows[start], rows[stop] - rows[start]
        for cut in spans(count, _ROWS_OF_A_CUT) if cuts_groups else [range(count)]:
            size = share(total, range(first + cut.start, first + cut.stop), rows[-1])
            read = functools.partial(_read, path, range(start, stop), cut, first + 1, size)
            mark = _pieces.fingerprint([path], start, stop, *[cut] * cuts_groups)
            found.append(Partition(size, mark, read))
    return found


def _read(path: str, groups: range, cut: range, first: int, size: int) -> Iterator[Chunk]:
    """`cut` counts from the groups' first row, whose number in the file is `first`."""
    with _parquet(path) as file:
        if not cut:
            yield Chunk(pa.RecordBatch.from_pylist([], file.schema_arrow), size, path, ())
            return
        total = sum(file.metadata.row_group(at).num_rows for at in groups)
        weight = sum(file.metadata.row_group(at).total_byte_size for at in groups)
        step, done = _pieces.chunk_rows(total, weight), 0
        for batch in file.iter_batches(step, list(groups), use_threads=False):
            start, stop = max(done, cut.start), min(done + len(batch), cut.stop)
            if start < stop:
                part = share(size, range(start - cut.start, stop - cut.start), len(cut))
                rows = range(first + start, first + stop)
                yield Chunk(batch[start - done : stop - done], part, path, rows)
            if (done := done + len(batch)) >= cut.stop:
                return


@contextlib.contextmanager
def _parquet(path: str) -> Iterator[Any]:
    # Given a name, pyarrow might take it for an address.
    with _pieces.opened(path, False) as (file, _):
        try:
            yield pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
        except TensorbindError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise damaged(path, error) from None
