"""Train the example model with Keras, and save it with a few digits that it has never seen.

    .venv/bin/python examples/digits/train.py      (after `make dev`, for scikit-learn)

README.md in this folder credits the data.
"""

import json
import shutil
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

HERE = Path(__file__).resolve().parent
SAMPLES = 6


def build():
    return keras.Sequential(
        [
            keras.Input((8, 8), name="image"),
            keras.layers.Rescaling(1 / 16),
            keras.layers.Flatten(),
            keras.layers.Dense(64, activation="relu"),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )


def train(images, labels):
    model = build()
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    model.fit(images, labels, epochs=60, batch_size=64, verbose=0)
    return model


def export(model, folder):
    def serve(image):
        probabilities = model(image)
        return {"digit": tf.argmax(probabilities, axis=-1), "probabilities": probabilities}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", serve, [tf.TensorSpec([None, 8, 8], name="image")])
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        archive.write_out(f"{scratch}/model", verbose=False)
        shutil.rmtree(folder, ignore_errors=True)
        Path(scratch, "model").rename(folder)


def save_other_formats(model):
    """The same weights as a Keras file, without the optimizer's state, and as a frozen graph."""
    model.save(HERE / "model.h5", include_optimizer=False)
    call = tf.function(lambda image: model(image))
    traced = call.get_concrete_function(tf.TensorSpec([None, 8, 8], name="image"))
    graph = convert_variables_to_constants_v2(traced).graph.as_graph_def()
    graph.ClearField("debug_info")
    (HERE / "frozen.pb").write_bytes(graph.SerializeToString())


def main():
    keras.utils.set_random_seed(0)
    digits = load_digits()
    images, held_out, labels, truth = train_test_split(
        digits.images.astype(np.float32), digits.target, test_size=0.2, random_state=0
    )
    model = train(images, labels)
    correct = np.asarray(model(held_out)).argmax(axis=-1) == truth
    print(f"Held-out accuracy: {correct.mean():.1%} ({correct.sum()} of {len(correct)})")

    export(model, HERE / "model")
    save_other_formats(model)
    np.save(HERE / "images.npy", held_out[:SAMPLES])
    rows = ",\n".join(f"  {image}" for image in held_out[:SAMPLES].astype(int).tolist())
    (HERE / "images.json").write_text(f'{{"image": [\n{rows}\n]}}\n')
    (HERE / "labels.json").write_text(json.dumps(truth[:SAMPLES].tolist()) + "\n")


if __name__ == "__main__":
    main()
