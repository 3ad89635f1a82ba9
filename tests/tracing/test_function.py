import collections
import copy
import dataclasses
import enum
import functools
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors, ops

Pair = collections.namedtuple("Pair", "left right")


def test_traces_once_for_each_signature():
    seen = []

    @tb.function
    def scale(x, factor=2):
        seen.append((x.dtype, x.shape, factor))
        return x * factor

    assert scale(tb.Float32([1])).tolist() == scale(x=np.float32([1]), factor=2).tolist() == [2]
    assert scale(tb.Float32([5])).tolist() == [10]
    assert scale(tb.Int32([1]), 3).tolist() == [3]
    assert scale(tb.Float32([1, 2])).tolist() == [2, 4]
    assert seen == [(tb.Float32, (1,), 2), (tb.Int32, (1,), 3), (tb.Float32, (2,), 2)]


def test_python_values_that_compare_equal_are_told_apart():
    echo = tb.function(lambda value: repr(value))
    values = [1, 1.0, True, 0.0, -0.0, [1], (1,)]
    assert [echo(value).item().decode() for value in values] == list(map(repr, values))


def test_a_trace_with_free_sizes_serves_later_calls():
    @tb.function
    def total(x: tb.Float32):
        return ops.reduce_sum(x, axis=0)

    traced = total.trace(x=tb.Spec(tb.Float32, [None, 2]))
    assert traced.inputs == {"x": tb.Spec(tb.Float32, [None, 2])}
    assert traced.outputs == tb.Spec(tb.Float32, [2])
    assert total([[1, 2]]).tolist() == traced([[0, 1], [1, 1]]).tolist() == [1, 2]
    assert total.traces == [traced]
    with pytest.raises(ValueError, match=r"Float32\[\?, 2\], but got shape \[3\]"):
        traced([1, 2, 3])
    with pytest.raises(TypeError, match="needs the argument 'x'"):
        traced()


def test_nested_structures():
    @tb.function
    def rearrange(batch, *rest, scale, **named):
        total = batch["b"].left + batch["a"][1] + rest[0] + named["z"]
        return {"sum": total * scale, "parts": [Pair(batch["a"][0], None), 3]}

    one, two = tb.Float32(1), tb.Float32(2)
    arguments = ({"b": Pair(one, "unused"), "a": [two, one]}, two)
    for call in (rearrange, rearrange.trace(*arguments, scale=10, z=one)):
        result = call(*arguments, scale=10, z=one)
        assert result["sum"].item() == 50
        assert (result["parts"][0].left.item(), result["parts"][0].right) == (2, None)
        assert result["parts"][1].item() == 3


def test_dicts_keep_their_order():
    @tb.function
    def joined(parts):
        return {"z": ops.stack(list(parts.values())), "a": 0}

    one, two = tb.Int32(1), tb.Int32(2)
    assert joined({"b": one, "a": two})["z"].tolist() == [1, 2]
    assert joined({"a": two, "b": one})["z"].tolist() == [2, 1]
    assert list(joined({"a": one})) == ["z", "a"]
    declared = joined.trace({"y": tb.Spec(tb.Int32), "x": tb.Spec(tb.Int32)})
    assert declared({"x": 1, "y": 2})["z"].tolist() == [2, 1]
    side = enum.Enum("Side", "RIGHT LEFT")
    assert joined({side.RIGHT: one, side.LEFT: two})["z"].tolist() == [1, 2]


def test_arguments_that_change_or_cannot_be_hashed():
    @dataclasses.dataclass(frozen=True)
    class Column:
        cells: list

        def __array__(self, dtype=None, copy=None):
            return np.array(self.cells, dtype)

    double, column = tb.function(lambda x: ops.math.add(x, x)), Column([1])
    assert double(column).tolist() == [2]
    column.cells[0] = 5
    assert double(column).tolist() == [10]
    size, members = tb.function(lambda given: len(given)), {1}
    assert [size(members).item(), members.add(2), size(members).item()] == [1, None, 2]
    settings = dataclasses.make_dataclass("Settings", ["sizes"], frozen=True)([3])
    assert tb.function(lambda given: given.sizes[0])(settings).item() == 3


def test_optional_and_unresolved_annotations():
    @tb.function
    def kinds(a: "tb.Float64", b: tb.Int64 | None = None, c: "Unknown" = None):  # noqa: F821
        return a, b

    assert [type(each) for each in kinds(1, 2)] == [tb.Float64, tb.Int64]
    assert kinds(1)[1] is None


class Scaler:
    def __init__(self):
        self.factor = tb.Variable(2)

    @tb.function
    def scale(self, x):
        return x * self.factor

    negate = tb.function(staticmethod(lambda x: -x))
    increment = tb.function(functools.partial(ops.math.add, 1))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_an_object_is_copied_without_its_traces(clone):
    first, x = Scaler(), tb.Int32(1)
    assert first.scale(x).item() == 2
    second = clone(first)
    second.factor = tb.Variable(5)
    assert [each.scale(x).item() for each in (second, first)] == [5, 2]


def test_other_kinds_of_method():
    class Slotted:
        __slots__ = ()
        same = tb.function(lambda self, x: x)

    scaler, slotted, x = Scaler(), Slotted(), tb.Int32(1)
    for _ in range(2):
        assert [f(x).item() for f in (scaler.negate, scaler.increment, slotted.same)] == [-1, 2, 1]
    assert len(slotted.same.traces) == 1


