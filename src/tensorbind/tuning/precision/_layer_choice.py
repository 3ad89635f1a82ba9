"""Calibrating a lowered model for int8, and finding the layers that must stay in float32."""

import bisect
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypedDict, cast

import numpy as np

from tensorbind._base.dtypes import Array
from tensorbind._base.messages import shape_text
from tensorbind.engines.lowered import Backend, LoweredEngine, Source
from tensorbind.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from tensorbind.lowering import Layer, Ranges, layers_of, quantized, with_range_outputs
from tensorbind.lowering.onnx import OnnxModel
from tensorbind.model import SavedModelBundle, engine_of
from tensorbind.tuning.precision._accuracy import Accuracy, Bounds, accuracy_of

# The choice fits the rows that it is made on, so it leaves room for others.
_MARGIN = 0.8
# Each group of layers is tried alone, on its share of the calls, but no fewer than the least.
_MAX_GROUPS, _RANKING_CALLS, _LEAST_CALLS = 24, 288, 12
_BROKEN = Accuracy(math.inf, math.inf, None)

Calls = Sequence[tuple[dict[str, Any], dict[str, Any]]]  # inputs, and the original's results
_Located = tuple[str, Layer]  # in this file


class Plan(TypedDict):
    """By file, the ranges and the layers in int8. `kept` describes the others for a user."""

    ranges: dict[str, Ranges]
    layers: dict[str, list[str]]
    kept: list[str]


def with_plan(models: Mapping[str, OnnxModel], plan: Plan) -> dict[str, OnnxModel]:
    return {
        file: quantized(model, plan["ranges"][file], plan["layers"][file])
        for file, model in models.items()
    }


def choose_layers(
    loaded: SavedModelBundle,
    key: str,
    models: Mapping[str, OnnxModel],
    calls: Calls,
    ignored: Collection[str],
    bounds: Bounds,
) -> Plan:
    """As many layers as the bounds allow, on these calls.

    `loaded` runs `models` and has not been called. It is of no use afterwards.
    """
    trials = _Trials(loaded, key, models, calls, ignored)
    layers = [(file, layer) for file in models for layer in layers_of(models[file])]
    if not layers:
        raise FailedPreconditionError(
            "it has no convolution or matrix product with constant weights outside loops, "
            "branches and recurrent layers"
        )
    trials.calibrate()
    chosen, aim = layers, bounds.tightened(_MARGIN)
    if not aim.allow(trials.accuracy(layers)):
        chosen = _most_that_fit(trials, layers, aim)
    kept = [
        f"layer {number} ({layer.op} {shape_text(layer.shape)})"
        for number, (file, layer) in enumerate(layers, 1)
        if (file, layer) not in chosen
    ]
    return trials.plan(chosen, kept)


def _most_that_fit(trials: "_Trials", layers: list[_Located], bounds: Bounds) -> list[_Located]:
    """Rank the layers by the harm that each does alone, and bisect that order."""
    size = math.ceil(len(layers) / _MAX_GROUPS)
    groups = [layers[at : at + size] for at in range(0, len(layers), size)]

    def harm(group: list[_Located]) -> float:
        accuracy = trials.accuracy(group, max(_RANKING_CALLS // len(groups), _LEAST_CALLS))
        return accuracy.error + (0 if accuracy.agreement is None else 1 - accuracy.agreement)

    ranked = [layer for group in sorted(groups, key=harm) for layer in group]

    def is_too_many(count: int) -> bool:
        return not bounds.allow(trials.accuracy(ranked[:count]))

    if not (good := bisect.bisect_left(range(1, len(ranked)), True, key=is_too_many)):
        raise FailedPreconditionError(
            f"even with only the least sensitive layer in int8, {trials.accuracy(ranked[:1])} "
            "on the calibration rows, which leaves no room within the bounds"
        )
    return ranked[:good]


class _Slot:
    """Stands in for one stage's back end, so that others can be tried within the whole route."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.watched: list[str] = []  # tensors whose extremes are the back end's last outputs
        self.ranges: dict[str, tuple[float, float]] = {}

    def run(self, arrays: Sequence[Array], deadline: None) -> list[Array]:
        results = self.backend.run(arrays, deadline)
        for name in reversed(self.watched):
            high, low = (float(np.nan_to_num(results.pop())) for _ in range(2))
            least, greatest = self.ranges.get(name, (low, high))
            self.ranges[name] = min(least, low), max(greatest, high)
        return results

    def close(self) -> None:
        self.backend.close()


class _Trials:
    def __init__(
        self,
        loaded: SavedModelBundle,
        key: str,
        models: Mapping[str, OnnxModel],
        calls: Calls,
        ignored: Collection[str],
    ) -> None:
        self._signature, self._models = loaded.signatures[key], models
        self._calls, self._ignored = calls, ignored
        self._parts = cast(LoweredEngine, engine_of(loaded)).parts
        self._slots: dict[str, _Slot] = {}

    def calibrate(self) -> None:
        for file, model in self._models.items():
            probe, names = with_range_outputs(model)
            slot = self._slots[file] = _Slot(self._backend(probe))
            slot.watched = names
            self._parts.loaded[file, (), ()] = cast(Backend, slot)
        for inputs, _ in self._calls:
            self._signature(inputs)
        for slot in self._slots.values():
            if slot.watched and not slot.ranges:
                raise FailedPreconditionError("the samples do not run all of its lowered stages")
            slot.watched = []

    def plan(self, layers: Sequence[_Located], kept: Sequence[str] = ()) -> Plan:
        return Plan(
            ranges={file: slot.ranges for file, slot in self._slots.items()},
            layers={file: [each.name for at, each in layers if at == file] for file in self._slots},
            kept=list(kept),
        )

    def accuracy(self, layers: Sequence[_Located], call_count: int | None = None) -> Accuracy:
        for file, model in with_plan(self._models, self.plan(layers)).items():
            self._slots[file].backend = self._backend(model)
        calls = self._calls[:call_count]
        try:
            found = [dict(self._signature(inputs)) for inputs, _ in calls]
            return accuracy_of([expected for _, expected in calls], found, self._ignored)
        except (DataLossError, InvalidArgumentError):  # such as a check that now fails
            return _BROKEN

    def _backend(self, model: OnnxModel) -> Backend:
        names = [each.name for each in model.outline.graph.input]
        source = Source(names, model.whole().SerializeToString)
        tuning = self._parts.tuning._replace(may_spin=False)
        return self._parts.kind(source, tuning)
