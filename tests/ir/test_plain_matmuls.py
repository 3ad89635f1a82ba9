import numpy as np
import pytest

from tests.ir.nets import normal, op, rewritten, seeds, spec

# Later passes would hide the products that these tests count.
LATER = ["fuse bias and activation"]


def einsum(equation, a, b):
    return op("Einsum", [a, b], equation=equation)


@pytest.mark.parametrize("seed", seeds(16, 40))
def test_random_einsums(tmp_path, seed):
    rng = np.random.default_rng(seed)
    letters = iter("abcdefghij")
    batch, rows, columns, inner = (
        [next(letters) for _ in range(rng.integers(least, 3))] for least in (0, 0, 0, 1)
    )
    groups = (batch + rows + inner, batch + columns + inner, batch + rows + columns)
    left, right, out = ("".join(rng.permutation(each)) for each in groups)
    size = {each: int(rng.integers(1, 5)) for each in left + right}
    is_constant, dots = rng.random() < 0.5, "..." * (rng.random() < 0.3)
    unknown = {e for e in size if rng.random() < 0.4 and not (is_constant and e in right)}
    equation = f"{dots}{left},{right}->{dots}{out}"
    weights = normal(*map(size.get, right), seed=1)
    bias = normal(*[1 if each in unknown else size[each] for each in out[-2:]])

    def function(x, y):
        return op("Tanh", einsum(equation, x, weights if is_constant else y) * 0.3 + bias)

    shapes = [[None if each in unknown else size[each] for each in term] for term in (left, right)]
    model = rewritten(tmp_path, function, spec(*[None] * bool(dots), *shapes[0]), spec(*shapes[1]))
    assert not model.ops["Einsum"], equation
    for more in (0, 2):
        x, y = ([size[each] + more * (each in unknown) for each in term] for term in (left, right))
        model.assert_equal({"x": normal(*[2] * bool(dots), *x), "y": normal(*y, seed=2)})


@pytest.mark.parametrize("equation", ["aab,abc->ac", "abc,dce->ae", "...ab,...bc->...ac"])
def test_diagonals_sums_and_broadcasts_stay(tmp_path, equation):
    specs = [spec(None, 3, 3)] * 2
    model = rewritten(tmp_path, lambda x, y: einsum(equation, x, y), *specs)
    assert model.ops["Einsum"] == 1
    model.assert_equal({"x": normal(3, 3, 3), "y": normal(1 if "." in equation else 3, 3, 3)})


def dense(x, weights):
    """As tensordot writes it."""
    leading = op("GatherV2", op("Shape", x), np.int32([0, 1]), np.int32(0))
    count = op("Prod", leading, np.int32([0]))
    rows = op(
        "Reshape",
        op("Transpose", x, np.int32([0, 1, 2])),
        op("Pack", [count, np.int32(len(weights))]),
    )
    shape = op("ConcatV2", [leading, np.int32(weights.shape[1:])], np.int32(0))
    return op("BiasAdd", op("Reshape", op("MatMul", rows, weights), shape), weights[0])


def block(x):
    centred = x - op("Mean", x, np.int32([-1]), keep_dims=True)
    h = centred * normal(8) + normal(8, seed=1)
    q, k, v = (
        einsum("btd,dnh->btnh", h, normal(8, 2, 4, seed=n) / 3) + normal(2, 4, seed=n)
        for n in range(3)
    )
    scores = op("Softmax", einsum("btnh,bsnh->bnts", q, k) * 0.5)
    x = x + einsum("btnh,nhd->btd", einsum("bnts,bsnh->btnh", scores, v), normal(2, 4, 8) / 3)
    return x + dense(op("Relu", dense(x, normal(8, 16) / 3)), normal(16, 8) / 4)


@pytest.mark.parametrize("shape", [(None, None), (None, 5), (3, None), (3, 5)])
def test_a_transformer_keeps_its_activations_as_matrices(tmp_path, shape):
    def function(x):
        return block(block(dense(x, normal(8, 8) / 3)))

    model = rewritten(tmp_path, function, spec(*shape, 8), skipped=LATER)
    counts = [model.ops[each] for each in ("MatMul", "BatchMatMulV2", "Transpose", "Reshape")]
    assert counts == [13, 4, 8, 10]
    assert model.ops["Shape"] <= 1
    assert not model.ops["Mul"]
    assert all(node.inputs[0].op == "MatMul" for node in model.model.net.find("BiasAdd"))
    model.assert_equal(normal(3, 5, 8), normal(shape[0] or 1, shape[1] or 2, 8))


def test_an_input_that_may_be_stretched_is_not_flattened(tmp_path):
    def function(x, y):
        return op("BatchMatMulV2", x, normal(1, 4, 8), adj_y=True) + y

    model = rewritten(tmp_path, function, spec(None, None, 8), spec(None, None, 4))
    assert not model.ops["BatchMatMulV2"]
    shapes = [(2, 3), (1, 3), (2, 1)]
    model.assert_equal(*({"x": normal(*a, 8), "y": normal(*b, 4)} for a in shapes for b in shapes))
    model.assert_equal({"x": normal(0, 3, 8), "y": normal(1, 3, 4)})


def test_a_projection_with_another_user_is_not_scaled(tmp_path):
    def function(x):
        q = einsum("btd,dh->bth", x, normal(8, 4))
        return {"scores": einsum("bth,bsh->bts", q, q) * 0.5, "q": q}

    rewritten(tmp_path, function, spec(None, None, 8)).assert_equal(normal(2, 3, 8))


@pytest.mark.parametrize("seed", seeds(9, 25))
def test_random_graphs_around_projections(tmp_path, seed):
    def function(x):
        rng, made = np.random.default_rng(seed), [x]
        for step in range(12):
            a, b = made[-1], made[rng.integers(len(made))]
            constant = normal(*[(), (4,), (1, 1, 4), (1,)][rng.integers(4)], seed=step)
            made.append(random_step(rng.integers(10), a, b, constant, normal(4, 4, seed=step) / 2))
        return {"last": made[-1], "other": made[rng.integers(1, 12)]}

    shape = [(None, None), (None, 3), (2, 3)][seed % 3]
    model = rewritten(tmp_path, function, spec(*shape, 4))
    model.assert_equal(normal(2, 3, 4), normal(shape[0] or 1, shape[1] or 4, 4), tolerance=1e-3)


def random_step(kind, a, b, constant, weights):
    steps = [
        lambda: dense(a, weights),
        lambda: einsum("abc,dc->abd", a, weights),
        lambda: op("BatchMatMulV2", a, weights) + op("BatchMatMulV2", a, weights.T),
        lambda: a * constant,
        lambda: constant + a,
        lambda: constant - op("Tanh", a),
        lambda: a + b,
        lambda: a + op("Mean", b, np.int32([2]), keep_dims=True),
        lambda: a + op("Sum", b, np.int32([1]), keep_dims=True),
        lambda: einsum("bts,bsd->btd", op("Tanh", einsum("btd,bsd->bts", a, b) / 4), b),
    ]
    return steps[kind]()
