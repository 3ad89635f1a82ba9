"""Runs models and ops with seeded wrong arguments, and prints the errors that are not ours."""

import inspect
import json
import operator
import os
import random
import sys
import tempfile
import warnings

from forms import FORMS
from small_model import PATH, X, check
from wrong_values import (
    VALUES,
    Tally,
    closed_model,
    closed_session,
    graph,
    model,
    session,
    tensor,
    variable,
)

import tensorbind as tb
from tensorbind import ops

rng, count = random.Random(sys.argv[2]), int(sys.argv[3])
CALLS = [
    lambda a: closed_model(x=a),
    lambda a: model.signatures["text"](x=a),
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


def calls_of(model):
    return [
        lambda a: model(a),
        lambda a: model(x=a),
        lambda a: model.signatures["rows"](x=a),
        lambda a: model.signature(a),
        lambda a: model.signature().select(a)(X),
        lambda a: model.signature().with_options(timeout=a)(X),
        lambda a: model.signature().with_options(run_options=a)(X),
        lambda a: model.signature().with_options(check_shapes=False)(a),
        lambda a: model.signature("rows").with_options(check_shapes=False, timeout=60)(a),
        lambda a: model.variables[a],
        lambda a: model(x=X)[a],
    ]


def attempt_all(calls, prefix=""):
    for call in calls:
        columns = [rng.sample(VALUES * 10, count) for _ in range(call.__code__.co_argcount)]
        label = prefix + inspect.getsource(call).partition(":")[2].strip(" ,\n")
        for arguments in zip(*columns, strict=True):
            tally.attempt(label, call, *arguments)


tally = Tally()
warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as empty:
    os.chdir(empty)  # some of the values are relative paths
    attempt_all(CALLS)
    for form in sys.argv[4:]:
        with FORMS[form].load() as loaded:
            attempt_all(calls_of(loaded), f"{form}: ")
            check(loaded(x=X))
check(model(x=X))
print(json.dumps(vars(tally)))
