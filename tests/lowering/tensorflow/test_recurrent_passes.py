import json
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
import tensorbind.proto as proto
from tensorbind.errors import DeadlineExceededError
from tests.ir.nets import Rewritten, normal, op, rewritten, seeds, spec
from tests.support import made_by_official, run_official

FUSED = {"lstm": 1, "state": 1, "stacked": 3}
KERAS = [*FUSED, "masked", "softsign", "gru", "gru_reset_before", "simple"]


def loops(result):
    return [node for net in result.model.net.with_bodies() for node in net.nodes if node.bodies]


def keras_model(name, folder, skipped=()):
    made = made_by_official(Path(__file__).with_name("make_recurrent_models.py"))
    (folder / name).symlink_to(made / name)
    return Rewritten(folder / name, skipped)


@pytest.mark.parametrize(
    ("name", "fuse"), [*((name, True) for name in KERAS), *((name, False) for name in FUSED)]
)
def test_keras_exports(name, fuse, tmp_path):
    result = keras_model(name, tmp_path, () if fuse else ["fuse lstm"])
    assert result.ops["BlockLSTMV2"] == (FUSED.get(name, 0) if fuse else 0)
    is_static = name in ("lstm", "softsign", "gru_reset_before")
    if is_static or result.ops["BlockLSTMV2"]:
        assert not loops(result)
    for loop in loops(result):
        condition, body = loop.bodies
        assert [node.op for node in condition.nodes if node.inputs].count("LogicalAnd") == 0
        assert sum("MatMul" in node.op for node in body.nodes) == 1
        assert "_lower_using_switch_merge" not in loop.attrs
    calls = [normal(b, 6 if is_static else n, 3) for b, n in ((1, 1), (3, 7), (2, 2))]
    calls[1][1, 3:] = 0
    result.assert_equal(*calls)


def test_official_tensorflow_runs_the_results(tmp_path):
    results = [keras_model(name, tmp_path) for name in ("stacked", "gru")]
    np.save(tmp_path / "x.npy", x := normal(2, 5, 3))
    (tmp_path / "run.py").write_text(
        "import json, sys, numpy as np, tensorflow as tf\n"
        "x = tf.constant(np.load(sys.argv[1]))\n"
        "models = [tf.saved_model.load(path) for path in sys.argv[2:]]\n"
        "found = [m.signatures['serving_default'](x=x)['output_0'] for m in models]\n"
        "print(json.dumps([each.numpy().tolist() for each in found]))\n"
    )
    printed = run_official(tmp_path / "run.py", tmp_path / "x.npy", *(r.path for r in results))
    for result, found in zip(results, json.loads(printed), strict=True):
        with tb.load(result.source) as original:
            np.testing.assert_allclose(found, original(x)["output_0"], atol=1e-5)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((None, None, 3), {"return_sequences": True}),
        ((None, 40, 3), {"go_backwards": True, "use_bias": False}),
        ((2, None, 3), {"return_sequences": True, "go_backwards": True}),
        ((2, 40, 3), {}),
    ],
)
def test_own_layers(kind, shape, options, tmp_path):
    layer = getattr(tb.nn, kind)(4, return_state=True, **options)
    layer(normal(1, 2, 3))
    result = rewritten(tmp_path, lambda x: layer(x), spec(*shape))
    assert (result.ops["BlockLSTMV2"], len(loops(result))) == ((1, 0) if kind == "LSTM" else (0, 1))
    if kind == "LSTM":
        assert not result.ops["MatMul"]
    sizes = ((1, 1), (3, 5), (2, 0), (0, 2))
    result.assert_equal(*(normal(shape[0] or b, shape[1] or n, 3) for b, n in sizes))


def cell_loop(x, h, c, steps, flaw=None):
    """TensorFlow 1's cell: one product, another order of gates, and a bias for forgetting."""

    def step(at, h, c):
        both = op("ConcatV2", [op("GatherV2", x, at, 0), c if flaw == "reads c" else h], 1)
        z = op("MatMul", both, normal(7, 16)) + normal(16)
        i, g, f, o = op("Split", 1, z, num_split=4)
        o = o + c if flaw == "peephole" else o
        new = op("Sigmoid", f + 1.0) * (h if flaw == "keeps h" else c)
        new = op("Tanh", g) * op("Sigmoid", i) + new
        h = op("Tanh", c if flaw == "old c" else new) * op("Sigmoid", o)
        return at + (2 if flaw == "stride" else 1), h, new

    at, h, c = tb.while_loop(lambda at, *_: at < steps, step, (tb.Int32(0), h, c))
    return {"h": h, "c": c} | ({"at": at} if flaw == "counter" else {})


@pytest.mark.parametrize(
    "flaw", [None, "reads c", "peephole", "keeps h", "old c", "stride", "counter"]
)
def test_only_a_true_lstm_is_fused(flaw, tmp_path):
    def model(x, h, c, steps):
        return cell_loop(x, h, c, steps, flaw)

    specs = spec(None, None, 3), spec(None, 4), spec(None, 4), tb.Spec(tb.Int32, ())
    result = rewritten(tmp_path, model, *specs)
    assert result.ops["BlockLSTMV2"] == (flaw is None)
    given = {"x": normal(5, 2, 3), "h": normal(2, 4), "c": normal(2, 4, seed=1)}
    calls = [given | {"steps": np.int32(n)} for n in (-1, 0, 1, 3, 5)]
    if flaw is None:
        calls += [calls[-1] | {"c": normal(1, 4)}]
    result.assert_equal(*calls)


