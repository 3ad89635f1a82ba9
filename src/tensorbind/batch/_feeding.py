"""Turning a batch's columns into a signature's inputs."""

import base64
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tensorbind._native.dtypes import Array
from tensorbind.batch._cells import Cells, is_bytes, read_cells
from tensorbind.batch._example_columns import encode_columns
from tensorbind.batch._images import Pixels
from tensorbind.batch._row_errors import BadCells
from tensorbind.core._values import Ragged, Sparse
from tensorbind.core._wording import quoted
from tensorbind.errors import InvalidTypeError
from tensorbind.saved_model._specs import TensorInfo
from tensorbind.saved_model._string_inputs import Feature


@dataclasses.dataclass(frozen=True)
class Source:
    """Columns whose cells are joined row by row, or else one value for every row."""

    columns: Sequence[str] = ()
    value: Any = None

    def cells(self, batch: Any, dtype: str, takes_lists: bool) -> Cells:
        if not self.columns:
            cell = self.value.tolist() if hasattr(self.value, "tolist") else self.value
            return read_cells(pa.array([cell] * len(batch)), dtype, ".", takes_lists)
        decimal = (batch.schema.metadata or {}).get(b"decimal", b".").decode()
        parts = []
        for name in self.columns:
            try:
                parts.append(read_cells(batch.column(name), dtype, decimal, takes_lists))
                if len(self.columns) > 1:
                    _need_counts(parts[-1], 1, False)
            except BadCells as bad:
                raise BadCells(bad.reasons, name) from None
            except InvalidTypeError as error:
                raise InvalidTypeError(f"column {quoted(name)}: {error}") from None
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


@dataclasses.dataclass(frozen=True)
class TensorFeed:
    """An input that takes its columns as they are: dense, sparse or ragged."""

    info: TensorInfo
    source: Source
    wants_base64: bool = False

    def __call__(self, batch: Any) -> Any:
        info, rows = self.info, len(batch)
        inner = None if info.shape is None else info.shape[1:]
        count = None if inner is None or None in inner else math.prod(inner)  # type: ignore[arg-type]
        is_text = info.dtype == "string"
        if is_text and info.kind == "dense" and count == 1 and len(self.source.columns) == 1:
            return self._texts(batch.column(self.source.columns[0])).reshape(rows, *(inner or ()))
        cells = self.source.cells(batch, info.dtype, count != 1 and not (is_text and count is None))
        values = cells.values.to_numpy(zero_copy_only=False) if is_text else cells.values
        if info.kind == "ragged":
            return Ragged(values, cells.offsets)
        if info.kind == "sparse":
            row = np.repeat(np.arange(rows), cells.counts)
            indices = np.stack([row, np.arange(len(row)) - cells.offsets[row]], 1)
            return Sparse(indices, values, [rows, count or cells.counts.max(initial=1)])
        if count is not None:
            self.source.checked(cells, count, False)
            return values.reshape(rows, *(inner or ()))
        # Rows of free size are rectangular only if they agree. If not, the batch is split.
        self.source.checked(cells, None, False)
        if len(set(cells.counts.tolist())) > 1:
            raise InvalidTypeError("the rows differ in length")
        return values.reshape(rows, *self._free_shape(batch, inner, int(cells.counts[0])))

    def _free_shape(
        self, batch: Any, inner: Sequence[int | None] | None, count: int
    ) -> Sequence[int]:
        if inner is not None and list(inner).count(None) == 1:
            return [size or -1 for size in inner]
        if len(self.source.columns) != 1:
            return [count]
        first = batch.column(self.source.columns[0])[0].as_py()
        return np.shape(first) or (
            [] if count == 1 and not inner else [1] * (len(inner or "x") - 1) + [count]
        )

    def _texts(self, column: Any) -> Array:
        cells = read_cells(column, "string")
        self.source.checked(cells, 1, True)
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
        try:
            return self.pixels(batch.column(self.column).to_pylist())
        except BadCells as bad:
            raise BadCells(bad.reasons, self.column) from None


@dataclasses.dataclass(frozen=True)
class ExampleFeed:
    info: TensorInfo
    features: Mapping[str, tuple[Feature, Source]]

    def __call__(self, batch: Any) -> Any:
        encoded = {}
        for name, (feature, source) in self.features.items():
            count = None if None in feature.shape else math.prod(feature.shape)  # type: ignore[arg-type]
            takes_lists = count != 1 and not (feature.dtype == "string" and count is None)
            cells = source.cells(batch, feature.dtype, takes_lists)
            encoded[name] = feature.dtype, source.checked(cells, count, not feature.required)
        records = encode_columns(encoded, len(batch))
        return records[:, None] if len(self.info.shape or ()) == 2 else records


def _need_counts(cells: Cells, count: int | None, optional: bool) -> None:
    counts = cells.counts
    is_wrong = np.where(counts == 0, not optional, count is not None and counts != count)
    if is_wrong.any():
        raise BadCells(
            {
                row: f"expected {count} value(s), but got {counts[row]}"
                if counts[row]
                else "it is blank, but the model needs a value"
                for row in np.flatnonzero(is_wrong).tolist()
            }
        )
