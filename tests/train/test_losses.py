import inspect

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import nn
from tensorbind.errors import InvalidArgumentError, UnknownNameError
from tensorbind.train import losses
from tests.train import keras_cases as cases
from tests.train.keras_oracle import answers, assert_close, traced


def with_gradient(loss, true, pred, **options):
    pred = tb.Tensor(pred)
    with tb.GradientTape() as tape:
        tape.watch(pred)
        value = loss(true, pred, **options)
    return value, tape.gradient(value, pred)


def test_every_loss_is_compared():
    assert {case[0] for case in cases.LOSSES} == set(losses.__all__) - {"get"}
    assert len(losses.__all__) == 16


@pytest.mark.parametrize(
    ("rank", "known"),
    [
        *[(2, "eager"), (3, "eager"), (2, "batch"), (3, "rank"), (2, "nothing")],
        pytest.param(3, "batch", marks=pytest.mark.long),
        pytest.param(2, "rank", marks=pytest.mark.long),
        pytest.param(3, "nothing", marks=pytest.mark.long),
    ],
)
@pytest.mark.parametrize("at", range(len(cases.LOSSES)), ids=[case[0] for case in cases.LOSSES])
def test_values_and_gradients_equal_keras(at, rank, known):
    name, _, data, options = cases.LOSSES[at]
    loss = losses.get(name)
    arrays = (
        (*cases.BATCHES[0][data], cases.WEIGHTS[0])
        if rank == 2
        else (*cases.SEQUENCES[data], cases.SEQUENCE_WEIGHTS)
    )

    def figures(true, pred, weights):
        reduced = [
            loss(true, pred, sample_weight=weights, reduction=each, **options)
            for each in ("mean", "sum", "none")
        ]
        return *reduced, *with_gradient(loss, true, pred, **options)

    results = (figures if known == "eager" else traced(figures, *arrays, known=known))(*arrays)
    keys = " sum_over_batch_size", " sum", " none", "", " gradient"
    for key, result in zip(keys, results, strict=True):
        assert_close(result, answers()[f"loss {at} {rank}{key}"], atol=1e-5)


@pytest.mark.parametrize("known", ["eager", "batch", "rank", "nothing"])
@pytest.mark.parametrize("shapes", [((3,), (3, 1)), ((3, 1), (3,)), ((3,), (3,))])
def test_a_vector_is_one_number_for_each_sample(shapes, known):
    def each(true, pred):
        return losses.mean_squared_error(
            true, pred, sample_weight=[[1], [1], [2]], reduction="none"
        )

    arrays = np.int64([1, 2, 3]).reshape(shapes[0]), np.float32([1, 4, 6]).reshape(shapes[1])
    assert_close(
        (each if known == "eager" else traced(each, *arrays, known=known))(*arrays), [0, 4, 18]
    )


@pytest.mark.parametrize("known", ["eager", "batch", "rank", "nothing"])
@pytest.mark.parametrize("shape", [(3,), (2,), (3, 1), (1, 2), (2, 3), (3, 2, 2)])
def test_other_shapes_are_never_broadcast(shape, known):
    def loss(true, pred):
        return losses.mean_absolute_error(true, pred)

    arrays = np.ones(shape, "f"), np.ones((3, 2), "f")
    with pytest.raises(InvalidArgumentError, match=r"y_true|reshape"):
        (loss if known == "eager" else traced(loss, *arrays, known=known))(*arrays)


def test_extreme_values_stay_finite():
    for loss, true, expected, slope in [
        (losses.binary_crossentropy, [[0, 1]], 1e4, [[0.5, -0.5]]),
        (losses.categorical_crossentropy, [[0, 1]], 2e4, [[1, -1]]),
        (losses.sparse_categorical_crossentropy, [1], 2e4, [[1, -1]]),
    ]:
        value, gradient = with_gradient(loss, true, [[1e4, -1e4]], from_logits=True)
        assert_close(value, expected)
        assert_close(gradient, slope)
        assert np.isfinite(
            np.hstack([np.ravel(x) for x in with_gradient(loss, true, [[1.0, 0.0]])])
        ).all()
    assert_close(with_gradient(losses.binary_crossentropy, [1], [0.0], from_logits=True)[1], [-0.5])
    values, slopes = with_gradient(losses.log_cosh, [0, 0, 0], [1e-4, -1e4, 0.0], reduction="none")
    assert_close(values, [5e-9, 1e4 - np.log(2), 0], atol=0)
    assert_close(slopes, [1e-4, -1, 0], atol=0)
    assert float(losses.cosine_similarity([[0, 0]], [[0.0, 0.0]])) == 0
    assert float(losses.mean_squared_error(np.ones((0, 2)), np.ones((0, 2)))) == 0


