"""The engine: what is recorded, and how gradients pass through functions and control flow."""

import itertools
import weakref

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors, ops
from tensorbind.autodiff import _rule_table
from tensorbind.formats.graphdef._nodes import typed_node


def derivative(function):
    def differentiated(x):
        with tb.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x, unconnected="zero")

    return differentiated


def eagerly(function, x, order):
    return eagerly(derivative(function), x, order - 1) if order else function(x).numpy()


def inside_a_trace(function, x, order):
    for _ in range(order):
        function = derivative(function)
    return tb.function(function).trace(tb.Spec(x.dtype, [None] * x.ndim))(x).numpy()


def around_a_trace(function, x, order):
    return eagerly(tb.function(function), x, order)


def both(function, x, order):
    return inside_a_trace(tb.function(function), x, order)


def on_a_graph(function, x, order):
    graph = tb.Graph()
    source = graph.placeholder(x.dtype, [None] * x.ndim)
    with graph.as_default():
        y = function(source)
    for _ in range(order):
        y = tb.gradients(y, source, unconnected="zero")
    return tb.Session(graph).run(y, {source: x})[0]


MODES = [eagerly, inside_a_trace, around_a_trace, both, on_a_graph]
modes = pytest.mark.parametrize("mode", MODES)


def fourth_power_by_loop(x):
    return tb.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * x), (0, x))[1]


def fourth_power_by_nested_loops(x):
    def body(i, y):
        return i + 1, tb.while_loop(lambda j, z: j <= i, lambda j, z: (j + 1, z * x), (0, y))[1]

    return tb.while_loop(lambda i, y: i < 2, body, (0, x))[1]


def fourth_power_by_branches(x):
    def body(i, y):
        times_x = lambda: tb.cond(i > 5, lambda: ops.zeros_like(y), lambda: x * y)  # noqa: E731
        return i + 1, tb.switch(i, [lambda: y * x * x, lambda: y, times_x])

    return tb.while_loop(lambda i, y: i < 3, body, (0, x))[1]


def fourth_power_by_growing_state(x):
    rows = tb.while_loop(
        lambda y: True, lambda y: ops.concat([y, y], 0), [x[None]], max_iterations=2
    )
    return ops.reduce_prod(rows[0], axis=0)


def fourth_power_by_list(x):
    def body(i, items):
        item = ops.lists.tensor_list_get_item(items, i, ops.shape(x), element_dtype=x.dtype)
        return i + 1, ops.lists.tensor_list_set_item(items, i + 1, item * x)

    items = ops.lists.tensor_list_set_item(
        ops.lists.tensor_list_reserve(-1, 4, element_dtype=x.dtype), 0, x
    )
    items = tb.while_loop(lambda i, _: i < 3, body, (0, items))[1]
    return ops.lists.tensor_list_stack(items, ops.shape(x), element_dtype=x.dtype)[-1]


@tb.custom_gradient
def square(x):
    twice = x + x
    return x * x, lambda gradient: gradient * twice


def fourth_power_by_custom_gradients(x):
    return square(square(x))


FOURTH_POWERS = [
    fourth_power_by_nested_loops,
    fourth_power_by_branches,
    fourth_power_by_growing_state,
    fourth_power_by_list,
    fourth_power_by_loop,
    fourth_power_by_custom_gradients,
]


def marks_for(mode, order, function):
    """Second derivatives make large graphs. The first four functions try just one kind of graph."""
    position = FOURTH_POWERS.index(function)
    is_default = order == 1 or position >= 4 or mode in (eagerly, MODES[position + 1])
    return () if is_default else pytest.mark.long


@pytest.mark.parametrize(
    ("mode", "order", "function"),
    [
        pytest.param(*each, marks=marks_for(*each))
        for each in itertools.product(MODES, [1, 2], FOURTH_POWERS)
    ],
)
def test_derivatives_of_a_fourth_power(mode, order, function):
    x = np.array([0.5, -2.0])
    expected = 4 * x**3 if order == 1 else 12 * x**2
    np.testing.assert_allclose(mode(function, tb.Float64(x), order), expected)


