"""Runs the case that is named, with a count, and prints how often each outcome came."""

import gc
import json
import random
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from small_model import PATH, WEIGHTS, X, check, load_and_call, outcome

import tensorbind as tb


def call(model):
    check(model(x=X))


def threads(count):
    models = [tb.load(PATH), tb.load(PATH)]

    def work(seed):
        rng, seen = random.Random(seed), Counter()
        for _ in range(count):
            at = rng.randrange(2)
            model = models[at]
            seen.update(outcome(call, model) for _ in range(rng.randrange(40)))
            model.close()
            models[at] = tb.load(PATH)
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


def exit_in_flight(count):
    model, square, context = (
        tb.load(PATH),
        np.ones((300, 300), "f"),
        tb.EagerContext(asynchronous=True),
    )
    started = threading.Semaphore(0)

    def for_ever(action):
        for _ in range(count):
            action()
        started.release()
        while True:
            action()

    actions = [
        load_and_call,
        lambda: model(x=np.ones((20_000, 8), "f")),
        lambda: model.signatures["text"](x=["word"] * 1000),
        lambda: tb.Float32(square) @ square,
    ]
    for action in actions:
        threading.Thread(target=for_ever, args=(action,), daemon=True).start()
    running = sum(started.acquire(timeout=60) for _ in actions)
    with context.as_default():
        queued = tb.Float32(square)
        for _ in range(50):
            queued = queued @ queued
    return {"started": running}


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


print(json.dumps(globals()[sys.argv[2]](int(sys.argv[3]))))
