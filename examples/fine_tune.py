"""Fine-tune a Keras export, without its source, to read digits that sit a pixel to the right.

    .venv/bin/python examples/fine_tune.py FOLDER      (after `make dev`, for scikit-learn)

digits/README.md describes the model and credits the data.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from tensorbind import nn, train

MODEL = Path(__file__).resolve().parent / "digits" / "model"
# The model also gives "digit", which has no gradient, so the loss names the output to train.
MEASURES = {
    "loss": {"probabilities": train.losses.sparse_categorical_crossentropy},
    "metrics": ["accuracy"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="where to write the tuned SavedModel")
    options = parser.parse_args()

    # The split is the one that the model was trained with, so it has seen no held-out digit.
    digits = load_digits()
    images, held_out, labels, truth = train_test_split(
        np.roll(digits.images, 1, axis=2), digits.target, test_size=0.2, random_state=0
    )
    model = nn.Pretrained(MODEL)

    def report(when):
        accuracy = train.evaluate(model, held_out, truth, **MEASURES)["accuracy"]
        print(f"Held-out accuracy {when}: {accuracy:.1%}")

    report("before")
    optimizer = train.optimizers.Adam(1e-2)
    train.fit(model, images, labels, optimizer=optimizer, epochs=15, seed=0, **MEASURES)
    report("after")
    model.save(options.folder, overwrite=True)
    print(f"Saved to {options.folder}")


if __name__ == "__main__":
    main()