@modes
def test_a_loop_that_never_runs_and_a_stopped_gradient(mode):
    def function(x):
        y = tb.while_loop(lambda y: ops.reduce_sum(y) > 100, lambda y: y * x, [x])[0]
        return y * tb.stop_gradient(x)

    assert mode(function, tb.Float32([3]), 1).tolist() == [3]


@modes
def test_a_custom_gradient_is_used_in_place_of_the_true_one(mode):
    @tb.custom_gradient
    def rounded(x, *, scale):
        return ops.math.round(x), lambda gradient: gradient * scale

    def function(x):
        return tb.cond(x[0] > 0, lambda: rounded(x, scale=7.0), lambda: x)

    assert mode(function, tb.Float32([1.2]), 1).tolist() == [7]


@pytest.mark.parametrize("wrap", [lambda f: f, tb.function])
def test_a_custom_gradient_with_variables(wrap):
    w = tb.Variable(2.0)

    @tb.custom_gradient
    def scaled(x):
        return x * w, lambda gradient, variables: (gradient * 10, [gradient * x * w])

    x = tb.Float32(3)
    with tb.GradientTape() as tape:
        tape.watch(x)
        y = wrap(scaled)(x)
    assert [each.item() for each in tape.gradient(y, [x, w])] == [10, 6]
    with pytest.raises(TypeError, match="variables="), tb.GradientTape() as tape:
        tape.gradient(wrap(tb.custom_gradient(lambda x: (x * w, lambda g: g)))(x), w)


@modes
def test_a_custom_gradient_called_by_keyword_with_results_that_are_not_numbers(mode):
    @tb.custom_gradient
    def labelled(x, scale=5.0):
        def gradient(of_x, of_label, of_index):
            assert (of_label, of_index) == (None, None)
            return np.full(1, scale)

        return (x, tb.String("label"), ops.argmax(x)), gradient

    assert mode(lambda x: labelled(x=x)[0], tb.Float32([1]), 1).tolist() == [5]


@pytest.mark.parametrize("wrap", [lambda f: f, tb.function])
@pytest.mark.parametrize("trainable", [True, False])
def test_how_a_custom_gradient_is_given_its_variables(wrap, trainable):
    w = tb.Variable(2.0, trainable=trainable)

    def slope(gradient):
        return derivative(wrap(tb.custom_gradient(lambda x: (x * w, gradient))))(tb.Float32([1, 2]))

    assert slope(lambda g, variables: (g * 3, [None] * len(variables))).tolist() == [3, 3]
    if trainable:
        assert slope(lambda g, **more: (g, [None] * len(more["variables"]))).tolist() == [1, 1]
    for wrong in (lambda g, variables: g, lambda g, variables: (g, None)):
        with pytest.raises(errors.InvalidArgumentError, match="a pair"):
            slope(wrong)


@pytest.mark.parametrize("wrap", [lambda f: f, tb.function])
def test_random_numbers_and_writes_happen_once(wrap):
    w, steps = tb.Variable([1.0, 1.0]), tb.Variable(0)

    @tb.function
    def noisy():
        def body(i, y):
            steps.assign_add(1)
            noise = tb.cond(i > 0, lambda: ops.random.uniform([2]), lambda: ops.ones([2]))
            return i + 1, y + w * noise

        return tb.while_loop(lambda i, _: i < 3, body, (0, ops.zeros([2])))[1]

    def step():
        with tb.GradientTape() as tape:
            y = noisy()
        return y, tape.gradient(y, w)

    y, gradient = wrap(step)()
    np.testing.assert_allclose(gradient, y, rtol=1e-6)
    assert int(steps) == 3


@pytest.mark.parametrize("wrap", [lambda f: f, tb.function])
def test_a_watched_tensor_that_a_function_closes_over(wrap):
    x = tb.Float32(2)
    power = tb.function(
        lambda n: tb.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * x), (0, 1.0))
    )

    def step(n):
        with tb.GradientTape() as tape:
            tape.watch(x)
            y = power(n)[1]
        return tape.gradient(y, x)

    assert wrap(step)(tb.Int32(3)).item() == 12


