import numpy as np
import pytest

import tensorbind as tb
from tensorbind import ops
from tensorbind.errors import FailedPreconditionError, InvalidArgumentError
from tensorbind.train import losses, optimizers, schedules
from tests.train import keras_cases as cases
from tests.train.keras_oracle import answers, assert_close

KINDS = sorted(set(optimizers.__all__) - {"Optimizer", "SGD", "get"})
each_kind = pytest.mark.parametrize("kind", [getattr(optimizers, n) for n in KINDS], ids=KINDS)


def trained(make, mode, sparse):
    """The variables after the steps that Keras took."""

    def step(rows, values, bias):
        gradient = tb.SparseGradient(tb.Int64(rows), tb.Float32(values), tb.Int32([5, 3]))
        return optimizer.apply([gradient if sparse else gradient.to_dense(), bias], variables)

    batches = [(rows, *rest) for rows, rest in zip(cases.ROWS, cases.STEPS, strict=True)]
    if mode == "graph":
        graph = tb.Graph()
        with graph.as_default():
            optimizer, variables = make(), [tb.Variable(start) for start in cases.START]
            feeds = [graph.placeholder(type(tb.Tensor(each)), each.shape) for each in batches[0]]
            operation, values = step(*feeds), [each.read() for each in variables]
        with tb.Session(graph) as session:
            for batch in batches:
                session.run([], dict(zip(feeds, batch, strict=True)), targets=[operation])
            return np.vstack(list(session.run(values).values()))
    optimizer, variables = make(), [tb.Variable(start) for start in cases.START]
    call = tb.function(step) if mode == "traced" else step
    for batch in batches:
        call(*batch)
    assert int(optimizer.iterations) == len(batches)
    return np.vstack([each.numpy() for each in variables])


