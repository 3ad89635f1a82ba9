import copy

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import nn, ops
from tensorbind.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from tests.support import run_python

X = np.random.default_rng(0).normal(size=(6, 4))


def names(variables):
    return [variable.name for variable in variables]


class Scale(nn.Layer):
    builds = 0

    def build(self, x):
        self.builds += 1
        self.factor = tb.Variable(ops.fill([x.shape[-1]], 2.0), name="factor")
        self.add_variable("calls", [], 0, trainable=False, dtype=tb.Int32)

    def call(self, x, shift=0.0):
        return x * self.factor + shift


class Mode(nn.Layer):
    def call(self, x, training):
        return training


def test_build_runs_once_outside_the_trace_and_the_tape():
    layer = Scale()

    @tb.function
    def gradient(x):
        with tb.GradientTape() as tape:
            loss = ops.reduce_sum(layer(x, 1.0))
        return tape.gradient(loss, layer.factor)

    np.testing.assert_allclose(gradient(tb.Float32(X)), X.sum(0), rtol=1e-5)
    np.testing.assert_allclose(layer(x=X), X * 2, rtol=1e-6)
    assert layer.builds == 1
    assert names(layer.variables) == ["factor", "calls"]
    assert names(layer.trainable_variables) == ["factor"]


def test_a_failed_build_leaves_no_variables_behind():
    class Fussy(nn.Layer):
        def build(self, x):
            self.first = self.add_variable("first", [1], "ones")
            self.second = self.add_variable("second", [x.shape[1]], "ones")

        def call(self, x):
            return x

    layer = Fussy()
    with pytest.raises(IndexError):
        layer(X[0])
    layer(X)
    assert names(layer.variables) == ["first", "second"]


def test_training_reaches_nested_layers_and_ends_with_the_call():
    model = nn.Sequential([nn.Sequential([lambda x: x, Mode()])])
    assert model(X, training=True) is True
    assert model(X) is False
    assert nn.Sequential([lambda x: Mode()(x, training=False)])(X, training=True) is False
    with pytest.raises(ZeroDivisionError):
        nn.Sequential([lambda x: 1 / 0])(X, training=True)
    assert Mode()(X) is False
    with pytest.raises(InvalidTypeError, match="True or False for training"):
        model(X, training="no")


def test_arrays_become_tensors_wherever_they_are():
    got = nn.Sequential()({"a": X, "b": [np.arange(2), "text"], "c": tb.Float64(1)})
    assert [type(got["a"]), *map(type, got["b"]), type(got["c"])] == [
        tb.Float32,
        tb.Int64,
        str,
        tb.Float64,
    ]
    assert nn.Sequential()([[1.0, 2.0]]).shape == (1, 2)
    layer = nn.Dense(1, kernel_initializer="ones")
    assert layer(np.array([[200, 100]], np.uint8)).item() == 300


def test_members_are_found_in_containers_once_and_in_order():
    layer, shared = (
        nn.Layer(),
        nn.Dense(2, kernel_regularizer=nn.regularizers.L1(1), kernel_initializer=0.5),
    )
    shared(X)
    layer.table = {
        3: (tb.Variable(1.0, name="a"), "text"),
        "3": [shared, tb.Variable(1.0, name="b")],
    }
    layer.again, shared.parent = shared, layer
    layer.table["loop"] = layer.table
    assert names(layer.variables) == ["a", "kernel", "bias", "b"]
    assert layer.regularization_loss().item() == 4
    assert "(shared)" in repr(layer)
    shared.trainable = False
    assert layer.regularization_loss() is None


@pytest.mark.parametrize("built_first", [True, False])
def test_freezing_and_thawing(built_first):
    norm = nn.BatchNorm()
    model = nn.Sequential([Scale(), norm, nn.Dropout(0.0)])
    if built_first:
        model(X)
    model.trainable = False
    np.testing.assert_array_equal(model(X, training=True), model(X))
    assert model.trainable_variables == []
    assert not norm.moving_mean.numpy().any()
    model.trainable = True
    assert names(model.trainable_variables) == ["factor", "gamma", "beta"]
    model(X, training=True)
    assert norm.moving_mean.numpy().all()


