"""Scoring one partition into its part, in this process or on a worker."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tensorbind.batch._column_names import find
from tensorbind.batch._columns import csv_lines
from tensorbind.batch._jobs._part_folder import PartFolder, Record
from tensorbind.batch._jobs._threads import ahead, noting
from tensorbind.batch._jobs._writing import Sink, Writer
from tensorbind.batch._predictor import Predictor
from tensorbind.batch._reading import Chunk, Partition
from tensorbind.batch._row_errors import Reject, RowError, described
from tensorbind.formats import ModelSource

REJECT_COLUMNS = ("file", "row", "column", "reason")
_FILES_IN_A_CHUNK = 512


class _Failure(NamedTuple):
    """`row` is None for a file that is one row, and `position` for a row that is in no batch."""

    file: str
    row: int | None
    column: str | None
    reason: str
    position: int | None = None

    def __str__(self) -> str:
        return described(self.file, self.row, self.column, self.reason)


class FileRowError(RowError):
    """Here `reject.row` is the number of the row in `file`, or 0 if the whole file is one row."""

    def __init__(self, failure: _Failure) -> None:
        super().__init__(Reject(failure.row or 0, failure.column, failure.reason))
        self.args = (failure,)  # what pickle makes it from
        self.file = failure.file

    def __str__(self) -> str:
        return (
            f"{str(self.args[0]).rstrip('.')}; to set bad rows aside and score the rest, use "
            '--on-error skip (on_error="skip")'
        )


@dataclasses.dataclass(frozen=True)
class Task:
    """It may run twice, even at the same time."""

    predictor: Predictor
    partition: Partition
    part: PartFolder
    writer: Writer
    skips: bool

    def __call__(self, on_chunk: Callable[[int, int], None] | None = None) -> Record:
        """`on_chunk` is told the rows and the input's bytes of each chunk that is written."""
        return self.part.record() or self.part.write(functools.partial(self._fill, on_chunk))

    def _fill(
        self, on_chunk: Callable[[int, int], None] | None, rows: Sink, rejects: Sink
    ) -> Record:
        record, escaped = Record(), 0
        predictor = _unused_copy(self.predictor)
        if predictor._source.url and "_local_source" not in vars(predictor):
            predictor._local_source = _fetched(predictor._source, self.part.path.parent.name)
        with contextlib.ExitStack() as stack:
            stack.enter_context(noting(record.notes))
            chunks = ahead(self._chunks(), record.notes)
            stack.callback(chunks.close)
            results = ahead(((c, *self._score(predictor, c)) for c in chunks), record.notes)
            stack.callback(results.close)
            for chunk, batch, failures in results:
                if len(batch):
                    layout = self.writer.layout(batch)
                    record.layout = self.writer.merged(record.layout, layout)
                    rows.write(self.writer.encode(batch, layout))
                    record.rows += len(batch)
                    escaped += self.writer.escaped_in_part(batch, layout)
                if failures:
                    rejects.write(self._reject_lines(chunk, failures))
                    record.rejected += len(failures)
                    record.first_reject = record.first_reject or str(failures[0])
                if on_chunk:
                    on_chunk(len(batch), chunk.bytes_read)
        record.escaped = escaped
        return record

    def _chunks(self) -> Iterator[Chunk]:
        names_files = self.predictor._column_options.files
        for chunk in self.partition.read():
            yield from chunk.slices(_FILES_IN_A_CHUNK) if names_files else [chunk]

    def _score(self, predictor: Predictor, chunk: Chunk) -> tuple[Any, list[_Failure]]:
        batch = chunk.batch
        rejects: list[Reject] = []
        try:
            if len(batch):
                batch, rejects = self._scored(predictor, chunk)
        except RowError as error:
            rejects = [error.reject]
        failures: list[_Failure] = [
            _Failure(file, row, None, reason) for file, row, reason in chunk.unreadable
        ]
        for reject in rejects:
            place = chunk.place(reject.row)
            failures.append(_Failure(*place, reject.column, reject.reason, reject.row))
        failures.sort(key=lambda failure: failure.row or 0)
        if failures and not self.skips:
            raise FileRowError(failures[0])
        return batch, failures

    def _scored(self, predictor: Predictor, chunk: Chunk) -> tuple[Any, list[Reject]]:
        batch = chunk.batch
        if type(predictor) is not Predictor and not predictor._column_options.files:
            # A subclass may have its own versions of these.
            return predictor.score(batch) if self.skips else (predictor(batch), [])
        table = chunk.file if isinstance(chunk.file, str) else None
        return predictor._score(batch, self.skips, table)

    def _reject_lines(self, chunk: Chunk, failures: Sequence[_Failure]) -> Any:
        files, rows, blamed, reasons, positions = zip(*failures, strict=True)
        columns = [_texts(files), pa.array(rows), _texts(blamed), _texts(reasons)]
        for wanted in self.predictor._column_options.keep:
            name = find(wanted, chunk.batch.schema.names)
            taken = pa.array(positions, pa.int64())
            columns.append(pa.nulls(len(rows)) if name is None else chunk.batch[name].take(taken))
        return csv_lines(columns, ",", self.writer.escapes)


def _unused_copy(predictor: Predictor) -> Predictor:
    """It shares the model but has seen no batch, so a part does not depend on which came before."""
    copy = object.__new__(type(predictor))
    vars(copy).update(vars(predictor), _scorers={})
    return copy


@functools.lru_cache(1)
def _fetched(source: ModelSource, _run: str) -> ModelSource:
    """A worker asks the model's server once in a run, and not for each task."""
    return source.local()


def _texts(cells: Sequence[str | None]) -> Any:
    """A file's name need not be valid text."""
    return pa.array([c and c.encode(errors="backslashreplace") for c in cells], pa.string())
