"""A model as a function from one table to another."""

import functools
import operator
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tensorbind._native import dtypes
from tensorbind.batch._feeding import ImageFeed
from tensorbind.batch._matching import as_names, require
from tensorbind.batch._outputs import as_column, no_row_error
from tensorbind.batch._plan import Plan, Wishes
from tensorbind.batch._row_errors import Reject
from tensorbind.batch._scoring import Part, Scorer
from tensorbind.core._files import PathLike, as_path
from tensorbind.core._wording import quoted
from tensorbind.errors import InvalidArgumentError, InvalidTypeError, TensorbindWarning
from tensorbind.saved_model._bundle import SavedModelBundle
from tensorbind.saved_model._dataflow import Dataflow
from tensorbind.saved_model._load import load
from tensorbind.saved_model._signature import Signature
from tensorbind.saved_model._string_inputs import StringInput, describe_string_input

TableT = TypeVar("TableT")

_MAX_ROWS = 8192
_BATCH_BYTES = 16 << 20
_LOADING = threading.Lock()


class Scored(NamedTuple):
    """The rows that were scored, as a RecordBatch in their order, and those that were not."""

    batch: Any
    rejects: list[Reject]


class Predictor:
    """Scores an Arrow RecordBatch or Table, or a pandas DataFrame, and returns one of that kind:
    the kept columns, then the outputs. It can be pickled, and loads its model once in a process.

    Columns meet inputs and tf.Example features by name, ignoring letter case and outer spaces.

    keep: columns to copy to the result.
    map: for an input or feature, its column, or several to stack.
    set: for an input or feature, one value for all rows.
    select: the outputs to compute. By default, all.
    image_size, image_scale: for a model that takes pixels. The scale is one of "0..255", "0..1",
        "-1..1", "imagenet" and "caffe".
    batch_size: the most rows for one call of the model. By default it follows their size.
    signature, tags, threads, op_libraries: as for `load`.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        keep: str | Sequence[str] = (),
        map: Mapping[str, str | Sequence[str]] | None = None,
        set: Mapping[str, Any] | None = None,
        select: str | Sequence[str] = (),
        image_size: Sequence[int] | None = None,
        image_scale: str | None = None,
        batch_size: int | None = None,
        signature: str | None = None,
        tags: str | Sequence[str] | None = None,
        threads: int | None = None,
        op_libraries: Sequence[PathLike] = (),
    ) -> None:
        if batch_size is not None and (not hasattr(batch_size, "__index__") or batch_size < 1):
            raise InvalidArgumentError(
                f"expected a batch size of 1 or more, but got {batch_size!r}"
            )
        self._path = as_path(model)
        self._options = (
            tags if tags is None or isinstance(tags, str) else tuple(tags),
            threads,
            tuple(as_path(each) for each in op_libraries),
        )
        self._key, self._select = signature, as_names(select)
        self._wishes = Wishes(
            as_names(keep), dict(map or {}), dict(set or {}), image_size, image_scale
        )
        self._batch_size = batch_size and operator.index(batch_size)
        self._scorers: dict[Any, tuple[Plan, Scorer]] = {}

    def __call__(self, table: TableT) -> TableT:
        """Score every row. The first that fails raises a RowError."""
        batch = self._score(_as_batch(table), skips=False).batch
        result: Any = batch
        if isinstance(table, pa.Table):
            result = pa.Table.from_batches([batch])
        elif not isinstance(table, pa.RecordBatch):
            frame: Any = table
            result = batch.to_pandas().set_axis(frame.index)
        return result  # type: ignore[no-any-return]

    def score(self, table: Any) -> Scored:
        """Score the rows that can be, and list the others."""
        return self._score(_as_batch(table), skips=True)

    def map_batches(self, batches: Iterable[TableT]) -> Iterator[TableT]:
        """For Spark's `mapInArrow`, and whatever else passes an iterator."""
        return (self(batch) for batch in batches)

    @property
    def takes_examples(self) -> bool:
        """Whether the model parses serialized tf.Examples."""
        return any(each and each.kind == "example" for each in self._decodings.values())

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in vars(self).items() if k not in ("_signature", "_decodings")}
        return state | {"_scorers": {}}

    def __repr__(self) -> str:
        return f"<Predictor {str(self._path)!r}>"

    @functools.cached_property
    def _signature(self) -> Signature:
        with _LOADING:
            whole = _loaded(self._path, _stamp(self._path), *self._options).signature(self._key)
        names = [require(name, whole.outputs, "output") for name in self._select]
        signature = whole.select(*names) if names else whole
        if any(info.shape != () for info in signature.inputs.values()):
            for name, info in signature.outputs.items():
                if info.shape == ():
                    raise no_row_error(name, "is a scalar")
        return signature

    @functools.cached_property
    def _decodings(self) -> dict[str, StringInput | None]:
        signature = self._signature
        flow = Dataflow(signature._model.meta_graph.graph_def)
        return {
            name: describe_string_input(flow, info.tensors[0], signature._fetches())
            for name, info in signature.inputs.items()
            if info.dtype == "string" and info.kind == "dense"
        }

    def _score(self, batch: Any, skips: bool) -> Scored:
        key = tuple((field.name, field.type) for field in batch.schema)
        if key not in self._scorers:
            plan = Plan(self._signature, self._decodings, self._wishes, batch)
            for note in (
                () if any(plan.notes == p.notes for p, _ in self._scorers.values()) else plan.notes
            ):
                warnings.warn(note, TensorbindWarning, stacklevel=3)
            scorer = Scorer(self._signature, plan)
            scorer.has_warned = any(each.has_warned for _, each in self._scorers.values())
            self._scorers[key] = plan, scorer
        plan, scorer = self._scorers[key]
        step = scorer.fixed_rows or self._batch_size or self._rows_for(plan)
        parts: list[Part] = []
        rejects: list[Reject] = []
        for start in range(0, len(batch), step):
            found, failed = scorer.score(batch.slice(start, step), skips, start)
            parts += found
            rejects += failed
        return Scored(self._assembled(batch, plan.kept, parts), rejects)

    def _rows_for(self, plan: Plan) -> int:
        """Images and other large rows make large activations too, so few go at once."""
        kinds = [each.kind for each in self._decodings.values() if each]
        if any(isinstance(feed, ImageFeed) for feed in plan.feeds.values()) or any(
            "image" in k for k in kinds
        ):
            return 32
        shapes = [self._signature.inputs[name].shape or () for name in plan.feeds]
        numbers = sum(int(np.prod([size or 128 for size in shape[1:]])) for shape in shapes)
        return max(1, min(_MAX_ROWS, _BATCH_BYTES // (64 * max(1, numbers))))

    def _assembled(self, batch: Any, kept: Sequence[str], parts: Sequence[Part]) -> Any:
        rows = np.concatenate([rows for rows, _ in parts]) if parts else np.zeros(0, int)
        columns = {name: batch.column(name) for name in kept}
        if len(rows) < len(batch):
            columns = {name: column.take(rows) for name, column in columns.items()}
        for name, info in self._signature.outputs.items():
            cells = [outputs[name] for _, outputs in parts]
            label = name
            while label in columns:
                label += "_predicted"
            columns[label] = _joined(cells) if cells else _empty(info)
        return pa.RecordBatch.from_pydict(columns)


@functools.lru_cache(4)
def _loaded(path: Any, _stamp: object, tags: Any, threads: Any, libraries: Any) -> SavedModelBundle:
    return load(path, tags, threads=threads, op_libraries=libraries)


def _stamp(path: Any) -> object:
    """Changes when the model is saved again, so that a long-lived worker drops the old."""
    files = [path, *path.glob("saved_model.*"), *path.glob("variables/*.index")]
    return tuple((each.stat().st_ino, each.stat().st_mtime_ns) for each in files if each.exists())


def _as_batch(table: Any) -> Any:
    if type(table).__module__.startswith("pandas") and hasattr(table, "columns"):
        try:
            table = pa.Table.from_pandas(table.rename(columns=str), preserve_index=False)
        except (pa.ArrowException, ValueError) as error:
            raise InvalidTypeError(f"cannot read the data frame: {error!s:.300}") from None
    if isinstance(table, pa.Table):
        return pa.RecordBatch.from_arrays(
            [c.combine_chunks() for c in table.columns], schema=table.schema
        )
    if not isinstance(table, pa.RecordBatch):
        raise InvalidTypeError(
            f"expected an Arrow RecordBatch or Table, or a DataFrame, but got {quoted(table)}"
        )
    return table


def _joined(columns: Sequence[Any]) -> Any:
    """Text that is not UTF-8 in any part makes the whole column bytes."""
    kind = next((each.type for each in columns if "binary" in str(each.type)), columns[0].type)
    return columns[0] if len(columns) == 1 else pa.concat_arrays([c.cast(kind) for c in columns])


def _empty(info: Any) -> Any:
    rank = 2 if info.kind == "sparse" else len(info.shape or "x")
    return as_column("", np.zeros((0,) * rank, dtypes.to_numpy(dtypes.CODES[info.dtype])), 0)
