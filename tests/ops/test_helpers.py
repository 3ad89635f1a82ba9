"""The hand-written ops against NumPy: eagerly, and in graphs that know less and less of a shape."""

import math

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import ops
from tensorbind.errors import InvalidArgumentError

random = np.random.default_rng(1)


def real(*shape):
    return random.normal(size=shape)


@pytest.fixture(params=["eager", "sizes known", "rank known", "nothing known"])
def check(request):
    """check(function, arrays, expected). A graph's checks run together as the test ends."""
    graph, feeds, pairs = tb.Graph(), {}, []

    def operand(array):
        tensor = tb.Tensor(array)
        if request.param == "eager":
            return tensor
        shapes = {"sizes known": array.shape, "rank known": [None] * array.ndim}
        placeholder = graph.placeholder(type(tensor), shapes.get(request.param))
        feeds[placeholder.name] = array
        return placeholder

    def add(function, arrays, expected):
        result = function(*(operand(np.asarray(array)) for array in arrays))
        if not isinstance(expected, list):
            result, expected = [result], [expected]
        for tensor, wanted in zip(result, expected, strict=True):
            if request.param != "nothing known":
                assert tensor.ndim == np.ndim(wanted)
            pairs.append((tensor, np.asarray(wanted)))

    add.knows_rank = request.param != "nothing known"
    yield add
    found = [tensor for tensor, _ in pairs]
    if feeds:
        with tb.Session(graph) as session:
            fetched = session.run([tensor.name for tensor in found], feeds)
        found = [fetched[tensor.name] for tensor in found]
    for value, (_, wanted) in zip(found, pairs, strict=True):
        np.testing.assert_allclose(np.asarray(value), wanted, 1e-6, 1e-9, strict=True)


def test_reductions(check):
    references = {
        name: getattr(np, name) for name in ("sum", "mean", "max", "min", "prod", "any", "all")
    }
    references["variance"] = np.var
    references["logsumexp"] = lambda x, **how: np.log(np.exp(x).sum(**how))
    for name, reference in references.items():
        for _ in range(6):
            x = real(*random.integers(1, 4, random.integers(4)))
            x = x > 0 if name in ("any", "all") else x
            some = [
                int(a - x.ndim * random.integers(2)) for a in range(x.ndim) if random.integers(2)
            ]
            how = {
                "axis": [None, tuple(some)][random.integers(2)],
                "keepdims": random.random() < 0.5,
            }
            function = getattr(ops, f"reduce_{name}")
            check(lambda t, f=function, how=how: f(t, **how), [x], reference(x, **how))
    extreme = np.array([[1e4, 1e4], [-np.inf, -np.inf], [np.inf, 0]])
    check(lambda t: ops.reduce_logsumexp(t, 1), [extreme], np.logaddexp.reduce(extreme, 1))
    z = real(5) + 1j * real(5)
    check(ops.reduce_variance, [z], z.var())
    x = real(3, 4)
    for axis in (None, 0, -1):
        check(lambda t, axis=axis: ops.argmax(t, axis), [x], x.argmax(axis))
        check(lambda t, axis=axis: ops.argmin(t, axis), [x], x.argmin(axis))


def test_half_precision_does_not_overflow_on_the_way(check):
    image, spike = np.ones((224, 224, 3), "f2"), np.float16([0, 400, 0, 0, 0])
    check(ops.reduce_mean, [image], np.float16(1))
    check(ops.reduce_logsumexp, [image], np.float16(1 + np.log(image.size)))
    check(ops.reduce_variance, [spike], np.float16(25600))


def test_einsum(check):
    size = dict(zip("ijklA*", (2, 3, 4, 2, 3, 2), strict=True))
    equations = [
        "ii",
        "ii->i",
        "ji",
        "Ai",
        " ij , jk ",
        "...ij,...jk",
        "i...,i->...",
        ",i",
        "ij->...j",
    ]
    equations += ["ij,jk,kl->li", "...i,ij,j...,k->k...", "i,i,i,i"]
    for _ in range(15):
        terms = ["".join(random.choice(list("ijkl"), random.integers(4))) for _ in range(4)]
        equations.append(",".join(terms[: random.integers(1, 5)]))
    for equation in equations:
        terms = equation.replace(" ", "").replace("...", "*").split("->")[0].split(",")
        arrays = [real(*(size[label] for label in term)) for term in terms]
        check(lambda *ts, e=equation: ops.einsum(e, *ts), arrays, np.einsum(equation, *arrays))


def test_products(check):
    a, b = real(2, 3, 4), real(3, 4, 2)
    for axes in (0, 2, (0, 2), ([-1, 0], [1, -1]), ([], [])):
        check(lambda s, t, axes=axes: ops.tensordot(s, t, axes), [a, b], np.tensordot(a, b, axes))
    check(lambda s, t: ops.matmul(s, t, transpose_b=True), [a, a[0]], a @ a[0].T)
    if check.knows_rank:
        for left, right in [(a, real(4)), (real(3), a), (real(4), real(4)), (a[0], b[0])]:
            check(ops.matmul, [left, right], left @ right)


