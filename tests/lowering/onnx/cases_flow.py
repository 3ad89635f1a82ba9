import numpy as np

import tensorbind as tb
from tensorbind.core.dispatch._dispatch import apply
from tensorbind.core.tensor._construction import as_tensor
from tests.lowering.onnx.checking import Case, normal

i32 = np.int32


def run(op, *inputs, **attrs):
    return apply(op, list(inputs), attrs)


def reserve(count, shape=-1):
    return run("TensorListReserve", i32(shape), count, element_dtype="float32")


def empty(shape=-1, most=-1):
    shape = shape if isinstance(shape, tb.Tensor) else i32(shape)
    return run("EmptyTensorList", shape, i32(most), element_dtype="float32")


def listed(x):
    return run("TensorListFromTensor", x, i32([-1] * (x.ndim - 1)))


def get(items, index, shape=-1):
    return run("TensorListGetItem", items, index, i32(shape), element_dtype="float32")


def put(items, index, x, **attrs):
    return run("TensorListSetItem", items, index, x, **attrs)


def push(items, x):
    return run("TensorListPushBack", items, x)


def pop(items, shape=-1):
    return run("TensorListPopBack", items, i32(shape), element_dtype="float32")


def stack(items, shape=-1, **attrs):
    return run("TensorListStack", items, i32(shape), element_dtype="float32", **attrs)


def length(items):
    return run("TensorListLength", items)


def checked(condition, x):
    """`x`, once an assertion has passed."""
    done = run("Assert", condition, [as_tensor("too large"), x])
    if x.graph is None:
        return x
    with tb.control_dependencies([done]):
        return run("Identity", x)


def counted(steps, step, *state):
    """`step` takes the index and the state."""
    go = tb.while_loop(lambda i, *_: i < steps, lambda i, *s: (i + 1, *step(i, *s)), (0, *state))
    return go[1:]


def choose(p, x, y):
    return tb.cond(p, lambda: (x + y, x), lambda: (x * y, run("ConcatV2", [x, x], 0)))


def choose_by_outer_constant(p, x):
    axis = run("Identity", i32(1))
    return tb.cond(p, lambda: run("Sum", x, axis), lambda: run("Max", x, axis))


def choose_list(p, x):
    items = push(empty([3]), x)
    return stack(tb.cond(p, lambda: push(items, -x), lambda: items), [3])


def switch(index, x):
    return tb.switch(index, [lambda k=k: x + float(k) for k in range(5)])


def assert_in_case(index, x):
    return tb.switch(index, [lambda: x, lambda: checked(x < 1.0, x), lambda: -x])


def assert_in_branch(p, x):
    return tb.cond(p, lambda: checked(x < 1.0, x), lambda: -x)


def double_until(x, limit):
    return tb.while_loop(lambda n, y: y < limit, lambda n, y: (n + 1, y * 2.0), (0, x))


def grow(n, x):
    return counted(n, lambda i, y: [run("ConcatV2", [y, x], 0)], x)


def nested(n, x):
    def outer(i, y):
        (y,) = counted(i, lambda j, z: [z + x], y)
        return [tb.cond(i > 1, lambda: y * 0.5, lambda: y)]

    return counted(n, outer, x)


def assert_in_loop(n, x):
    return counted(n, lambda i, y: [checked(y < 4.0, y) + 1.0], x)


def ends_only_by_assertion(x):
    return tb.while_loop(lambda y: y > 0.0, lambda y: [checked(y < 4.0, y) + 1.0], [x])


def scan(n, x):
    rows = listed(x)

    def step(i, total, outputs):
        total = total + get(rows, i, [-1])
        return total, put(outputs, i, total)

    total, outputs = counted(n, step, run("Sum", x, 0), reserve(run("Shape", x)[0]))
    return total, stack(outputs)


def write_past_end(n, x):
    return stack(*counted(n, lambda i, items: [put(items, i, x)], reserve(2)))


def keep_last(n, x):
    step = lambda i, y, last: (y + x, put(last, 0, y))  # noqa: E731
    return stack(counted(n, step, x, reserve(1))[1])


def write_backwards(n, x):
    step = lambda i, y, items: (y + x, put(items, n - 1 - i, y))  # noqa: E731
    return stack(counted(n, step, x, reserve(n + 1))[1])


def collect_until(x, limit):
    step = lambda y, items: (y * 2.0, push(items, y))  # noqa: E731
    _, items = tb.while_loop(lambda y, _: y < limit, step, (x, empty([])))
    return stack(items, []), length(items)


def collect_some(n, x):
    def step(i, items):
        return [tb.cond(i > 1, lambda: push(items, x), lambda: items)]

    return stack(*counted(n, step, empty(run("Shape", x))))


def map_twice(x):
    def row(values):
        items, size = listed(values), run("Shape", values)[0]
        step = lambda j, out: [put(out, j, get(items, j, []) * 2.0)]  # noqa: E731
        return stack(*counted(size, step, reserve(size, [])), [])

    rows, size = listed(x), run("Shape", x)[0]
    return stack(
        *counted(size, lambda i, out: [put(out, i, row(get(rows, i, [-1])))], reserve(size, [-1]))
    )


def set_and_get(x, at, other):
    items = put(reserve(4, [3]), at, x)
    return (
        get(items, other, [3]),
        stack(items, [3]),
        run("TensorListElementShape", items, shape_type="int32"),
    )


