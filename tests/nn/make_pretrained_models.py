"""Exports to fine-tune, each with official TensorFlow's gradients: python THIS FOLDER"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

FOLDER = Path(sys.argv[1])
RANDOM = np.random.default_rng(0)


def attention(x):
    x = layers.Embedding(20, 8)(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    return layers.GlobalAveragePooling1D()(layers.Dense(8, "gelu")(x))


def convolutions(x):
    x = layers.BatchNormalization()(layers.Conv2D(4, 3, strides=2, padding="same")(x))
    x = layers.DepthwiseConv2D(3, activation="swish")(layers.ZeroPadding2D()(layers.ReLU(6)(x)))
    return layers.Flatten()(layers.AveragePooling2D(1)(layers.MaxPooling2D()(x)))


def masked(x):
    return layers.Bidirectional(layers.GRU(3))(layers.Embedding(20, 4, mask_zero=True)(x))


KERAS = {
    "mlp": (lambda x: layers.Dropout(0.5)(layers.Dense(5, "tanh")(x)), (4,), "float32"),
    "convolutional": (convolutions, (8, 8, 2), "float32"),
    "attention": (attention, (5,), "int32"),
    "lstm": (lambda x: layers.LSTM(3)(layers.LSTM(4, return_sequences=True)(x)), (5, 2), "float32"),
    "masked_gru": (masked, (5,), "int32"),
}


class Scorer(tf.Module):
    """Has an asset, a table, a frozen variable and two signatures."""

    def __init__(self):
        vocabulary = FOLDER / "words.txt"
        vocabulary.write_text("a\nb\n")
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1), 2
        )
        self.scores = tf.Variable([[1.0], [2.0], [3.0]], name="scores")
        self.scale = tf.Variable(2.0, trainable=False, name="scale")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def score(self, x):
        return {"score": tf.gather(self.scores, self.table.lookup(x)) * self.scale}

    @tf.function(input_signature=[tf.TensorSpec([], tf.float32)])
    def reversed(self, factor):
        flip = tf.custom_gradient(lambda x: (tf.identity(x), lambda gradient: -gradient))
        return {"total": flip(tf.reduce_sum(self.scores)) * factor}


def record(name, x):
    """The gradients of the sum of the squared outputs, by variable name."""
    signature = (loaded := tf.saved_model.load(str(FOLDER / name))).signatures["serving_default"]
    with tf.GradientTape() as tape:
        (y,) = signature(tf.constant(x)).values()
        loss = tf.reduce_sum(y * y)
    variables = tape.watched_variables()
    gradients = zip(variables, tape.gradient(loss, variables), strict=True)
    found = {
        v.name.removesuffix(":0"): tf.convert_to_tensor(g) for v, g in gradients if g is not None
    }
    np.savez(FOLDER / f"{name}.npz", x=x, **found)
    del loaded


for name, (body, shape, dtype) in KERAS.items():
    inputs = keras.Input(shape, dtype=dtype, name="x")
    model = keras.Model(inputs, layers.Dense(2)(body(inputs)))
    for weight in model.weights:
        weight.assign(RANDOM.uniform(0.5 if "variance" in weight.name else -0.6, 0.6, weight.shape))
    model.export(FOLDER / name, verbose=False)
    x = (RANDOM.uniform(0, 1, (3, *shape)) * (4 if dtype == "int32" else 1)).astype(dtype)
    record(name, x)
    if name == "mlp":
        tf.saved_model.save(model, str(FOLDER / "plain_save"))
        record("plain_save", x)

scorer = Scorer()
signatures = {"serving_default": scorer.score, "reversed": scorer.reversed}
tf.saved_model.save(scorer, str(FOLDER / "module"), signatures)
(FOLDER / "words.txt").unlink()
record("module", np.array([b"b", b"z", b"b"]))
