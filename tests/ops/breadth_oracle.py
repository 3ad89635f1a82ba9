"""Play the cases with tf.raw_ops, and save every output that has a value to compare."""

import inspect
import pickle
import sys
from pathlib import Path

import breadth_cases as cases
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops  # raw ops that tf.raw_ops leaves out


def trace(function):
    specs = [tf.TensorSpec([], dtype) for dtype in function.dtypes]
    return tf.function(function.body, autograph=False).get_concrete_function(*specs)


def tensors(value):
    if isinstance(value, list):
        return list(map(tensors, value))
    return value if tf.is_tensor(value) else tf.constant(value)


def play(case):
    results, before = [], []
    for op, inputs, attrs in case:
        raw = getattr(gen_xla_ops if op.startswith("Xla") else tf.raw_ops, op)
        names = inspect.signature(raw).parameters  # the inputs come first
        given = dict(
            zip(names, tensors(cases.resolved(list(inputs), results, trace)), strict=False)
        )
        for key, value in attrs.items():
            given["axis" if key == "squeeze_dims" else key] = cases.resolved(value, results, trace)
        if op == "Const":
            given["value"] = tf.make_tensor_proto(given["value"])
        with tf.control_dependencies(before):
            results.append(cases.flat(raw(**given)))
        before = [] if tf.executing_eagerly() else results[-1]
    return {
        (position, index): tensor
        for position, outputs in enumerate(results)
        for index, tensor in enumerate(outputs)
        if tensor.dtype not in (tf.resource, tf.variant) and not tensor.dtype._is_ref_dtype
    }


def answer(case):
    if not cases.needs_graph(case) and case[0].op not in ("Const", "Case", "StatelessCase"):
        return {key: cases.plain(tensor.numpy()) for key, tensor in play(case).items()}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        return {key: cases.plain(value) for key, value in session.run(play(case)).items()}


answers, failures = [], []
for case in cases.CASES:
    try:
        answers.append(answer(case))
    except Exception as error:
        failures.append(f"{case[0].op}: {error!s:.300}")
assert not failures, "\n".join(failures)
Path(sys.argv[1], "answers.pickle").write_bytes(pickle.dumps(answers))