def test_structures_frozen_variables_and_unconnected_sources():
    w, frozen, unused = tb.Variable(2.0), tb.Variable(3.0, trainable=False), tb.Variable([1.0])
    with tb.GradientTape(persistent=True) as tape:
        y = w * frozen
        with tape.paused():
            z = w * w
    assert tape.watched_variables == [w]
    gradients = tape.gradient([y, z], {"w": w, "rest": (frozen, unused)})
    assert (gradients["w"].item(), gradients["rest"]) == (3, (None, None))
    assert tape.gradient(y, unused, unconnected="zero").tolist() == [0]
    assert tape.gradient(y, w, output_gradients=10.0).item() == 30
    assert tape.gradient(y * 1, y, unconnected="zero").item() == 0
    assert tape.gradient(w, w).item() == 1


def test_gathers_give_sparse_gradients():
    table = tb.Variable(np.ones((4, 2), "f"))
    with tb.GradientTape() as tape:
        y = ops.gather(table, [[1, 1]]) * 2 + ops.gather(table, [[3, 0]])
    gradient = tape.gradient(y, table)
    assert isinstance(gradient, tb.SparseGradient)
    assert sorted(gradient.indices.tolist()) == [0, 1, 1, 3]
    assert np.asarray(gradient)[:, 0].tolist() == (gradient * 1)[:, 0].tolist() == [1, 4, 0, 1]


def test_a_sparse_gradient_can_be_differentiated():
    cubes = derivative(derivative(lambda x: ops.gather(x, [0, 0]) ** 3))
    assert cubes(tb.Float32([2, 5])).numpy().tolist() == [24, 0]


def test_a_sparse_gradient_from_plain_values():
    assert tb.SparseGradient([1, 1], [2.0, 3.0], [3]).numpy().tolist() == [0, 5, 0]
    with pytest.raises(errors.InvalidArgumentError, match="dense_shape"):
        tb.SparseGradient([1], [2.0], 3)


def test_a_wrong_option_does_not_use_up_the_tape():
    w = tb.Variable(3.0)
    with tb.GradientTape() as tape:
        y = w * w
    with pytest.raises(errors.InvalidArgumentError, match="'zero'"):
        tape.gradient(y, w, unconnected="zeros")
    assert tape.gradient(y, w).item() == 6


def test_the_tape_keeps_a_copy_of_what_can_change():
    x = tb.Float32.allocate([1])
    x[0] = 3
    with tb.GradientTape() as tape:
        tape.watch(x)
        y = x * x
    x[0] = 100
    assert tape.gradient(y, x).tolist() == [6]


def test_a_used_tape_frees_its_record():
    w = tb.Variable(1.0)
    with tb.GradientTape() as tape:
        hidden = w * 2
        y = hidden * hidden
    alive = weakref.ref(hidden)
    del hidden
    assert tape.gradient(y, w).item() == 8
    assert alive() is None
    with pytest.raises(errors.FailedPreconditionError, match="persistent=True"):
        tape.gradient(y, w)


def test_gradients_on_an_imported_graph():
    built = tb.Graph()
    with built.as_default():
        w = tb.Variable(3.0, name="w")
        x = built.placeholder(tb.Float32, [], "x")
        ops.identity(tb.function(lambda a: fourth_power_by_loop(a * w))(x), name="y")
    graph = tb.Graph()
    graph.import_graph_def(built.to_proto())
    gradients = tb.gradients(graph.tensor("y"), [graph.tensor("x"), graph.tensor("w")])
    assert list(tb.Session(graph).run(gradients, {"x": 1}).values()) == [324, 108]


def imported(*nodes):
    """A graph with an input "x" and nodes of one Float32 type, each as (name, op, *inputs)."""
    graph = tb.Graph()
    graph.placeholder(tb.Float32, [], "x")
    graph.placeholder(tb.Float32, [], "start")
    graph.placeholder(tb.Bool, [], "goes_on")
    definition = graph.to_proto()
    for name, op, *inputs in nodes:
        node = typed_node(name, op, inputs, T=tb.proto.DT_FLOAT)
        if op == "Enter":
            node.attr["frame_name"].s = b"loop"
        if op == "Merge":
            node.attr["N"].i = len(inputs)
        if op == "Round":
            node.attr["_gradient_op_type"].s = b"Identity"
        definition.node.append(node)
    graph = tb.Graph()
    graph.import_graph_def(definition)
    return graph


