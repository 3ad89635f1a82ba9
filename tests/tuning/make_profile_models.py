"""Models with every kind of input, and with calls and loops. Run by official TensorFlow."""

import sys

import tensorflow as tf

v1 = tf.compat.v1
Spec = tf.TensorSpec


def save(path, /, **signatures):
    traced = {
        key: tf.function(function, autograph=False).get_concrete_function(*specs)
        for key, (function, *specs) in signatures.items()
    }
    tf.saved_model.save(tf.Module(), path, traced)


def strings(function):
    return lambda x: {"y": function(x)}, Spec([None], tf.string, "x")


def each(function):
    return lambda x: tf.map_fn(function, x, fn_output_signature=tf.int32)


def parse(x):
    features = {
        "age": tf.io.FixedLenFeature([2], tf.int64),
        "city": tf.io.FixedLenFeature([], tf.string),
        "scores": tf.io.VarLenFeature(tf.float32),
    }
    return tf.sparse.to_dense(tf.io.parse_example(x, features)["scores"])


def tokens(ids, mask):
    return {"y": tf.gather(tf.ones([2, 4]), ids) * tf.cast(mask, tf.float32)[..., None]}


def pooled(x):
    return {"y": tf.nn.conv2d(x, tf.ones([33, 33, 3, 1]), 32, "VALID")}


def kinds(path):
    save(
        path,
        examples=strings(parse),
        words=strings(tf.strings.length),
        jpeg=strings(each(lambda one: tf.size(tf.io.decode_and_crop_jpeg(one, [0, 0, 8, 8])))),
        png=strings(each(lambda one: tf.size(tf.io.decode_png(one)))),
        base64=strings(each(lambda one: tf.size(tf.io.decode_image(tf.io.decode_base64(one))))),
        wav=strings(each(lambda one: tf.audio.decode_wav(one).sample_rate)),
        csv=strings(lambda x: tf.io.decode_csv(x, [0.0, 0, ""], ";", select_cols=[0, 2, 4])[1]),
        path=strings(each(lambda one: tf.strings.length(tf.io.read_file(one)))),
        tokens=(tokens, Spec([None, None], tf.int32, "ids"), Spec([None, None], tf.bool, "mask")),
        pixels=(pooled, Spec([None, None, None, None], tf.float32, "x")),
        any_rank=(lambda x: {"y": tf.math.log(x)}, Spec(None, tf.bfloat16, "x")),
        fixed=(lambda x: {"y": x * 2}, Spec([2, 3], tf.float32, "x")),
        one_row=(lambda x: {"y": tf.reshape(x, [3])}, Spec([None, 3], tf.float32, "x")),
        picky=(lambda x: {"y": tf.reshape(x, [7])}, Spec([None, None], tf.float32, "x")),
    )


def loops(path):
    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def square(x):
        return tf.matmul(x, tf.transpose(x) @ x, name="product")

    def serve(x):
        step = lambda i, y: (i + 1, tf.tanh(y))  # noqa: E731
        return {"y": tf.while_loop(lambda i, y: i < 5, step, (0, square(x)))[1]}

    save(path, serving_default=(serve, Spec([None, 8], tf.float32, "x")))


def tf1(path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2])
        inner = x + 1
        training = v1.placeholder_with_default(False, [])
        sparse = v1.sparse_placeholder(tf.int64, [None, None])
        ragged = v1.ragged.placeholder(tf.string, 2, [])
        y = tf.where(training, 0.0, inner * 2)
        sides = {
            "aliases": ({"a": x, "b\x1b[31m": x, "inner": inner, "training": training}, y),
            "inner": ({"inner": inner}, y),
            "sparse": ({"x": sparse}, tf.sparse.to_dense(sparse)),
            "ragged": ({"x": ragged}, ragged.row_lengths()),
        }
        signatures = {
            key: v1.saved_model.predict_signature_def(inputs, {"y": output})
            for key, (inputs, output) in sides.items()
        }
        builder = v1.saved_model.Builder(path)
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


for make in (kinds, loops, tf1):
    make(f"{sys.argv[1]}/{make.__name__}")