@pytest.mark.parametrize(
    ("mode", "sparse"),
    [
        *[("eager", False), ("eager", True), ("traced", True), ("graph", False)],
        pytest.param("traced", False, marks=pytest.mark.long),
        pytest.param("graph", True, marks=pytest.mark.long),
    ],
)
@pytest.mark.parametrize("at", range(len(cases.OPTIMIZERS)), ids=[c[0] for c in cases.OPTIMIZERS])
def test_steps_equal_keras(at, mode, sparse):
    name, options = cases.OPTIMIZERS[at]
    result = trained(lambda: getattr(optimizers, name)(0.1, **options), mode, sparse)
    assert_close(result, answers()[f"optimizer {at} {sparse}"], atol=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("mode", ["eager", "traced", "graph"])
def test_dual_averaging_equals_its_formula(mode, sparse):
    pairs = zip(cases.ROWS, cases.STEPS, strict=True)
    steps = np.array([np.vstack([cases.dense_rows(rows, w), b]) for rows, (w, b) in pairs])
    sums, lengths = steps.sum(0), np.sqrt(0.1 + (steps**2).sum(0))
    expected = -0.5 * np.sign(sums) * np.maximum(abs(sums) - 0.2 * 4, 0) / (0.3 * 4 * 0.5 + lengths)
    assert_close(trained(lambda: optimizers.AdagradDA(0.5, l1=0.2, l2=0.3), mode, sparse), expected)


def test_nadam_goes_on_past_its_warm_up():
    optimizer, w = optimizers.Nadam(1.0, beta_1=0.999), tb.Variable(np.float64(0))
    optimizer.iterations.assign(1499)
    optimizer.apply([1.0], [w])
    product = np.prod(0.999 * (1 - 0.5 * 0.96 ** np.arange(1, 1501)))
    m = 0.999 * 0.001 / (1 - product * 0.999) + 0.001 / (1 - product)
    assert_close(w, -m / (np.sqrt(0.001 / (1 - 0.999**1500)) + 1e-7), rtol=1e-10, atol=0)


@each_kind
@pytest.mark.parametrize("dtype", [tb.Float16, tb.BFloat16, tb.Float32, tb.Float64])
def test_minimize_goes_downhill_within_constraints(kind, dtype):
    w, unused = tb.Variable([0, 0], dtype=dtype), tb.Variable(1.0)
    w.constraint = ops.nn.relu
    optimizer = kind(0.1, weight_decay=0.01)
    step = tb.function(
        lambda: optimizer.minimize(
            lambda: losses.mean_squared_error([1, -1], w), {"w": w, "unused": unused}
        )
    )
    assert float(step()) == 1
    for _ in range(20):
        last = step()
    assert float(last) < 1
    assert float(w[0]) > 0 == float(w[1])
    assert float(unused) == 1


@each_kind
def test_a_checkpoint_resumes_to_the_same_weights(kind, tmp_path):
    def state(rate):
        w, optimizer = tb.Variable([1.0, -2.0]), kind(rate)
        optimizer.build([w])
        return {"w": w, "optimizer": optimizer}

    def advance(run):
        for _ in range(3):
            run["optimizer"].apply([run["w"] - 0.5], [run["w"]])

    first, second = state(0.1), state(0.7)
    children = first["optimizer"]._children()
    advance(first)
    assert list(map(id, children.values())) == list(
        map(id, first["optimizer"]._children().values())
    )
    tb.save_checkpoint(tmp_path / "state", first)
    tb.restore_checkpoint(tmp_path / "state", second)
    advance(first)
    advance(second)
    assert first["w"].numpy().tolist() == second["w"].numpy().tolist()


@each_kind
@pytest.mark.parametrize("index", [3, -1])
def test_bad_gradients_change_nothing(kind, index):
    a, b, optimizer = tb.Variable([1.0]), tb.Variable([[1.0], [2.0]], name="b"), kind()
    for gradients, variables, message in [
        ([None, None], [a, b], "at least one variable"),
        ([np.ones(1)], [a, b], "each of 2 variables"),
        ([np.ones(1), np.ones(2)], [a, b], r"'b' to have shape \[2, 1\]"),
        ([np.ones(1), np.ones(1)], [a, a], "repeated"),
        ([a], [tb.Float32([1])], "expected variables"),
        ([np.ones(1), 1], [a, tb.Variable(1)], "floating-point"),
        (
            [np.ones(1), tb.SparseGradient(tb.Int32([index]), tb.Float32([[1]]), tb.Int32([2, 1]))],
            [a, b],
            "rows",
        ),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            optimizer.apply(gradients, variables)
    assert (float(a), int(optimizer.iterations)) == (1, 0)


def test_the_rate_changes_without_retracing():
    w, optimizer, traces = tb.Variable(0.0), optimizers.get("sgd"), []
    optimizer.build([w])
    step = tb.function(lambda: traces.append(optimizer.apply([1.0], [w])))
    step()
    optimizer.learning_rate *= 100
    count = len(traces)
    step()
    assert (optimizer.learning_rate, len(traces)) == (1, count)
    assert_close(w, -1.01)


def test_a_schedule_sees_the_steps_taken():
    w, optimizer = tb.Variable(0.0), optimizers.SGD(schedules.exponential_decay(1, 1, 0.5))
    step = tb.function(lambda: optimizer.apply([1.0], [w]))
    for _ in range(3):
        step()
    assert (float(w), optimizer.learning_rate) == (-1.75, 0.125)
    with pytest.raises(FailedPreconditionError, match="schedule"):
        optimizer.learning_rate = 1


def test_in_a_graph_fetching_the_loss_takes_a_step():
    graph, w, optimizer = tb.Graph(), tb.Variable(8.0), optimizers.SGD(0.25)
    with graph.as_default():
        loss = optimizer.minimize(lambda: w * w, [w])
    with tb.Session(graph) as session:
        assert [session.run([loss])[0] for _ in range(3)] == [64, 16, 4]


def test_huge_gradients_are_clipped_and_decay_can_spare_variables():
    a, b = tb.Variable(1.0), tb.Variable(1.0)
    optimizer = optimizers.SGD(1, global_clip_norm=1, weight_decay=0.5)
    optimizer.exclude_from_weight_decay([b])
    optimizer.apply([3e30, 4e30], [a, b])
    assert_close([float(a), float(b)], [-0.1, 0.2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": -1}, "learning_rate"),
        ({"learning_rate": 10**400}, "finite"),
        ({"learning_rate": "1"}, "a number"),
        ({"beta_1": 1}, r"beta_1 in \[0, 1\)"),
        ({"clipnorm": 1}, "Did you mean 'clip_norm'"),
        ({"clip_norm": 1, "clip_value": 1}, "one way to clip"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        optimizers.Adam(**options)


@pytest.mark.parametrize("wrap", [lambda f: f, tb.function], ids=["eager", "traced"])
def test_ftrl_refuses_a_rate_of_zero_and_changes_nothing(wrap):
    w, optimizer = tb.Variable(1.0), optimizers.Ftrl(schedules.cosine_decay(1, 9, warmup_steps=3))
    with pytest.raises(InvalidArgumentError, match="warm-up above 0"):
        wrap(lambda: optimizer.apply([1.0], [w]))()
    assert float(w) == 1


def test_small_steps_add_up_in_a_narrow_variable():
    w, optimizer = tb.Variable(1, dtype=tb.BFloat16), optimizers.SGD(2**-12)
    for _ in range(32):
        optimizer.apply([1.0], [w])
    assert float(w) == 1 - 2**-7
    w.assign(4)
    optimizer.apply([1.0], [w])
    assert float(w) == 4
