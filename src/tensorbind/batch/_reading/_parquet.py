"""Parquet files, split by row groups."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from tensorbind.batch._reading import _pieces
from tensorbind.batch._reading._pieces import Chunk, Partition, ReadOptions, damaged, share


def split(path: str, options: ReadOptions, target_bytes: int) -> list[Partition]:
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
    found, total = [], os.path.getsize(path)
    for start, stop in zip(starts, [*starts[1:], len(groups)], strict=True):
        size = share(total, range(rows[start], rows[stop]), rows[-1])
        read = functools.partial(_read, path, range(start, stop), rows[start] + 1, size)
        found.append(Partition(size, _pieces.fingerprint([path], start, stop), read))
    return found


def _read(path: str, groups: range, first: int, size: int) -> Iterator[Chunk]:
    with _parquet(path) as file:
        total, done = sum(file.metadata.row_group(at).num_rows for at in groups), 0
        if not total:
            yield Chunk(pa.RecordBatch.from_pylist([], file.schema_arrow), size, path, ())
            return
        weight = sum(file.metadata.row_group(at).total_byte_size for at in groups)
        step = _pieces.chunk_rows(total, weight)
        for batch in file.iter_batches(step, list(groups), use_threads=False):
            end = done + batch.num_rows
            rows = range(first + done, first + end)
            yield Chunk(batch, share(size, range(done, end), total), path, rows)
            done = end


@contextlib.contextmanager
def _parquet(path: str) -> Iterator[Any]:
    # Given a name, pyarrow might take it for an address.
    with _pieces.opened(path, False) as (file, _):
        try:
            yield pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise damaged(path, error) from None
