"""Scoring files into one output: partitions become parts, and the parts are joined in order."""

import contextlib
import functools
import hashlib
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from tensorbind._base.arguments import flag, one_or_many
from tensorbind._base.files import PathLike
from tensorbind._base.messages import short_repr, short_str, warn
from tensorbind.batch._columns import csv_header, size_of, with_folder_columns
from tensorbind.batch._jobs import _destination
from tensorbind.batch._jobs._destination import Place
from tensorbind.batch._jobs._earlier_parts import drop_outdated_parts
from tensorbind.batch._jobs._job_identity import identity
from tensorbind.batch._jobs._part_folder import REJECTS, ROWS, Record
from tensorbind.batch._jobs._progress import Report, progress_bar
from tensorbind.batch._jobs._summary import Summary
from tensorbind.batch._jobs._task import REJECT_COLUMNS, Task
from tensorbind.batch._jobs._threads import noting, run_in_order
from tensorbind.batch._jobs._work_folder import WorkFolder
from tensorbind.batch._jobs._writing import Layout, Writer, output_format
from tensorbind.batch._predictor import Predictor
from tensorbind.batch._reading import ReadOptions, input_files, input_roots, partitions
from tensorbind.batch._row_errors import own_errors
from tensorbind.errors import (
    CancelledError,
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidTypeError,
    TensorbindError,
)
from tensorbind.formats.saved_model import cores

_MAX_PARTITIONS_AT_ONCE = 4
# A run that fails sooner leaves nothing, so that the corrected command needs no further option.
_SECONDS_WORTH_KEEPING = 10


def predict(
    predictor: Predictor,
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    on_error: Literal["stop", "skip"] = "stop",
    rejects: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    scheduler: str | None = None,
    escape_formulas: bool = True,
    progress: bool = False,
    format: str | None = None,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    header: bool = True,
    quoting: Literal["standard", "none"] | None = None,
) -> Summary:
    """Score files, folders or globs into one file, which appears only when it is complete.

    The inputs, the output and the rejects may each be a path, or an s3:// or gs:// URL.

    output: ends in .csv, .tsv, .jsonl (each may add .gz) or .parquet; "-" prints CSV.
    on_error: "stop" raises a RowError for the first bad row. "skip" lists bad rows in `rejects`,
        which by default is NAME.rejects.csv beside the output.
    resume: continue a run that did not finish, if there is one.
    overwrite: replace the output and the rejects and, without `resume`, an unfinished run's work.
    scheduler: the address of a Dask scheduler whose workers can reach the same files.
    progress: show a bar on standard error.
    escape_formulas: in CSV, put ' before text that a spreadsheet would run. The summary counts
        such cells.
    format, encoding, delimiter, decimal, skip_rows, header: how the inputs are read.
    quoting: "none" takes quotes in CSV and TSV for plain text. With "standard" they may enclose a
        cell, as they may by default, but with no warning for one that seems to hold whole rows.
    """
    began = time.monotonic()
    if not isinstance(predictor, Predictor):
        raise InvalidTypeError(f"expected a Predictor, but got {short_repr(predictor)}")
    if not isinstance(on_error, str) or on_error not in ("stop", "skip"):
        raise InvalidArgumentError(f'expected "stop" or "skip", but got {short_repr(on_error)}')
    if not isinstance(scheduler, str | None):
        raise InvalidArgumentError(
            f"expected a scheduler's address as text, but got {short_repr(scheduler)}"
        )
    resume, overwrite = flag("resume", resume), flag("overwrite", overwrite)
    escape_formulas, progress = flag("escape_formulas", escape_formulas), flag("progress", progress)
    target = None if isinstance(output, str) and output == "-" else _destination.real_place(output)
    if target is None and (resume or scheduler):
        raise InvalidArgumentError("--resume and --scheduler need an output file, not -")
    kind = output_format(_destination.named_place(output).name) if target else ("csv", False)
    rejects_file = _destination.rejects_place(target, rejects, on_error)
    options = ReadOptions(
        format=format,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        skip_rows=skip_rows,
        header=flag("header", header),
        raw_examples=predictor._takes_examples,
        wanted=predictor._column_options.named_columns,
        quoting=quoting,
    )
    inputs = list(one_or_many(inputs))
    files, notes = input_files(inputs), list[str]()
    with noting(notes):
        pieces = partitions(files, options, names_files=bool(predictor._column_options.files))
        pieces = with_folder_columns(pieces, files, input_roots(inputs))
    writer = _writer(predictor, *kind, escape_formulas)

    with _destination.work_folder(target) as work, work.locked():
        # A run that is killed between its two renames leaves the rejects, but not the output.
        _destination.check_free(target, files, overwrite)
        _destination.check_free(rejects_file, files, overwrite or (resume and work.has_parts()))
        upgrade = functools.partial(drop_outdated_parts, work, predictor, pieces, notes)
        facts = identity(predictor, pieces, options, writer)
        work.start(facts, _download(predictor), resume, overwrite, upgrade)
        is_fresh = not work.has_parts()
        tasks = [
            Task(predictor, piece, work.part(at), writer, on_error == "skip")
            for at, piece in enumerate(pieces)
        ]
        try:
            job = _Job(predictor, tasks, writer, work)
            for note in notes:
                job.note(note)
            with progress_bar([piece.size for piece in pieces], progress) as report, own_errors():
                job.run(scheduler, report)
            job.finish(target, rejects_file)
        except Exception:
            is_brief = time.monotonic() - began < _SECONDS_WORTH_KEEPING
            _after_failure(work, is_fresh and is_brief and not scheduler, target is not None)
            raise
        try:
            work.clear()
        except TensorbindError as error:
            job.note(f"the output is whole, but its work folder is left to delete: {error}")
    seconds = time.monotonic() - began
    listed = rejects_file if isinstance(rejects_file, Path | None) else str(rejects_file)
    return Summary(
        job.rows,
        job.rejected,
        seconds,
        tuple(job.notes),
        listed if job.rejected else None,
        job.escaped,
    )


