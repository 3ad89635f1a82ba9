"""Pairing a model's outputs with targets, losses and metrics."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorbind.core._dispatch import apply
from tensorbind.core._making import as_tensor
from tensorbind.core._tensor import Tensor
from tensorbind.core._tensor_types import Float32, Float64, Floating
from tensorbind.core._wording import listing, quoted, unknown_name
from tensorbind.errors import InvalidArgumentError, InvalidTypeError
from tensorbind.train import losses, metrics
from tensorbind.train._history import VALIDATION, Score

Loss = str | Callable[..., Any]
Losses = Loss | Mapping[str, Loss]
MetricLike = str | metrics.Metric
Metrics = MetricLike | Sequence[MetricLike] | Mapping[str, MetricLike | Sequence[MetricLike]]


class Objective:
    """What is measured of a model's outputs. The key None stands for the only output."""

    def __init__(self, loss: Losses, wanted: Metrics) -> None:
        by_output: Mapping[Any, Loss] = loss if isinstance(loss, Mapping) and loss else {None: loss}  # type: ignore[dict-item]
        self._losses = {output: _loss_function(each) for output, each in by_output.items()}
        if not isinstance(wanted, Mapping) and wanted and len(self._losses) > 1:
            raise InvalidArgumentError(
                "expected metrics by output, since there are several losses; "
                f"pass metrics={{{quoted(next(iter(self._losses)))}: [...]}}"
            )
        groups: Any = wanted if isinstance(wanted, Mapping) else {next(iter(self._losses)): wanted}
        self._metrics: dict[str, tuple[str | None, metrics.Metric]] = {}
        for output, group in groups.items():
            for each in group if isinstance(group, list | tuple) else filter(None, [group]):
                metric = _metric(each, self._losses.get(output))
                self._add(metric, output, isinstance(wanted, Mapping))

    @property
    def names(self) -> list[str]:
        return ["loss", *self._metrics]

    def loss(self, outputs: Any, targets: Any, weights: Any, penalty: Tensor | None) -> Tensor:
        parts = [] if penalty is None else [penalty]
        for output, function in self._losses.items():
            arguments, keywords = _arguments(output, outputs, targets, weights)
            parts.append(_scalar(function(*arguments, **keywords)))
        if len(set(map(type, parts))) > 1:
            widest = Float64 if Float64 in map(type, parts) else Float32
            parts = [apply("Cast", (part,), {"DstT": widest}) for part in parts]
        return functools.reduce(operator.add, parts)

    def update(self, outputs: Any, targets: Any, weights: Any) -> None:
        for output, metric in self._metrics.values():
            arguments, keywords = _arguments(output, outputs, targets, weights)
            metric.update(*arguments, **keywords)

    def results(self) -> dict[str, Score]:
        return {name: as_tensor(m.result()).tolist() for name, (_, m) in self._metrics.items()}

    def reset(self) -> None:
        for _, metric in self._metrics.values():
            metric.reset()

    def _children(self) -> dict[str, metrics.Metric]:
        return {name: metric for name, (_, metric) in self._metrics.items()}

    def _add(self, metric: metrics.Metric, output: str | None, is_prefixed: bool) -> None:
        name = f"{output}/{metric.name}" if is_prefixed else metric.name
        if name in self.names or name.startswith(VALIDATION):
            raise InvalidArgumentError(
                f"expected a name of its own for each metric, not starting with {VALIDATION!r}, "
                f"but got {quoted(name)} beside {listing(self.names)}; pass name= to it"
            )
        if any(metric is other for _, other in self._metrics.values()):
            raise InvalidArgumentError(
                f"the metric {quoted(metric.name)} is given twice; make one for each output"
            )
        self._metrics[name] = output, metric


def _loss_function(loss: Any) -> Callable[..., Any]:
    if isinstance(loss, str):
        loss = losses.get(loss)
    if not callable(loss):
        raise InvalidTypeError(
            "expected a loss such as train.losses.mean_squared_error, its name, or a mapping "
            f"of those by output, but got {quoted(loss)}"
        )
    return loss  # type: ignore[no-any-return]


def _metric(given: Any, loss: object) -> metrics.Metric:
    if not isinstance(given, str | metrics.Metric):
        raise InvalidTypeError(
            f"expected a metric or its name, but got {quoted(given)}; make a function into one "
            "with train.metrics.MeanOf(function)"
        )
    if given == "accuracy":
        return _accuracy(loss)
    return metrics.get(given) if isinstance(given, str) else given


def _accuracy(loss: object) -> metrics.Metric:
    """The kind that suits the shapes. Only the loss tells several yes-or-no labels from one-hot."""
    is_binary = getattr(getattr(loss, "func", loss), "__name__", "").startswith("binary")
    takes_logits = getattr(loss, "keywords", {}).get("from_logits", False)
    binary = metrics.BinaryAccuracy(0.0 if takes_logits else 0.5)._function
    one_hot = metrics.CategoricalAccuracy()._function
    sparse = metrics.SparseCategoricalAccuracy()._function
    equal = metrics.Accuracy()._function

    def accuracy(y_true: Any, y_pred: Any) -> Any:
        true, pred = y_true.shape, y_pred.shape
        if not isinstance(y_pred, Floating):
            return equal(y_true, y_pred)
        if is_binary or (pred is not None and (len(pred) < 2 or pred[-1] == 1)):
            return binary(y_true, y_pred)
        is_one_hot = len(true) == (2 if pred is None else len(pred)) and true[-1] != 1
        return (one_hot if is_one_hot else sparse)(y_true, y_pred)

    return metrics.MeanOf(accuracy, name="accuracy")


def _arguments(
    output: str | None, outputs: Any, targets: Any, weights: Any
) -> tuple[tuple[Any, Any], dict[str, Any]]:
    """For a loss or a metric. One's own need not take `sample_weight` unless there are weights."""
    if output is None and isinstance(outputs, Mapping):
        if len(outputs) != 1:
            raise InvalidArgumentError(
                f"expected one output, but the model gives {listing(outputs)}; say which to train "
                "with a mapping of losses: loss={name: ...}"
            )
        (output,) = outputs
        if isinstance(targets, Mapping) and len(targets) == 1:
            (targets,) = targets.values()
    if output is not None:
        if not isinstance(outputs, Mapping):
            raise InvalidArgumentError(
                f"expected a model that returns a dict with the output {quoted(output)}, but it "
                f"returns a {type(outputs).__name__}; pass the loss and metrics without names"
            )
        outputs, targets = _item("output", outputs, output), _item("target", targets, output)
        weights = weights.get(output) if isinstance(weights, Mapping) else weights
    return (targets, outputs), {} if weights is None else {"sample_weight": weights}


def _item(what: str, values: Any, name: str) -> Any:
    if isinstance(values, Mapping) and name not in values:
        raise unknown_name(what, name, values)
    return values[name] if isinstance(values, Mapping) else values


def _scalar(value: Any) -> Tensor:
    """A loss for each example is averaged."""
    if value is None or not isinstance(loss := as_tensor(value, None, "the loss"), Floating):
        raise InvalidTypeError(f"expected a floating-point loss, but got {quoted(value)}")
    if loss.shape == ():
        return loss
    mean: Tensor = apply("Mean", (apply("Reshape", (loss, [-1])), 0))
    return mean
