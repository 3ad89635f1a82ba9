"""Records what Keras gives for layer_cases. Run by `made_by_official`."""

import sys

import keras
import layer_cases as cases
import numpy as np
import tensorflow as tf

KINDS = {"BatchNorm": "BatchNormalization", "LayerNorm": "LayerNormalization"}
ATTENTION = {
    "mask": "attention_mask",
    "causal": "use_causal_mask",
    "return_scores": "return_attention_scores",
}
found = {}


def keep(prefix, values):
    for at, value in enumerate(values):
        found[f"{prefix}/{at}"] = np.array(tf.convert_to_tensor(value))


def built(case):
    layer = getattr(keras.layers, KINDS.get(case.kind, case.kind))(*case.args, **case.options)
    inputs = [tf.constant(each) for each in case.inputs]
    names = ATTENTION if case.kind == "MultiHeadAttention" else {}
    keywords = {
        names.get(name, name): tf.constant(value) if name == "mask" else value
        for name, value in case.call.items()
    }
    cases.call(layer, case, inputs, **keywords)
    return layer, inputs, keywords


keras.utils.set_random_seed(0)
random = np.random.default_rng(1)
for name, case in cases.LAYERS.items():
    layer, inputs, keywords = built(case)
    weights = [
        random.uniform(0.5 if "variance" in each.name else -0.7, 0.7, each.shape).astype("f")
        for each in layer.weights
    ]
    keep(f"{name}/weights", weights)
    for training in (False, True):
        layer.set_weights(weights)
        floats = [each for each in inputs if each.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            outputs = cases.call(layer, case, inputs, training=training, **keywords)
            loss = sum(tf.reduce_sum(y * cases.probe(y.shape)) for y in outputs) + sum(layer.losses)
        keep(f"{name}/{training}/outputs", outputs)
        keep(f"{name}/{training}/gradients", tape.gradient(loss, floats + layer.trainable_weights))
        keep(f"{name}/{training}/after", layer.get_weights())

for name, case in cases.FRESH.items():
    keep(f"fresh/{name}", built(case)[0].get_weights())
for name, (function, options) in cases.ACTIVATIONS.items():
    x = tf.constant(cases.VALUES)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = getattr(keras.activations, function)(x, **options)
        loss = y * cases.probe(y.shape)
    keep(f"activations/{name}", [y, tape.gradient(loss, x)])
for name, (group, kind, options) in cases.ON_WEIGHTS.items():
    keep(f"{group}/{name}", [getattr(getattr(keras, group), kind)(**options)(cases.VALUES)])
for name in cases.INITIALIZERS:
    keep(f"initializers/{name}", [keras.initializers.get(name)(cases.DRAWN_SHAPE)])

np.savez(f"{sys.argv[1]}/keras.npz", **found)
