"""What the original model answers to a sequence of calls, and whether another answers the same."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from tensorbind._native.dtypes import Array
from tensorbind.core._values import Ragged, Sparse
from tensorbind.core._wording import listing, quoted
from tensorbind.errors import DataLossError, TensorbindError
from tensorbind.saved_model._bundle import SavedModelBundle
from tensorbind.saved_model._signature import Signature
from tensorbind.tuning._resizing import by_name, with_batch
from tensorbind.tuning._samples import sample_inputs

Call = tuple[str, dict[str, Any]]  # a signature's key, and its inputs
Outputs = dict[str, Any]

_OTHER_BATCHES = (3, 2)
_SMALLEST_SCALE = 1e-6
_JITTER = 1e-5  # sums that threads add up in any order differ a little, and are not random
_WRITING_OPS = {"WriteFile", "Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints"}


class Unverifiable(Exception):
    """There is nothing to compare a rewritten model with."""


@dataclasses.dataclass
class Recording:
    calls: list[Call]
    results: list[Outputs]
    random: dict[str, list[str]]  # outputs, by signature
    notes: list[str]


def record(load: Callable[[], SavedModelBundle], keys: Sequence[str], given: Any) -> Recording:
    """`given` is the user's inputs, or None. They must suit the first signature."""
    with load() as model:
        if not keys:
            raise Unverifiable("it has no signatures, and saved functions are not optimized")
        _refuse_writers(model, keys)
        probe = _Probe(model, given)
        samples = [probe.first_call(key, is_main=key == keys[0]) for key in keys]
        fixed = [key for key, inputs in samples if not probe.other_batch(key, inputs)]
        for key, inputs in samples:  # now that every signature has had its effect on any state
            probe.attempt(key, inputs)
    calls, results = probe.calls, probe.results
    try:
        if probe.error is not None:  # a call that failed may have changed the state
            with load() as model:
                results = replay(model, calls)
        with load() as model:
            again = replay(model, calls)
    except TensorbindError as error:
        raise Unverifiable(f"it fails on calls that it took before: {error}") from None
    random: dict[str, list[str]] = {key: [] for key in keys}
    for (key, _), first, second in zip(calls, results, again, strict=True):
        differing = {name for name in first if _difference(first[name], second[name])[0] > _JITTER}
        random[key] = sorted({*random[key], *differing})
    notes = _notes_on_outputs(calls, results, random)
    if fixed:
        notes.append(f"Verified at one batch size, as no other would run: {listing(fixed)}.")
    return Recording(calls, results, random, notes)


def _notes_on_outputs(
    calls: Sequence[Call], results: Sequence[Outputs], random: Mapping[str, Sequence[str]]
) -> list[str]:
    """Name the outputs that say nothing of a rewritten model. Raises if they all are such."""
    notes, has_steady, has_telling = [], False, False
    for key, unsteady in random.items():
        own = [each for (called, _), each in zip(calls, results, strict=True) if called == key]
        steady = [name for name in own[0] if name not in unsteady]
        blank = [name for name in steady if all(_is_blank(each[name]) for each in own)]
        has_steady |= bool(steady)
        has_telling |= steady != blank
        for what, names in (
            ("Random in the original, and so not compared", unsteady),
            ("Empty or NaN on the samples, and so hardly checked", blank),
        ):
            if names:
                notes.append(f"{what}: {listing(names)} of {quoted(key)}.")
    if not has_steady:
        raise Unverifiable("all its outputs are random, so they cannot be compared")
    if not has_telling:
        raise Unverifiable("its outputs are empty or NaN on the samples; give other sample inputs")
    return notes


def _is_blank(value: Any) -> bool:
    if isinstance(value, Sparse | Ragged):
        return _is_blank(value.values)
    return all(
        np.isnan(part).all() if _is_inexact(part) else not part.size for part in _parts(value)
    )


def _is_inexact(array: Array) -> bool:
    return array.dtype.kind in "fc" or "float" in array.dtype.name


def _refuse_writers(model: SavedModelBundle, keys: Sequence[str]) -> None:
    for key in keys:
        tensors = [name for info in model.signatures[key].outputs.values() for name in info.tensors]
        if ops := model._model.graph.usage.needed_by(tensors) & _WRITING_OPS:
            raise Unverifiable(
                f"signature {quoted(key)} writes files ({min(ops)}), so it is not run for a "
                "trial; keep only other signatures"
            )


