"""What the original model answers to a sequence of calls, and whether another answers the same."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorbind._base.messages import short_repr, short_reprs
from tensorbind._base.sparse_and_ragged import Ragged, Sparse
from tensorbind.errors import TensorbindError
from tensorbind.model import SavedModelBundle, engine_of
from tensorbind.tuning.verifying._comparing import (
    Call,
    Outputs,
    Roundings,
    changed_outputs,
    compare,
    is_inexact,
    parts,
)
from tensorbind.tuning.verifying._inner_rounding import inner_roundings
from tensorbind.tuning.verifying._nan_calls import NanCall, Run, compare_nans
from tensorbind.tuning.verifying._probing import Probe, Unverifiable

_MAX_REFUSED = 6
_WRITING_OPS = {"WriteFile", "Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints"}


@dataclasses.dataclass
class Recording:
    """The first of `calls` is the one to time. `nan_calls` come last, as a NaN may spoil state."""

    calls: list[Call]
    results: list[Outputs]
    random: dict[str, list[str]]  # outputs, by signature
    notes: list[str]
    nan_calls: Sequence[NanCall] = ()
    refused: Sequence[Call] = ()  # some calls that the original did not take
    roundings: Roundings = dataclasses.field(default_factory=dict)

    def first_calls(self) -> dict[str, dict[str, Any]]:
        """The inputs with which each signature was called first."""
        return dict(reversed(self.calls))


class Verdict(NamedTuple):
    difference: float  # the largest, as a share of its output's largest magnitude
    nan_differences: list[str]


def verify(recording: Recording, run: Run, tolerance: float) -> Verdict:
    """Raises unless `run`, which calls a freshly loaded model on any engine, answers the same."""
    calls, random, inner = recording.calls, recording.random, recording.roundings
    difference = compare(calls, recording.results, _replay(run, calls), random, tolerance, inner)
    return Verdict(difference, compare_nans(recording.nan_calls, run, random, tolerance, inner))


def runner(model: SavedModelBundle) -> Run:
    return lambda key, inputs: dict(model.signatures[key](inputs))


def _replay(run: Run, calls: Sequence[Call]) -> list[Outputs]:
    return [run(key, inputs) for key, inputs in calls]


def record(
    load: Callable[[], SavedModelBundle], keys: Sequence[str], given: Any
) -> tuple[Recording, SavedModelBundle]:
    """`given` is the user's inputs, or None. They must suit the first signature.

    The model that is returned is open, and has taken just the recorded calls.
    """
    with load() as model:
        if not keys:
            raise Unverifiable("it has no signatures, and saved functions are not optimized")
        _refuse_writers(model, keys)
        roundings = {key: inner_roundings(model.signatures[key]) for key in keys}
        probe = Probe(model, given)
        samples = [probe.first_call(key, is_main=key == keys[0]) for key in keys]
        fixed = {key: probe.other_sizes(key, inputs) for key, inputs in samples}
        for key, inputs in samples:  # now that every signature has had its effect on any state
            probe.attempt(key, inputs)
    calls, results = probe.calls, probe.results
    with contextlib.ExitStack() as on_error:
        try:
            if probe.error is not None:  # a call that failed may have changed the state
                with load() as model:
                    results = _replay(runner(model), calls)
            model = on_error.enter_context(load())
            again = _replay(runner(model), calls)
        except TensorbindError as error:
            raise Unverifiable(f"it fails on calls that it took before: {error}") from None
        random = _random_outputs(calls, results, again)
        notes = _notes_on_outputs(calls, results, random)
        on_error.pop_all()
    for key, axes in fixed.items():
        if axes:
            names = short_reprs(f"{name}[{axis}]" for name, axis in axes)
            notes.append(
                f"Verified at one size, as no other would run: {names} of {short_repr(key)}."
            )
    for key, outputs in roundings.items():
        if outputs:
            notes.append(
                "Computed in float16, and so compared to four of its roundings: "
                f"{short_reprs(outputs)} of {short_repr(key)}."
            )
    refused = probe.refused[:_MAX_REFUSED]
    return Recording(calls, results, random, notes, refused=refused, roundings=roundings), model


def _random_outputs(
    calls: Sequence[Call], results: Sequence[Outputs], again: Sequence[Outputs]
) -> dict[str, list[str]]:
    random: dict[str, list[str]] = {}
    for (key, _), first, second in zip(calls, results, again, strict=True):
        random[key] = sorted(changed_outputs(first, second).union(random.get(key, ())))
    return random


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
                notes.append(f"{what}: {short_reprs(names)} of {short_repr(key)}.")
    if not has_steady:
        raise Unverifiable("all its outputs are random, so they cannot be compared")
    if not has_telling:
        raise Unverifiable("its outputs are empty or NaN on the samples; give other sample inputs")
    return notes


def _is_blank(value: Any) -> bool:
    if isinstance(value, Sparse | Ragged):
        return _is_blank(value.values)
    return all(np.isnan(part).all() if is_inexact(part) else not part.size for part in parts(value))


def _refuse_writers(model: SavedModelBundle, keys: Sequence[str]) -> None:
    for key in keys:
        tensors = [name for info in model.signatures[key].outputs.values() for name in info.tensors]
        if ops := engine_of(model).stored.index.needed_by(tensors) & _WRITING_OPS:
            raise Unverifiable(
                f"signature {short_repr(key)} writes files ({min(ops)}), so it is not run for a "
                "trial; keep only other signatures"
            )