def test_a_variable_frozen_on_its_own_thaws_with_its_layer():
    layer = Scale()
    layer(X)
    layer.factor.trainable = False
    layer.trainable = True
    assert names(layer.trainable_variables) == ["factor"]


def test_a_copy_of_a_frozen_layer_thaws_alone():
    model = nn.Sequential([nn.BatchNorm()])
    model(X)
    model.trainable = False
    other = copy.deepcopy(model)
    other.trainable = True
    assert names(other.trainable_variables) == ["gamma", "beta"]
    assert model.trainable_variables == []


def test_constraint_is_kept_on_the_variable():
    layer = nn.Dense(2, kernel_constraint="non_neg")
    layer(X)
    assert layer.kernel.constraint([-1.0, 2.0]).tolist() == [0, 2]
    assert layer.bias.constraint is None


def test_repr_counts_parameters():
    model = nn.Sequential([nn.Dense(300), nn.Dropout(0.5), nn.Dense(1)])
    assert "Dense(300): not built" in repr(model)
    model(X)
    model.layers[0].trainable = False
    assert repr(model).splitlines() == [
        "Sequential(): 1,801 parameters, 1,500 frozen",
        "  layers.0 = Dense(300): 1,500 parameters, 1,500 frozen",
        "  layers.1 = Dropout(0.5)",
        "  layers.2 = Dense(1): 301 parameters",
    ]


def test_a_layer_without_call_says_so():
    with pytest.raises(UnimplementedError, match="must define `call`"):
        nn.Layer()(X)


def test_export_serves_any_length_in_inference_mode(tmp_path):
    model = nn.Sequential(
        [
            nn.Embedding(9, 4),
            nn.Conv1D(4, 2, padding="causal", dilation_rate=2),
            nn.BatchNorm(),
            nn.MultiHeadAttention(2, 2, dropout=0.5),
            nn.GRU(3, return_sequences=True, dropout=0.5),
            nn.Dropout(0.5),
            nn.LSTM(2),
        ]
    )
    model.export(tmp_path / "model", {"ids": tb.Spec(tb.Int32, [None, None])})
    with tb.load(tmp_path / "model") as loaded:
        for steps in (1, 7):
            ids = np.arange(steps, dtype=np.int32)[None]
            np.testing.assert_allclose(loaded(ids=ids)[0], model(ids), atol=1e-5)
        assert len(loaded.variables) == len(model.variables)
    with pytest.raises(FileExistsError):
        model.export(tmp_path / "model", tb.Spec(tb.Int32, [None, 3]))
    with pytest.raises(InvalidTypeError, match="expected a Spec"):
        model.export(tmp_path / "other", [None, 3])


class ByKeyword(nn.Layer):
    def call(self, b, a):
        return {"difference": a - b}


@pytest.mark.parametrize(
    "layer", [ByKeyword(), nn.Sequential([lambda x: {"difference": x["a"] - x["b"]}])]
)
def test_export_with_named_inputs(tmp_path, layer):
    layer.export(tmp_path / "model", dict.fromkeys("ab", tb.Spec(tb.Float32, [])))
    with tb.load(tmp_path / "model") as loaded:
        assert loaded(a=5.0, b=2.0)["difference"] == 3


def test_layers_import_neither_generated_ops_nor_export():
    program = """
        import sys
        from tensorbind import nn
        nn.Dense(1)([[1.0]])
        print([name for name in ("tensorbind.ops", "tensorbind.export") if name in sys.modules])
    """
    assert run_python(program).stdout.strip() == "[]"


def called(layer, *shapes):
    for shape in shapes:
        layer(np.ones(shape))