class _Probe:
    """Finds calls that the original accepts."""

    def __init__(self, model: SavedModelBundle, given: Any) -> None:
        self._model, self._given = model, given
        self._made_up: set[str] = set()
        self.calls: list[Call] = []
        self.results: list[Outputs] = []
        self.error: TensorbindError | None = None

    def attempt(self, key: str, inputs: dict[str, Any]) -> bool:
        try:
            self.results.append(dict(self._model.signatures[key](inputs)))
        except TensorbindError as error:
            self.error = error
            return False
        self.calls.append((key, inputs))
        return True

    def first_call(self, key: str, is_main: bool) -> Call:
        signature = self._model.signatures[key]
        if self._given is not None and is_main:
            self._given = by_name(self._given, signature)
            if not self.attempt(key, self._completed(signature, self._given)):
                assert self.error is not None
                raise self.error
            return self.calls[-1]
        shared = {name: v for name, v in (self._given or {}).items() if name in signature.inputs}
        if shared and self.attempt(key, self._completed(signature, shared)):
            return self.calls[-1]
        self._made_up.add(key)
        if any(self.attempt(key, inputs) for inputs in self._samples(signature, (1, 2), seed=0)):
            return self.calls[-1]
        raise Unverifiable(
            f"signature {quoted(key)} does not run on made-up inputs ({self.error!s:.300}); "
            "give sample inputs, or keep only other signatures"
        )

    def other_batch(self, key: str, inputs: dict[str, Any]) -> bool:
        """Make a second call, and return whether it had another batch size."""
        signature = self._model.signatures[key]
        resized = [with_batch(inputs, signature, size) for size in _OTHER_BATCHES]
        choices = [each for each in resized if each is not None and not _same_shapes(each, inputs)]
        # New values say more than repeated ones, whether or not the size can change.
        if key in self._made_up:
            fresh = self._samples(signature, _OTHER_BATCHES[:1], seed=1)
            if any(self.attempt(key, each) for each in fresh):
                return bool(choices)
        return any(self.attempt(key, each) for each in choices)

    def _completed(self, signature: Signature, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given inputs, and made-up values for any others that are needed."""
        known = [name for name in given if name in signature.inputs]
        missing = signature._unfed(known, signature._fetches())
        if not missing:
            return dict(given)
        rows = next((shape[0] for value in given.values() if (shape := _shape(value))), 1)
        made = next(self._samples(signature, (rows or 1,), seed=0), {})
        return {name: made[name] for name in missing if name in made} | dict(given)

    def _samples(
        self, signature: Signature, sizes: Sequence[int], seed: int
    ) -> Iterator[dict[str, Any]]:
        for size in sizes:
            try:
                yield sample_inputs(signature, self._model.meta_graph_def.graph_def, size, seed)
            except TensorbindError as error:
                self.error = error


def _shape(value: Any) -> tuple[int | None, ...]:
    return (len(value),) if isinstance(value, list) else tuple(getattr(value, "shape", ()))


def _same_shapes(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return all(_shape(first[name])[:1] == _shape(second[name])[:1] for name in first)


def replay(model: SavedModelBundle, calls: Sequence[Call]) -> list[Outputs]:
    return [dict(model.signatures[key](inputs)) for key, inputs in calls]


def compare(
    calls: Sequence[Call],
    expected: Sequence[Outputs],
    found: Sequence[Outputs],
    random: Mapping[str, Sequence[str]],
    tolerance: float,
) -> float:
    """The largest difference, as a share of its output's largest magnitude."""
    largest = 0.0
    for (key, _), before, after in zip(calls, expected, found, strict=True):
        if list(before) != list(after):
            raise DataLossError(f"signature {quoted(key)} has other outputs: {listing(after)}")
        for name in (name for name in before if name not in random[key]):
            difference, rounding = _difference(before[name], after[name])
            if difference > (tolerance and max(tolerance, rounding)):
                amount = f" by {difference:.1e}" if difference < math.inf else ""
                raise DataLossError(f"output {quoted(name)} of {quoted(key)} differs{amount}")
            largest = max(largest, difference)
    return largest


def _difference(expected: Any, found: Any) -> tuple[float, float]:
    """How far apart two values are, and how far a few roundings in their dtype may take them."""
    before, after = _parts(expected), _parts(found)
    if [(a.dtype, a.shape) for a in before] != [(b.dtype, b.shape) for b in after]:
        return math.inf, 0.0
    difference = rounding = 0.0
    for a, b in zip(before, after, strict=True):
        if not _is_inexact(a):
            if not np.array_equal(a, b):
                return math.inf, 0.0
            continue
        rounding = 4 * float(ml_dtypes.finfo(a.dtype).eps)  # type: ignore[no-untyped-call]
        wide = np.complex128 if a.dtype.kind == "c" else np.float64
        a, b = a.astype(wide), b.astype(wide)
        finite = np.isfinite(a) & np.isfinite(b)
        if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            return math.inf, 0.0
        scale = np.abs(a[finite]).max(initial=_SMALLEST_SCALE)
        difference = max(difference, float(np.abs(a[finite] - b[finite]).max(initial=0) / scale))
    return difference, rounding


def _parts(value: Any) -> list[Array]:
    if isinstance(value, Sparse):
        return [value.indices, value.values, value.dense_shape]
    if isinstance(value, Ragged):
        return [*_parts(value.values), value.row_splits]
    if isinstance(value, list | tuple):
        return [part for each in value for part in _parts(each)]
    return [np.asarray(value)]
