"""Keras's answers, and the ways of running that they are compared with."""

import functools
from pathlib import Path

import numpy as np

import tensorbind as tb
from tests.support import made_by_official


@functools.cache
def answers():
    here = Path(__file__).parent
    folder = made_by_official(here / "keras_answers.py", here / "keras_cases.py")
    with np.load(folder / "answers.npz") as arrays:
        return dict(arrays)


def assert_close(actual, expected, rtol=1e-4, atol=1e-6):
    actual = np.asarray(actual)
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=False)


def traced(function, *arrays, known="rank"):
    """A trace that knows the arrays' sizes but for the "batch", only their "rank", or "nothing"."""
    shapes = {
        "batch": lambda a: [None, *a.shape[1:]],
        "rank": lambda a: [None] * a.ndim,
        "nothing": lambda a: None,
    }
    specs = [tb.Spec(type(tb.Tensor(each)), shapes[known](each)) for each in arrays]
    return tb.function(function).trace(*specs)