@pytest.mark.parametrize(
    ("mask", "is_fused"),
    [
        (lambda h: op("OnesLike", h), True),
        (lambda h: op("Fill", op("Shape", h), np.float32(1)), True),
        (lambda h: op("Fill", op("Shape", h), np.float32(0.5)), False),
    ],
)
def test_dropout_masks_of_ones_do_not_hide_an_lstm(mask, is_fused, tmp_path):
    """Keras 2 writes these, with a product for each gate, for a layer with recurrent dropout."""

    def model(x, start):
        def step(at, h, c):
            i, f, g, o = (
                x[at] @ normal(3, 4, seed=gate) + (h * mask(h)) @ normal(4, 4, seed=gate)
                for gate in range(4)
            )
            c = op("Sigmoid", f) * c + op("Sigmoid", i) * op("Tanh", g)
            return at + 1, op("Sigmoid", o) * op("Tanh", c), c

        steps = op("Shape", x)[0]
        return tb.while_loop(lambda at, *_: at < steps, step, (tb.Int32(0), start, start))[1]

    result = rewritten(tmp_path, model, spec(None, None, 3), spec(None, 4))
    assert result.ops["BlockLSTMV2"] == is_fused
    result.assert_equal({"x": normal(5, 2, 3), "start": normal(2, 4)})


@pytest.mark.parametrize("seed", seeds(8, 16))
def test_random_loops(seed, tmp_path):
    random = np.random.default_rng(seed)
    length = [None, 1, 3, 70][seed % 4]

    def model(x, y):
        steps = length or op("Shape", x)[0]

        def step(at, again, a, b):
            row = x[at] if random.random() < 0.5 else op("GatherV2", x, again, 0)
            product = op("MatMul", row, normal(3, 3), transpose_b=bool(seed & 4))
            values = [a, b, product, product + normal(3, seed=1), op("Tanh", y * 2.0)]
            for _ in range(5):
                first, second = (values[each] for each in random.integers(len(values), size=2))
                mixed = op(str(random.choice(["AddV2", "Mul", "Sub"])), first, second)
                values.append(op("Tanh", mixed + normal(3, seed=2)) * 0.5)
            return at + 1, again + 1, values[-1] + values[2 + seed % 2], values[-2]

        start = tb.Int32(0), tb.Int32(0), y, y
        _, again, a, b = tb.while_loop(lambda at, *_: at < steps, step, start)
        return (a, b, again)[: 1 + seed % 3]

    result = rewritten(tmp_path, model, spec(length, None, 3), spec(None, 3))
    assert result.counts["hoist from loops"]
    assert not any("MatMul" in node.op for n in loops(result) for node in n.bodies[1].nodes)
    result.assert_equal(*({"x": normal(length or n, 2, 3), "y": normal(2, 3)} for n in (0, 1, 6)))


def test_what_may_fail_stays_in_a_loop_that_may_not_run(tmp_path):
    def model(x, steps):
        def step(at, total):
            return at + 1, total + op("GatherV2", x, 2, 0)

        return tb.while_loop(lambda at, _: at < steps, step, (tb.Int32(0), tb.Float32(0)))[1]

    result = rewritten(tmp_path, model, spec(None), tb.Spec(tb.Int32, ()))
    result.assert_equal(*({"x": normal(n), "steps": np.int32(n - 1)} for n in (1, 4)))


def test_large_weights_leave_the_body_to_become_variables(tmp_path):
    def model(h, steps):
        def step(at, h):
            return at + 1, op("Tanh", op("MatMul", h, normal(800, 800) / 20))

        return tb.while_loop(lambda at, _: at < steps, step, (tb.Int32(0), h))[1]

    result = rewritten(tmp_path, model, spec(None, 800), tb.Spec(tb.Int32, ()))
    assert (result.path / "saved_model.pb").stat().st_size < 100_000
    result.assert_equal({"h": normal(2, 800), "steps": np.int32(3)})


@pytest.mark.parametrize("pool", [0, 1, -1])
def test_nested_loops_finish_and_a_timeout_stops_them(pool, tmp_path):
    def model(outer, inner):
        def repeat(times, work, start):
            state = tb.Int32(0), start
            return tb.while_loop(lambda n, _: n < times, lambda n, v: (n + 1, work(v)), state)[1]

        return repeat(outer, lambda v: repeat(inner, lambda w: w + 1.0, v), tb.Float32(0))

    result = rewritten(tmp_path, model, *[tb.Spec(tb.Int32, ())] * 2)
    assert ["cond" in loop.attrs for loop in loops(result)] == [False, True]
    config = proto.ConfigProto(inter_op_parallelism_threads=pool, use_per_session_threads=pool == 1)
    with tb.load(result.path, config=config) as loaded:
        signature = loaded.signatures["serving_default"]
        assert list(signature(outer=2, inner=50_000).values()) == [100_000]
        with pytest.raises(DeadlineExceededError):
            signature.with_options(timeout=0.1)(outer=1, inner=2**31 - 1)
