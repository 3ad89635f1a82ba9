"""Writes what Keras gives for each of keras_cases.py. It runs in a process of its own."""

import sys

import keras
import keras_cases as cases
import numpy as np
import tensorflow as tf

RENAMED = {
    "l1": "l1_regularization_strength",
    "l2": "l2_regularization_strength",
    "l2_shrinkage": "l2_shrinkage_regularization_strength",
    "clip_value": "clipvalue",
    "clip_norm": "clipnorm",
    "global_clip_norm": "global_clipnorm",
}
answers = {}

for at, (_, name, data, options) in enumerate(cases.LOSSES):
    batches = (cases.BATCHES[0], cases.WEIGHTS[0]), (cases.SEQUENCES, cases.SEQUENCE_WEIGHTS)
    for rank, (batch, weights) in enumerate(batches, 2):
        true, pred = map(tf.constant, batch[data])
        for reduction in ("sum_over_batch_size", "sum", "none"):
            loss = getattr(keras.losses, name)(reduction=reduction, **options)
            answers[f"loss {at} {rank} {reduction}"] = loss(true, pred, weights)
        with tf.GradientTape() as tape:
            tape.watch(pred)
            value = getattr(keras.losses, name)(**options)(true, pred)
        answers[f"loss {at} {rank}"] = value
        answers[f"loss {at} {rank} gradient"] = tape.gradient(value, pred)

for at, (name, data, arguments, options) in enumerate(cases.METRICS):
    more = {"multi_label": True} if "num_labels" in options else {}
    for weighted in (False, True):
        metric = getattr(keras.metrics, name)(*arguments, **options, **more)
        for *arrays, weights in cases.metric_batches(name, data, weighted):
            metric.update_state(*arrays, sample_weight=weights)
        answers[f"metric {at} {weighted}"] = metric.result()

for at, (name, options) in enumerate(cases.OPTIMIZERS):
    renamed = {RENAMED.get(key, key): value for key, value in options.items()}
    for sparse in (False, True):
        optimizer = getattr(keras.optimizers, name.replace("Momentum", "SGD"))(0.1, **renamed)
        variables = [keras.Variable(start) for start in cases.START]
        for rows, (values, bias) in zip(cases.ROWS, cases.STEPS, strict=True):
            gradient = tf.constant(cases.dense_rows(rows, values))
            if sparse:
                once = np.unique(rows)
                gradient = tf.IndexedSlices(tf.gather(gradient, once), tf.constant(once), (5, 3))
            optimizer.apply([gradient, tf.constant(bias)], variables)
        answers[f"optimizer {at} {sparse}"] = np.vstack([each.numpy() for each in variables])

for at, (_, name, arguments, options) in enumerate(cases.SCHEDULES):
    if "warmup_steps" in options:
        arguments, options = (0.0, *arguments[1:]), options | {"warmup_target": arguments[0]}
    schedule = getattr(keras.optimizers.schedules, name)(*arguments, **options)
    answers[f"schedule {at}"] = [float(schedule(step)) for step in range(40)]

np.savez(f"{sys.argv[1]}/answers.npz", **{key: np.asarray(each) for key, each in answers.items()})
