import numpy as np
import pytest

import tensorbind as tb
from tensorbind import ops


def eagerly(function, *values):
    return function(*map(tb.Tensor, values))


def traced(function, *values):
    return tb.function(function)(*map(tb.Tensor, values))


def in_a_graph(function, *values):
    graph = tb.Graph()
    tensors = list(map(tb.Tensor, values))
    inputs = [graph.placeholder(each.dtype, each.shape) for each in tensors]
    return tb.Session(graph).run(function(*inputs), dict(zip(inputs, tensors, strict=True)))[0]


modes = pytest.mark.parametrize("run", [eagerly, traced, in_a_graph])


@modes
def test_cond(run):
    def program(x, y):
        result = tb.cond(x > 0, lambda: {"v": x * y, "n": None}, lambda: {"v": y - 1, "n": None})
        return result["v"]

    assert [run(program, x, 5.0).item() for x in (2.0, -2.0)] == [10, 4]


@modes
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_switch(run, dtype):
    def program(index, x):
        return tb.switch(index, [lambda: x + 1, lambda: x + 2], default=lambda: x)

    indices = (0, 1, 2, -1, np.iinfo(dtype).min)
    assert [run(program, dtype(i), 10).item() for i in indices] == [11, 12, 10, 10, 10]


@modes
def test_nested_loops_and_branches(run):
    def collatz_steps(limit):
        def steps_from(start):
            def step(n, count):
                return tb.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

            return tb.while_loop(lambda n, _: n != 1, step, (start, 0))[1]

        return tb.while_loop(
            lambda i, _: i <= limit,
            lambda i, s: (i + 1, {"sum": s["sum"] + steps_from(i)}),
            [1, {"sum": 0}],
        )[1]["sum"]

    assert run(collatz_steps, 6).item() == 0 + 1 + 7 + 2 + 5 + 8


@modes
def test_state_may_grow_and_iterations_be_limited(run):
    def program(x):
        return tb.while_loop(
            lambda _: True, lambda y: ops.concat([y, y * 2], 0), [x], max_iterations=2
        )[0]

    assert run(program, [1]).tolist() == [1, 2, 2, 4]


def test_only_the_chosen_branch_has_effects():
    hits = tb.Variable([0, 0])

    @tb.function
    def program(n):
        def body(i):
            tb.cond(i < 2, lambda: hits.assign_add([1, 0]), lambda: hits.assign_add([0, 1]))
            return i + 1

        tb.while_loop(lambda i: i < n, body, [0])

    program(tb.Int32(5))
    assert hits.numpy().tolist() == [2, 3]


def test_a_predicate_of_unknown_rank_must_turn_out_a_scalar():
    choose = tb.function(lambda p: tb.cond(p, lambda: 1, lambda: 2**40)).trace(tb.Spec(tb.Bool))
    assert choose(False).item() == 2**40
    with pytest.raises(tb.errors.InvalidArgumentError):
        choose([False, False])


def test_static_shapes_survive():
    graph = tb.Graph()
    flag, x = graph.placeholder(tb.Bool, []), graph.placeholder(tb.Float32, [4, 3])
    assert tb.cond(flag, lambda: x, lambda: x[:2]).shape == (None, 3)
    assert tb.while_loop(lambda _: flag, lambda y: y + 1, [x])[0].shape == (4, 3)


def test_a_timeout_stops_an_endless_loop():
    graph = tb.Graph()
    x = graph.placeholder(tb.Int32, [])
    with pytest.raises(TimeoutError):
        tb.Session(graph).run(
            tb.while_loop(lambda i: i == i, lambda i: i + 1, [x]), {x: 0}, timeout=0.1
        )


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (lambda x: tb.cond(x, lambda: 1, lambda: 2), "scalar Bool"),
        (lambda x: tb.cond(x > 0, x, x), "expected a function"),
        (lambda x: tb.cond(x > 0, lambda: x, lambda: (x, x)), "one structure"),
        (lambda x: tb.cond(x > 0, lambda: x, lambda: None), "None in one branch"),
        (lambda x: tb.cond(x > 0, lambda: x, lambda: x > 0), "expects Int32, but got Bool"),
        (lambda x: tb.switch(x, []), "list of functions"),
        (lambda x: tb.while_loop(lambda i: i < 3, lambda i: i, x), "expected a tuple"),
        (lambda x: tb.while_loop(lambda i: i < 3, lambda i: i / 2, [x]), "expects Int32"),
        (lambda x: tb.while_loop(lambda i, j: i < 3, lambda i, j: i, [x, x]), "a state like"),
    ],
)
def test_mistakes_explain_themselves(program, words):
    with pytest.raises(tb.TensorbindError, match=words):
        traced(program, 1)


@pytest.mark.timeout(60, method="thread")
def test_branches_nested_deeper_than_the_pool_has_threads():
    def nested(x, depth):
        return tb.cond(x > 0, lambda: nested(x + 1, depth - 1), lambda: x) if depth else x

    with tb.EagerContext(threads=1):
        assert traced(lambda x: nested(x, 4), 1).item() == 5


def test_a_long_loop_on_constants():
    def count():
        return tb.while_loop(lambda i: i < 100_000, lambda i: i + 1, [0])[0]

    graph = tb.Graph()
    with graph.as_default():
        total = count()
    assert tb.Session(graph).run(total)[0] == tb.function(count)().item() == 100_000


def test_a_loop_under_xla():
    power = tb.function(
        lambda x: tb.while_loop(lambda y: y < 99, lambda y: y * x, [x])[0], xla=True
    )
    assert power(tb.Int32(2)).item() == tb.function(lambda x: power(x))(tb.Int32(2)).item() == 128
