"""What `compare` found, as text and as JSON."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from tensorbind._base.messages import counted, short_repr, short_reprs
from tensorbind.tuning._report_formatting import duration
from tensorbind.tuning.compare._pairing import BY_NAME, Pairing


@dataclasses.dataclass(frozen=True)
class OutputDifference:
    """One pair of outputs. `same` is None if they are random, and so cannot be compared.

    `absolute` is the largest difference, and `relative` is that as a share of the old output's
    largest magnitude in the same call. `top_class_agreement` is a share of `rows`.
    """

    old: str
    new: str
    same: bool | None
    absolute: float | None = None
    relative: float | None = None
    top_class_agreement: float | None = None
    rows: int = 0
    reason: str | None = None

    def __str__(self) -> str:
        facts = [self.reason] if self.reason else []
        if self.absolute is not None:
            share = f", or {self.relative:.1e} of the largest value" if self.relative else ""
            facts.append(f"largest difference {self.absolute:.3g}{share}")
        if self.top_class_agreement is not None:
            agreeing = round(self.top_class_agreement * self.rows)
            facts.append(f"top class agrees in {agreeing:,} of {counted(self.rows, 'row')}")
        verdict = {True: "same", False: "DIFFERS", None: "not compared"}[self.same]
        return "; ".join([f"{short_repr(self.old)}: {verdict}", *facts])


@dataclasses.dataclass(frozen=True)
class CompareReport:
    """What `compare` returns. Print it, or read its fields.

    same: whether the new model gave each output of the old, within `tolerance`.
    differences: an entry for each pair of outputs, the farthest apart first.
    inputs, outputs: their `pairs`, and the names that are `only_old` and `only_new`.
    calls: on how many samples both ran. `made_up` says whether those were made up.
    old_seconds, new_seconds: the median time of a call on the first sample.
    failure: the error of the new model, if it refused a sample that the old one took.
    """

    same: bool
    tolerance: float
    differences: tuple[OutputDifference, ...]
    inputs: Pairing
    outputs: Pairing
    calls: int
    made_up: bool
    old_engines: tuple[str, ...]
    new_engines: tuple[str, ...]
    old_seconds: float | None
    new_seconds: float | None
    failure: str | None
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The fields, in types that JSON holds."""
        fields: dict[str, Any] = json.loads(json.dumps(dataclasses.asdict(self)))
        return fields

    def __str__(self) -> str:
        calls = counted(self.calls, "call") + (" with made-up inputs" if self.made_up else "")
        verdict = "the same" if self.same else "not the same"
        basis = f", in {calls}, at tolerance {self.tolerance:g}" if self.calls else ""
        lines = [f"The answers are {verdict}{basis}."]
        if self.failure:
            lines.append(f"The new model fails where the old one does not: {self.failure}")
        lines += [f"  {each}" for each in self.differences]
        lines += [*_pairing_lines("input", self.inputs), *_pairing_lines("output", self.outputs)]
        if self.old_seconds and self.new_seconds:
            lines.append(
                f"One call: old {duration(self.old_seconds)} on {' and '.join(self.old_engines)}, "
                f"new {duration(self.new_seconds)} on {' and '.join(self.new_engines)}, which is "
                f"{self.old_seconds / self.new_seconds:.2f} times the speed."
            )
        return "\n".join([*lines, *self.notes])


def _pairing_lines(what: str, pairing: Pairing) -> Iterator[str]:
    if named := [pair.old for pair in pairing.pairs if pair.by == BY_NAME]:
        yield f"Paired by name: {what} {short_reprs(named)}."
    for pair in pairing.pairs:
        if pair.by != BY_NAME:
            yield f"Paired by {pair.by}: {what} {short_repr(pair.old)} with {short_repr(pair.new)}."
    for side, names in (("old", pairing.only_old), ("new", pairing.only_new)):
        if names:
            yield f"Unpaired in the {side} model: {what} {short_reprs(names)}."
