"""Calls with a NaN in an input, which faster kernels may turn into a number."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tensorbind._base.messages import short_repr, short_reprs
from tensorbind._base.sparse_and_ragged import Ragged, Sparse
from tensorbind.errors import DataLossError, TensorbindError
from tensorbind.tuning._resizing import as_value, sizes_of
from tensorbind.tuning._samples import Described
from tensorbind.tuning.verifying._comparing import (
    Call,
    Outputs,
    Roundings,
    difference_of,
    is_inexact,
    is_too_far,
    parts,
    rounding_of,
)

# Calls a signature by its key. If the model refuses the inputs, it raises a TensorbindError.
Run = Callable[[str, dict[str, Any]], Outputs]

# Where the NaN goes, as a share of the way along each axis. None is everywhere. Whether a maximum
# keeps a NaN depends on its place in the window.
_PLACES = (0.0, 0.3, 0.5, 1.0, None)


class NanCall(NamedTuple):
    key: str
    samples: dict[str, Any]
    names: list[str]  # the input that gets the NaN, and any other names for its tensor
    dtype: str
    place: float | None
    is_guarded: bool  # whether the signature looks for NaNs itself
    outputs: Outputs | None = None  # the original's, or None if it raised


def record_nans(
    run: Run, signatures: Mapping[str, Described], calls: Sequence[Call], guarded: Collection[str]
) -> list[NanCall]:
    """What the original does with NaNs in each float input of each signature."""
    made: list[NanCall] = []
    for key, signature in signatures.items():
        own = [inputs for called, inputs in calls if called == key]
        # The last call repeats the first, and the one before it has other sizes.
        for samples in own[-2:] if key in guarded else own[:1]:
            made += _calls(key, signature, samples, key in guarded)
    return [call._replace(outputs=_outcome(run, call)) for call in made]


def _calls(
    key: str, signature: Described, samples: dict[str, Any], is_guarded: bool
) -> Iterator[NanCall]:
    infos = {name: signature.inputs[name] for name in samples}
    for name, info in infos.items():
        names = [each for each in infos if infos[each].tensors == info.tensors]
        if name == names[0] and info.dtype.startswith(("float", "bfloat", "complex")):
            value = as_value(samples[name], info)
            if all(sizes_of(value)):
                for place in _PLACES:
                    yield NanCall(
                        key, samples | {name: value}, names, info.dtype, place, is_guarded
                    )


def _outcome(run: Run, call: NanCall) -> Outputs | None:
    spoiled = _with_nan(call.samples[call.names[0]], call.dtype, call.place)
    try:
        return run(call.key, call.samples | dict.fromkeys(call.names, spoiled))
    except TensorbindError:
        return None


def _with_nan(value: Any, dtype: str, place: float | None) -> Any:
    if isinstance(value, Sparse):
        return Sparse(value.indices, _with_nan(value.values, dtype, place), value.dense_shape)
    if isinstance(value, Ragged):
        return Ragged(_with_nan(value.values, dtype, place), value.row_splits)
    array = np.array(value, getattr(ml_dtypes, dtype, dtype))
    if place is None or not array.size:
        array[...] = np.nan
    else:
        array[tuple(round(place * (size - 1)) for size in array.shape)] = np.nan
    return array


def compare_nans(
    calls: Sequence[NanCall],
    run: Run,
    random: Mapping[str, Sequence[str]],
    tolerance: float,
    inner: Roundings,
) -> list[str]:
    """A sentence for each output that answers otherwise. Raises if that is a guard's doing."""
    inputs: dict[tuple[str, str], dict[str, None]] = {}  # by signature and output
    lost = set()
    for call in calls:
        expected, found = call.outputs, _outcome(run, call)
        where = f"with a NaN in {short_repr(call.names[0])}, {short_repr(call.key)}"
        if expected is None or found is None:
            if expected is not found:
                does = "no longer raises" if expected is None else "now raises"
                raise DataLossError(f"{where} {does} an error")
            continue
        for name in (name for name in expected if name not in random[call.key]):
            difference = difference_of(expected[name], found[name])
            rounding = max(rounding_of(expected[name]), inner.get(call.key, {}).get(name, 0.0))
            if not is_too_far(difference, rounding, tolerance):
                continue
            if call.is_guarded:
                raise DataLossError(
                    f"{where}, which checks for NaN, gives another {short_repr(name)}"
                )
            inputs.setdefault((call.key, name), {})[call.names[0]] = None
            if _nan_count(found[name]) < _nan_count(expected[name]):
                lost.add((call.key, name))
    return [
        f"With a NaN in {short_reprs(names)}, output {short_repr(name)} of {short_repr(key)} "
        + ("has numbers where the original has NaN" if (key, name) in lost else "is not as before")
        + ". Check the inputs for NaN first."
        for (key, name), names in inputs.items()
    ]


def _nan_count(value: Any) -> int:
    return sum(int(np.isnan(part).sum()) for part in parts(value) if is_inexact(part))
