"""Inlining, freezing, pruning and folding, and what must survive them."""

import json
import shutil

import numpy as np
import pytest

import tensorbind as tb
import tensorbind.proto as proto
from tensorbind import ops
from tensorbind.ir import Net
from tensorbind.ir.passes import freeze, prune
from tests import graphs
from tests.ir.nets import Rewritten, op, rewritten, seeds, spec
from tests.support import run_official

ROWS = tb.Spec(tb.Float32, [None, 4])
X = np.random.default_rng(0).normal(size=(3, 4)).astype("f")


def weights(*shape):
    return tb.Variable(np.random.default_rng(sum(shape)).normal(size=shape).astype("f"))


def test_calls_are_inlined_and_variables_frozen(tmp_path):
    w = weights(4, 4)
    inner = tb.function(lambda x: x @ (w * 2 + 1))
    made = rewritten(tmp_path, lambda x: inner(inner(x)), ROWS)
    assert made.ops == {"Placeholder": 1, "Const": 1, "MatMul": 2, "Identity": 1}
    made.assert_equal(X, X[:0])


def test_a_function_that_xla_compiles_stays_whole(tmp_path):
    w = weights(4)
    compiled = tb.function(lambda x: x * w, xla=True)
    made = rewritten(tmp_path, lambda x: compiled(x) + 1, ROWS)
    assert made.ops["StatefulPartitionedCall"] == 1
    made.assert_equal(X)


def test_variables_are_frozen_inside_branches_and_loops(tmp_path):
    w, table = weights(4), weights(5, 4)

    def function(x):
        def body(i, y):
            return i + 1, tb.cond(i > 0, lambda: y * w, lambda: y + ops.gather(table, i))

        return tb.while_loop(lambda i, _: i < ops.shape(x)[0], body, (0, x))[1]

    made = rewritten(tmp_path, function, ROWS)
    assert (made.counts["freeze"], made.ops["VarHandleOp"]) == (2, 0)
    made.assert_equal(X, X[:1], X[:0])


@pytest.mark.parametrize("writer", ["load", "load, at random", "load and calls"])
def test_a_variable_that_only_loading_sets_is_frozen(writer):
    net = Net()
    variable = net.add("VariableV2", name="w", dtype=tb.Float32, shape=[4])
    first = net.constant(X[0])
    if writer == "load, at random":
        first = net.add("RandomUniform", [net.constant([4])], dtype=tb.Float32)
    net.effects = [net.add("Assign", [variable, first]).node]
    result = net.add_result(net.add("Neg", [variable]))
    if writer == "load and calls":
        net.connect(result, after=net.effects)
    count = freeze.run(net, {"w": X[0]})
    prune.run(net)
    is_frozen = writer == "load"
    assert count == is_frozen
    assert any(node.op == "Assign" for node in net.nodes) != is_frozen


def test_a_quotient_that_is_rounded_is_the_originals_to_the_last_bit(tmp_path):
    """TensorFlow multiplies by the reciprocal of a constant, but not of a variable."""
    stored = tb.Variable(np.float32(0.3))

    def function(x):
        ratio = op("Maximum", x / op("Cast", np.int32(6), DstT="float32"), 0.01)
        return {
            "bucket": op("Floor", x / 0.3),
            "size": op("Cast", x / ratio, DstT="int32"),
            "by_variable": op("Floor", x / stored),
        }

    x = np.arange(1, 400, dtype="f") / 10
    assert (np.floor(x / np.float32(0.3)) != np.floor(x * (1 / np.float32(0.3)))).any()
    made = rewritten(tmp_path, function, spec(None))
    plain = proto.ConfigProto()
    plain.graph_options.rewrite_options.disable_meta_optimizer = True
    with tb.load(made.source) as before, tb.load(made.path, config=plain) as after:
        np.testing.assert_equal(dict(after(x)), dict(before(x)))


