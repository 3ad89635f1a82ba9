"""The columns that a model's outputs become: the outputs themselves, or their best classes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorbind._base import dtypes
from tensorbind._base.dtypes import Array
from tensorbind._base.messages import counted, shape_text, short_repr, short_reprs
from tensorbind.batch._columns import as_column, cell_shape, common_shape, no_row_error, size_of
from tensorbind.batch._label_files import Labels
from tensorbind.errors import InvalidArgumentError
from tensorbind.model import Signature

Shape = tuple[int | None, ...] | None

_MAX_UNCHECKED_TOP = 1000
_SELECT = "choose the output with --select (select=)"


class Answers:
    """With labels or `top`, an output with a score for each class is replaced by its best classes.
    If the model has no such output, one of class numbers gets their names beside it."""

    def __init__(self, signature: Signature, labels: Labels | None, top: int | None) -> None:
        self._signature, self._labels, self._top = signature, labels, top
        self._shapes = {name: cell_shape(signature, name) for name in signature.outputs}
        # A file that is numbered from 1 starts with the first score.
        self._first = 1 if labels and min(labels) == 1 else 0
        self._count = max(labels) + 1 - self._first if labels else None
        scored, self._numbered = self._chosen() if labels or top else ([], [])
        self._ranked = {name: self._places(name) for name in scored}
        self._names: Any = None

    @property
    def shapes(self) -> list[tuple[bool, Shape]]:
        """For each column, whether it is dense, and the declared shape of its cells."""
        found: list[tuple[bool, Shape]] = []
        for name, info in self._signature.outputs.items():
            shape = self._shapes[name]
            if name in self._ranked:
                found += [(True, ())] * (2 * self._ranked[name])
                continue
            found.append((info.kind == "dense", shape))
            if name in self._numbered:
                found.append((True, () if size_of(shape) == 1 else shape))
        return found

    def columns(self, parts: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Any]]:
        """The names and columns, from the outputs of each call of the model."""
        for name in self._signature.outputs:
            cells = [outputs[name] for outputs in parts]
            column = _joined(name, cells) if cells else self._empty(name)
            if name not in self._ranked:
                yield name, column
            if name in self._numbered:
                single = _values(column) if size_of(self._shapes[name]) == 1 else column
                yield f"{self._prefix(name)}label", self._named(name, single)
            if name in self._ranked:
                for place, (classes, scores) in enumerate(self._best(name, column), 1):
                    suffix = f"_{place}" if (self._top or 1) > 1 else ""
                    yield f"{self._prefix(name)}label{suffix}", classes
                    yield f"{self._prefix(name)}score{suffix}", scores

    def _chosen(self) -> tuple[list[str], list[str]]:
        """The outputs of scores, or else those of class numbers."""
        types = {k: v.dtype for k, v in self._signature.outputs.items() if v.kind == "dense"}
        floats = [name for name in types if "float" in types[name]]
        whole = [name for name in types if "int" in types[name] or types[name] == "bool"]
        quantized = [name for name in whole if types[name].endswith("int8")]
        sizes = {name: size_of(shape) for name, shape in self._shapes.items()}
        vectors = [name for name in types if sum(x != 1 for x in self._shapes[name] or ()) <= 1]
        for names in (floats, quantized):
            wide = [name for name in names if name in vectors and (sizes[name] or 0) > 1]
            if fitting := [name for name in wide if self._count in (None, sizes[name])]:
                return fitting, []
        if undeclared := [name for name in floats if name in vectors and sizes[name] is None]:
            return undeclared, []
        # Class numbers may come with their own scores, but with no other vector: that would be
        # the scores of all classes, in a number that the labels do not have.
        others = [name for name in floats if sizes[name] != 1]
        others += [name for name in quantized if name in vectors and (sizes[name] or 0) > 1]
        numbers = [name for name in whole if name not in others]
        shapes = [self._shapes[name] for name in numbers]
        if self._labels and numbers and all(self._shapes[name] in shapes for name in others):
            if (self._top or 1) > 1:
                raise InvalidArgumentError(
                    f"--top (top=) needs a score for each class, but {short_reprs(numbers)} holds "
                    "class numbers; leave --top out"
                )
            return [], numbers
        singles = [name for name in floats if sizes[name] == 1]
        if len(singles) == 1 and self._count in (None, 1, 2):
            return singles, []
        lone = [name for name in others if name in vectors] or singles
        if len(lone) == 1:
            raise self._mismatch(lone[0], sizes[lone[0]] or 0)
        outputs = [f"{name} {shape_text(shape)}" for name, shape in self._shapes.items()]
        classes = f"of the {self._count} labels" if self._count else "class"
        raise InvalidArgumentError(
            f"expected one output with a score for each {classes}, but a row's outputs are "
            f"{short_reprs(outputs)}; {_SELECT}, or leave out --labels and --top"
        )

    def _places(self, name: str) -> int:
        """How many classes are written. It cannot wait for the first scores."""
        top, size = self._top or 1, size_of(self._shapes[name])
        count = self._count or (size and max(size, 2))
        if not count and top > _MAX_UNCHECKED_TOP:
            raise InvalidArgumentError(
                f"output {short_repr(name)} does not declare its size, so without --labels, "
                f"--top (top=) is at most {_MAX_UNCHECKED_TOP:,}"
            )
        return min(top, count or top)

    def _prefix(self, name: str) -> str:
        chosen = [*self._ranked, *self._numbered]
        others = [each for each in self._shapes if each not in self._ranked]
        clashes = any(each.rstrip("0123456789_") in ("label", "score") for each in others)
        return f"{name}_" if len(chosen) > 1 or clashes else ""

    def _best(self, name: str, column: Any) -> Iterator[tuple[Any, Any]]:
        """Of equal scores the lower class comes first. NaN comes last, and has no class."""
        scores, places = self._scores(name, column), self._ranked[name]
        is_float = scores.dtype.kind == "f"
        if places == 1 and not (is_float and np.isnan(scores).any()):
            order = scores.argmax(1)[:, None]
        else:
            order = np.argsort(-scores if is_float else ~scores, 1, "stable")[:, :places]
        for classes in order.T:
            best = scores[np.arange(len(scores)), classes]
            numbers = pa.array(classes, pa.int64(), mask=best != best)
            yield self._class_names().take(numbers) if self._labels else numbers, pa.array(best)
        for _ in range(order.shape[1], places):
            kind = pa.from_numpy_dtype(scores.dtype)
            yield pa.nulls(len(scores), pa.int64()), pa.nulls(len(scores), kind)

    def _scores(self, name: str, column: Any) -> Array:
        """A row of scores for each row. A single score is the probability of the second class."""
        values: Array = _values(column).to_numpy(zero_copy_only=False)
        if not len(column):
            return values.reshape(0, self._ranked[name])
        shape = common_shape(column)
        if shape is None or sum(size > 1 for size in shape) > 1:
            raise InvalidArgumentError(
                f"expected one score for each class, but output {short_repr(name)} is a matrix, or "
                f"varies in size; {_SELECT}, or leave out --labels and --top"
            )
        scores = values.reshape(len(column), -1)
        if scores.shape[1] == 1 and self._count in (None, 2):
            if (outside := values[(values < 0) | (values > 1)]).size:
                raise InvalidArgumentError(
                    f"output {short_repr(name)} is a single score, which is taken for the "
                    f"probability of the second class, but it gave {outside[0]:g}; leave out "
                    "--labels and --top"
                )
            return np.hstack([1 - scores, scores])
        if self._count not in (None, scores.shape[1]):
            raise self._mismatch(name, scores.shape[1])
        return scores

    def _class_names(self) -> Any:
        """A class that the file skips is called by its number."""
        if self._names is None:
            numbers = range(self._first, self._first + (self._count or 0))
            self._names = pa.array([(self._labels or {}).get(each, str(each)) for each in numbers])
        return self._names

    def _named(self, name: str, column: Any) -> Any:
        """A negative number is how models say "none", so it has no name."""
        if pa.types.is_list(column.type):
            lengths = pc.list_value_length(column).to_numpy()
            offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
            return pa.ListArray.from_arrays(offsets, self._named(name, column.flatten()))
        labels, coded = self._labels or {}, column.dictionary_encode()
        numbers = coded.dictionary.to_pylist()
        if unknown := [int(each) for each in numbers if each >= 0 and each not in labels]:
            raise InvalidArgumentError(
                f"output {short_repr(name)} gave class {unknown[0]}, which the labels do not have: "
                f"they are numbered from {min(labels)} to {max(labels)}; number them as the model "
                f"does or, if that output is not the class, {_SELECT}"
            )
        return pa.array([labels.get(each) for each in numbers], pa.string()).take(coded.indices)

    def _mismatch(self, name: str, size: int) -> InvalidArgumentError:
        labels, count = self._labels or {}, self._count or 0
        if size == 1:
            remedy = "a single score takes two labels: the class at 0, and then the class at 1"
        elif size == count + 1:
            line = "'0 background'" if self._first else "'background'"
            remedy = f"if its first class is a background, add {line} as the first label"
        elif size == count - 1:
            remedy = f"if the first, {short_repr(labels[min(labels)])}, is a background or a "
            remedy += "heading, remove it"
        else:
            remedy = "give the labels that this model was trained with"
        given = counted(len(labels), "label")
        if len(labels) != count:
            given += f", numbered from {min(labels)} to {max(labels)}"
        return InvalidArgumentError(
            f"output {short_repr(name)} has {counted(size, 'score')} for each row, but got "
            f"{given}; {remedy}"
        )

    def _empty(self, name: str) -> Any:
        info = self._signature.outputs[name]
        rank = 1 if info.kind == "sparse" else len(self._shapes[name] or ())
        dtype = dtypes.to_numpy(dtypes.CODES[info.dtype])
        return as_column(name, np.zeros((0,) * (rank + 1), dtype), 0)


def _values(column: Any) -> Any:
    return _values(column.flatten()) if pa.types.is_list(column.type) else column


def _joined(name: str, columns: Sequence[Any]) -> Any:
    """Text that is not UTF-8 in any part makes the whole column bytes."""
    if len(columns) == 1:
        return columns[0]
    kind = next((each.type for each in columns if "binary" in str(each.type)), columns[0].type)
    try:
        return pa.concat_arrays([each.cast(kind) for each in columns])
    except pa.ArrowException:
        raise no_row_error(name, "changes its rank from call to call") from None
