"""Running two models on the same samples."""

import contextlib
import re
import statistics
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tensorbind._base.arguments import number, one_or_many
from tensorbind._base.files import PathLike
from tensorbind._base.messages import short_reprs, unknown_name
from tensorbind.errors import ClosedError, InvalidArgumentError, TensorbindError
from tensorbind.formats.saved_model import SignatureSpec
from tensorbind.formats.tflite import FLOAT_SUFFIX
from tensorbind.loading import load
from tensorbind.model import SavedModelBundle, Signature, engine_of, missing_inputs
from tensorbind.tuning._resizing import by_name
from tensorbind.tuning._samples import sample_inputs
from tensorbind.tuning.compare._differences import Tally
from tensorbind.tuning.compare._pairing import narrowed, paired
from tensorbind.tuning.compare._report import CompareReport, OutputDifference
from tensorbind.tuning.verifying import changed_outputs, inner_roundings

Values = Mapping[str, Any]

TOLERANCE = 1e-4
SECONDS = 1.0
_MAX_SECONDS = 3600
_MADE_UP_BATCHES = (1, 8)
_REPEATS = 3
_TIMED_TURNS = 3
_RANDOM_OP = re.compile("Random|Multinomial|TruncatedNormal|Sample|Timestamp")


def compare(
    old: PathLike | SavedModelBundle | Signature,
    new: PathLike | SavedModelBundle | Signature,
    *,
    inputs: Any = None,
    signature: str | None = None,
    select: str | Iterable[str] = (),
    tolerance: float = TOLERANCE,
    seconds: float = SECONDS,
) -> CompareReport:
    """Run two models on the same samples, and report whether they answer alike, and how fast.

    old, new: each a path, a loaded model or a signature. What was loaded before stays open.
    inputs: values by either model's names, or the only input's value. By default they are made up.
    signature: the key to use in both. By default, the one that calling each model uses.
    select: the old model's outputs to compare. By default, all.
    tolerance: how far an output may differ, as a share of its largest magnitude.
    seconds: about how long to spend on timing.
    """
    with contextlib.ExitStack() as stack:
        models = [
            each
            if isinstance(each, SavedModelBundle | Signature)
            else stack.enter_context(load(each))
            for each in (old, new)
        ]
        before, after = chosen_signatures(models, signature)
        samples = None if inputs is None else [by_name(inputs, before)]
        return compare_signatures(before, after, samples, one_or_many(select), tolerance, seconds)


def chosen_signatures(
    models: Sequence[SavedModelBundle | Signature], key: str | None
) -> list[Signature]:
    """A quantized .tflite model meets any other through its twin that takes real numbers."""
    chosen = [each if isinstance(each, Signature) else each.signature(key) for each in models]
    twins = [
        model.signatures.get(own.key + FLOAT_SUFFIX)
        if isinstance(model, SavedModelBundle) and own.engines == ("litert",)
        else None
        for model, own in zip(models, chosen, strict=True)
    ]
    return chosen if all(twins) else [twin or own for twin, own in zip(twins, chosen, strict=True)]


def compare_signatures(
    old: Signature,
    new: Signature,
    samples: Iterable[Values] | None,
    select: Sequence[str],
    tolerance: float,
    seconds: float,
) -> CompareReport:
    """Each sample is the inputs of one call. Only the first is kept, so there may be many."""
    tolerance = number("tolerance", tolerance)
    seconds = number("seconds", seconds, 0, _MAX_SECONDS)
    trial = _Trial(old.select(*select) if select else old, new, tolerance)
    if samples is None:
        trial.call_on_made_up()
    else:
        for sample in samples:
            trial.call(sample)
            if trial.failure:
                break
    calls = trial.calls
    trial.repeat_first()
    differences = trial.differences()
    verdicts = {each.same for each in differences}
    times = (None, None) if trial.failure else trial.median_seconds(seconds)
    return CompareReport(
        same=not (trial.failure or trial.outputs.only_old) and verdicts - {None} == {True},
        tolerance=tolerance,
        differences=differences,
        inputs=trial.inputs,
        outputs=trial.outputs,
        calls=calls,
        made_up=samples is None,
        old_engines=old.engines,
        new_engines=new.engines,
        old_seconds=times[0],
        new_seconds=times[1],
        failure=trial.failure,
        notes=tuple(trial.notes(differences)),
    )