def test_choosing(check):
    x, indices = real(2, 3, 4), np.array([[2, 0], [1, 1]])
    check(ops.where, [x > 0], np.argwhere(x > 0))
    check(lambda c, t: ops.where(c, 0, t), [x[0] > 0, x], np.where(x[0] > 0, 0, x))
    for start, end in [(0, 1), (1, 2), (0, 2), (1, 3), (0, 3), (-1, 3), (-2, 3)]:
        mask = real(*x.shape[start:end]) > 0
        wanted = x[(slice(None),) * (start % 3) + (mask,)]
        check(lambda t, m, axis=start: ops.boolean_mask(t, m, axis), [x, mask], wanted)
    check(ops.boolean_mask, [real(2, 3, 0), x[..., 0] > 9], real(0, 0))
    check(lambda t, i: ops.gather(t, i, -1), [x, indices.astype("u1")], x[..., indices])
    check(lambda t, i: ops.gather(t, i, batch_dims=1), [x, indices], x[[[0], [1]], indices])
    check(lambda t: ops.clip(t, -0.5, 1), [x], x.clip(-0.5, 1))
    check(lambda t, high: ops.clip(t, high=high), [x, x[0]], x.clip(None, x[0]))


def test_joining_and_splitting(check):
    x, y = real(2, 6), real(2, 6)
    check(lambda s, t: ops.concat([s, y, t], -1), [x, y], np.hstack([x, y, y]))
    check(lambda s: ops.concat([s]), [x], x)
    check(lambda s, t: ops.stack((s, t), -1), [x, y], np.stack([x, y], -1))
    check(lambda t: ops.split(t, 3, 1), [x], np.split(x, 3, 1))
    check(lambda t: ops.split(t, [1, -1, 2], -1), [x], np.split(x, [1, 4], 1))
    check(lambda t: ops.unstack(t, 1, num=6), [x], list(x.T))


def test_making(check):
    x, count = real(2, 3), np.int32(3)
    check(lambda n: ops.zeros([n, 2]), [count], np.zeros((3, 2), "f"))
    check(ops.zeros_like, [x], np.zeros_like(x))
    check(lambda t: ops.ones_like(t, tb.Int8), [x], np.ones((2, 3), "i1"))
    check(lambda n: ops.eye(n, 2, dtype=tb.Int64), [count], np.eye(3, 2, dtype="i8"))
    check(lambda n: ops.range(1, n, 0.5, dtype=tb.Float64), [count], np.arange(1, 3, 0.5))
    check(lambda i: ops.one_hot(i, 3), [[2, 0, -1]], np.eye(4, 3, dtype="f")[[2, 0, 3]])
    check(lambda i: ops.one_hot(i, 2, 5, axis=0), [[1, 1, 0]], np.int32([[0, 0, 5], [5, 5, 0]]))


def test_formulas(check):
    x, labels = real(3, 4) * 3, random.random((3, 4))
    exact = x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2
    check(ops.nn.gelu, [x], exact)
    close = x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
    check(lambda t: ops.nn.gelu(t, approximate=True), [x], close)
    loss = np.logaddexp(0, x * 300) - labels * x * 300
    check(ops.nn.sigmoid_cross_entropy_with_logits, [labels, x * 300], loss)
    check(lambda t: ops.math.l2_normalize(t, 0), [x], x / np.linalg.norm(x, axis=0))
    check(ops.math.l2_normalize, [np.float16([0, 300])], np.float16([0, 1]))
    check(ops.math.l2_normalize, [np.zeros(2)], np.zeros(2))
    check(ops.math.confusion_matrix, [[0, 1, 1], [1, 1, 1]], np.int32([[0, 1], [0, 2]]))
    weighted = np.float64([[0, 0.5], [0, 0]])
    check(lambda a, w: ops.math.confusion_matrix(a, [1], 2, weights=w), [[0], [0.5]], weighted)