def push_and_pop(x, y):
    items, last = pop(push(listed(x), y))
    items, second = pop(items)
    return last, second, stack(items), length(items)


def resize(x, size):
    items = run("TensorListResize", listed(x), size)
    return stack(items), stack(run("TensorListResize", items, 5))


def gather(x, indices):
    return run("TensorListGather", listed(x), indices, i32(-1), element_dtype="float32")


def scatter(x, indices):
    return [
        stack(run("TensorListScatter", x, indices, i32(-1))),
        stack(run("TensorListScatterV2", x, indices, i32([-1]), 6)),
        stack(run("TensorListScatterIntoExistingList", listed(x), -x, indices)),
    ]


def scatter_into_so_many(x, indices, count=None):
    count = run("Shape", x)[0] if count is None else count
    return stack(run("TensorListScatterV2", x, indices, i32([-1]), count))


def concat(x):
    leading = np.zeros(0, np.int64)
    return run("TensorListConcatV2", listed(x), i32(-1), leading, element_dtype="float32")


def grow_by_setting(x, at):
    return stack(put(reserve(1), at, x, resize_if_index_out_of_bounds=True))


class Stateless(Case):
    """Official TensorFlow writes this form of loop, which `while_loop` never does."""

    def net(self, mode):
        net = super().net(mode)
        for node in list(net.find("While")):
            node.op = "StatelessWhile"
        return net


X, ROW, ONE = normal(4, 3), normal(3), np.float32(1)
CASES = [
    *(Case(f"If-{p}", choose, p, normal(2, 3), ROW) for p in (True, False)),
    Case("If-ranks-differ", lambda p, x: tb.cond(p, lambda: x, lambda: x[0]), False, X),
    Case("If-outer-constant", choose_by_outer_constant, False, X),
    *(Case(f"If-list-{p}", choose_list, p, ROW, modes=["fixed"]) for p in (True, False)),
    *(Case(f"Case-{n}", switch, i32(n), ROW, modes=["free"]) for n in (-1, 0, 1, 3, 9)),
    Case("If-assertion-skipped", assert_in_branch, False, ONE),
    Case("If-assertion-fails", assert_in_branch, True, ONE, refused=True),
    Case("Case-assertion-skipped", assert_in_case, i32(2), ONE),
    Case("Case-assertion-fails", assert_in_case, i32(1), ONE, refused=True),
    *(Case(f"While-until-{n}", double_until, ONE, np.float32(n)) for n in (0, 20)),
    *(Case(f"While-grows-{n}", grow, i32(n), X) for n in (-1, 3)),
    Stateless("While-nested", nested, i32(4), ROW),
    Case("While-assertion-passes", assert_in_loop, i32(3), ONE),
    Case("While-assertion-fails", assert_in_loop, i32(4), ONE, refused=True),
    Case("While-assertion-ends-it", ends_only_by_assertion, ONE, refused=True),
    *(Case(f"While-scan-{n}", scan, i32(n), X) for n in (2, 4)),
    *(Case(f"While-scan-{n}", scan, i32(n), X, refused=True) for n in (0, 5)),
    Case("While-writes-past-end", write_past_end, i32(3), ROW, refused=True),
    Case("While-keeps-last", keep_last, i32(3), X),
    Case("While-writes-backwards", write_backwards, i32(3), X),
    *(Case(f"While-collects-{n}", collect_until, ONE, np.float32(n)) for n in (0, 20)),
    *(Case(f"While-collects-some-{n}", collect_some, i32(n), X) for n in (0, 1, 4)),
    Case("While-maps-twice", map_twice, X),
    *(Case(f"list-item-{n}", set_and_get, ROW, i32(1), i32(n)) for n in (1, 3)),
    *(
        Case(f"list-item-{at}-{other}", set_and_get, ROW, i32(at), i32(other), refused=True)
        for at, other in ((4, 0), (0, -1), (0, 4))
    ),
    Case("list-item-unlike", set_and_get, normal(2), i32(0), i32(0), modes=["free"], refused=True),
    Case("list-unset", lambda n: stack(reserve(n, [2])), i32(3)),
    Case("list-unset-shapeless", lambda n: stack(reserve(n, [-1])), i32(3), refused=True),
    Case("list-count", lambda x: stack(listed(x), num_elements=3), X, modes=["free"], refused=True),
    Case("list-push-pop", push_and_pop, X, ROW, free=[[0], []]),
    Case("list-pop-empty", lambda x: pop(listed(x))[1], normal(0, 3), refused=True),
    Case("list-full", lambda x: stack(push(push(empty(most=1), x), x)), ROW, refused=True),
    *(Case(f"list-resize-{n}", resize, X, i32(n)) for n in (2, 6)),
    Case("list-gather", gather, X, i32([3, 0, 0])),
    Case("list-gather-beyond", gather, X, i32([3, 4]), refused=True),
    Case("list-scatter", scatter, X, i32([4, 0, 2, 1])),
    Case("list-scatter-rows", scatter_into_so_many, X, i32([3, 0, 2, 1])),
    *(
        Case(f"list-scatter-{n}", scatter_into_so_many, X, i32([4, 0, 2, 1]), i32(n), refused=bad)
        for n, bad in ((-2, True), (-1, False), (4, True), (6, False))
    ),
    Case("list-concat", concat, normal(2, 3, 4)),
    Case("list-grows", grow_by_setting, ROW, i32(3)),
]
