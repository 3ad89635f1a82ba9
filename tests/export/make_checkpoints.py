"""Checkpoints as official TensorFlow writes them."""

import sys

import tensorflow as tf

OUT = sys.argv[1]
w = tf.Variable([[1.0, 2.0]])
layers = [tf.train.Checkpoint(kernel=w), {"a.b/c": tf.Variable("text")}]
root = tf.train.Checkpoint(layers=layers, alias=w, step=tf.Variable(6, dtype=tf.int64))
root.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
root.table.insert("a", 8)
manager = tf.train.CheckpointManager(root, f"{OUT}/objects", 2)
manager.save()
root.step.assign_add(1)
manager.save()

v1 = tf.compat.v1
with tf.Graph().as_default(), v1.Session() as session:
    v1.Variable([1.0, 2.0], name="dense/w", use_resource=True)
    v1.Variable(5, name="old", use_resource=False)
    halves = v1.fixed_size_partitioner(2)
    v1.get_variable("parts", [4], initializer=tf.constant_initializer(3), partitioner=halves)
    session.run(v1.global_variables_initializer())
    v1.train.Saver().save(session, f"{OUT}/names/model", global_step=3)