def test_plain_values():
    for tensor, wanted in [
        (ops.constant([1, 2], tb.Float64), np.float64([1, 2])),
        (ops.zeros([]), np.float32(0)),
        (ops.zeros(2, tb.String), np.array([b"", b""], object)),
        (ops.ones((1, 2), tb.Bool), np.ones((1, 2), bool)),
        (ops.eye(2, batch_shape=[3]), np.tile(np.eye(2, dtype="f"), (3, 1, 1))),
        (ops.range(3), np.int32([0, 1, 2])),
        (ops.range(0, 1, 0.5), np.float32([0, 0.5])),
        (ops.range(3, dtype=tb.UInt8), np.uint8([0, 1, 2])),
        (ops.range(tb.Int32(0), tb.Float32(1), tb.Float32(0.5)), np.float32([0, 0.5])),
        (ops.range(tb.Int32(0), tb.Int64(2**32 + 1), 2**32), np.int64([0, 2**32])),
        (ops.concat([[1], [2.5]]), np.float32([1, 2.5])),
        (ops.matmul([1, 2], [0.5, 1]), np.float32(2.5)),
        (ops.reduce_variance([1, 3]), np.float32(1)),
        (ops.reduce_any([]), np.False_),
        (ops.gather([1, 2], []), np.int32([])),
    ]:
        np.testing.assert_array_equal(tensor.numpy(), wanted, strict=True)


def test_constant_joins_the_current_graph():
    with tb.Graph() as graph, graph.as_default():
        assert ops.constant(2.0, name="two").name == "two:0"
        assert ops.zeros([2, 3]).shape == (2, 3)
        assert ops.eye(2, 3).shape == (2, 3)


def test_the_result_has_the_given_name():
    graph, rows = tb.Graph(), tb.Variable([1.0, 2.0])
    x, indices = graph.placeholder(tb.Float16, [2]), graph.placeholder(tb.Int32, [None])
    calls = [(ops.gather, rows, indices), (ops.clip, x, 0, 1), (ops.matmul, x, x)]
    calls += [(f, x) for f in (ops.clip, ops.constant, ops.reduce_mean, ops.math.l2_normalize)]
    for at, (function, *arguments) in enumerate(calls):
        assert function(*arguments, name=f"y{at}").name == f"y{at}:0"


def test_a_variable_is_read_when_the_graph_runs():
    rows, graph = tb.Variable(np.float32([[1, 2], [3, 4]])), tb.Graph()
    assert ops.gather(rows, [1]).tolist() == [[3, 4]]
    assert ops.gather(rows, 0, axis=1).tolist() == [1, 3]
    assert ops.gather(rows, graph.placeholder(tb.Int32, [None])).op.type == "ResourceGather"
    joined = ops.concat([rows, graph.placeholder(tb.Float32)])
    assert joined.op.inputs[0].op.type == "ReadVariableOp"


def test_random_values():
    values = ops.random.normal([4000], tb.Float64, mean=3, stddev=2, seed=1).numpy()
    assert (values.mean(), values.std()) == pytest.approx((3, 2), abs=0.1)
    assert (values == ops.random.normal([4000], tb.Float64, mean=3, stddev=2, seed=1).numpy()).all()
    assert ops.random.normal([9]).tolist() != ops.random.normal([9]).tolist()
    values = ops.random.uniform([4000], minval=-2, maxval=5, seed=[1, 2]).numpy()
    assert (values.min(), values.max()) == pytest.approx((-2, 5), abs=0.05)
    for seed in (None, 0):
        assert set(ops.random.uniform([500], tb.Int64, maxval=3, seed=seed).tolist()) == {0, 1, 2}


def test_a_mask_of_another_length_fails_when_the_graph_runs():
    graph = tb.Graph()
    mask = graph.placeholder(tb.Bool, [None])
    kept = ops.boolean_mask([1, 2, 3], mask)
    with tb.Session(graph) as session, pytest.raises(InvalidArgumentError):
        session.run(kept, {mask.name: [True, False]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.einsum("ij,jk", real(2, 3)), "expects 2 operands"),
        (lambda: ops.einsum("ij,jk", real(2, 3), real(2, 3)), "one size for 'j'"),
        (lambda: ops.einsum("i->j", real(2)), "in an input too"),
        (lambda: ops.einsum("i..", real(2)), "an equation such as"),
        (lambda: ops.tensordot(real(2, 2), real(2, 2), ([0, 0], [0, 1])), "distinct axes"),
        (lambda: ops.boolean_mask(real(3), [True]), "mask that fits"),
        (lambda: ops.concat([]), "at least one"),
        (lambda: ops.unstack(real(2), 1), "axis from -1 to 0"),
        (lambda: ops.where([True], 1), "both x and y"),
        (lambda: ops.reduce_sum(real(2), 2**32), "axis"),
        (lambda: ops.reduce_variance(tb.Int32([1])), "ops.cast"),
        (lambda: ops.random.uniform([1], tb.Int32), "have a maxval"),
        (lambda: ops.zeros([None, 2]), "ops.shape"),
        (lambda: ops.nn.sigmoid_cross_entropy_with_logits(real(3), real(3, 1)), "logits' shape"),
        (lambda: ops.nn.sigmoid_cross_entropy_with_logits(tb.Int32(1), tb.Float32(1)), "labels"),
        (lambda: ops.math.confusion_matrix([3], [0], 2), "index"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(InvalidArgumentError, match=message):
        call()
