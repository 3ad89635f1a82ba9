"""Turning a batch's columns into a signature's inputs."""

import base64
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tensorbind._base.dtypes import Array
from tensorbind._base.messages import shape_text, short_repr
from tensorbind._base.shapes import fits
from tensorbind._base.sparse_and_ragged import Ragged, Sparse
from tensorbind.batch._columns._cells import (
    Cells,
    is_bytes,
    is_list,
    nested_shape,
    read_cells,
    size_of,
)
from tensorbind.batch._columns._example_columns import encode_columns
from tensorbind.batch._columns._folder_columns import is_from_folder
from tensorbind.batch._columns._images import Pixels
from tensorbind.batch._decimal_marks import mark_of
from tensorbind.batch._row_errors import BLANK, BadCells
from tensorbind.errors import InvalidTypeError
from tensorbind.formats.saved_model import Feature, TensorInfo


@dataclasses.dataclass(frozen=True)
class Source:
    """Columns whose cells are joined row by row, or else one value for every row."""

    columns: Sequence[str] = ()
    value: Any = None

    def cells(self, batch: Any, dtype: str, takes_lists: bool) -> Cells:
        if not self.columns:
            return read_cells(self._repeated(len(batch)), dtype, ".", takes_lists)
        mark, parts = mark_of(batch), []
        for name in self.columns:
            decimal = "." if mark == "." or is_from_folder(batch.field(name)) else mark
            try:
                parts.append(read_cells(batch.column(name), dtype, decimal, takes_lists))
                if len(self.columns) > 1:
                    _need_counts(parts[-1], 1, False)
            except BadCells as bad:
                raise BadCells(bad.reasons, name) from None
            except InvalidTypeError as error:
                raise BadCells(dict.fromkeys(range(len(batch)), str(error)), name) from None
        if len(parts) == 1:
            return parts[0]
        order = np.arange(len(batch) * len(parts)).reshape(len(parts), -1).T.ravel()
        join: Any = pa.concat_arrays if dtype == "string" else np.concatenate
        return Cells(join([p.values for p in parts]).take(order), parts[0].offsets * len(parts))

    def checked(self, cells: Cells, count: int | None, optional: bool) -> Cells:
        try:
            _need_counts(cells, count, optional)
        except BadCells as bad:
            raise BadCells(bad.reasons, self.columns[0] if self.columns else None) from None
        return cells

    def nesting(self, batch: Any, wanted: Sequence[int | None] | None) -> tuple[int, ...] | None:
        """The shape of cells that are lists of lists. Flat ones are folded to fit, but folding a
        matrix whose axes are in another order would scramble it."""
        if len(self.columns) > 1:
            return None
        found = nested_shape(batch[self.columns[0]] if self.columns else self._repeated(1))
        given, axes = ([size for size in shape or () if size != 1] for shape in (found, wanted))
        if len(given) == len(axes) > 1 and not fits(given, axes):
            raise _misshapen(wanted, found)
        return found

    def _repeated(self, rows: int) -> Any:
        cell = self.value.tolist() if hasattr(self.value, "tolist") else self.value
        try:
            return pa.array([cell] * rows)
        except (pa.ArrowException, OverflowError, UnicodeError):
            raise InvalidTypeError(
                f"expected a number, a text or a list to set, but got {short_repr(cell)}"
            ) from None


