"""Models whose state is unusual, each with official answers in NAME.npy."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

OUT = Path(sys.argv[1])
WORDS = ["two", "what", "zero", "ever", "else"]
(OUT / "words.txt").write_text("zero\none\ntwo\n")


def save(name, root, function):
    spec = tf.TensorSpec([None], tf.string, "words")
    served = tf.function(lambda x: {"y": function(x)}, input_signature=[spec], autograph=False)
    tf.saved_model.save(root, OUT / name, served)
    np.save(OUT / f"{name}.npy", function(tf.constant(WORDS)))


root = tf.Module()
source = tf.lookup.TextFileInitializer(str(OUT / "words.txt"), tf.string, -2, tf.int64, -1)
root.table = tf.lookup.StaticVocabularyTable(source, 50)
save("buckets", root, root.table.lookup)


def by_name():
    return tf.raw_ops.MutableHashTableV2(key_dtype=tf.string, value_dtype=tf.int64, shared_name="t")


def count(words):
    table, zero = by_name(), tf.constant(0, tf.int64)
    seen = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=words, default_value=zero) + 1
    tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=words, values=seen)
    return seen


save("made_inside", tf.Module(), count)


root = tf.Module()
root.weight = tf.Variable(6.0)


def placed(words):
    with tf.device("/job:trainer/device:GPU:3" if tf.inside_function() else "/CPU:0"):
        return tf.cast(tf.strings.length(words), tf.float32) * root.weight


save("placed", root, placed)
