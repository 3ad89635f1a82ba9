"""Load a SavedModel and classify handwritten digits: python examples/run_model.py"""

from pathlib import Path

import numpy as np

import tensorbind as tb

DIGITS = Path(__file__).parent / "digits"
SHADES = " .:-=+*#@"  # for ink from 0 to 16


def draw(image):
    return ["".join(SHADES[int(ink) // 2] * 2 for ink in row) for row in image]


def main():
    images = np.load(DIGITS / "images.npy")

    with tb.load(DIGITS / "model") as model:
        result = model(image=images)

    cards = [
        [*draw(image), f"Predicted: {digit} ({probabilities[digit]:.1%})"]
        for image, digit, probabilities in zip(
            images, result["digit"], result["probabilities"], strict=True
        )
    ]
    for start in range(0, len(cards), 3):
        print()
        for line in zip(*cards[start : start + 3], strict=True):
            print("".join(part.ljust(26) for part in line).rstrip())


if __name__ == "__main__":
    main()
