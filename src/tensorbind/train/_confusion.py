"""Metrics that are views of a confusion matrix."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorbind.autodiff._common import run, shape_of
from tensorbind.core._operation import Operation
from tensorbind.core._tensor_types import Float64, Int32, Int64
from tensorbind.core._wording import shape_text
from tensorbind.errors import InvalidArgumentError
from tensorbind.train._matching import (
    cast,
    checked,
    class_numbers,
    classes_last,
    matched,
    pair,
    real,
    total,
    weights_for,
)
from tensorbind.train._metric import Metric, ratio, unrecorded
from tensorbind.train._settings import choice, fraction, integer, number

_EPSILON = 1e-7
_MAX_THRESHOLDS = 1_000_000
_MAX_CLASSES = 20_000
Thresholds = float | Sequence[float] | None


class _Counts(NamedTuple):
    """Each is of shape [labels, thresholds]."""

    tp: Any
    fp: Any
    tn: Any
    fn: Any

    @property
    def precision(self) -> Float64:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Float64:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> Float64:
        return ratio(self.tn, self.tn + self.fp)


class _Confusion(Metric):
    """Counts negative and positive samples by how many thresholds their score is above.

    So an update costs one search for each sample, and the matrices are running sums of the counts.
    """

    _needs_probabilities = False

    def __init__(
        self,
        thresholds: Sequence[float],
        name: str | None,
        *,
        class_id: int | None = None,
        top_k: int | None = None,
        labels: int = 1,
    ) -> None:
        super().__init__(name=name)
        self._thresholds, self._places = np.unique(thresholds, return_inverse=True)
        self._class_id = None if class_id is None else integer("class_id", class_id, 0, 2**31 - 1)
        self._top_k = None if top_k is None else integer("top_k", top_k, 1, 2**31 - 1)
        self._histogram = self.add_state("histogram", (2, labels, len(self._thresholds) + 1))

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Operation | None:
        with unrecorded(y_true, y_pred, sample_weight):
            true, pred = pair(y_true, y_pred)
            weights = weights_for(
                cast(pred, Float64), 1.0 if sample_weight is None else sample_weight
            )
            if self._top_k is not None:
                pred = _only_top(self._top_k, classes_last(pred))
            if self._class_id is not None:
                if pred.shape:
                    integer("class_id", self._class_id, 0, (pred.shape[-1] or 2**31) - 1)
                true, pred, weights = (each[..., self._class_id] for each in (true, pred, weights))
            return self._add(true, pred, weights)

    def _add(self, true: Any, pred: Any, weights: Any) -> Operation | None:
        _, labels, buckets = shape = self._histogram.shape
        scores = run("Reshape", pred, [1, -1])
        if self._needs_probabilities:
            scores = checked(
                scores,
                run("All", (scores >= -1e-5) & (scores <= 1 + 1e-5), [0, 1]),
                f"{self.name} expected y_pred from 0 to 1, but got other values or NaN; "
                "apply a sigmoid to logits",
            )
            scores = run("Maximum", run("Minimum", scores, 1.0), 0.0)
        above = run("LowerBound", cast(Float64(self._thresholds[None]), type(pred)), scores)
        row = run("Reshape", cast(true != 0.0, Int32), [-1, labels]) * labels + list(range(labels))
        cells = run("Reshape", row, [-1]) * buckets + run("Reshape", above, [-1])
        sums = run("UnsortedSegmentSum", run("Reshape", weights, [-1]), cells, math.prod(shape))
        return self._histogram.assign_add(run("Reshape", sums, shape))

    def _counts(self) -> _Counts:
        histogram = self._histogram.read()
        below = run("GatherV2", run("Cumsum", histogram, 2), self._places, 2)
        above = run("GatherV2", run("Cumsum", histogram, 2, reverse=True), self._places + 1, 2)
        return _Counts(tp=above[1], fp=above[0], tn=below[0], fn=below[1])


class _AtThresholds(_Confusion):
    _view: str

    def __init__(
        self,
        thresholds: Thresholds = None,
        *,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
    ) -> None:
        if thresholds is None:
            thresholds = 0.5 if top_k is None else -1e30
        super().__init__(
            _numbers(thresholds, -math.inf, math.inf), name, class_id=class_id, top_k=top_k
        )

    def result(self) -> Float64:
        """A scalar for one threshold, and otherwise a vector."""
        values = getattr(self._counts(), self._view)
        result: Float64 = values[0, 0] if len(self._places) == 1 else values[0]
        return result


class TruePositives(_AtThresholds):
    """The weight of positive samples whose score is above the threshold, 0.5 by default."""

    _view = "tp"


class FalsePositives(_AtThresholds):
    """The weight of negative samples whose score is above the threshold, 0.5 by default."""

    _view = "fp"


class TrueNegatives(_AtThresholds):
    """The weight of negative samples whose score is not above the threshold, 0.5 by default."""

    _view = "tn"


class FalseNegatives(_AtThresholds):
    """The weight of positive samples whose score is not above the threshold, 0.5 by default."""

    _view = "fn"


class Precision(_AtThresholds):
    """The share of predicted positives that are positive.

    top_k: only the k highest scores of a row can be predicted positives.
    class_id: count only this position of the last axis.
    """

    _view = "precision"


class Recall(_AtThresholds):
    """The share of positives that are predicted. The options are those of `Precision`."""

    _view = "recall"


class _BestGiven(_Confusion):
    """The best of one figure among the thresholds at which another reaches a target, or 0."""

    _needs_probabilities = True
    _best: str
    _given: str

    def __init__(
        self,
        target: float,
        /,
        *,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
    ) -> None:
        self._target = fraction(self._given, target)
        size = integer("num_thresholds", num_thresholds, 1, _MAX_THRESHOLDS)
        super().__init__([0.5] if size == 1 else _grid(size), name, class_id=class_id)

    def result(self) -> Float64:
        counts = self._counts()
        reached = cast(getattr(counts, self._given) >= self._target, Float64)
        best: Float64 = run("Max", getattr(counts, self._best) * reached, [0, 1])
        return best


class PrecisionAtRecall(_BestGiven):
    """The best precision with at least this recall."""

    _best, _given = "precision", "recall"


class RecallAtPrecision(_BestGiven):
    """The best recall with at least this precision."""

    _best, _given = "recall", "precision"


class SensitivityAtSpecificity(_BestGiven):
    """The best recall of positives with at least this recall of negatives."""

    _best, _given = "recall", "specificity"


class SpecificityAtSensitivity(_BestGiven):
    """The best recall of negatives with at least this recall of positives."""

    _best, _given = "specificity", "recall"


class AUC(_Confusion):
    """The area under the ROC or the precision-recall curve, sampled at thresholds from 0 to 1.

    summation_method: "minoring" and "majoring" take the lower and the higher end of each interval.
    num_labels: average the areas of this many labels, along the last axis, rather than pool them.
    label_weights: a weight for each label, in that average or in the pool.
    """

    _needs_probabilities = True

    def __init__(
        self,
        num_thresholds: int = 200,
        *,
        curve: Literal["ROC", "PR"] = "ROC",
        summation_method: Literal["interpolation", "minoring", "majoring"] = "interpolation",
        thresholds: Sequence[float] | None = None,
        num_labels: int | None = None,
        label_weights: Sequence[float] | None = None,
        from_logits: bool = False,
        name: str | None = None,
    ) -> None:
        self._curve = choice("curve", curve, "ROC", "PR")
        self._method = choice(
            "summation_method", summation_method, "interpolation", "minoring", "majoring"
        )
        self._from_logits, self._is_pooled = from_logits, num_labels is None
        self._weights = (
            None
            if label_weights is None
            else np.array(_numbers(label_weights, 0, math.inf, "label_weights"))
        )
        self._width = None if self._weights is None else len(self._weights)
        if num_labels is not None:
            if self._width not in (None, integer("num_labels", num_labels, 1, _MAX_CLASSES)):
                raise InvalidArgumentError(
                    f"expected {num_labels} label_weights, but got {self._width}"
                )
            self._width = num_labels
        if thresholds is None:
            grid = _grid(integer("num_thresholds", num_thresholds, 2, _MAX_THRESHOLDS))
        else:
            grid = [-_EPSILON, *sorted(_numbers(thresholds, 0, 1)), 1 + _EPSILON]
        super().__init__(grid, name, labels=num_labels or 1)

    def result(self) -> Float64:
        counts = self._counts()
        if self._curve == "PR" and self._method == "interpolation":
            strips = _interpolated_precision(counts)
        else:
            x, y = counts.recall, counts.precision
            if self._curve == "ROC":
                x, y = ratio(counts.fp, counts.fp + counts.tn), x
            if self._method == "interpolation":
                heights = (y[:, :-1] + y[:, 1:]) / 2.0
            else:
                heights = run(
                    "Minimum" if self._method == "minoring" else "Maximum", y[:, :-1], y[:, 1:]
                )
            strips = _falls(x) * heights
        areas = run("Sum", strips, 1)
        weights = (
            np.ones(areas.shape) if self._is_pooled or self._weights is None else self._weights
        )
        return ratio(total(areas * weights), float(weights.sum()))

    def _add(self, true: Any, pred: Any, weights: Any) -> Operation | None:
        if self._width is not None:
            if pred.shape is not None and pred.shape[-1:] not in ((None,), (self._width,)):
                raise InvalidArgumentError(
                    f"expected {self._width} labels along the last axis, but y_pred has shape "
                    f"{shape_text(pred.shape)}"
                )
            fits = shape_of(pred)[-1] == self._width
            pred = checked(pred, fits, f"expected {self._width} labels along the last axis")
        if self._is_pooled and self._weights is not None:
            weights = weights * self._weights
        return super()._add(true, run("Sigmoid", pred) if self._from_logits else pred, weights)


class MeanIoU(Metric):
    """Intersection over union, averaged over the classes that occur. Labels are class numbers.

    from_scores: `y_pred` has a last axis of scores, rather than class numbers.
    ignore_class: leave out the samples with this label, such as 255 or -1.
    """

    def __init__(
        self,
        num_classes: int,
        *,
        from_scores: bool = False,
        ignore_class: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name or ("mean_iou" if type(self) is MeanIoU else None))
        self._classes = integer("num_classes", num_classes, 1, 2**24)
        self._from_scores = from_scores
        self._ignored = (
            None if ignore_class is None else integer("ignore_class", ignore_class, -(2**53))
        )
        # The matrix's diagonal and the sums of its rows and columns are all that is needed.
        self._sums = self.add_state("sums", (3, self._classes))

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Operation | None:
        with unrecorded(y_true, y_pred, sample_weight):
            pred = real(y_pred, "y_pred")
            if self._from_scores:
                y_true, pred = class_numbers(y_true, classes_last(pred)), run("ArgMax", pred, -1)
            pred = cast(pred, Float64)
            true = matched(real(y_true, "y_true", Float64), pred)
            weights = weights_for(pred, 1.0 if sample_weight is None else sample_weight)
            if self._ignored is not None:
                kept = cast(true != self._ignored, Float64)
                true, pred, weights = true * kept, pred * kept, weights * kept
            both = run("Reshape", run("Pack", [true, pred]), [-1])
            weights = checked(
                weights,
                run("All", (both >= 0) & (both < self._classes) & (both == run("Floor", both)), 0),
                f"{self.name} expected class numbers from 0 to {self._classes - 1}, but got others; "
                "see from_scores and ignore_class",
            )
            parts = (weights * cast(true == pred, Float64), true), (weights, true), (weights, pred)
            sums = [
                run("UnsortedSegmentSum", each, cast(at, Int64), self._classes)
                for each, at in parts
            ]
            return self._sums.assign_add(run("Pack", sums))

    def result(self) -> Float64:
        shared, labelled, predicted = run("Unpack", self._sums, num=3)
        union = labelled + predicted - shared
        return ratio(total(ratio(shared, union)), total(cast(union != 0.0, Float64)))


def _numbers(given: Any, low: float, high: float, name: str = "thresholds") -> list[float]:
    values = list(given) if isinstance(given, list | tuple) or np.ndim(given) else [given]
    integer(f"the number of {name}", len(values), 1, _MAX_THRESHOLDS)
    return [number(name, value, low, high, "[]") for value in values]


def _grid(size: int) -> list[float]:
    """Even steps. The ends lie just outside, so that a score of 0 or 1 is between them."""
    return [-_EPSILON, *(step / (size - 1) for step in range(1, size - 1)), 1 + _EPSILON]


def _only_top(k: int, scores: Any) -> Any:
    _, places = run("TopKV2", scores, k, sorted=False)
    chosen = run("Max", run("OneHot", places, shape_of(scores)[-1], 1, 0), -2)
    return run("SelectV2", chosen > 0, scores, -math.inf)


def _falls(x: Any) -> Any:
    return x[:, :-1] - x[:, 1:]


def _interpolated_precision(counts: _Counts) -> Any:
    """The area of each interval, if true positives grow in proportion to predicted ones there.

    Precision is then slope + intercept / predicted, which integrates to a logarithm.
    """
    predicted = counts.tp + counts.fp
    gained = _falls(counts.tp)
    slope = ratio(gained, _falls(predicted))
    intercept = counts.tp[:, 1:] - slope * predicted[:, 1:]
    growth = run("Log1p", ratio(_falls(predicted), predicted[:, 1:]))
    return ratio(slope * (gained + intercept * growth), (counts.tp + counts.fn)[:, 1:])
