import copy
import weakref

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors


def test_changes():
    v = tb.Variable([[1.0, 2.0], [3.0, 4.0]], name="v")
    before = v.read()
    v.assign_add(1)
    v -= [[0, 1], [0, 1]]
    v.scatter_add([0, 0], [[1, 1], [1, 1]])
    v[1, :] = 9
    assert (v.dtype, v.shape, v.name) == (tb.Float32, (2, 2), "v")
    assert np.asarray(v).tolist() == [[4, 4], [9, 9]]
    assert before.tolist() == [[1, 2], [3, 4]]
    assert (np.ones(2) @ v + v[0]).tolist() == [17, 17]


def test_every_operator_with_an_equals_sign_assigns():
    v = original = tb.Variable([3.0, 4.0])
    v *= 4
    v /= 2
    v **= 2
    v %= 10
    assert v is original
    assert (v.tolist(), f"{tb.Variable(0.25):.1%}", tb.Variable(3).item()) == ([6, 4], "25.0%", 3)


@pytest.mark.parametrize("shape", [[2], [None], None])
@pytest.mark.parametrize("one", [1, np.float32(1), tb.Float32(1)])
def test_any_scalar_can_be_added(shape, one):
    v = tb.Variable([1.0, 2.0], shape=shape)
    v.assign_add(one)
    tb.function(lambda: v.assign_sub(one * 3))()
    assert v.tolist() == [-1, 0]


@pytest.mark.parametrize("method", ["scatter_add", "scatter_sub", "scatter_update"])
@pytest.mark.parametrize("shape", [[2, 3], [None, None], None])
def test_rows_that_are_too_short_are_refused(method, shape):
    v = tb.Variable(np.zeros((2, 3), "f"), shape=shape)
    change = getattr(v, method)
    free = tb.function(change).trace(tb.Spec(tb.Int32, [None]), tb.Spec(tb.Float32))
    for call in (change, free):
        with pytest.raises(errors.InvalidArgumentError):
            call([0, 1], [[1.0], [2.0]])
    assert not v.numpy().any()
    free([1], [[1, 2, 3]])
    assert abs(v).tolist() == [[0, 0, 0], [1, 2, 3]]


def test_other_dtypes_and_free_shapes():
    words = tb.Variable(["a"], shape=[None])
    words.assign(["b", "c"])
    assert words.numpy().tolist() == [b"b", b"c"]
    assert tb.Variable(3, dtype=tb.Float64).read().dtype is tb.Float64


def test_a_variable_copies_what_can_change():
    source = tb.Float32.allocate([2])
    v = tb.Variable(source)
    source[0] = 1
    assert v.numpy().tolist() == [0, 0]
    v.assign(source)
    twin = copy.deepcopy(v)
    source[1] = 1
    twin.assign_add(5)
    assert v.numpy().tolist() == [1, 0]


@pytest.mark.parametrize(
    "value", [[1.0], [[1.0, 2.0]], "a", tb.Spec(tb.Float32), np.ones(2, "F") * 1j]
)
def test_a_value_that_does_not_fit_is_refused(value):
    v = tb.Variable([1.0, 2.0], name="weights")
    with pytest.raises(errors.InvalidArgumentError, match="weights"):
        v.assign(value)
    assert v.numpy().tolist() == [1, 2]


def test_a_shape_that_is_known_only_at_run_time_is_checked_then():
    v = tb.Variable([1.0, 2.0])
    with pytest.raises(errors.InvalidArgumentError):
        tb.function(v.assign).trace(tb.Spec(tb.Float32, [None]))([1, 2, 3])
    assert v.numpy().tolist() == [1, 2]


def test_a_variable_is_freed_with_its_last_user():
    v = tb.Variable(1.0)
    traced, alive = tb.function(v.read).trace(), weakref.ref(v)
    del v
    assert traced().item() == 1
    del traced
    assert alive() is None


def test_in_a_graph_each_session_has_a_value():
    graph = tb.Graph()
    with graph.as_default():
        first = tb.Variable([1.0, 2.0])
        second = tb.Variable(first * 10)
    bump = second.assign_add(first)
    one, other = tb.Session(graph), tb.Session(graph)
    one.run(targets=bump)
    one.run(targets=bump)
    assert one.run(second)[second].tolist() == [12, 24]
    assert other.run(second + 0)[0].tolist() == [10, 20]
    with pytest.raises(TypeError, match="assign"):
        second += 1


def test_an_eager_variable_is_copied_into_a_graph():
    v, graph = tb.Variable(2.0), tb.Graph()
    x = graph.placeholder(tb.Float32, [])
    session = tb.Session(graph)
    session.run(feeds={x: 5}, targets=v.assign_add(x))
    assert session.run(x * v, {x: 2})[0] == 14
    assert float(v) == 2


def test_equal_graphs_give_their_variables_equal_shared_names():
    def shared_names():
        graph = tb.Graph()
        with graph.as_default(), tb.name_scope("layer"):
            made = [tb.Variable(1.0, name="w"), tb.Variable(2.0, name="w")]
        assert list(tb.Session(graph).run(made).values()) == [1, 2]
        return [each.handle.op.attr("shared_name") for each in made]

    assert shared_names() == shared_names() == ["layer/w", "layer/w_1"]
