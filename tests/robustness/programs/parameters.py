"""Spoils each parameter of each public callable in turn, and prints the errors that are not ours.

A call that works is put together from the names of its parameters. What it makes is then used,
since a layer or a dataset may take a bad value and fail only later.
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
from small_model import PATH, X, check
from wrong_values import VALUES, Tally, model

import tensorbind as tb
from tensorbind import data, nn, ops, train
from tensorbind.ops._helpers_table import EXPORTS
from tensorbind.train import losses, metrics, optimizers, schedules

rng, count, only = random.Random(sys.argv[2]), int(sys.argv[3]), "".join(sys.argv[4:])
HALVES, IDS = X / 2, np.int32([0, 1])
SPEC = tb.Spec(tb.Float32, [None, 8])
EXAMPLE = tb.proto.Example().SerializeToString()


class Fresh:
    """An argument that is made anew for each call."""

    def __init__(self, make):
        self.make = make


def identity(x):
    return x


def dataset():
    return data.Dataset.from_arrays(X)


def graph():
    made = tb.Graph()
    with made.as_default():
        ops.identity(made.placeholder(tb.Float32, name="x"), name="y")
    return made


def taped():
    with tb.GradientTape(persistent=True) as tape:
        tape.loss = ops.reduce_sum(WEIGHT * WEIGHT)
    return tape


def built(layer):
    layer(X)
    return layer


WEIGHT = tb.Variable(X)
TAPE = taped()
BY_NAME = {
    **dict.fromkeys(["x", "a", "b", "y", "y_true", "y_pred", "logits", "labels"], HALVES),
    **dict.fromkeys(["value", "values", "tensor", "params", "input", "arrays", "rows"], HALVES),
    **dict.fromkeys(["delta", "initial_value", "source"], HALVES),
    **dict.fromkeys(["units", "filters", "kernel_size", "num_heads", "key_dim", "size"], 2),
    **dict.fromkeys(["input_dim", "output_dim", "num_classes", "count", "depth"], 2),
    **dict.fromkeys(["batch_size", "buffer_size"], 2),
    **dict.fromkeys(["decay_steps", "first_decay_steps", "start", "seed", "num_rows"], 2),
    **dict.fromkeys(["rate", "target", "peak_rate", "initial_rate", "decay_rate"], 0.5),
    **dict.fromkeys(["indices", "keys"], IDS),
    **dict.fromkeys(["shape", "target_shape"], (2, 4)),
    **dict.fromkeys(["sources", "variables", "objects"], (WEIGHT,)),
    **dict.fromkeys(["dtype"], tb.Float32),
    **dict.fromkeys(["key_dtype", "value_dtype"], tb.Int64),
    "path": PATH, "prefix": "checkpoint", "paths": "lines.txt", "name": "x", "default": 0,
    "function": identity, "activation": "relu", "initializer": "zeros", "regularizer": "l2",
    "constraint": "max_norm", "gradients": (X,), "variable": WEIGHT, "loss": "mse",
    "optimizer": "adam", "model": Fresh(lambda: nn.Dense(8)), "axis": 0,
}  # fmt: skip
SAVED = {"model": tb.function(identity).trace(SPEC), "path": "saved", "overwrite": True}
BY_CALL = {
    "Asset": {"path": "lines.txt"},
    "DeviceSpec.parse": {"text": "cpu:0"},
    "DeviceSpec.merge": {"other": tb.DeviceSpec()},
    "GradientTape.gradient": {"target": TAPE.loss},
    "Graph.add_initializer": {"op": "y"},
    "Graph.consumers": {"tensor": "x:0"},
    "Graph.import_graph_def": {"graph_def": graph().to_proto(), "prefix": "copy"},
    "Graph.load": {"path": "graph.pb"},
    "LookupTable": {"values": IDS},
    "LookupTable.from_file": {"path": "lines.txt"},
    "MutableLookupTable.insert": {"values": [1, 2], "keys": [0, 1]},
    "MutableLookupTable.remove": {"keys": [0, 1]},
    "MutableLookupTable.lookup": {"keys": [0, 1]},
    "Ragged": {"row_splits": [0, 2]},
    "Session": {"graph": Fresh(graph)},
    "Session.run": {"fetches": "y", "feeds": {"x": X}},
    "Session.runner": {"fetches": "y", "feeds": "x"},
    "Sparse": {"indices": [[0]], "values": [1], "dense_shape": [2]},
    "SparseGradient": {
        "indices": tb.Int32(IDS), "values": tb.Float32(X), "dense_shape": tb.Int32([2, 8]),
    },
    "Complex": {"value": 1j},
    "Integral": {"value": 1},
    "Quantized": {"value": tb.QInt8(1)},
    "Operation.attr": {"name": "dtype"},
    "Dataset.from_tfrecord": {"paths": "empty.tfrecord"},
    "ops.eye": {"rows": 2},
    "cond": {"predicate": True, "if_true": lambda: X, "if_false": lambda: X},
    "control_dependencies": {"before": []},
    "device": {"spec": "cpu:0"},
    "function": {"python_function": identity},
    "save": SAVED,
    "switch": {"index": 0, "branches": [lambda: X]},
    "while_loop": {"condition": lambda *_: False, "body": lambda *i: i, "state": (tb.Int32(0),)},
    "Dataset.filter": {"predicate": lambda x: x[0] > 0},
    "parse_example": {
        "serialized": EXAMPLE, "features": {"a": data.Feature(tb.Int64, default=0)},
    },
    "Layer.add_variable": {"name": "extra"},
    "Layer.export": {**SAVED, "inputs": SPEC},
    "Pretrained.save": SAVED,
    "Bidirectional": {"layer": Fresh(lambda: nn.GRU(2))},
    "Signature.features": {"name": "x"},
    "Sequential": {"layers": [identity]},
    "fit": {"y": X, "progress": False},
    "evaluate": {"y": X},
    "losses.get": {"name": "mse"},
    "metrics.get": {"name": "mse"},
    "optimizers.get": {"name": "adam"},
    "losses.sparse_categorical_crossentropy": {"y_true": IDS},
    "metrics.MeanOf": {"function": lambda a, b: a - b},
    "Optimizer.minimize": {"loss_function": lambda: ops.reduce_sum(WEIGHT)},
    "schedules.piecewise_constant": {"boundaries": [1], "values": [0.5, 0.25]},
    "ops.boolean_mask": {"mask": [True, False]},
    "ops.clip": {"low": 0.0, "high": 1.0},
    "ops.concat": {"values": [X, X]},
    "ops.stack": {"values": [X, X]},
    "ops.einsum": {"equation": "ij->j", "*": [X]},
    "ops.matmul": {"b": X.T},
    "ops.tensordot": {"axes": 0},
    "ops.reduce_any": {"x": X > 0},
    "ops.reduce_all": {"x": X > 0},
    "ops.split": {"parts": 2},
    "ops.where": {"condition": X > 0, "x": X, "y": X},
    "ops.math.confusion_matrix": {"labels": IDS, "predictions": IDS},
}  # fmt: skip
# The classes whose methods are called, with a way to make one.
OWNERS = {
    tb.DeviceSpec: tb.DeviceSpec,
    tb.GradientTape: lambda: TAPE,
    tb.Graph: graph,
    tb.LookupTable: lambda: tb.LookupTable(IDS, IDS, 0),
    tb.MutableLookupTable: lambda: tb.MutableLookupTable(tb.Int64, tb.Int64, 0),
    tb.Operation: lambda: graph()["x"],
    tb.Ragged: lambda: tb.Ragged(X, [0, 2]),
    tb.Session: lambda: tb.Session(graph()),
    tb.Signature: model.signature,
    tb.Sparse: lambda: tb.Sparse([[0]], [1], [2]),
    tb.Variable: lambda: tb.Variable(X),
    data.Dataset: dataset,
    nn.Layer: lambda: built(nn.Dense(2)),
    nn.Pretrained: lambda: nn.Pretrained(PATH),
    metrics.Mean: metrics.Mean,
    metrics.MeanOf: metrics.MeanSquaredError,
    optimizers.Optimizer: optimizers.Adam,
}
# These change the process, start others, or are hooks for subclasses to define.
LEFT_OUT = {
    *("configure", "load_library", "register_gradient", "Server", "profile"),
    *("load", "convert", "optimize", "compare"),  # these are in entry_points.py
    *("Layer", "Layer.build", "Layer.call", "Pretrained.call", "metrics.Metric"),
    *("optimizers.Optimizer", "Optimizer.shared", "Optimizer.update", "Optimizer.update_sparse"),
    *("Session.save", "Session.restore", "custom_gradient", "gradients", "Optimizer.slots"),
}
# A wrong address could name another machine, and a vast count is only a long wait.
ADDRESSES = {("Session", "target")}
COUNTS = {"epochs", "steps_per_epoch"}


def is_made_by_users(value):
    home = getattr(value, "__module__", "")
    is_error = inspect.isclass(value) and issubclass(value, BaseException)
    return callable(value) and home.startswith("tensorbind") and not is_error


def public_callables():
    """Pairs of a label and a function that gives the callable."""
    documented = (Path(__file__).parents[3] / "docs/api.md").read_text()
    modules = [nn.activations, nn.constraints, nn.initializers, nn.regularizers]
    modules += [losses, metrics, optimizers, schedules]
    for module in (tb, data, nn, train, *modules):
        prefix = f"{module.__name__.rpartition('.')[2]}." if module in modules else ""
        for name in module.__all__:
            value = getattr(module, name)
            if is_made_by_users(value) and f"`{name}(" in documented:
                yield prefix + name, lambda value=value: value
    for cls, make in OWNERS.items():
        for name, held in vars(cls).items():
            if not name.startswith("_") and inspect.isroutine(held) and hasattr(held, "__name__"):
                yield f"{cls.__name__}.{name}", lambda make=make, name=name: getattr(make(), name)
    for name in {home: name for name, home in reversed(EXPORTS.items())}.values():
        group, _, last = name.rpartition(".")
        yield f"ops.{name}", lambda group=group, last=last: getattr(getattr(ops, group, ops), last)


def use(made):
    if isinstance(made, nn.Layer):
        x = np.ones((2, 4, 4, 1) if "2D" in type(made).__name__ else (2, 4, 2), "f")
        x = IDS if isinstance(made, nn.Embedding) else X if isinstance(made, nn.Pretrained) else x
        made(x, training=True)
        made.regularization_loss()
    elif isinstance(made, metrics.Metric):
        labels = IDS if "Sparse" in type(made).__name__ else X
        takes_values = "values" in inspect.signature(made.update).parameters
        made.update(*[X] if takes_values else [labels, X])
        made.result()
    elif isinstance(made, optimizers.Optimizer):
        made.apply([X], [tb.Variable(X)])
    elif isinstance(made, data.Dataset):
        next(iter(made), None)
    elif isinstance(made, tb.Function):
        made(X)
    elif isinstance(made, contextlib.AbstractContextManager):
        with made:
            pass
    elif callable(made):
        home = getattr(made, "__module__", "").rpartition(".")[2]
        arguments = {"initializers": (2, 2), "schedules": 3}
        arguments |= dict.fromkeys(["activations", "constraints", "regularizers"], tb.Float32(X))
        if home in arguments:
            made(arguments[home])
    repr(made)


def call(label, find, spoiled):
    function, special = find(), BY_CALL.get(label, {})
    arguments, keywords = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            default = [dataset()] if "Dataset" in label else ["y"]
            arguments += [spoiled[name]] if name in spoiled else special.get("*", default)
        elif parameter.kind is not parameter.VAR_KEYWORD:
            is_needed = parameter.default is parameter.empty
            usual = BY_NAME[name] if is_needed and name not in special else parameter.default
            value = spoiled.get(name, special.get(name, usual))
            value = value.make() if isinstance(value, Fresh) else value
            if parameter.kind is parameter.KEYWORD_ONLY:
                keywords[name] = value
            else:
                arguments.append(value)
    use(function(*arguments, **keywords))


def suits(value, label, name):
    """What a user's own callable raises is not ours to translate."""
    is_endless = name in COUNTS and isinstance(value, int) and value > 7
    return not (callable(value) or is_endless or (label, name) in ADDRESSES)


tally, broken = Tally(), {}
warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as empty, contextlib.redirect_stdout(sys.stderr):
    os.chdir(empty)  # some of the values are relative paths
    Path("lines.txt").write_text("a\nb\n")
    Path("empty.tfrecord").touch()
    Path("graph.pb").write_bytes(graph().to_proto().SerializeToString())
    tb.save_checkpoint("checkpoint", (WEIGHT,))
    for label, find in public_callables():
        if label in LEFT_OUT or only not in label or not inspect.signature(find()).parameters:
            continue
        try:
            call(label, find, {})
        except Exception as error:
            broken[label] = f"{error!r:.200}"
            continue
        for name in inspect.signature(find()).parameters:
            for at, value in rng.sample([*enumerate(VALUES)], min(count, len(VALUES))):
                if suits(value, label, name):
                    print(label, name, at, flush=True)  # names the case of a crash
                    tally.attempt(f"{label}: {name}", call, label, find, {name: value})
check(model(x=X))
print(json.dumps({**vars(tally), "broken": broken}))
