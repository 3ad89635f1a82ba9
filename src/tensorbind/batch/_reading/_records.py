"""TFRecord files."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
from google.protobuf.message import DecodeError

import tensorbind.proto as proto
from tensorbind._base.messages import short_repr
from tensorbind.batch._column_names import find
from tensorbind.batch._reading._pieces import (
    Chunk,
    Partition,
    ReadOptions,
    Unreadable,
    check_width,
    chunk_rows,
    fingerprint,
    share,
    spans,
)
from tensorbind.batch._reading._storage import file_size, is_remote, openable
from tensorbind.formats import FRAME_BYTES, read_records, record_compression

_EXACT = 2**24  # beyond this, float32 does not hold every whole number
_TYPES = {"float_list": pa.float32(), "int64_list": pa.int64(), "bytes_list": pa.binary()}


@dataclasses.dataclass
class _Column:
    kind: str | None = None
    is_list: bool = False
    is_text: bool = True
    has_large_integers: bool = False

    @property
    def is_spelled_out(self) -> bool:
        """Whether it holds numbers as text, since floats would round its integers."""
        return self.kind == "float_list" and self.has_large_integers

    @property
    def type(self) -> Any:
        is_text = (self.kind == "bytes_list" and self.is_text) or self.is_spelled_out
        item = pa.string() if is_text else _TYPES.get(self.kind or "", pa.null())
        return pa.list_(item) if self.is_list else item


@dataclasses.dataclass
class _Run:
    offset: int  # in the contents
    start: int  # on disk
    row: int
    count: int = 0
    weight: int = 0


def split(path: str, options: ReadOptions, target_bytes: int) -> list[Partition]:
    compression = record_compression(openable(path))
    is_raw = options.raw_examples
    columns: dict[str, _Column] = {}
    runs = [_Run(0, 0, 1)]
    is_wanted = functools.cache(
        lambda name: (
            not is_raw or (name != "record" and any(find(x, [name]) for x in options.wanted))
        )
    )
    for record in read_records(openable(path), compression):
        run = runs[-1]
        if run.weight >= target_bytes and not compression:
            offset = run.offset + run.weight
            runs.append(run := _Run(offset, offset, run.row + run.count))
        run.count += 1
        run.weight += len(record) + FRAME_BYTES
        # Any record may be the first to have a feature, or to have several values of it.
        if (options.wanted or not is_raw) and (features := _features(record)):
            for name in filter(is_wanted, features):
                _observe(columns.get(name) or columns.setdefault(name, _Column()), features[name])
            check_width(path, len(columns))
    columns = dict(sorted(columns.items()))
    keeps = any(column.is_spelled_out for column in columns.values())
    found = []
    for run, stop in zip(runs, [*(run.start for run in runs[1:]), file_size(path)], strict=True):
        size = stop - run.start
        read = functools.partial(_read, path, compression, run, size, columns, is_raw)
        found.append(Partition(size, fingerprint([path], run.start, stop), read, keeps))
    return found


def _features(record: bytes) -> Any:
    try:
        return proto.Example.FromString(record).features.feature
    except DecodeError:
        return None


def _observe(column: _Column, feature: Any) -> None:
    kind = feature.WhichOneof("kind")
    if not kind or not (values := getattr(feature, kind).value):
        return
    if column.kind is None or (column.kind, kind) == ("int64_list", "float_list"):
        column.kind = kind
    column.is_list |= len(values) > 1
    if kind == "int64_list" and not column.has_large_integers:
        column.has_large_integers = max(map(abs, values)) > _EXACT
    if kind == "bytes_list" and column.is_text:
        try:
            b" ".join(values).decode()
        except UnicodeDecodeError:
            column.is_text = False


def _read(
    path: str, compression: str, run: _Run, size: int, columns: dict[str, _Column], is_raw: bool
) -> Iterator[Chunk]:
    done = 0
    for records in _records(path, compression, run, is_raw):
        end = done + len(records)
        rows: Any = range(run.row + done, run.row + end)
        unreadable: list[Unreadable] = []
        cells = {}
        if columns or not is_raw:
            cells = {row: _cells(x, columns) for row, x in zip(rows, records, strict=True)}
            unreadable = [(path, row, why) for row, why in cells.items() if isinstance(why, str)]
            records = [x for row, x in zip(rows, records, strict=True) if type(cells[row]) is list]
            rows = [row for row in rows if type(cells[row]) is list]
        arrays = {"record": pa.array(records, pa.binary())} if is_raw else {}
        for at, (name, column) in enumerate(columns.items()):
            arrays[name] = pa.array([cells[row][at] for row in rows], column.type)
        if not arrays:  # a batch with no columns has no rows either
            arrays["record"] = pa.array(records, pa.binary())
        bytes_read = share(size, range(done, end), run.count)
        yield Chunk(pa.record_batch(arrays), bytes_read, path, rows, unreadable)
        done = end


def _records(path: str, compression: str, run: _Run, is_raw: bool) -> Iterator[list[bytes]]:
    step = chunk_rows(run.count, run.weight)
    if not run.count:
        yield []
    elif is_raw and not is_remote(path):
        # A model that parses the records runs on TensorFlow, so that is open anyway.
        from tensorbind.batch._reading._runtime_records import record_batches

        yield from record_batches(path, compression, run.offset, run.count, step)
    else:
        records = read_records(openable(path), compression, run.offset, run.row, checks=True)
        for part in spans(run.count, step):
            yield list(itertools.islice(records, len(part)))


def _cells(record: bytes, columns: dict[str, _Column]) -> list[Any] | str:
    """A value for each column, or why the record has none."""
    features = _features(record)
    if features is None:
        return "expected a tf.Example, but the record is something else"
    cells: list[Any] = []
    for name, column in columns.items():
        feature = features.get(name)
        kind = feature and feature.WhichOneof("kind")
        values = getattr(feature, kind).value[:] if kind else []
        if values and kind != column.kind:
            if (column.kind, kind) != ("float_list", "int64_list"):
                return f"expected {column.kind} for {short_repr(name)} as elsewhere, but got {kind}"
            values = values if column.is_spelled_out else list(map(float, values))
        if column.is_spelled_out:
            values = [str(Decimal(value)) for value in values]
        if column.is_list:
            cells.append(values if kind else None)
        else:
            cells.append(values[0] if values else None)
    return cells
