"""Runs the named case, with a count and any forms, and prints how often each outcome came."""

import atexit
import gc
import json
import random
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from forms import FORMS
from small_model import PATH, WEIGHTS, X, check, load_and_call, outcome

import tensorbind as tb


def call(model):
    check(model(x=X))


def call_with_timeout(model):
    check(model.signature().with_options(timeout=60)(x=X))


def threads(count, *forms):
    return {form: _threads(count, FORMS[form]) for form in forms}


def _threads(count, form):
    models = [form.load(), form.load()]

    def work(seed):
        rng, seen = random.Random(seed), Counter()
        for _ in range(count):
            at = rng.randrange(2)
            model = models[at]
            ways = rng.choices([call, call_with_timeout], [3, 1], k=rng.randrange(40))
            seen.update(outcome(way, model) for way in ways)
            model.close()
            models[at] = form.load()
        return seen

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(8) as pool:
        return sum(pool.map(work, range(8)), Counter())


def related_objects():
    """Pairs of an object and a use of it that checks the answer."""

    def equals(expected, read):
        return lambda thing: np.testing.assert_array_equal(read(thing), expected)

    model, graph, context = tb.load(PATH), tb.Graph(), tb.EagerContext()
    with graph.as_default():
        x = graph.placeholder(tb.Float32, name="x")
        y = x + 1.0
    session = tb.Session(graph)
    with context.as_default():
        variable = tb.Variable(WEIGHTS)
        tensor = variable + 0.0
    return [
        (model, call),
        (model.signature(), call),
        (model.variables, equals(WEIGHTS, lambda variables: variables["w"])),
        (model(x=np.ones((4096, 8), "f"))["y"], equals(WEIGHTS.sum(0), lambda rows: rows[-1])),
        (graph, equals("x", lambda graph: graph.operation("x").name)),
        (y, equals("x:0", lambda y: y.op.inputs[0].name)),
        (session, equals(X, lambda session: session.run(["x:0"], {"x:0": X})[0])),
        (session.runner([y], feeds=[x]), equals(X + 1, lambda runner: runner(X)[0])),
        (context, lambda context: context.wait()),
        (variable, equals((8, 8), lambda variable: variable.shape)),
        (tensor, equals(WEIGHTS + 1, lambda tensor: tensor + 1.0)),
        (tensor.numpy(), equals(WEIGHTS, lambda view: view)),
    ]


def collection(count):
    rng, seen = random.Random(0), Counter()
    gc.freeze()  # keeps each collection short
    for _ in range(count):
        alive = related_objects()
        rng.shuffle(alive)
        while alive:
            # Several at once in a cycle, where the collector chooses the order.
            cycle = [alive.pop()[0] for _ in range(min(rng.choice([1, 1, 2, 6]), len(alive)))]
            if rng.random() < 0.5 and hasattr(cycle[0], "close"):
                cycle[0].close()
            cycle.append(cycle)
            del cycle
            gc.collect()
            seen.update(outcome(use, thing) for thing, use in alive)
    return seen


def in_daemon_threads(actions, count):
    """Returns how many have been done `count` times. They go on for ever."""
    started = threading.Semaphore(0)

    def for_ever(action):
        for _ in range(count):
            action()
        started.release()
        while True:
            action()

    for action in actions:
        threading.Thread(target=for_ever, args=(action,), daemon=True).start()
    return sum(started.acquire(timeout=60) for _ in actions)


def exit_in_flight(count):
    model, square = tb.load(PATH), np.ones((300, 300), "f")
    actions = [
        load_and_call,
        lambda: model(x=np.ones((20_000, 8), "f")),
        lambda: model.signatures["text"](x=["word"] * 1000),
        lambda: tb.Float32(square) @ square,
    ]
    running = in_daemon_threads(actions, count)
    with tb.EagerContext(asynchronous=True).as_default():
        queued = tb.Float32(square)
        for _ in range(50):
            queued = queued @ queued
    return {"started": running}


def exit_during_calls(count, *forms):
    """An exit handler that is older than the models waits for a call in a daemon thread."""
    actions, many = [], np.ones((20_000, 8), "f")
    asked, answered = threading.Event(), threading.Event()

    def answer_late():
        asked.wait()
        call(model)
        answered.set()

    @atexit.register
    def ask_late():
        asked.set()
        assert answered.wait(60)

    threading.Thread(target=answer_late, daemon=True).start()
    for form in map(FORMS.get, forms):
        model = form.load()
        timed = model.signature().with_options(timeout=60)
        actions += [partial(model, x=many), partial(timed, x=X), form.load_and_call]
    return {"started": in_daemon_threads(actions, count)}


def growing_graph(count):
    graph = tb.Graph()
    x = graph.placeholder(tb.Float32)

    def grow():
        with graph.as_default(), tb.control_dependencies([x.op]):
            for _ in range(count):
                tb.ops.identity(x)

    with ThreadPoolExecutor(1) as pool:
        growing = pool.submit(grow)
        while not growing.done():
            assert {op.type for op in x.op.consumers} <= {"Identity"}
        growing.result()
    return {"consumers": len(graph.consumers(x)), "of the op": len(x.op.consumers)}


def spoiled_graph(count):
    """The runtime then fails before it has touched the outputs of the call before."""
    model = tb.load(PATH, config=tb.proto.ConfigProto(allow_soft_placement=False))
    seen = Counter(outcome(call, model) for _ in range(count))
    with model.graph.as_default(), tb.device("/job:absent/device:CPU:7"):
        tb.ops.identity(model.graph.placeholder(tb.Float32))
    return seen + Counter(outcome(call, model) for _ in range(count))


print(json.dumps(globals()[sys.argv[2]](int(sys.argv[3]), *sys.argv[4:])))