def test_sparse_and_ragged_values():
    doubled = tb.function(lambda r, s: (r.values * 2, s))
    values, sparse = doubled(tb.Ragged([1, 2], [0, 2]), tb.Sparse([[1]], [5], [3]))
    assert values.tolist() == [2, 4]
    assert sparse.values.tolist() == [5]
    vector = tb.Spec(tb.Int64, [None])
    scaled = tb.function(lambda r: tb.Ragged(r.values * 2, r.row_splits))
    assert scaled.trace(tb.Ragged(vector, vector))(tb.Ragged([1], [0, 0, 1])).to_list() == [[], [2]]


def test_captures_and_nesting():
    weight, offset = tb.Variable(2.0), tb.Float32(1) + 1
    inner = tb.function(lambda x: x * weight)

    @tb.function
    def outer(x):
        return inner(x) + tb.function(lambda: x + offset)()

    assert outer(tb.Float32(3)).item() == 11
    weight.assign(10)
    assert outer(tb.Float32(3)).item() == 35
    graph = tb.Graph()
    x = graph.placeholder(tb.Float32, [])
    assert tb.Session(graph).run(outer(x), {x: 3})[0] == 35


def test_variables_as_arguments_and_methods():
    class Counter:
        def __init__(self):
            self.count = None

        @tb.function
        def add(self, other):
            if self.count is None:
                self.count = tb.Variable(0)
            self.count.assign_add(other)
            other.assign_add(1)
            return self.count

    a, b, step = Counter(), Counter(), tb.Variable(1)
    assert [a.add(step).item(), a.add(step).item(), b.add(step).item()] == [1, 3, 3]
    assert b.add(tb.Variable(10)).item() == 13


@pytest.mark.parametrize("config", [None, tb.proto.ConfigProto(inter_op_parallelism_threads=4)])
def test_stateful_ops_keep_their_order(config):
    with tb.EagerContext(config):
        v = tb.Variable(0)
        triple = tb.function(lambda: v.assign(v * 3))

        @tb.function
        def program():
            v.assign(1)
            first = v.read()
            triple()
            tb.cond(v > 2, lambda: v.assign_add(1), lambda: None)
            second = v.read()
            v.assign(100)
            return first, second

        for _ in range(30):
            assert [each.item() for each in (*program(), v.read())] == [1, 4, 100]


def test_an_assertion_runs_though_nothing_uses_it():
    checked = tb.function(lambda x: (ops.debugging.assert_(x > 0, ["not positive"]), x)[1])
    with pytest.raises(errors.InvalidArgumentError, match="not positive"):
        checked(tb.Int32(0))


def test_xla():
    w = tb.Variable([[1.0], [2.0]])
    compiled = tb.function(xla=True)(lambda x: ops.nn.relu(x @ w))
    assert compiled(tb.Float32([[1, 1]])).item() == 3
    assert tb.function(lambda x: compiled(x) + 1)(tb.Float32([[1, 1]])).item() == 4
    with pytest.raises(errors.InvalidArgumentError, match="XLA"):
        tb.function(lambda x: ops.strings.upper(x), xla=True)(tb.String("a"))


def test_threads_share_one_trace():
    double = tb.function(lambda x: x * 2)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda i: double(tb.Int32(i)).item(), range(50))) == list(
            range(0, 100, 2)
        )
    assert len(double.traces) == 1


def test_functions_come_and_go():
    for step in range(20):
        inner = tb.function(lambda x, step=step: x + step)
        assert tb.function(lambda x, inner=inner: inner(x))(tb.Int32(1)).item() == step + 1
        gc.collect(0)


def test_too_many_traces_warn():
    identity = tb.function(lambda n: n)
    with pytest.warns(tb.TensorbindWarning, match="as tensors"):
        for n in range(40):
            identity(n)


def _leak():
    leaked = []
    tb.function(lambda x: leaked.append(x))(tb.Int32(1))
    tb.function(lambda x: x + leaked[0])(tb.Int32(1))


def _recursion():
    forever = tb.function(lambda x: forever(x))
    forever(tb.Int32(1))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: tb.function(lambda x: 1 if x > 0 else 2)(tb.Int32(1)), "tensorbind.cond"),
        (lambda: tb.function(lambda x: np.asarray(x))(tb.Int32(1)), "no value yet"),
        (lambda: tb.function(lambda: tb.Variable(1) + 1)(), "on every call"),
        (lambda: tb.function(lambda x: tb.Variable(x))(tb.Int32(1)), "outside"),
        (lambda: tb.function(lambda: object())(), "must return tensors"),
        (lambda: tb.function(lambda x: x)(), "missing a required argument"),
        (lambda: tb.function(lambda x: x)(tb.Spec(tb.Int32)), "trace"),
        (lambda: tb.function(3), "expected a function"),
        (lambda: tb.function(dict), "wrap it"),
        (_leak, "traced earlier"),
        (_recursion, "calls itself"),
    ],
)
def test_mistakes_explain_themselves(mistake, words):
    with pytest.raises(tb.TensorbindError, match=words):
        mistake()
    assert (tb.Int32(1) + 1).item() == 2
