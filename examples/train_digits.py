"""Train a small convolutional network on handwritten digits, and export it.

    .venv/bin/python examples/train_digits.py FOLDER      (after `make dev`, for scikit-learn)
    .venv/bin/tensorbind run FOLDER image=examples/digits/images.npy

digits/README.md credits the data.
"""

import argparse

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tensorbind as tb
from tensorbind import nn, train


class Reader(nn.Layer):
    def __init__(self):
        self.network = nn.Sequential(
            [
                nn.Reshape([8, 8, 1]),
                nn.Conv2D(16, 3, padding="same", activation="relu"),
                nn.Conv2D(32, 3, padding="same", activation="relu"),
                nn.MaxPooling2D(2),
                nn.Flatten(),
                nn.Dropout(0.25),
                nn.Dense(10, activation="softmax"),
            ]
        )

    def call(self, image):
        return {"probabilities": self.network(image / 16.0)}  # ink goes from 0 to 16


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="where to write the SavedModel")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    digits = load_digits()
    images, held_out, labels, truth = train_test_split(
        digits.images, digits.target, test_size=0.2, random_state=0
    )
    model = Reader()
    measures = {"loss": train.losses.sparse_categorical_crossentropy, "metrics": ["accuracy"]}
    optimizer = train.optimizers.Adam(train.schedules.cosine_decay(0.01, decay_steps=900))
    train.fit(model, images, labels, optimizer=optimizer, epochs=20, seed=options.seed, **measures)

    accuracy = train.evaluate(model, held_out, truth, **measures)["accuracy"]
    print(f"Held-out accuracy: {accuracy:.1%}")
    model.export(options.folder, {"image": tb.Spec(tb.Float32, [None, 8, 8])}, overwrite=True)
    print(f"Exported to {options.folder}")


if __name__ == "__main__":
    main()
