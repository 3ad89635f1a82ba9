"""Prints what the process gains in memory, files and threads, for each argument KIND:FORM=COUNT."""

import gc
import itertools
import json
import sys
import tempfile
import threading

import numpy as np
import usage
from forms import FORMS
from small_model import WEIGHTS, X, outcome

import tensorbind as tb
from tensorbind._native import heap
from tensorbind.train import losses, optimizers

NO_ROWS = np.full(200, 99, "i")


def numbers(form):
    model, batches = form.load(), itertools.cycle([X, X, X, X, np.ones((64, 8), "f")])
    return lambda: model(x=next(batches))


def timed(form):
    signature = form.load().signature().with_options(timeout=60)
    return lambda: signature(x=X)


def strings(form):
    model = form.load()
    batches = itertools.cycle([["long " * 200], [b"a", b"b" * 900], ["word " * 20] * 30])
    return lambda: model.signatures["text"](x=next(batches))


def failing(*cases):
    each = itertools.cycle(cases)

    def fail():
        assert outcome(*next(each)) == "InvalidArgumentError"

    return fail


def errors(form):
    """In turn from a kernel, and from the check of a signature's inputs."""
    graph = tb.Graph()
    with graph.as_default():
        rows = graph.placeholder(tb.Int32)
        picked = tb.ops.gather(tb.Float32(WEIGHTS), rows)
    runner = tb.Session(graph).runner([picked], feeds=[rows])
    return failing((runner, NO_ROWS), (form.load(), X.T))


def inner_errors(form):
    """From inside the model."""
    return failing((form.load().signatures["rows"], NO_ROWS))


def eager(_):
    x = tb.Float32(WEIGHTS)
    return lambda: (x + 1.0).numpy()


def training(_):
    w, optimizer, x = tb.Variable(WEIGHTS), optimizers.Adam(), tb.Float32(X)

    def step():
        with tb.GradientTape() as tape:
            loss = losses.mean_squared_error(x, x @ w)
        optimizer.apply(tape.gradient(loss, [w]), [w])

    steps = itertools.cycle([step, tb.function(step)])
    return lambda: next(steps)()


def loads(form):
    """Every third model is dropped without being closed."""
    ways = itertools.cycle([form.load_and_call, form.load_and_call, lambda: form.load()(x=X)])
    return lambda: next(ways)()


def resident_mb():
    """As it is, and without the free pages of the heap, which a leak could fill unseen."""
    gc.collect()
    whole = usage.resident_mb()
    heap.release()
    return np.array([whole, usage.resident_mb()])


def growth(kind, form, count):
    action = globals()[kind](FORMS[form])
    for _ in range(max(count // 20, 3 if kind == "loads" else 10)):
        action()
    for thread in threading.enumerate():  # OpenVINO may be compiling for the shapes that it saw
        if not (thread.daemon or thread is threading.current_thread()):
            thread.join()
    found = gain(action, count)
    # A pool may start one of its threads late. A leak would add more in the next round too.
    if found["threads"] > 0:
        found["threads"] = gain(action, count)["threads"]
    return found


def gain(action, count):
    memory, counts = resident_mb(), usage.counts(tempfile.gettempdir())
    gc.freeze()  # keeps the later collections short
    for _ in range(count):
        action()
    megabytes = round((resident_mb() - memory).max(), 2)
    return {"megabytes": megabytes, **usage.added(counts, tempfile.gettempdir())}


asked = dict(argument.split("=") for argument in sys.argv[2:])
print(json.dumps({work: growth(*work.split(":"), int(count)) for work, count in asked.items()}))
