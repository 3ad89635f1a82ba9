"""Writes the model that the tests of batch jobs score with. Run by official TensorFlow."""

import sys

import tensorflow as tf

NUMBERS = [tf.TensorSpec([None], tf.float32)]


@tf.function(input_signature=NUMBERS)
def double(x):
    return {"y": x * 2}


@tf.function(input_signature=NUMBERS)
def shapes(x):
    vector = x[:, None] * [1.0, -0.1]
    return {"vector": vector, "matrix": vector[:, :, None] * [1.0, 2.0]}


@tf.function(input_signature=NUMBERS)
def undeclared(x):
    """As wide as the batch's largest number."""
    return {"steps": x[:, None] + tf.range(tf.reduce_max(x))}


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
def decode(text):
    return {"decoded": tf.io.decode_base64(text)}


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
def examples(records):
    features = {
        "x": tf.io.FixedLenFeature([], tf.float32),
        "bonus": tf.io.FixedLenFeature([], tf.float32, 100.0),
    }
    row = tf.io.parse_example(records, features)
    return {"y": row["x"] + row["bonus"]}


others = {"shapes": shapes, "undeclared": undeclared, "decode": decode, "examples": examples}
tf.saved_model.save(tf.Module(), sys.argv[1], {"serving_default": double, **others})
