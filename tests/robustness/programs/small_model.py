"""The model that the other programs use, and what they share."""

import sys
from pathlib import Path

import numpy as np

import tensorbind as tb

PATH = Path(sys.argv[1])
WEIGHTS = np.arange(64, dtype="f").reshape(8, 8)
X = np.ones((2, 8), "f")


def is_right(result):
    return "y" in result and result["y"].tolist() == (X @ WEIGHTS).tolist()


def check(result):
    assert is_right(result)


def outcome(action, *arguments):
    """The name of our error, or "right". The action checks its own answer."""
    try:
        action(*arguments)
    except tb.TensorbindError as error:
        return type(error).__name__
    return "right"


def load_and_call(path=PATH):
    with tb.load(path) as model:
        check(model(x=X))