class _Trial:
    """Both models get the same calls in the same order, so any state of theirs keeps in step."""

    def __init__(self, old: Signature, new: Signature, tolerance: float) -> None:
        self.inputs = paired(old.inputs, new.inputs)
        self.outputs = paired(old.outputs, new.outputs)
        if self.outputs.pairs and self.outputs.only_new:
            new = new.select(*(pair.new for pair in self.outputs.pairs))
        self._old, self._new = old, new
        self._roundings = inner_roundings(old) if tolerance else {}
        self._tallies = [
            Tally(pair, tolerance, self._roundings.get(pair.old, 0.0))
            for pair in self.outputs.pairs
        ]
        self._first: tuple[Values, Values, Values] | None = None  # a sample, and both answers
        self._changing_in_old: set[str] = set()
        self._changing_in_new: set[str] = set()
        self.calls = 0
        self.failure: str | None = None

    def call(self, sample: Values, is_repeat: bool = False) -> tuple[Values, Values] | None:
        """Both answers, unless the new model fails. An error of the old one is raised."""
        for_old, for_new = self._for_each(sample)
        before = dict(self._old(for_old))
        self._check_new_is_fed(for_new)
        try:
            after = dict(self._new(for_new))
        except ClosedError:
            raise
        except TensorbindError as error:
            self.failure = f"{error!s:.600}"
            return None
        for tally in self._tallies:
            # An output that is an operation has no value.
            old, new = before.get(tally.pair.old, ()), after.get(tally.pair.new, ())
            tally.add(old, new, counts_classes=not is_repeat)
        self.calls += 1
        self._first = self._first or (sample, before, after)
        return before, after

    def call_on_made_up(self) -> None:
        """One size that the old model takes is enough."""
        inputs = dict(self._old.inputs)
        for pair in self.inputs.pairs:
            inputs[pair.old] = narrowed(inputs[pair.old], self._new.inputs[pair.new])
        spec = SignatureSpec(inputs, self._old.outputs, self._old.method)
        self._check_new_is_fed([pair.new for pair in self.inputs.pairs])
        refusal: TensorbindError | None = None
        for seed, batch in enumerate(_MADE_UP_BATCHES):
            try:
                self.call(sample_inputs(spec, engine_of(self._old).stored.index, batch, seed))
            except ClosedError:
                raise
            except TensorbindError as error:
                refusal = refusal or error
        if refusal and not (self.calls or self.failure):
            cause = str(refusal).removesuffix("; give sample inputs")
            raise type(refusal)(
                f"the old model does not run on made-up inputs ({cause:.500}); give sample inputs"
            )

    def repeat_first(self) -> None:
        """Find the outputs that change from call to call, through state or by chance."""
        if self.failure:
            return
        if self._first is None:
            raise InvalidArgumentError("expected one or more samples, but the inputs have no rows")
        sample, before, after = self._first
        for _ in range(_REPEATS):
            if again := self.call(sample, is_repeat=True):
                self._changing_in_old |= changed_outputs(before, again[0])
                self._changing_in_new |= changed_outputs(after, again[1])

    def differences(self) -> tuple[OutputDifference, ...]:
        found = [
            tally.result(
                is_random=not tally.same
                and _is_random(self._old, tally.pair.old, self._changing_in_old)
                and _is_random(self._new, tally.pair.new, self._changing_in_new)
            )
            for tally in (self._tallies if self.calls else ())
        ]
        return tuple(sorted(found, key=lambda d: (d.same is not False, -(d.relative or 0))))

    def notes(self, differences: Sequence[OutputDifference]) -> Iterator[str]:
        compared = {each.old for each in differences if each.same is not None}
        if differences and not compared:
            yield "Every output is random, so nothing could be compared but their shapes."
        tallies = [tally for tally in self._tallies if tally.pair.old in compared]
        for tally in tallies:
            old, new = self._old.outputs[tally.pair.old], self._new.outputs[tally.pair.new]
            if old.dtype != new.dtype:
                yield f"{short_reprs([tally.pair.old])} was {old.dtype}, and is now {new.dtype}."
        if narrow := sorted(compared.intersection(self._roundings)):
            listed = short_reprs(narrow)
            yield f"Computed in float16, and so compared to four of its roundings: {listed}."
        if blank := [tally.pair.old for tally in tallies if tally.is_blank and tally.same]:
            yield f"Empty or NaN on the samples, and so hardly checked: {short_reprs(blank)}."
        for side, names in (("old", self._changing_in_old), ("new", self._changing_in_new)):
            if names := names & {getattr(tally.pair, side) for tally in tallies}:
                listed = short_reprs(sorted(names))
                yield f"Changing from call to call in the {side} model: {listed}."

    def median_seconds(self, seconds: float) -> tuple[float, float]:
        """The models take turns, so that a busy spell of the machine falls on both."""
        assert self._first is not None
        sides = zip((self._old, self._new), self._for_each(self._first[0]), strict=True)
        timed = [(signature, values, list[float]()) for signature, values in sides]
        for signature, values, times in timed * _TIMED_TURNS:
            deadline = time.perf_counter() + seconds / (2 * _TIMED_TURNS)
            ended = 0.0
            while ended < deadline:
                began = time.perf_counter()
                signature(values)
                ended = time.perf_counter()
                times.append(ended - began)
        old, new = (statistics.median(times) for *_, times in timed)
        return old, new

    def _check_new_is_fed(self, names: Collection[str]) -> None:
        if missing := missing_inputs(self._new, names):
            raise InvalidArgumentError(
                f"the new model needs {short_reprs(missing)}, which pairs with no input that the "
                "old one was given; give sample inputs, with a value by that name"
            )

    def _for_each(self, sample: Values) -> tuple[Values, Values]:
        """The sample by the old model's names, and by the new one's."""
        for_old = {name: value for name, value in sample.items() if name in self._old.inputs}
        for_new = {name: value for name, value in sample.items() if name in self._new.inputs}
        for name in sample:
            if name not in for_old and name not in for_new:
                raise unknown_name("input", name, {**self._old.inputs, **self._new.inputs})
        for pair in self.inputs.pairs:
            if pair.old in for_old:
                for_new.setdefault(pair.new, for_old[pair.old])
            elif pair.new in for_new:
                for_old[pair.old] = for_new[pair.new]
        return for_old, for_new


def _is_random(signature: Signature, output: str, changing: set[str]) -> bool:
    """An output that changes with no random op behind it has state, and can be compared."""
    if output not in changing:
        return False
    ops = engine_of(signature).stored.index.needed_by(signature.outputs[output].tensors)
    return any(map(_RANDOM_OP.search, ops))
