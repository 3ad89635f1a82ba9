import numpy as np
import pytest

import tensorbind as tb
from tensorbind.errors import InvalidArgumentError, UnknownNameError
from tensorbind.train import metrics
from tests.train import keras_cases as cases
from tests.train.keras_oracle import answers, assert_close, traced


def test_every_metric_is_compared():
    others = {"Metric", "MeanOf", "get", "MeanTensor", "MeanRelativeError"}
    assert {case[0] for case in cases.METRICS} == set(metrics.__all__) - others
    assert len(metrics.__all__) == 37 + 3


@pytest.mark.parametrize(
    ("weighted", "known"),
    [(False, "eager"), (True, "eager"), (False, "batch"), (True, "rank"), (True, "nothing")],
)
@pytest.mark.parametrize("at", range(len(cases.METRICS)), ids=[case[0] for case in cases.METRICS])
def test_results_equal_keras(at, weighted, known):
    name, data, arguments, options = cases.METRICS[at]
    metric = getattr(metrics, name)(*arguments, **options)
    batches = [
        each if weighted else each[:-1] for each in cases.metric_batches(name, data, weighted)
    ]

    def update(*arrays):
        metric.update(*arrays)
        return metric.result()

    step = update if known == "eager" else traced(update, *batches[0], known=known)
    step(*batches[1])
    metric.reset()
    assert not metric.result().numpy().any()
    step(*batches[0])
    assert_close(step(*batches[1]), answers()[f"metric {at} {weighted}"])
    assert not any(each.trainable for each in metric._children().values())


@pytest.mark.parametrize("wrap", [lambda f: f, tb.function])
def test_metrics_that_keras_lacks(wrap):
    mean = metrics.MeanTensor()
    wrap(lambda: mean.update([1, 2]))()
    wrap(lambda: mean.update([5, 4], [3, 1]))()
    assert_close(mean.result(), [4, 3])
    with pytest.raises(InvalidArgumentError, match="shape"):
        mean.update([1, 2, 3])
    for normalizer, expected in [([1, 4, 0], 0.5), (2, 5 / 6), (None, 2.5 / 3)]:
        relative = metrics.MeanRelativeError(normalizer)
        wrap(relative.update)(np.float32([1, -2, 4]), np.float32([[2], [0], [2]]))
        assert_close(relative.result(), expected)


def test_counts_stay_exact_past_billions():
    found, right = metrics.TruePositives(), metrics.Accuracy()
    for metric in (found, right):
        metric.update([1], [1], 5_000_000_000)
        metric.update([1, 1], [1, 0])
    assert found.result().item() == 5_000_000_001
    assert right.result().item() == 5_000_000_001 / 5_000_000_002


def test_edges():
    at = metrics.TruePositives(0.3)
    at.update([1], np.float32([0.3]))
    assert at.result().item() == 0
    area = metrics.AUC()
    area.update([0, 1], [[0.0], [1.0]])
    area.update(np.zeros(0), np.zeros(0))
    assert area.result().item() == 1
    mean = metrics.Mean()
    mean.update([2, np.nan], [1, 0])
    assert mean.result().item() == 2
    same = metrics.Accuracy()
    same.update(["a", "b"], [["a"], ["c"]])
    same.update([2**60, 1], [2**60 + 1, 1])
    assert same.result().item() == 0.5
    overlap = metrics.MeanIoU(2, from_scores=True, ignore_class=255)
    overlap.update([0, 1, 255], [[2.0, 1.0], [2.0, 1.0], [0.0, 1.0]])
    assert overlap.result().item() == 0.25


@pytest.mark.parametrize("wrap", [lambda f: f, tb.function])
@pytest.mark.parametrize(
    ("make", "true", "pred", "message"),
    [
        (metrics.AUC, [1, 0], [3.0, -1.0], "apply a sigmoid"),
        (metrics.AUC, [1, 0], [np.nan, 0.0], "NaN"),
        (lambda: metrics.AUC(num_labels=3), [[1, 0]], [[0.5, 0.5]], "3 labels"),
        (lambda: metrics.MeanIoU(2), [0, 2], [0, 1], "from 0 to 1"),
        (lambda: metrics.MeanIoU(2), [0, 1], [0.2, 0.9], "from_scores"),
        (lambda: metrics.Recall(class_id=2), [[1, 0]], [[0.5, 0.5]], "class_id"),
        (metrics.SparseCategoricalAccuracy, [1], [[0.9]], "binary_"),
        (metrics.CategoricalAccuracy, [1], [[0.1, 0.9]], "sparse_"),
    ],
)
def test_bad_batches_are_refused_and_leave_no_trace(make, true, pred, message, wrap):
    metric = make()
    with pytest.raises(InvalidArgumentError, match=message):
        wrap(metric.update)(np.array(true), np.array(pred))
    assert not any(each.numpy().any() for each in metric._children().values())


def test_in_a_graph_update_and_reset_are_operations():
    graph = tb.Graph()
    with graph.as_default():
        mean, x = metrics.Mean(), graph.placeholder(tb.Float32, [None], "x")
        update, result, reset = mean.update(x), mean.result(), mean.reset()
    with tb.Session(graph) as session:
        for values in ([1, 2], [6]):
            session.run([], {x: values}, targets=[update])
        assert session.run([result])[0] == 3
        session.run([], targets=[reset])
        assert session.run([result])[0] == 0


def test_names():
    for name in ("auc", "kl_divergence", "top_k_categorical_accuracy", "mean_tensor"):
        assert type(metrics.get(name))().name == name
    assert metrics.get("mae").name == "mae"
    assert metrics.MeanIoU(2).name == "mean_iou"
    assert metrics.MeanOf(np.subtract).name == "subtract"
    with pytest.raises(InvalidArgumentError, match=r"MeanIoU\(\.\.\.\)"):
        metrics.get("mean_iou")
    with pytest.raises(UnknownNameError, match="Did you mean 'recall'"):
        metrics.get("recal")