def test_a_tensorflow_1_loop_whose_body_uses_the_source_is_refused():
    graph = imported(
        ("first", "Enter", "start"),
        ("factor", "Enter", "x"),
        ("state", "Merge", "first", "next"),
        ("choice", "Switch", "state", "goes_on"),
        ("product", "Mul", "choice:1", "factor"),
        ("next", "NextIteration", "product"),
        ("last", "Exit", "choice"),
        ("y", "AddV2", "last", "x"),
    )
    x = graph.tensor("x")
    with pytest.raises(NotImplementedError, match="TensorFlow 1"):
        tb.gradients(graph.tensor("y"), x)
    assert tb.gradients(tb.stop_gradient(graph.tensor("last")) * x, x) is not None


def test_a_gradient_that_the_model_overrode_is_warned_of():
    graph = imported(("y", "Round", "x"))
    with pytest.warns(tb.TensorbindWarning, match="gradient override at 'y'"):
        tb.gradients(graph.tensor("y"), graph.tensor("x"))


@modes
def test_a_numerical_check_changes_no_state(mode):
    checked = tb.function(lambda x: ops.debugging.check_numerics(x * x, message="square"))
    assert mode(checked, tb.Float32([3]), 1).tolist() == [6]


def test_gradients_refuses_to_draw_random_numbers_again():
    x = tb.Graph().placeholder(tb.Float32, [2])
    with pytest.raises(NotImplementedError, match="GradientTape"):
        tb.gradients(tb.function(lambda a: a * ops.random.uniform([2]))(x), x)


@pytest.fixture
def no_registered_rules():
    yield
    _rule_table._REGISTERED.clear()


@modes
@pytest.mark.usefixtures("no_registered_rules")
def test_a_missing_rule_is_named_and_can_be_added(mode, monkeypatch):
    def function(x):
        return tb.cond(x[0] > 0, lambda: ops.nn.nth_element(x[None], 0), lambda: x)

    x = tb.Float32([1])
    monkeypatch.delitem(_rule_table.built_in(), "NthElement", raising=False)
    with pytest.raises(NotImplementedError, match=r'register_gradient\("NthElement"\)'):
        mode(function, x, 1)
    tb.register_gradient("NthElement", lambda op, gradient: [gradient[:, None] * 5, None])
    assert mode(function, x, 1).tolist() == [5]


@pytest.mark.usefixtures("no_registered_rules")
def test_rules_can_be_overridden_and_are_checked():
    slope = derivative(ops.nn.leaky_relu)

    @tb.register_gradient("LeakyRelu")
    def always_leaky(op, gradient):
        return gradient * op.attr("alpha")

    assert slope(tb.Float32(1)).item() == pytest.approx(0.2)
    tb.register_gradient("LeakyRelu", None)
    assert slope(tb.Float32(1)).item() == 0
    for wrong, words in [(lambda op, g: [g, g], "for each of"), (lambda op, g: g[None], "shape")]:
        tb.register_gradient("LeakyRelu", wrong)
        with pytest.raises(ValueError, match=words):
            slope(tb.Float32(1))
    with pytest.raises(errors.MissingOpError):
        tb.register_gradient("LeakyRelux", None)


@pytest.mark.parametrize(
    ("target", "source", "words"),
    [
        (lambda: tb.Int32(1), lambda: tb.Float32(1), "floating-point"),
        (lambda: 1.0, lambda: tb.Float32(1), "floating-point"),
        (lambda: tb.Float32(1), lambda: np.ones(1), "tensor or a Variable"),
        (lambda: tb.Float32(1), lambda: tb.Variable(1), "floating-point source"),
    ],
)
def test_mistakes(target, source, words):
    with pytest.raises(errors.InvalidTypeError, match=words):
        tb.GradientTape().gradient(target(), source())