def _after_failure(work: WorkFolder, clears: bool, can_resume: bool) -> None:
    with contextlib.suppress(TensorbindError):  # the storage may be what failed
        work.check_lock()
        if clears:
            work.clear()
        elif can_resume and work.has_parts():
            warn(f"the finished parts stay in {short_str(work.path)}, for --resume (resume=True)")


def _download(predictor: Predictor) -> str | None:
    """A digest of a model whose files are all at URLs."""
    source = predictor._source
    if source.url is None or (source.weights and source.weights_url is None):
        return None
    files = [sorted(copy.digests.items()) for copy in predictor._local_source.copies]
    facts = files, source.inputs, source.outputs, predictor._signature.engines
    return hashlib.sha256(repr(facts).encode()).hexdigest()


class _Job:
    def __init__(
        self, predictor: Predictor, tasks: Sequence[Task], writer: Writer, work: WorkFolder
    ) -> None:
        self._predictor, self._tasks, self._writer, self._work = predictor, tasks, writer, work
        self._records: dict[int, Record] = {}
        self.rows = self.rejected = self.escaped = 0
        self.notes: list[str] = []

    def run(self, scheduler: str | None, report: Report) -> None:
        for index, record in self._work.records(len(self._tasks)).items():
            self._add(index, record, report)
        self._work.keep_only(self._records)
        pending = [index for index in range(len(self._tasks)) if index not in self._records]
        stop = threading.Event()

        def on_done(at: int, record: Record) -> None:
            self._work.check_lock()
            self._add(pending[at], record, report)

        def run_here(index: int) -> Record:
            rows = size = 0

            def on_chunk(more_rows: int, more_bytes: int) -> None:
                nonlocal rows, size
                if stop.is_set():
                    raise CancelledError("the run was stopped")
                rows, size = rows + more_rows, size + more_bytes
                report(index, rows, size)

            return self._tasks[index](on_chunk)

        if scheduler is None:
            threads = min(self._predictor._load_options.threads or cores(), _MAX_PARTITIONS_AT_ONCE)
            run_in_order([functools.partial(run_here, i) for i in pending], on_done, threads, stop)
        elif pending:
            from tensorbind.batch._jobs._cluster import run_tasks

            run_tasks(scheduler, [self._tasks[index] for index in pending], on_done)

    def finish(self, target: "Place | None", rejects_file: "Place | None") -> None:
        records = [self._records[index] for index in range(len(self._tasks))]
        if self.rejected and not self.rows:
            self._work.clear()
            first = next(each.first_reject for each in records if each.first_reject)
            raise InvalidArgumentError(f"all {self.rejected:,} row(s) were rejected, first {first}")
        if not self.rows:
            self.note("the inputs have no rows")
        intact = self._work.records(len(self._tasks))
        parts = []
        for index, (task, record) in enumerate(zip(self._tasks, records, strict=True)):
            if index not in intact:
                self._work.check_lock()
                raise FailedPreconditionError(
                    f"{short_str(task.part.path)} is damaged; use --resume"
                )
            if record.layout:
                opener = functools.partial(task.part.open, ROWS)
                parts.append((opener, record.layout))
                if record.escaped is None:
                    record.escaped = self._writer.count_escaped(opener)
                self.escaped += record.escaped
        whole = functools.reduce(self._writer.merged, (each.layout for each in records), None)
        whole = whole or _empty_layout(self._predictor)
        if target is None:
            sys.stdout.flush()
            self._write_rejects(rejects_file)
            self.escaped += self._writer.assemble(parts, whole, sys.stdout.buffer)
            sys.stdout.buffer.flush()
            return
        with self._work.output(target.name) as sink:
            self.escaped += self._writer.assemble(parts, whole, sink)
            self._work.check_lock()
            self._write_rejects(rejects_file)

    def _add(self, index: int, record: Record, report: Report) -> None:
        task = self._tasks[index]
        if record.rejected and not task.skips:
            raise FailedPreconditionError(
                "cannot resume: the run began with --on-error skip and rejected rows; give it again"
            )
        self._records[index] = record
        self.rows += record.rows
        self.rejected += record.rejected
        report(index, record.rows, task.partition.size)
        for note in record.notes:
            self.note(note)

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            warn(note)

    def _write_rejects(self, place: "Place | None") -> None:
        if place is None:
            return
        if not self.rejected:
            _destination.delete(place)  # an earlier run's would mislead
            return
        kept = [
            f"kept_{n}" if n in REJECT_COLUMNS else n for n in self._predictor._column_options.keep
        ]
        with _destination.created(place) as sink:
            sink.write(csv_header([*REJECT_COLUMNS, *kept], ",", self._writer.escapes))
            for index, task in enumerate(self._tasks):
                if self._records[index].rejected:
                    with task.part.open(REJECTS) as part:
                        shutil.copyfileobj(part, sink)


def _writer(predictor: Predictor, kind: str, gzipped: bool, escapes: bool) -> Writer:
    shapes = predictor._answers.shapes
    declared = all(size_of(shape) is not None for is_dense, shape in shapes if is_dense)
    return Writer(kind, gzipped, escapes, tuple(is_dense for is_dense, _ in shapes), declared)


def _empty_layout(predictor: Predictor) -> Layout:
    kept = predictor._column_options.keep
    batch = pa.RecordBatch.from_pydict({name: pa.array([], pa.string()) for name in kept})
    shapes: list[Any] = [None] * len(kept)
    for is_dense, shape in predictor._answers.shapes:
        shapes.append(shape if is_dense and size_of(shape) else None)
    return Layout(predictor._assembled(batch, kept, []).schema, tuple(shapes))
