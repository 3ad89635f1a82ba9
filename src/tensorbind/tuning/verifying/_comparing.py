"""How far apart two answers are, whatever computed them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from tensorbind._base.dtypes import Array
from tensorbind._base.messages import short_repr, short_reprs
from tensorbind._base.sparse_and_ragged import Ragged, Sparse
from tensorbind.errors import DataLossError

Call = tuple[str, dict[str, Any]]  # a signature's key, and its inputs
Outputs = dict[str, Any]
# How far rounding inside a model may take an output, by signature and output.
Roundings = Mapping[str, Mapping[str, float]]

ROUNDINGS = 4  # so many pass, whatever the tolerance, unless that is 0
_SMALLEST_SCALE = 1e-6
_JITTER = 1e-5  # sums that threads add up in any order differ a little from call to call


def compare(
    calls: Sequence[Call],
    expected: Sequence[Outputs],
    found: Sequence[Outputs],
    random: Mapping[str, Sequence[str]],
    tolerance: float,
    inner: Roundings | None = None,
) -> float:
    """The largest difference, as a share of its output's largest magnitude."""
    largest = 0.0
    for (key, _), before, after in zip(calls, expected, found, strict=True):
        if list(before) != list(after):
            raise DataLossError(
                f"signature {short_repr(key)} has other outputs: {short_reprs(after)}"
            )
        for name in (name for name in before if name not in random[key]):
            difference = difference_of(before[name], after[name])
            rounding = max(rounding_of(before[name]), (inner or {}).get(key, {}).get(name, 0.0))
            if is_too_far(difference, rounding, tolerance):
                amount = f" by {difference:.1e}" if difference < math.inf else ""
                raise DataLossError(
                    f"output {short_repr(name)} of {short_repr(key)} differs{amount}"
                )
            largest = max(largest, difference)
    return largest


def is_too_far(difference: float, rounding: float, tolerance: float) -> bool:
    return difference > (tolerance and max(tolerance, rounding))


def difference_of(expected: Any, found: Any) -> float:
    """How far apart two values are, as a share of the first one's largest magnitude."""
    before, after = parts(expected), parts(found)
    if [(a.dtype, a.shape) for a in before] != [(b.dtype, b.shape) for b in after]:
        return math.inf
    difference = 0.0
    for a, b in zip(before, after, strict=True):
        if not is_inexact(a):
            if not np.array_equal(a, b):
                return math.inf
            continue
        wide = np.complex128 if a.dtype.kind == "c" else np.float64
        a, b = a.astype(wide), b.astype(wide)
        finite = np.isfinite(a) & np.isfinite(b)
        if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            return math.inf
        scale = np.abs(a[finite]).max(initial=_SMALLEST_SCALE)
        difference = max(difference, float(np.abs(a[finite] - b[finite]).max(initial=0) / scale))
    return difference


def rounding_of(value: Any) -> float:
    """How far a few roundings in its dtype may take a value."""
    steps = (ml_dtypes.finfo(part.dtype).eps for part in parts(value) if is_inexact(part))  # type: ignore[no-untyped-call]
    return ROUNDINGS * float(max(steps, default=0))


def changed_outputs(first: Mapping[str, Any], again: Mapping[str, Any]) -> set[str]:
    """The names of those that one model answered otherwise when a call was repeated."""
    return {name for name in first if difference_of(first[name], again[name]) > _JITTER}


def parts(value: Any) -> list[Array]:
    if isinstance(value, Sparse):
        return [value.indices, value.values, value.dense_shape]
    if isinstance(value, Ragged):
        return [*parts(value.values), value.row_splits]
    if isinstance(value, list | tuple):
        return [part for each in value for part in parts(each)]
    return [np.asarray(value)]


def is_inexact(array: Array) -> bool:
    return array.dtype.kind in "fc" or "float" in array.dtype.name
