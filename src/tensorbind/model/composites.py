"""Sparse and ragged values to and from the plain tensors that carry them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorbind._base import dtypes
from tensorbind._base.messages import shape_text
from tensorbind._base.shapes import fits
from tensorbind._base.sparse_and_ragged import Ragged, Sparse, unchecked
from tensorbind.errors import InvalidArgumentError, InvalidTypeError
from tensorbind.formats.saved_model import TensorInfo


def split(value: Any, info: TensorInfo, count: int, label: str) -> list[Any]:
    """The `count` components of a value, in the order of `TensorInfo.tensors`."""
    if info.kind == "dense":
        if not isinstance(value, Sparse | Ragged):
            return [value]
        remedy = "pass an array"
    elif info.kind == "sparse":
        if isinstance(value, Sparse):
            _check_shape(value.shape, info, label)
            return [value.indices, value.values, value.dense_shape]
        remedy = "pass tensorbind.Sparse(indices, values, dense_shape)"
    elif info.kind == "ragged":
        if isinstance(value, list | tuple | np.ndarray):
            try:
                value = Ragged.from_rows(value, count - 1)  # type: ignore[arg-type]
            except InvalidArgumentError as error:
                raise type(error)(f"{label} is {info}: {error}") from None
        parts, flat = [], value
        while isinstance(flat, Ragged):
            parts.append(flat.row_splits)
            flat = flat.values
        if len(parts) == count - 1:
            if isinstance(flat, np.ndarray) and flat.shape == (0,) and info.shape:
                # Rows that are all empty do not show the shape of their items.
                flat = flat.reshape(0, *(size or 0 for size in info.shape[count:]))
                value = join(info, [flat, *parts])
            _check_shape(value.shape, info, label)
            return [flat, *parts]
        remedy = (
            f"pass nested lists, or a tensorbind.Ragged with {count - 1} level(s) of row_splits"
        )
    else:
        if isinstance(value, list | tuple) and len(value) == count:
            return list(value)
        remedy = f"pass a tuple of its {count} component arrays"
    raise InvalidTypeError(f"{label} expects {info}, but got {type(value).__name__}; {remedy}")


def join(info: TensorInfo, parts: Sequence[dtypes.Array]) -> Any:
    """The inverse of `split`. What a model returns is passed on unchecked."""
    if info.kind == "dense":
        return parts[0]
    if info.kind == "sparse":
        return unchecked(Sparse, indices=parts[0], values=parts[1], dense_shape=parts[2])
    if info.kind == "ragged":
        value: Any = parts[0]
        for row_splits in reversed(parts[1:]):
            value = unchecked(Ragged, values=value, row_splits=row_splits)
        return value
    return tuple(parts)


def _check_shape(shape: Sequence[int | None], info: TensorInfo, label: str) -> None:
    # A dimension that is given as ragged may be declared with a size.
    pairs = zip(shape, info.shape or shape, strict=False)
    given = [wanted if size is None else size for size, wanted in pairs]
    if info.shape is not None and not (len(shape) == len(given) and fits(given, info.shape)):
        raise InvalidArgumentError(f"{label} expects {info}, but got shape {shape_text(shape)}")
