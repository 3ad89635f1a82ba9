"""Calls the public API with seeded wrong arguments, and prints the errors that are not ours."""

import inspect
import json
import operator
import os
import random
import sys
import tempfile
import traceback
import warnings

import numpy as np
from small_model import PATH, X, check

import tensorbind as tb
from tensorbind import ops

rng, count = random.Random(sys.argv[2]), int(sys.argv[3])
model, closed_model, graph, closed_graph = tb.load(PATH), tb.load(PATH), tb.Graph(), tb.Graph()
fed = graph.placeholder(tb.Float32, [None, 8], name="x")
orphan = closed_graph.placeholder(tb.Float32)
session, closed_session = tb.Session(graph), tb.Session(closed_graph)
with tb.EagerContext() as closed_context, closed_context.as_default():
    stale, stale_variable = tb.Float32(X) + 1.0, tb.Variable(X)
for thing in (closed_model, closed_session, closed_graph):
    thing.close()
tensor, variable = tb.Float32(X), tb.Variable(X)

VALUES = [
    *(None, True, 0, 1, -1, 7, 2**63, -(2**70), 1.5, float("nan"), 1j, ..., slice(1), object()),
    *("", "x", "x:0", "x:9", "x:-1", "a\0b", "\ud800", b"\xff", int, tb.Float32, tb.String),
    *([], [[]], [None], [0], [-1, -1], [2**62, 4], [[1], [1, 2]], ["a", 1], ["x:0"], {1}, range(3)),
    *({}, {"x": X}, {"x:0": X}, {1: 2}, X, X.T, X[:0], X[:, ::-1], X[None], X.astype(">f4")),
    *(X.astype(object), np.zeros((), "i"), np.zeros(2, "M8[s]"), np.zeros(2, "i,f")),
    *(np.array(["a"]), np.zeros((1,) * 40, "f"), tensor, tb.Int32([1, 0]), tb.String("a")),
    *(variable, fed, fed.op, graph, orphan, stale, stale_variable),
    *(closed_model, closed_graph, closed_session, closed_context),
]  # fmt: skip
CALLS = [
    lambda a: model(a),
    lambda a: model(x=a),
    lambda a: closed_model(x=a),
    lambda a: model.signatures["text"](x=a),
    lambda a: model.signatures["rows"](x=a),
    lambda a: model.signature(a),
    lambda a: model.signature().select(a),
    lambda a: model.signature().with_options(timeout=a),
    lambda a: model.variables[a],
    lambda a: model(x=X)[a],
    lambda a: tb.load(PATH, a),
    lambda a: tb.inspect(a),
    lambda a: tb.inspect(PATH, signature=a),
    lambda a: tb.read_checkpoint(a),
    lambda a: tb.Graph.load(a),
    lambda a: tb.Graph().import_graph_def(a),
    lambda a: tb.Session(a),
    lambda a: tb.Session(graph, config=a),
    lambda a: session.run(a, {"x:0": X}),
    lambda a: session.run(["x:0"], a),
    lambda a: session.run(["x:0"], {"x:0": a}),
    lambda a: session.run([], targets=a),
    lambda a: session.runner(["x:0"], feeds=a),
    lambda a: closed_session.run(a),
    lambda a: graph.tensor(a),
    lambda a: graph.operation(a),
    lambda a: graph.consumers(a),
    lambda a: graph.upstream(a),
    lambda a: tb.Graph().placeholder(a),
    lambda a: tb.Graph().placeholder(tb.Float32, a),
    lambda a: tb.Float32(a),
    lambda a: tb.Int8(a),
    lambda a: tb.String(a),
    lambda a: tb.Float32.allocate(a),
    lambda a: tb.from_dlpack(a),
    lambda a: tb.Spec(tb.Float32, a),
    lambda a: tb.Variable(a),
    lambda a: variable.assign(a),
    lambda a: tb.function(lambda x: x)(a),
    lambda a: tb.cond(a, lambda: tensor, lambda: tensor),
    lambda a: tb.GradientTape().gradient(tensor, a),
    lambda a: operator.add(tensor, a),
    lambda a: operator.matmul(tensor, a),
    lambda a: tensor[a],
    lambda a: ops.reshape(tensor, a),
    lambda a: ops.transpose(tensor, a),
    lambda a: ops.gather(tensor, a),
    lambda a: ops.cast(tensor, a),
    lambda a: ops.concat(a, 0),
    lambda a, b: tb.Ragged(a, b),
    lambda a, b, c: tb.Sparse(a, b, c),
]

found = {"accepted": 0, "refused": 0, "foreign": {}}
warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as empty:
    os.chdir(empty)  # some of the values are relative paths
    for call in CALLS:
        columns = [rng.sample(VALUES * 10, count) for _ in range(call.__code__.co_argcount)]
        for arguments in zip(*columns, strict=True):
            try:
                call(*arguments)
                found["accepted"] += 1
            except tb.TensorbindError:
                found["refused"] += 1
            except Exception as error:
                at = traceback.extract_tb(error.__traceback__)[-1]
                where = inspect.getsource(call).partition(":")[2].strip(" ,\n")
                found["foreign"][where] = f"{error!r:.150} at {at.filename}:{at.lineno}"
check(model(x=X))
print(json.dumps(found))
