import numpy as np
import pytest

import tensorbind as tb
from tensorbind import nn, ops
from tensorbind.nn import initializers

ONES = np.ones((200, 100), np.float32)


def test_set_seed_reproduces_weights_and_dropout():
    def result(seed):
        nn.set_seed(seed)
        model = nn.Sequential([nn.Dense(100), nn.Dropout(0.5), nn.Dense(100)])
        y = model(ONES, training=True).numpy()
        assert not np.array_equal(model.layers[0].kernel, model.layers[2].kernel)
        return y

    np.testing.assert_array_equal(result(1), result(1))
    assert not np.array_equal(result(1), result(2))


def test_dropout_keeps_the_mean_and_masks_the_gradient():
    layer, x = nn.Dropout(0.2, seed=0), tb.Float32(ONES)
    with tb.GradientTape() as tape:
        tape.watch(x)
        y = layer(x, training=True)
        loss = ops.reduce_sum(y)
    assert np.unique(y).tolist() == [0, 1.25]
    assert y.numpy().mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_array_equal(tape.gradient(loss, x), y)
    np.testing.assert_array_equal(layer(x), ONES)
    assert layer.trainable_variables == []


def test_dropout_shares_choices_along_an_axis():
    y = nn.Dropout(0.5, noise_shape=[None, 1], seed=0)(ONES, training=True).numpy()
    assert (y == y[:, :1]).all()
    assert np.unique(y).tolist() == [0, 2]


def test_a_checkpoint_continues_the_dropout_sequence_in_a_trace(tmp_path):
    first, second = nn.Dropout(0.5, seed=1), nn.Dropout(0.5, seed=2)
    first(ONES, training=True)
    second(ONES)
    tb.save_checkpoint(tmp_path / "state", {"layer": first})
    tb.restore_checkpoint(tmp_path / "state", {"layer": second})
    twice = tb.function(lambda x: [second(x, training=True), second(x, training=True)])
    expected = [first(ONES, training=True).numpy() for _ in range(4)]
    np.testing.assert_array_equal(twice(ONES) + twice(ONES), expected)
    assert len({each.tobytes() for each in expected}) == 4


@pytest.mark.parametrize("shape", [(3, 8), (8, 3), (2, 3, 4)])
def test_orthogonal(shape):
    matrix = initializers.Orthogonal(2, seed=0)(shape).numpy().reshape(-1, shape[-1])
    product = matrix @ matrix.T if len(matrix) < shape[-1] else matrix.T @ matrix
    np.testing.assert_allclose(product, 4 * np.eye(len(product)), atol=1e-5)


@pytest.mark.parametrize("distribution", ["uniform", "truncated_normal", "untruncated_normal"])
@pytest.mark.parametrize(("mode", "fan"), [("fan_in", 150), ("fan_out", 450), ("fan_avg", 300)])
def test_variance_scaling(distribution, mode, fan):
    values = initializers.VarianceScaling(3, mode, distribution, seed=0)([3, 50, 150]).numpy()
    assert values.var() == pytest.approx(3 / fan, rel=0.03)


def test_truncated_normal_stays_within_two_deviations():
    values = initializers.TruncatedNormal(5, 0.5, seed=0)([10_000]).numpy()
    assert 4 <= values.min() < 4.05
    assert 5.95 < values.max() <= 6


def test_fixed_values():
    assert initializers.Identity(2)([2, 3]).tolist() == [[2, 0, 0], [0, 2, 0]]
    assert initializers.Constant([1, 2])([2, 2], tb.Int32).tolist() == [[1, 2], [1, 2]]
    assert initializers.Ones()([1], tb.Bool).tolist() == [True]


@pytest.mark.parametrize("dtype", [tb.Float16, tb.BFloat16, tb.Float32, tb.Float64])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_a_seeded_initializer_repeats_eagerly_and_traced(dtype, shape):
    initializer = initializers.He(seed=3)
    values = initializer(shape, dtype)
    assert (values.dtype, values.shape) == (dtype, shape)
    assert tb.function(lambda: initializer(shape, dtype))().tolist() == values.tolist()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: initializers.Glorot()([2], tb.Int32), "floating-point dtype"),
        (lambda: initializers.Identity()([2]), "2 axes"),
        (lambda: initializers.Orthogonal()([2]), "at least 2 axes"),
        (lambda: initializers.Constant([1, 2])([3]), "fits shape"),
        (lambda: initializers.Constant([[1], [1, 2]])([2]), "rectangular"),
        (lambda: initializers.RandomUniform(1, 0), "maxval"),
        (lambda: initializers.Zeros()([2**30, 2**28]), "no memory"),
        (lambda: initializers.Glorot()([2**30, 2**31]), "no memory"),
        (lambda: nn.set_seed(-1), "seed of at least 0"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(tb.TensorbindError, match=message):
        mistake()