@pytest.mark.parametrize("wrap", [lambda f: f, tb.function], ids=["eager", "traced"])
@pytest.mark.parametrize("gap", [20, 60])
@pytest.mark.parametrize(
    ("name", "true", "options", "slope"),
    [
        ("sparse_categorical_crossentropy", [1], {}, [1, -1, 0]),
        ("sparse_categorical_crossentropy", [1], {"label_smoothing": 0.3}, [0.9, -0.8, -0.1]),
        ("categorical_crossentropy", [[0, 1, 0]], {}, [1, -1, 0]),
        ("kl_divergence", [[0, 1, 0]], {}, [1, -1, 0]),
        ("binary_crossentropy", [[1, 1, 0]], {}, [0, -1 / 3, 0]),
    ],
)
def test_clipping_bounds_the_value_but_keeps_the_gradient(name, true, options, slope, gap, wrap):
    is_binary = name.startswith("binary")
    squash = nn.activations.sigmoid if is_binary else nn.activations.softmax

    def loss(true, logits):
        return losses.get(name)(true, squash(logits), **options)

    logits = tb.Float32([[gap if is_binary else 0, -gap, -gap]])
    value, gradient = wrap(lambda x: with_gradient(loss, true, x))(logits)
    assert_close(value, np.log(1e-7) * np.minimum(slope, 0).sum())
    assert_close(gradient, [slope])


def test_every_loss_shows_its_name_and_keywords():
    for name in set(losses.__all__) - {"get"}:
        loss = losses.get(name)
        assert (loss.__name__, bool(loss.__doc__)) == (name, True)
        assert list(inspect.signature(loss).parameters)[2:4] == ["sample_weight", "reduction"]


def test_the_result_has_the_dtype_of_the_predictions():
    half = losses.binary_crossentropy([True, False], tb.Float16([1, 1]))
    assert type(half) is tb.Float16
    assert_close(half, 7.97, rtol=1e-2)
    assert losses.mean_absolute_error([0.1], tb.Float64([0.1])).item() == 0
    assert losses.mean_absolute_error([0, 0], [1, 2]).item() == 1.5


def test_class_axis_and_sparse_smoothing():
    (hot, logits), (numbers, _) = cases.SEQUENCES["one-hot logits"], cases.SEQUENCES["numbers"]
    options = {"from_logits": True, "label_smoothing": 0.3, "reduction": "none"}
    expected = losses.categorical_crossentropy(hot, logits, **options).numpy()
    hot, logits = np.moveaxis(hot, 2, 1), np.moveaxis(logits, 2, 1)
    assert_close(losses.categorical_crossentropy(hot, logits, axis=1, **options), expected)
    column = numbers[..., None].astype("f")
    assert_close(
        losses.sparse_categorical_crossentropy(column, logits, axis=1, **options), expected
    )


@pytest.mark.parametrize(
    ("name", "true", "pred", "options", "message"),
    [
        ("huber", [1], [1.0], {"delta": 0}, "delta"),
        ("hinge", [1], [1.0], {"reduction": "avg"}, "'mean', 'sum', 'none'"),
        ("mse", [1, 2], [1.0, 2.0], {"sample_weight": [1, 2, 3]}, "sample_weight"),
        ("mse", ["a"], [1.0], {}, "real numbers for y_true"),
        ("mse", None, [1.0], {}, "y_true"),
        ("binary_crossentropy", [1], [1.0], {"label_smoothing": 2}, "label_smoothing"),
        ("categorical_crossentropy", [1], [[0.5, 0.5]], {}, "use a sparse_"),
        ("categorical_crossentropy", [[1]], [[0.5]], {}, "use a binary_"),
        ("categorical_crossentropy", [[1, 0]], [[0.5, 0.5]], {"axis": 2}, "axis"),
        ("sparse_categorical_crossentropy", [[0, 1]], [[0.5, 0.5]], {}, "without sparse_"),
        ("sparse_categorical_crossentropy", [0.7], [[0.5, 0.5]], {}, "fractions"),
        ("sparse_categorical_crossentropy", [2], [[0.5, 0.5]], {}, "label value of 2"),
    ],
)
def test_bad_arguments_are_named(name, true, pred, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        losses.get(name)(true, pred, **options)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(UnknownNameError, match="Did you mean 'huber'"):
        losses.get("hubber")
