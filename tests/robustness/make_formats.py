"""The product of `programs/small_model.py`, as official TensorFlow and Keras save it."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

OUT = Path(sys.argv[1])
WEIGHTS = np.arange(64, dtype="f").reshape(8, 8)

x = keras.Input((8,), name="x")
y = keras.layers.Dense(8, name="y", use_bias=False)(x)
model = keras.Model(x, y)
model.set_weights([WEIGHTS])
model.save(OUT / "model.h5")
model.save(OUT / "model.keras")
model.save_weights(OUT / "model.weights.h5")
(OUT / "model.json").write_text(model.to_json())
keras.Model(x, keras.layers.Dense(1, name="head")(y)).export(str(OUT / "longer"), verbose=False)

v1 = tf.compat.v1
for name, weight in (("frozen.pb", tf.constant), ("model.ckpt", v1.Variable)):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        tf.matmul(v1.placeholder(tf.float32, [None, 8], "x"), weight(WEIGHTS), name="y")
        if weight is tf.constant:
            (OUT / name).write_bytes(graph.as_graph_def().SerializeToString())
        else:
            session.run(v1.global_variables_initializer())
            v1.train.Saver().save(session, str(OUT / name), write_state=False)


def traced(body, shape, dtype):
    return tf.function(body, autograph=False).get_concrete_function(
        tf.TensorSpec(shape, dtype, "x")
    )


signatures = {
    "serving_default": traced(lambda x: {"y": x @ WEIGHTS}, [None, 8], tf.float32),
    "rows": traced(lambda x: {"y": tf.gather(WEIGHTS, x)}, [None], tf.int32),
}
tf.saved_model.save(tf.Module(), str(OUT / "for_tflite"), signatures)
converter = tf.lite.TFLiteConverter.from_saved_model(str(OUT / "for_tflite"))
(OUT / "model.tflite").write_bytes(converter.convert())