def test_state_and_its_order_are_kept(tmp_path):
    fixed, total, steps = weights(4), tb.Variable(np.ones(4, "f")), tb.Variable(0)

    def function(x):
        before = total.read()
        total.assign_add(ops.reduce_sum(x, axis=0) * fixed)
        tb.while_loop(lambda i: i < 2, lambda i: (steps.assign_add(1), i + 1)[1], [0])
        return {"before": before, "after": total.read(), "steps": steps.read()}

    made = rewritten(tmp_path, function, ROWS)
    assert made.ops["VarHandleOp"] == 2
    made.assert_equal(X, X, X[:1])


def test_assertions_and_random_numbers_are_kept(tmp_path):
    def function(x):
        ops.debugging.assert_(ops.shape(x)[0] > 1, ["too few"])
        return ops.random.uniform([8]) - ops.random.uniform([8])

    model = tb.load(rewritten(tmp_path, function, ROWS).path)
    assert model(X)[0].any()
    assert not np.array_equal(model(X)[0], model(X)[0])
    with pytest.raises(ValueError, match="too few"):
        model(X[:1])


def test_shape_arithmetic_is_folded(tmp_path):
    def function(x):
        shape = ops.shape(x)
        y = ops.reshape(x, [shape[0], shape[1] // 2, 2])
        return ops.reshape(ops.math.exp(y), ops.concat([shape[:1], [ops.size(y[0])]], 0))

    made = rewritten(tmp_path, function, ROWS)
    assert made.ops["Shape"] == made.ops["StridedSlice"] == 0
    made.assert_equal(X, X[:1])


def test_a_shape_inside_a_tf1_branch_stays_there(tmp_path):
    nodes = [
        graphs.placeholder("x", sizes=(2,)),
        graphs.placeholder("flag", "bool", ()),
        graphs.node("switch", "Switch", "x", "flag", T="float32"),
        graphs.node("size", "Size", "switch:0", T="float32"),
        graphs.node("rank", "Rank", "switch:1", T="float32"),
        graphs.node("y", "Merge", "size", "rank", T="int32", N=tb.proto.AttrValue(i=2)),
    ]
    saved = tb.proto.SavedModel()
    signature = saved.meta_graphs.add(graph_def=graphs.graph_def(*nodes)).signature_def["only"]
    signature.inputs["x"].name, signature.inputs["flag"].name = "x:0", "flag:0"
    signature.outputs["y"].name = "y:0"
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "saved_model.pb").write_bytes(saved.SerializeToString())
    Rewritten(tmp_path / "model").assert_equal(*({"x": [1, 2], "flag": f} for f in (True, False)))


def test_a_huge_constant_is_not_written_out(tmp_path):
    made = rewritten(tmp_path, lambda x: ops.reduce_sum(x[:, 0] * ops.ones([10**6, 1]), 0), ROWS)
    assert sum(file.stat().st_size for file in made.path.rglob("*")) < 100_000
    made.assert_equal(X)


def test_signatures_of_one_computation_share_it(tmp_path):
    w = weights(4, 4)
    traces = {
        key: tb.function(lambda x: x @ -w).trace(ROWS) for key in ("serve", "serving_default")
    }
    tb.save(tmp_path / "model", traces)
    made = Rewritten(tmp_path / "model")
    assert made.ops["MatMul"] == made.ops["Const"] == 1
    model = tb.load(made.path)
    assert np.array_equal(model.signatures["serve"](X)[0], model(X)[0])


OFFICIAL = """
import json, sys, tensorflow as tf
serve = (model := tf.saved_model.load(sys.argv[1])).signatures["serving_default"]
calls = [serve(x=tf.constant(["b", "z"])) for _ in range(2)]
print(json.dumps([{k: v.numpy().tolist() for k, v in call.items()} for call in calls]))
"""


def test_tables_assets_and_large_weights_after_moving(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")
    words = tb.LookupTable.from_file(tmp_path / "words.txt")
    seen = tb.MutableLookupTable(tb.String, tb.Int64, 0)
    seen.insert(["b"], [10])
    embedding, calls = weights(3, 2000), tb.Variable(5)

    def function(x):
        seen.insert(x, seen.lookup(x) + 1)
        calls.assign_add(1)
        rows = ops.gather(embedding, words.lookup(x) + 1)
        return {"sums": ops.reduce_sum(rows, 1), "seen": seen.lookup(x), "calls": calls.read()}

    made = rewritten(tmp_path, function, tb.Spec(tb.String, [None]), constant_bytes=0)
    made.assert_equal(["b", "z"], ["b"])
    assert (made.path / "saved_model.pb").stat().st_size < 10_000
    assert not any(bytes(tmp_path) in f.read_bytes() for f in made.path.rglob("*") if f.is_file())
    moved = shutil.move(made.path, tmp_path / "moved")
    shutil.rmtree(made.source)
    ours = tb.load(moved)
    for answers in json.loads(run_official(OFFICIAL, moved)):
        for key, value in ours(["b", "z"]).items():
            np.testing.assert_allclose(answers[key], value, rtol=1e-4)


STEPS = {
    "dense": lambda x, w: x @ w + w[0],
    "relu": lambda x, w: ops.nn.relu(x),
    "tanh": lambda x, w: ops.math.tanh(x),
    "scale": lambda x, w: x * w[1] - w[2],
    "divide": lambda x, w: (w[3] - x) / (abs(w[0]) + 1),
    "residual": lambda x, w: x + ops.nn.relu(x @ w),
    "reshape": lambda x, w: ops.reshape(ops.reshape(x, [-1, 2, 2])[:, ::-1], ops.shape(x)),
    "einsum": lambda x, w: ops.einsum("bi,ji->bj", x, w),
    "gelu": lambda x, w: ops.nn.gelu(x),
    "center": lambda x, w: x - ops.reduce_mean(x, -1, keepdims=True),
    "call": lambda x, w: tb.function(lambda y: y * w[0])(x),
    "branch": lambda x, w: tb.cond(ops.shape(x)[0] > 1, lambda: x @ w, lambda: x),
    "loop": lambda x, w: tb.while_loop(
        lambda _: True, lambda y: y @ (w / 2), [x], max_iterations=2
    )[0],
}


@pytest.mark.parametrize("seed", seeds(10, 40))
def test_random_graphs_keep_their_answers(tmp_path, seed):
    w, random = weights(4, 4), np.random.default_rng(seed)
    names, tapped = random.choice(sorted(STEPS), random.integers(2, 8)), random.integers(7)

    def function(x):
        values = [x]
        for name in names:
            values.append(STEPS[name](values[-1], w))
        return {"last": values[-1], "inner": values[tapped % len(values)]}

    # Far below zero, GELU's `1 + erf` has fewer exact digits than the original's `erfc`.
    tolerance = 1e-3 if "gelu" in names else 1e-4
    rewritten(tmp_path, function, ROWS).assert_equal(X, X[:1], tolerance=tolerance)


def test_ones_that_stretch_a_tensor_stay(tmp_path):
    def function(x, y):
        return x * op("OnesLike", y), x * np.ones((3, 4), "f"), x * np.ones((1, 4), "f")

    made = rewritten(tmp_path, function, spec(1, 4), ROWS)
    assert made.ops["Mul"] == 2
    made.assert_equal({"x": X[:1], "y": X})


def test_branches_that_read_different_files_are_not_merged(tmp_path):
    def function(flag, a, b):
        def size(pick):
            def branch():
                first = op("StringLength", a) + op("StringLength", b)
                return first + op("StringLength", op("ReadFile", (a, b)[pick]))

            return tb.cond(flag, branch, lambda: tb.Int32(0))

        return size(0), size(1)

    (tmp_path / "a").write_text("one")
    (tmp_path / "b").write_text("another")
    made = rewritten(tmp_path, function, tb.Spec(tb.Bool, ()), *[tb.Spec(tb.String, ())] * 2)
    made.assert_equal({"flag": True, "a": str(tmp_path / "a"), "b": str(tmp_path / "b")})
