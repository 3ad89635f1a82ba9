"""A model as a function from one table to another."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tensorbind._base.arguments import integer, one_or_many, optional_integer
from tensorbind._base.files import GRAPH_FILES, PathLike, as_path, file_errors
from tensorbind._base.messages import short_repr, warn
from tensorbind.batch._answers import Answers
from tensorbind.batch._column_names import find, require
from tensorbind.batch._columns import (
    ColumnOptions,
    Plan,
    as_names,
    no_row_error,
    takes_bare_rows,
)
from tensorbind.batch._decimal_marks import with_mark_from
from tensorbind.batch._fed_rows import FedRows, fed_rows
from tensorbind.batch._jobs import Part, Scorer, SideBySideScorer, suits_side_by_side
from tensorbind.batch._label_files import read_labels
from tensorbind.batch._preparing import Preparer
from tensorbind.batch._row_errors import BLANK, Reject, RowError, own_errors
from tensorbind.batch._tables import as_batch
from tensorbind.errors import InvalidTypeError
from tensorbind.formats import Endpoints, ModelSource, model_source, source_files
from tensorbind.formats.saved_model import StringInput, cores, string_inputs
from tensorbind.loading import load
from tensorbind.model import SavedModelBundle, Signature, engine_of

TableT = TypeVar("TableT")

_MAX_ROWS = 8192
_MAX_FILES = 32
_PIXELS_IN_A_CALL = 1 << 22
_NUMBERS_IN_A_CALL = 1 << 18
_ASSUMED_FREE_SIZE = 128
_LOADING = threading.Lock()


class _LoadOptions(NamedTuple):
    tags: tuple[str, ...] | None
    threads: int | None
    op_libraries: tuple[Path, ...]


class Scored(NamedTuple):
    """The rows that were scored, as a RecordBatch in their order, and those that were not."""

    batch: Any
    rejects: list[Reject]


class Predictor:
    """Scores an Arrow RecordBatch or Table, or a pandas DataFrame, and returns one of that kind:
    the kept columns, then the outputs. It can be pickled, and loads its model once in a process.

    Columns meet inputs and tf.Example features by name, so that "Payment Type" feeds payment_type.

    path: the model, as for `load`.
    keep: columns to copy to the result.
    map: for an input or feature, its column, or several to stack.
    set: for an input or feature, one value for all rows.
    files: columns of paths, whose files feed the model. A path is relative to its table's folder,
        or for a table in memory to the working folder.
    na_values: texts or numbers that count as missing, as a blank cell always does.
    prepare: a function that gets some rows as an Arrow Table, and returns columns for the model's
        inputs, as a dict of arrays, an Arrow table or a DataFrame.
    select: the outputs to compute. By default, all.
    labels, top: give the name and score of the best class, or of the `top` best, in place of all
        the scores. The labels are a file, a list, or a dict of class numbers and names.
    image_size, image_scale: for a model that takes pixels. The size is a height and width, or one
        number for both. The scale is one of "0..255", "0..1", "-1..1", "imagenet" and "caffe".
    resize: how images get that size, as in "crop" or "bicubic,antialias,pad". The default is
        "bilinear,stretch".
    batch_size: the most rows for one call of the model. By default it follows their size.
    signature, tags, threads, op_libraries: as for `load`.
    weights, input_tensors, output_tensors: `load`'s `weights`, `inputs` and `outputs`.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        keep: str | Sequence[str] = (),
        map: Mapping[str, str | Sequence[str]] | None = None,
        set: Mapping[str, Any] | None = None,
        files: str | Sequence[str] = (),
        na_values: str | float | Sequence[str | float] = (),
        prepare: Callable[[Any], Any] | None = None,
        select: str | Sequence[str] = (),
        labels: PathLike | Sequence[str] | Mapping[Any, Any] | None = None,
        top: int | None = None,
        image_size: int | Sequence[int] | None = None,
        image_scale: str | None = None,
        resize: str | Sequence[str] | None = None,
        batch_size: int | None = None,
        signature: str | None = None,
        tags: str | Iterable[str] | None = None,
        threads: int | None = None,
        op_libraries: PathLike | Iterable[PathLike] = (),
        weights: PathLike | None = None,
        input_tensors: Endpoints | None = None,
        output_tensors: Endpoints | None = None,
    ) -> None:
        self._source = model_source(path, weights, input_tensors, output_tensors)
        self._load_options = _LoadOptions(
            None if tags is None else as_names(tags, "tags"),
            None if threads is None else integer("threads", threads),
            () if op_libraries is None else tuple(as_path(x) for x in one_or_many(op_libraries)),
        )
        self._key, self._select = signature, as_names(select, "select")
        self._column_options = ColumnOptions.checked(
            keep, map, set, image_size, image_scale, resize, files, na_values
        )
        self._prepare = None if prepare is None else Preparer(prepare)
        self._labels = None if labels is None else read_labels(labels)
        self._top = optional_integer("top", top)
        self._batch_size = None if batch_size is None else integer("batch_size", batch_size)
        self._scorers: dict[Any, tuple[Plan, Scorer]] = {}

    def __call__(self, table: TableT) -> TableT:
        """Score every row. The first that fails raises a RowError."""
        with own_errors():
            batch = self._score(as_batch(table), skips=False).batch
        result: Any = batch
        if isinstance(table, pa.Table):
            result = pa.Table.from_batches([batch])
        elif not isinstance(table, pa.RecordBatch):
            frame: Any = table
            result = batch.to_pandas().set_axis(frame.index)
        return result  # type: ignore[no-any-return]

    def score(self, table: Any) -> Scored:
        """Score the rows that can be, and list the others."""
        with own_errors():
            return self._score(as_batch(table), skips=True)

    def map_batches(self, batches: Iterable[TableT]) -> Iterator[TableT]:
        """For Spark's `mapInArrow`, and whatever else passes an iterator."""
        if not isinstance(batches, Iterable) or getattr(batches, "shape", None) == ():
            raise InvalidTypeError(f"expected an iterator of tables, but got {short_repr(batches)}")
        return (self(batch) for batch in batches)

    def __getstate__(self) -> dict[str, Any]:
        cached = ("_local_source", "_version", "_model", "_signature", "_answers", "_decodings")
        state = {name: value for name, value in vars(self).items() if name not in cached}
        return state | {"_scorers": {}}

    def __repr__(self) -> str:
        return f"<Predictor {self._source.location!r}>"

    @functools.cached_property
    def _local_source(self) -> ModelSource:
        return self._source.local()

    @functools.cached_property
    def _version(self) -> object:
        return _stamp(self._local_source)

    @functools.cached_property
    def _model(self) -> SavedModelBundle:
        return self._loaded_with(self._load_options)

    def _loaded_with(self, options: _LoadOptions, copy: int = 0) -> SavedModelBundle:
        with _LOADING:
            return _loaded(self._local_source, self._version, options, copy)

    @functools.cached_property
    def _signature(self) -> Signature:
        return self._signature_of(self._model)

    def _on_one_thread(self, copy: int) -> Signature:
        return self._signature_of(self._loaded_with(self._load_options._replace(threads=1), copy))

    def _signature_of(self, model: SavedModelBundle) -> Signature:
        whole = model.signature(self._key)
        names = [require(name, whole.outputs, "output") for name in self._select]
        signature = whole.select(*names) if names else whole
        if not takes_bare_rows(signature):
            for name, info in signature.outputs.items():
                if info.shape == ():
                    raise no_row_error(name, "is a scalar")
        return signature

    @functools.cached_property
    def _answers(self) -> Answers:
        return Answers(self._signature, self._labels, self._top)

    @functools.cached_property
    def _decodings(self) -> dict[str, StringInput | None]:
        signature = self._signature
        return string_inputs(engine_of(signature).stored.flow, signature.inputs, signature.outputs)

    @property
    def _takes_examples(self) -> bool:
        return any(each and each.kind == "example" for each in self._decodings.values())

    def _score(self, batch: Any, skips: bool, table: str | None = None) -> Scored:
        """`table` is the file that the rows are from."""
        options = self._column_options
        kept = list(dict.fromkeys(require(name, batch.schema.names) for name in options.keep))
        parts: list[Part] = []
        rejects: list[Reject] = []
        pieces = fed_rows(batch, options, self._prepare, table, self._batch_size)
        with contextlib.closing(pieces):
            for rows in pieces:
                rejects += rows.rejects
                # Unless it skips, only an earlier failure is still of interest.
                first = len(batch) if skips else min((x.row for x in rejects), default=len(batch))
                count = int(np.searchsorted(rows.positions, first))
                if count or not len(batch):
                    found, failed = self._score_fed(rows, count, skips)
                    parts += found
                    rejects += [self._explained(each, batch) for each in failed]
                if count < len(rows.batch):
                    break
        rejects.sort(key=lambda each: each.row)
        if rejects and not skips:
            raise RowError(rejects[0])
        return Scored(self._assembled(batch, kept, parts), rejects)

    def _score_fed(self, rows: FedRows, count: int, skips: bool) -> tuple[list[Part], list[Reject]]:
        """The first `count` of the rows."""
        plan, scorer = self._scorer_for(rows.batch, rows.unprepared)
        batch = with_mark_from(rows.batch.slice(0, count), plan.number_columns)
        step = scorer.rows_at_once or self._batch_size or self._rows_for(plan)
        parts: list[Part] = []
        rejects: list[Reject] = []
        try:
            for start in range(0, len(batch), step):
                found, failed = scorer.score(batch.slice(start, step), skips, start)
                parts += [(rows.positions[at], outputs) for at, outputs in found]
                rejects += failed
        except RowError as error:
            rejects.append(error.reject)
        return parts, [each._replace(row=int(rows.positions[each.row])) for each in rejects]

    def _explained(self, reject: Reject, batch: Any) -> Reject:
        """With what the cell held, where the model was given something else in its place."""
        options, column = self._column_options, reject.column
        if column is None or batch.schema.names.count(column) != 1:
            return reject
        is_file = any(find(name, [column]) for name in options.files)
        if not is_file and not (options.na_values and reject.reason == BLANK):
            return reject
        cell = batch[column][reject.row].as_py()
        if cell is None or not str(cell).strip():
            return reject
        if reject.reason == BLANK:
            return reject._replace(reason=BLANK.replace("it is blank", f"{cell!r:.80} is missing"))
        return reject._replace(reason=f"{short_repr(cell, 200)}: {reject.reason}")

    def _scorer_for(self, batch: Any, unprepared: tuple[str, ...] = ()) -> tuple[Plan, Scorer]:
        """There is one for each set of columns, and none repeats the warnings of another."""
        key = tuple((field.name, field.type) for field in batch.schema), unprepared
        if key not in self._scorers:
            earlier = list(self._scorers.values())
            options, threads = self._column_options, self._load_options.threads
            plan = Plan(self._signature, self._decodings, options, batch, threads, unprepared)
            if all(plan.notes != other.notes for other, _ in earlier):
                for note in plan.notes:
                    warn(note, stacklevel=5)
            scorer = Scorer(self._signature, plan)
            if suits_side_by_side(self._signature, plan, threads or cores()):
                scorer = SideBySideScorer(
                    self._signature, plan, threads or cores(), self._on_one_thread
                )
            scorer.has_warned = any(other.has_warned for _, other in earlier)
            self._scorers[key] = plan, scorer
        return self._scorers[key]

    def _rows_for(self, plan: Plan) -> int:
        """Images and other large rows make large activations too, so few go at once."""
        shapes = [self._signature.inputs[name].shape or () for name in plan.feeds]
        numbers = sum(math.prod(size or _ASSUMED_FREE_SIZE for size in s[1:]) for s in shapes)
        if plan.makes_pixels:
            size = self._column_options.image_size
            pixels = math.prod(size) if size else numbers // 3
            return max(1, min(_MAX_FILES, _PIXELS_IN_A_CALL // (pixels or 1)))
        decodes_images = any(each and "image" in each.kind for each in self._decodings.values())
        if decodes_images or self._column_options.files:
            return _MAX_FILES
        return max(1, min(_MAX_ROWS, _NUMBERS_IN_A_CALL // numbers))

    def _assembled(self, batch: Any, kept: Sequence[str], parts: Sequence[Part]) -> Any:
        rows = np.concatenate([rows for rows, _ in parts]) if parts else np.zeros(0, int)
        columns = {name: batch.column(name) for name in kept}
        if len(rows) < len(batch):
            columns = {name: column.take(rows) for name, column in columns.items()}
        for name, column in self._answers.columns([outputs for _, outputs in parts]):
            while name in columns:
                name += "_predicted"
            columns[name] = column
        return pa.RecordBatch.from_pydict(columns)


@functools.lru_cache(8)
def _loaded(
    source: ModelSource, _stamp: object, options: _LoadOptions, _copy: int
) -> SavedModelBundle:
    return load(source, **options._asdict())


def _stamp(source: ModelSource) -> object:
    """Changes when the model is saved again, so that a long-lived worker drops the old."""
    path = source.path
    folder = path.parent if path.name in GRAPH_FILES else path
    with file_errors("read", path):
        files = [path, *folder.glob("saved_model.*"), *folder.glob("variables/*.index")]
        statuses = [each.stat() for each in [*files, *source_files(source)] if each.exists()]
    return tuple((status.st_ino, status.st_mtime_ns) for status in statuses)