STEPS = np.ones((2, 3, 4))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Dense(0), "units of at least 1"),
        (lambda: nn.Dense(2, input_shape=[3]), "no option 'input_shape'"),
        (lambda: nn.Dense(2.5), "integer for units"),
        (lambda: nn.Dense(2, kernel_constraint=nn.constraints.NonNeg), r"write NonNeg\(\)"),
        (lambda: called(nn.Dense(2), (1, 3), (1, 4)), "size 3, as on its first call"),
        (lambda: nn.Dense(2)(np.array(["a"])), "real numbers, but got String"),
        (lambda: tb.function(nn.Dense(2)).trace(tb.Spec(tb.Float32)), "give its Spec a shape"),
        (lambda: nn.Sequential([nn.Flatten]), "position 0"),
        (lambda: nn.Conv2D(2, 3, padding="causal"), "'valid', 'same' for padding"),
        (lambda: nn.Conv2D(2, (3, 3, 3)), "list of 2 for kernel_size"),
        (lambda: nn.Conv1D(2, 3, 2, dilation_rate=2), "strides or dilation_rate"),
        (lambda: nn.DepthwiseConv2D(3, (1, 2)), "equal strides"),
        (lambda: nn.Conv2D(2, 3)(STEPS), "batch, height, width, channels"),
        (lambda: nn.Conv1D(2, 2, dilation_rate=3)(STEPS), r"window of \[4\]"),
        (lambda: nn.MaxPooling1D(4)(STEPS), r"window of \[4\]"),
        (lambda: nn.Reshape([5, -1])(STEPS), r"fit \[5, -1\]"),
        (lambda: nn.Reshape([-1, -1]), "at most one -1"),
        (lambda: nn.Embedding(3, 2)(np.array([3])), r"not in \[0, 3\)"),
        (lambda: nn.Embedding(3, 2)(np.array(["a"])), "integer ids"),
        (lambda: nn.LayerNorm(axis=[2, -1])(STEPS), "distinct axes"),
        (lambda: called(nn.BatchNorm(), (2, 3), (2, 1)), "size 3"),
        (lambda: nn.Dropout(1), r"rate in \[0, 1\)"),
        (lambda: nn.Dropout(0.5, noise_shape=[1])(STEPS, training=True), "noise_shape"),
        (lambda: nn.LSTM(2)(STEPS, initial_state=np.ones((2, 2))), "initial_state, but got 1"),
        (lambda: nn.GRU(2)(STEPS, initial_state=np.ones((2, 3))), r"shape \[2, 2\]"),
        (lambda: nn.GRU(2)(STEPS, mask=np.ones((2, 4))), r"mask to have shape \[2, 3\]"),
        (lambda: nn.MultiHeadAttention(1, 2)(STEPS, mask=np.ones((2, 3))), r"mask\[:, None\]"),
        (lambda: nn.MultiHeadAttention(1, 2)(STEPS, STEPS, STEPS[:, 1:]), "as many keys"),
        (lambda: nn.Layer().add_variable("w", [None], "ones"), "every size"),
        (lambda: nn.Layer().add_variable("w", [2], lambda *_: [1.0]), r"shape \[2\]"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InvalidArgumentError, match=message):
        mistake()


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(tb.TensorbindError, match="Did you mean 'relu'"):
        nn.Dense(2, "rellu")


def test_embedding_gradient_is_sparse():
    layer = nn.Embedding(1000, 2)
    with tb.GradientTape() as tape:
        loss = ops.reduce_sum(layer([[3, 7]]))
    gradient = tape.gradient(loss, layer.embeddings)
    assert isinstance(gradient, tb.SparseGradient)
    assert gradient.indices.tolist() == [3, 7]


def test_an_empty_batch_leaves_the_moving_averages():
    layer = nn.BatchNorm()
    assert layer(X[:0], training=True).shape == (0, 4)
    assert layer.moving_variance.numpy().tolist() == [1] * 4


@pytest.mark.parametrize("wrap", [lambda f: f, tb.function], ids=["eager", "traced"])
def test_a_sequence_of_no_steps_keeps_the_state(wrap):
    layer = nn.GRU(4, return_sequences=True, return_state=True)
    outputs, state = wrap(layer)(np.ones((6, 0, 2)), initial_state=X)
    assert outputs.shape == (6, 0, 4)
    np.testing.assert_allclose(state, X, rtol=1e-6)
