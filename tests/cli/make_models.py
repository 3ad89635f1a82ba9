"""Run with official TensorFlow: saves small models, and what saved_model_cli makes of them."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.tools import saved_model_cli

v1 = tf.compat.v1
out = Path(sys.argv[1])
FEATURES = {
    "age": tf.io.FixedLenFeature([], tf.int64),
    "height": tf.io.FixedLenFeature([2], tf.float32),
    "city": tf.io.FixedLenFeature([], tf.string, "Oslo"),
    "weights": tf.io.FixedLenFeature([3], tf.float32, [0.5, 1.5, 2.5]),
    "words": tf.io.VarLenFeature(tf.string),
    "points": tf.io.FixedLenSequenceFeature([2], tf.float32, allow_missing=True),
}
RAGGED = {"clicks": tf.io.RaggedFeature(tf.int64)}


def taking(dtype, shape, function):
    return tf.function(lambda x: function(x), autograph=False).get_concrete_function(
        tf.TensorSpec(shape, dtype, "x")
    )


def strings(function, shape=(None,)):
    return taking(tf.string, shape, function)


def each(function, x, dtype=tf.int32):
    return tf.map_fn(function, x, fn_output_signature=dtype)


def score(x):
    parsed = tf.io.parse_example(x, FEATURES | RAGGED)
    total = tf.cast(parsed["age"], tf.float32) + tf.reduce_sum(parsed["height"], 1)
    return {"score": total, "city": parsed["city"], "clicks": parsed["clicks"].row_lengths()}


def pixels(data):
    return tf.reduce_sum(tf.cast(tf.io.decode_png(data), tf.int32))


def one(x, name, default=None):
    return tf.io.parse_example(x, {name: tf.io.FixedLenFeature([], tf.float32, default)})[name]


def sequence(x):
    context = {"a": tf.io.FixedLenFeature([], tf.int64)}
    return tf.io.parse_sequence_example(x, context)[0]


@tf.function
def only_second(first, second):
    return tf.strings.length(first), second


decoders = tf.Module()
tf.saved_model.save(
    decoders,
    out / "decoders",
    {
        "example": strings(score),
        "single": strings(lambda x: tf.io.parse_single_example(x, FEATURES)["age"], ()),
        "mapped": strings(
            lambda x: each(lambda s: tf.io.parse_single_example(s, FEATURES)["age"], x, tf.int64)
        ),
        "merged": strings(lambda x: one(x, "a", 1.0) + one(x, "b", 2.0) + one(x, "a")),
        "sequence_example": strings(sequence),
        "image": strings(lambda x: each(pixels, x)),
        "cond_image": strings(
            lambda x: tf.cond(tf.strings.length(x) > 0, lambda: pixels(x), lambda: 0), ()
        ),
        "base64_image": strings(lambda x: each(pixels, tf.io.decode_base64(tf.reshape(x, [-1])))),
        "base64": strings(tf.io.decode_base64),
        "base64_example": strings(lambda x: one(tf.io.decode_base64(x), "a")),
        "wav": strings(lambda x: tf.audio.decode_wav(x).audio, ()),
        "csv": strings(lambda x: tf.io.decode_csv(x, [0.0])[0]),
        "raw": strings(lambda x: tf.io.decode_raw(x, tf.uint8)),
        "text": strings(tf.identity),
        "pairs": strings(tf.identity, (None, 2)),
        "beside": strings(lambda x: pixels(only_second(x, tf.constant("a"))[1]), ()),
        "returned": strings(lambda x: pixels(only_second(tf.constant("a"), x)[1]), ()),
    },
)


def tf2_model():
    module = tf.Module()
    module.layer = tf.Module()
    module.layer.w = tf.Variable([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    module.steps = tf.Variable(7, trainable=False, dtype=tf.int64)
    (out / "words.txt").write_text("a\n")
    module.words = tf.saved_model.Asset(out / "words.txt")
    module.layer.split = tf.function(lambda x: {"twice": x + x, "pair": (x, -x)})
    for dtype in (tf.float32, tf.int32):
        module.layer.split.get_concrete_function(tf.TensorSpec([None], dtype))

    @tf.function(
        input_signature=[
            tf.TensorSpec([None, 3], name="x"),
            tf.TensorSpec([None, 1], tf.int32, "y"),
        ]
    )
    def serve(x, y):
        return {"sum": x @ module.layer.w + tf.cast(y, tf.float32), "y": y * 2}

    signatures = {"serving_default": serve, "divide": taking(tf.float32, [None], lambda x: x / 0)}
    tf.saved_model.save(module, out / "tf2", signatures)


def tf1_model():
    info = v1.saved_model.build_tensor_info
    builder = v1.saved_model.Builder(str(out / "tf1"))

    def signature(inputs, outputs):
        return v1.saved_model.build_signature_def(
            {name: info(each) for name, each in inputs.items()},
            {name: info(each) for name, each in outputs.items()},
        )

    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None], "x")
        y = x * v1.Variable(3.0, name="scale", use_resource=False)
        records = v1.placeholder(tf.string, [None], "records")
        images = v1.placeholder(tf.string, [None], "images")
        record = v1.placeholder(tf.string, [], "record")
        _, _, _, (single,) = tf.raw_ops.ParseSingleExample(
            serialized=record,
            dense_defaults=[tf.constant([4, 4], tf.int64)],
            num_sparse=1,
            sparse_keys=["s"],
            dense_keys=["d"],
            sparse_types=[tf.string],
            dense_shapes=[[2]],
        )
        _, _, _, (old,) = tf.raw_ops.ParseExample(
            serialized=records,
            names=tf.constant([], tf.string),
            sparse_keys=["s"],
            dense_keys=["d"],
            dense_defaults=[tf.constant([], tf.float32)],
            sparse_types=[tf.int64],
            dense_shapes=[[1]],
        )
        sparse = v1.sparse_placeholder(tf.float32, [None, 3])
        ragged = v1.ragged.placeholder(tf.int32, 2, [])
        signatures = {
            "serving_default": signature({"x": x}, {"y": y}),
            "keys": signature({"x": x}, {"a/b": y, "../up": y + 1, "/root": y + 2, "\x1b[2J": -y}),
            "old": signature({"x": records}, {"y": old}),
            "other": signature({"x": records}, {"y": one(records, "other")}),
            "single": signature({"x": record}, {"y": single}),
            "images": signature({"x": images}, {"y": each(pixels, tf.io.decode_base64(images))}),
            "sparse": signature({"x": sparse}, {"y": sparse.with_values(sparse.values * 2)}),
            "ragged": signature({"x": ragged}, {"y": ragged * 2}),
        }
        session.run(v1.global_variables_initializer())
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.add_meta_graph(["serve", "gpu"], {"plus": signature({"x": x}, {"y": y + 1})})
        builder.add_meta_graph([], {"minus": signature({"x": x}, {"y": y - 1})})
    builder.save()


tf2_model()
tf1_model()

os.chdir(out)
np.save("x.npy", np.arange(6.0).reshape(2, 3))
np.savez("both.npz", x=np.ones((2, 3), "f"), y=np.array([[1], [2]]))
np.savez("one.npz", np.array([1.0, 2.0]))
TF2 = ["--dir", "tf2", "--tag_set", "serve", "--signature_def", "serving_default"]
EXAMPLES = "x=[{'age': [30], 'height': [1.5, 2.0], 'city': ['Rome'], 'clicks': [1, 2]}]"
COMMANDS = {
    "files": [*TF2, "--inputs", "x=x.npy;y=both.npz[y]"],
    "override": [*TF2, "--inputs", "x=both.npz[x];y=both.npz[y];", "--input_exprs", "y=[[5],[6]]"],
    "commas": ["--dir=tf1", "--tag_set=gpu,serve", "--signature_def=plus", "--inputs=x=one.npz"],
    "examples": [
        *("--dir", "decoders", "--tag_set", "serve", "--signature_def", "example"),
        *("--input_examples", EXAMPLES, "--overwrite"),
    ],
}
for name, arguments in COMMANDS.items():
    saved_model_cli.flags.FLAGS.unparse_flags()
    sys.argv = ["saved_model_cli", "run", *arguments, "--outdir", f"expected/{name}"]
    try:
        saved_model_cli.main()
    except SystemExit as stop:
        assert not stop.code
    for file in Path("expected", name).iterdir():
        array = np.load(file, allow_pickle=True)
        np.save(file, array.astype(bytes) if array.dtype == object else array)
Path("commands.json").write_text(json.dumps(COMMANDS))
