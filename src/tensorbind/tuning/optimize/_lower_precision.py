"""Trying int8 or bfloat16 on the lowered model, and keeping it if it is close and faster."""

import dataclasses
from typing import Any

from tensorbind._base.arguments import choice, number
from tensorbind.engines import installed_engines
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats.saved_model import PRECISIONS, Measured, parse_manifest, write_manifest
from tensorbind.tuning.optimize._candidates import FLOAT32, TENSORFLOW, Candidate, Harness
from tensorbind.tuning.optimize._child import Failure, OutOfTime
from tensorbind.tuning.optimize._engine_race import AUTO, checked_engine
from tensorbind.tuning.optimize._racing import Race, larger_batch_ratio
from tensorbind.tuning.optimize._report import PrecisionReport, Trial
from tensorbind.tuning.optimize._search import CLEAR_LOSS
from tensorbind.tuning.precision import Accuracy, Bounds

MAX_ERROR, MIN_AGREEMENT = 0.05, 0.98
# Accuracy is given up only for a call that takes at most this share of float32's time.
_WORTHWHILE = 0.9


def checked_precision(precision: str, engine: str) -> str:
    precision = choice("precision", precision, *PRECISIONS)
    if precision == "bfloat16" and engine in (AUTO, "openvino"):
        checked_engine("openvino")
    elif precision == "bfloat16" or (precision != FLOAT32 and engine == TENSORFLOW):
        wanted = "openvino" if precision == "bfloat16" else "onnxruntime, openvino"
        raise InvalidArgumentError(
            f"expected the engine {wanted} or auto for {precision}, but got {engine}"
        )
    return precision


def checked_bounds(max_error: float, min_agreement: float) -> Bounds:
    return Bounds(number("max_error", max_error), number("min_agreement", min_agreement, 0, 1))


class PrecisionRace:
    """`report` starts as what was asked for, and gains what is found."""

    def __init__(self, harness: Harness, report: PrecisionReport) -> None:
        self.report, self._harness = report, harness
        self.trials: list[Trial] = []
        self._bounds = Bounds(report.max_error, report.min_agreement)

    def decline(self, reason: str) -> None:
        self.report = dataclasses.replace(self.report, reason=reason.rstrip("."))

    def run(self, holder: Candidate, lowered: Candidate, engine: str) -> Candidate | None:
        """`holder` is the best in float32, and `lowered` the verified model on another engine."""
        try:
            return self._winner(holder, lowered, engine)
        except OutOfTime:
            self.decline("the time limit ran out; allow more time, or give fewer rows")
        except Failure as failure:
            self.decline(str(failure))
        return None

    def _winner(self, holder: Candidate, lowered: Candidate, engine: str) -> Candidate:
        harness, precision, variant = self._harness, self.report.precision, lowered.variant
        assert variant.lowering is not None
        if harness.timed_key not in variant.lowering.stages:
            raise Failure("the signature that takes the samples was not lowered")
        harness.progress("Running the original on all rows")
        harness.ask("record_rows")
        keys = harness.ask("same_as_first", skipped=variant.lowering.skipped)
        stages = {key: each for key, each in variant.lowering.stages.items() if key in keys}
        plan = self._plan(lowered) if precision == "int8" else None
        names = [engine] if engine != AUTO else installed_engines() if plan else ["openvino"]
        faults, timed = [], []
        for name in names:
            harness.progress(f"Trying {name} in {precision}")
            lowering = dataclasses.replace(
                variant.lowering, engine=name, stages=stages, precision=precision, plan=plan
            )
            try:
                written = harness.with_engine_files(variant, lowering, harness.left())
                candidate = harness.launch(written, lowered.settings)
                timed.append((_call_ratios(harness, holder, candidate), candidate))
            except Failure as failure:
                faults.append(self._fault(name, None, failure))
        for ratios, candidate in sorted(timed, key=lambda each: each[0][0] * each[0][1]):
            try:
                self._judge(candidate, *ratios)
            except Failure as failure:
                faults.append(self._fault(candidate.variant.engine, ratios[0], failure))
            else:
                label = f"{candidate.variant.engine} in {precision}"
                self.trials.append(Trial(label, ratios[0], None, "kept"))
                candidate.difference = lowered.difference
                return candidate
        raise Failure("; ".join(faults))

    def _plan(self, lowered: Candidate) -> Any:
        assert lowered.variant.lowering is not None
        self._harness.progress("Calibrating, and choosing the layers")
        plan = self._harness.ask(
            "choose_layers",
            folder=str(lowered.folder),
            skipped=lowered.variant.lowering.skipped,
            bounds=self._bounds,
        )
        count = sum(map(len, plan["layers"].values()))
        self.report = dataclasses.replace(
            self.report, int8_layers=count, kept_in_float32=plan["kept"]
        )
        return plan

    def _judge(self, candidate: Candidate, single: float, batch: float) -> None:
        """Raises a Failure with the reason if it is not to be kept, or else stores its figures."""
        harness, engine = self._harness, candidate.variant.engine
        harness.progress(f"Measuring {engine} on the rows that were held back")
        harness.verify(candidate)
        measured = candidate.child.ask("measure_held_back", harness.deadline)
        accuracy = Accuracy(*measured)
        self.report = dataclasses.replace(
            self.report, engine=engine, call_ratio=single, batch_ratio=batch, **accuracy._asdict()
        )
        if not self._bounds.allow(accuracy):
            raise Failure(f"{accuracy} on the rows that were held back, beyond the bounds")
        if min(single, batch) > _WORTHWHILE or max(single, batch) > CLEAR_LOSS:
            raise Failure(
                f"it is not clearly faster: it takes {single:.2f} times float32's time for one "
                f"call, and {batch:.2f} times for a larger batch"
            )
        folder, report = candidate.variant.folder, self.report
        figures = Measured(
            report.held_back_rows, accuracy.error, accuracy.agreement, report.kept_in_float32
        )
        write_manifest(folder, parse_manifest(folder)._replace(measured=figures))

    def _fault(self, engine: str, ratio: float | None, failure: Failure) -> str:
        if self._harness.left() <= 0:
            raise OutOfTime
        label = f"{engine} in {self.report.precision}"
        self.trials.append(Trial(label, ratio, None, str(failure)))
        return f"on {engine}, {failure}"


def _call_ratios(harness: Harness, holder: Candidate, candidate: Candidate) -> tuple[float, float]:
    """Its time over the holder's, for one call and for a larger batch."""
    single = max(Race(harness, holder, candidate).run(8, harness.deadline).ratios())
    return single, larger_batch_ratio(harness, holder, candidate, harness.deadline)
