"""A signature's inputs by name, and the same inputs at another batch size."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorbind._native.dtypes import Array
from tensorbind.core._values import Ragged, Sparse
from tensorbind.saved_model._signature import Signature
from tensorbind.tuning._samples import Described, check_size, is_lone_image


def by_name(inputs: Any, signature: Signature) -> dict[str, Any]:
    """Inputs as the signature is called with them: a mapping, or one bare value."""
    if isinstance(inputs, Mapping):
        return dict(inputs)
    return {(signature._only_input or signature._bare_input())[0]: inputs}


def with_batch(inputs: Mapping[str, Any], signature: Described, size: int) -> dict[str, Any] | None:
    """The inputs with their rows repeated or cut to `size`, or None if none has a free batch."""
    batched = _batched(inputs, signature)
    if not batched:
        return None
    return {**inputs, **{name: _resized(value, size) for name, value in batched.items()}}


def batch_size(inputs: Mapping[str, Any], signature: Described) -> int | None:
    """How many rows the inputs have, or None if none has a free batch."""
    return max(map(_row_count, _batched(inputs, signature).values()), default=None)


def _batched(inputs: Mapping[str, Any], signature: Described) -> dict[str, Any]:
    """The values that have rows, and whose inputs take any number of them."""
    found = {}
    for name, value in inputs.items():
        info = signature.inputs.get(name)
        if info is None or info.kind == "composite" or is_lone_image(info):
            continue
        if info.shape is not None and info.shape[:1] != (None,):
            continue
        if isinstance(value, Mapping):  # one tf.Example
            value = [value]
        elif not isinstance(value, list | tuple | Sparse | Ragged):
            value = np.asarray(value)
        if _row_count(value):
            found[name] = value
    return found


def _row_count(value: Any) -> int:
    if isinstance(value, list | tuple):
        return len(value)
    return int(value.shape[0]) if value.shape else 0


def _resized(value: Any, size: int) -> Any:
    check_size((size,))
    return _rows(value, np.arange(size) % _row_count(value))


def _rows(value: Any, rows: Array) -> Any:
    if isinstance(value, list | tuple):
        return [value[row] for row in rows]
    if isinstance(value, Sparse):
        order = np.argsort(value.indices[:, 0], kind="stable")
        splits = np.searchsorted(value.indices[order, 0], np.arange(value.shape[0] + 1))
        entries = _rows(Ragged(order, splits), rows)
        indices = value.indices[entries.values]
        indices[:, 0] = np.repeat(np.arange(len(rows)), np.diff(entries.row_splits))
        return Sparse(indices, value.values[entries.values], (len(rows), *value.shape[1:]))
    if isinstance(value, Ragged):
        starts, lengths = value.row_splits[rows], np.diff(value.row_splits)[rows]
        splits = np.concatenate([[0], np.cumsum(lengths)]).astype(value.row_splits.dtype)
        items = np.repeat(starts - splits[:-1], lengths) + np.arange(splits[-1])
        return Ragged(_rows(value.values, items), splits)
    check_size((len(rows), *value.shape[1:]))
    return value[rows]