@dataclasses.dataclass(frozen=True)
class TensorFeed:
    """An input that takes its columns as they are: dense, sparse or ragged."""

    info: TensorInfo
    source: Source
    wants_base64: bool = False
    takes_blanks: bool = True

    def __call__(self, batch: Any) -> Any:
        info, rows = self.info, len(batch)
        inner = None if info.shape is None else info.shape[1:]
        count = size_of(inner)
        is_text = info.dtype == "string"
        if is_text and info.kind == "dense" and count == 1 and len(self.source.columns) == 1:
            return self._texts(batch.column(self.source.columns[0])).reshape(rows, *(inner or ()))
        cells = self.source.cells(batch, info.dtype, _takes_lists(info.dtype, count))
        values = cells.values.to_numpy(zero_copy_only=False) if is_text else cells.values
        if info.kind == "ragged":
            return Ragged(values, cells.offsets)
        if info.kind == "sparse":
            row = np.repeat(np.arange(rows), cells.counts)
            indices = np.stack([row, np.arange(len(row)) - cells.offsets[row]], 1)
            return Sparse(indices, values, [rows, count or cells.counts.max(initial=1)])
        self.source.checked(cells, count, False)
        # Rows of free size are rectangular only if they agree. If not, the batch is split.
        if count is None and (cells.counts != cells.counts[0]).any():
            raise InvalidTypeError("the rows differ in length")
        nesting = self.source.nesting(batch, inner) if len(values) > rows else None
        if count is None:
            inner = self._free_shape(batch, inner, nesting, len(values) // rows)
        return values.reshape(rows, *(inner or ()))

    def _free_shape(
        self,
        batch: Any,
        inner: tuple[int | None, ...] | None,
        nesting: tuple[int, ...] | None,
        count: int,
    ) -> tuple[int, ...]:
        """A row's shape, where the model leaves a size or the rank open."""
        if inner is None:
            if count == 1:
                columns = self.source.columns
                return (1,) * (_depth(batch[columns[0]].type) if columns else 0)
            return nesting or (count,)
        known = size_of([size for size in inner if size is not None]) or 1
        if count % known == 0 and (inner.count(None) == 1 or count == known):
            return tuple(size or count // known for size in inner)
        if nesting is None or len(nesting) > len(inner):
            raise _misshapen(inner, nesting or [count])
        return nesting + (1,) * (len(inner) - len(nesting))  # as a grey image's channel

    def _texts(self, column: Any) -> Array:
        cells = read_cells(column, "string")
        self.source.checked(cells, 1, self.takes_blanks)
        texts = np.full(len(column), b"", object)  # a blank cell is an empty text
        texts[cells.counts > 0] = cells.values.to_numpy(zero_copy_only=False)
        if self.wants_base64 and is_bytes(column.type):
            texts[:] = [base64.urlsafe_b64encode(each) for each in texts]
        return texts


@dataclasses.dataclass(frozen=True)
class ImageFeed:
    column: str
    pixels: Pixels

    def __call__(self, batch: Any) -> Any:
        files = batch.column(self.column).to_pylist()
        if blank := [row for row, file in enumerate(files) if file is None]:
            raise BadCells(dict.fromkeys(blank, BLANK), self.column)
        try:
            return self.pixels(files)
        except BadCells as bad:
            raise BadCells(bad.reasons, self.column) from None


@dataclasses.dataclass(frozen=True)
class ExampleFeed:
    info: TensorInfo
    features: Mapping[str, tuple[Feature, Source]]

    def __call__(self, batch: Any) -> Any:
        encoded = {}
        for name, (feature, source) in self.features.items():
            count = size_of(feature.shape)
            cells = source.cells(batch, feature.dtype, _takes_lists(feature.dtype, count))
            encoded[name] = feature.dtype, source.checked(cells, count, not feature.required)
            if count and count > 1:
                source.nesting(batch, feature.shape)
        records = encode_columns(encoded, len(batch))
        return records[:, None] if len(self.info.shape or ()) == 2 else records


@dataclasses.dataclass(frozen=True)
class RecordFeed:
    """Serialized tf.Examples with more features. Records that are joined merge, and of two
    features of one name the later counts."""

    defaults: ExampleFeed
    records: TensorFeed
    overrides: ExampleFeed

    def __call__(self, batch: Any) -> Any:
        records = self.records(batch)
        before, after = (x(batch).reshape(records.shape) for x in (self.defaults, self.overrides))
        return before + records + after


def _takes_lists(dtype: str, count: int | None) -> bool:
    """Whether "[1, 2]" is a list. It is a text where a text of any length would do."""
    return count != 1 and not (dtype == "string" and count is None)


def _depth(kind: Any) -> int:
    return 1 + _depth(kind.value_type) if is_list(kind) else 0


def _misshapen(
    wanted: Sequence[int | None] | None, found: Sequence[int] | None
) -> InvalidTypeError:
    return InvalidTypeError(
        f"expected values of shape {shape_text(wanted)}, but got {shape_text(found)}"
    )


def _need_counts(cells: Cells, count: int | None, optional: bool) -> None:
    counts = cells.counts
    is_wrong = np.where(counts == 0, not optional, count is not None and counts != count)
    if is_wrong.any():
        raise BadCells(
            {
                row: f"expected {count} value(s), but got {counts[row]}" if counts[row] else BLANK
                for row in np.flatnonzero(is_wrong).tolist()
            }
        )
