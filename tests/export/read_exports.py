"""Reads the models of test_save.py with official TensorFlow, and prints what it found as JSON."""

import contextlib
import io
import json
import sys
import traceback
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.tools import saved_model_cli

FOLDER = Path(sys.argv[1])
X = [[1.0, 2.0, 3.0]]


def load(name, **options):
    return tf.saved_model.load(str(FOLDER / name), **options)


def in_session(name, calls, tags=("serve",)):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        meta_graph = tf.compat.v1.saved_model.load(session, list(tags), str(FOLDER / name))
        results = []
        for key, inputs in calls:
            signature = meta_graph.signature_def[key]
            feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
            results.append(session.run({k: v.name for k, v in signature.outputs.items()}, feeds))
        return results


def serve():
    model = load("serve")
    signature = model.signatures["serving_default"]
    shape = signature.structured_outputs["y"].shape.as_list()
    return [signature(x=tf.constant(X)), signature(tf.constant(X)), model.w, shape]


def serve_session():
    return in_session("serve", [("serving_default", {"x": X})])


def command_line():
    printed = io.StringIO()
    run = ["--tag_set", "serve", "--signature_def", "serving_default", "--input_exprs", f"x={X}"]
    for command, name, *rest in (["show", "functions", "--all"], ["run", "serve", *run]):
        saved_model_cli.flags.FLAGS.unparse_flags()
        parser = saved_model_cli.create_parser()
        with contextlib.redirect_stdout(printed):
            parser.parse_args([command, "--dir", str(FOLDER / name), *rest]).func()
    return printed.getvalue()


def counter():
    model = load("counter", tags=["serve", "gpu"])
    added = model.signatures["add"](amount=tf.constant(2))
    calls = [("add", {"amount": 2}), ("get", {})]
    in_graph = in_session("counter", calls, ["serve", "gpu"])
    return [added, model.signatures["get"](), model.count.trainable, in_graph]


def tables():
    found = []
    for name in ("tables", "tables_again"):
        model, words = load(name), ["b", "z", "new"]
        model.signatures["learn"](word=tf.constant(["new"]))
        calls = [("learn", {"word": ["new"]}), ("look", {"words": words})]
        found += [model.signatures["look"](words=tf.constant(words)), in_session(name, calls)[1]]
    return found


def functions():
    found = []
    for name in ("functions", "functions_again"):
        model, x = load(name), tf.constant([1.0, 2.0])
        found.append(
            [
                model.scale(x),
                model.scale(x, negate=True),
                model.scale(tf.constant(3)),
                model.parts["mix"](x, z=x * 10, a=x * 100) if name == "functions" else None,
                model.compiled(x),
                model.signatures["compiled"](x=x),
                model.weights[1],
            ]
        )
    return found


def gradients():
    found = []
    for name in ("functions", "functions_again"):
        model, x = load(name), tf.constant([1.0, 2.0])
        for function in (model.scale, model.power, model.branch, model.signatures["power"]):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            found.append(tape.gradient(y, [x, model.weights[0]]))
    return found


def composites():
    model = load("composites")
    ragged, sparse = tf.ragged.constant([[1.0], [2.0, 3.0]]), tf.sparse.from_dense([[0.0, 4.0]])
    by_key = model.signatures["serving_default"](rows=ragged, cells=sparse)
    results = [by_key, model.double(ragged, sparse)]
    return [[each["rows"].to_list(), tf.sparse.to_dense(each["cells"])] for each in results]


def odd_names():
    inputs = {"a/b": 5.0, "1st": 3.0, "pair_0": 1.0, "pair_1": 2.0}
    signature = load("names").signatures["odd key"]
    eager = signature(**{name: tf.constant(value) for name, value in inputs.items()})
    return [eager, *in_session("names", [("odd key", inputs)])]


def wrapped():
    eager = load("wrapped").signatures["serving_default"](text=tf.constant(["B"]))
    return [eager, *in_session("wrapped", [("serving_default", {"text": ["B"]})])]


def saved_by_tensorflow():
    model = load("memory")  # TensorFlow cannot copy an asset that is a folder
    tf.saved_model.save(model, str(FOLDER / "by_tensorflow"), model.signatures)
    again = load("by_tensorflow")
    return again.signatures["look"](words=tf.constant(["b", "z", "new"]))


def plain(value):
    return value.decode() if isinstance(value, bytes) else np.asarray(value).tolist()


checks = [serve, serve_session, command_line, counter, tables, functions, gradients, composites]
report = {}
for check in [*checks, odd_names, wrapped, saved_by_tensorflow]:
    try:
        report[check.__name__] = {"value": check()}
    except Exception:
        report[check.__name__] = {"error": traceback.format_exc()}
print(json.dumps(report, default=plain))
