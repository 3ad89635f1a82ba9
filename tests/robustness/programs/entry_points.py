"""Spoils each parameter of the functions that open, convert, score and serve models.

It prints the errors that are not ours. The parameters are read from each function, so a new one
needs no entry here unless it is an address, or has an effect only together with another.
"""

import contextlib
import inspect
import json
import os
import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
from forms import FORMS
from small_model import PATH, X
from wrong_values import VALUES, Tally

import tensorbind as tb
from tensorbind import batch, serving

rng, count, only = random.Random(sys.argv[2]), int(sys.argv[3]), "".join(sys.argv[4:])
TABLE = pa.table({"id": ["a", "b"], "x": X.tolist()})
LOADED = [
    "tflite",
    "onnxruntime",
    "frozen",
    *(["saved_model", "json", "checkpoint"] if count else []),
]
PREDICTOR = batch.Predictor(PATH)
SERVED = {"x": PATH.with_name("model.tflite")}
WRITTEN = {"path": PATH, "output": "written", "overwrite": True}
SCORED = {"predictor": PREDICTOR, "inputs": "rows.csv", "output": "out.csv", "overwrite": True}


def call_model(model):
    with model:
        model(X)


def score(predictor):
    predictor(TABLE)


# By label: a function, arguments that work, and a use of its result.
CALLS = {
    **{f"load {name}": (tb.load, FORMS[name].arguments(), call_model) for name in LOADED},
    "convert": (tb.convert, WRITTEN, str),
    # With no time, it checks its arguments and copies the model.
    "optimize": (tb.optimize, {**WRITTEN, "time_limit": 0.01}, str),
    "optimize int8": (
        tb.optimize,
        {**WRITTEN, "time_limit": 0.01, "precision": "int8", "inputs": X.repeat(32, 0)},
        str,
    ),
    "compare": (tb.compare, {"old": PATH, "new": PATH.with_name("onnxruntime"), "seconds": 0}, str),
    "serving.app": (serving.app, {"models": SERVED}, serving.App.close),
    "Predictor": (batch.Predictor, {"path": PATH}, score),
    "Predictor with labels": (batch.Predictor, {"path": PATH, "labels": [*"abcdefgh"]}, score),
    "Predictor()": (PREDICTOR, {"table": TABLE}, repr),
    "Predictor.score": (PREDICTOR.score, {"table": TABLE}, repr),
    "Predictor.map_batches": (PREDICTOR.map_batches, {"batches": [TABLE]}, list),
    "predict": (batch.predict, {**SCORED, "on_error": "skip"}, repr),
}  # fmt: skip
# Always tried: one has no truth value, one only seems iterable, and one cannot be encoded.
AWKWARD = [X, np.zeros((), "i"), "\ud800"]
# Text could name another machine, and a number of seconds is only a wait.
ADDRESSES, WAITS = {"scheduler"}, {"time_limit", "seconds"}


def wrong_values(name):
    """Also inside a list and a dict. What a user's own callable raises is not ours."""
    for value in VALUES if count >= len(VALUES) else [*AWKWARD, *rng.sample(VALUES, count)]:
        is_wait = name in WAITS and type(value) in (int, float) and 0 < value < 100
        is_address = name in ADDRESSES and isinstance(value, str | bytes)
        if not (callable(value) or is_wait or is_address):
            yield value
            if name not in ADDRESSES and (count or isinstance(value, str)):
                yield from ([value], {"x": value})


def call(function, arguments, use):
    use(function(**arguments))


tally = Tally()
warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as empty, contextlib.redirect_stdout(sys.stderr):
    os.chdir(empty)  # some of the values are relative paths
    Path("rows.csv").write_text('id,x\na,"[1, 1, 1, 1, 1, 1, 1, 1]"\n')
    for label, (function, arguments, use) in CALLS.items():
        if only in label:
            call(function, arguments, use)
            for name in inspect.signature(function).parameters:
                for value in wrong_values(name):
                    print(label, name, flush=True)  # names the case of a crash
                    spoiled = {**arguments, name: value}
                    tally.attempt(f"{label}: {name}", call, function, spoiled, use)
print(json.dumps(vars(tally)))
