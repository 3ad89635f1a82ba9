import numpy as np
import pytest

from tensorbind.cli._expressions import evaluate
from tensorbind.errors import InvalidArgumentError, ResourceExhaustedError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[[1, -2.5]]", [[1, -2.5]]),
        ("[[0] * 2] * 2 + [[1, 1]]", [[0, 0], [0, 0], [1, 1]]),
        ("np.ones((2, 3))", np.ones((2, 3))),
        ("numpy.zeros([2], np.int32)", np.zeros(2, np.int32)),
        ("np.ones(shape=2, dtype='float32') / 4", np.full(2, 0.25, np.float32)),
        ("np.arange(2 * 3).reshape(2, -1).astype(float)", np.arange(6.0).reshape(2, 3)),
        ("np.full((2,), 7) - np.eye(2)", 7 - np.eye(2)),
        ("np.linspace(0, 1, 3)", [0, 0.5, 1]),
        (r"np.array([b'a\0'])", np.array([b"a\0"], object)),
        ("[-inf, np.nan, true]", [-np.inf, np.nan, 1]),
        ("np.random.randint(3, 4, size=(2,))", [3, 3]),
    ],
)
def test_values(text, expected):
    np.testing.assert_array_equal(evaluate(text), expected, strict=True)


def test_dicts_and_random_values():
    assert evaluate("[{'a': [b'x'], 'b': None}]") == [{"a": [b"x"], "b": None}]
    assert evaluate("np.random.rand(2, 3)").shape == (2, 3)


@pytest.mark.parametrize(
    "text",
    [
        *("open('x')", "np.load('x.npy')", "np.ones(1).tofile('x')", "().__class__", "word"),
        *("[i for i in [1]]", "9 ** 9", "'a' * 9", "{**{}}", "np.ones(1, 'U9')", "[1].reshape(1)"),
        *("[1,", "", "1 / 0", "np.ones(-1)", "np.ones(2, 3, 4)", "[" * 5000, "-" * 5000 + "1"),
    ],
    ids=lambda text: text[:30],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InvalidArgumentError) as raised:
        evaluate(text)
    assert len(str(raised.value)) < 600


@pytest.mark.parametrize(
    "text",
    [
        "np.ones((100000, 100000))",
        "np.arange(1e12)",
        "np.eye(100000)",
        "[[0] * 100000] * 100000",
        "np.ones((100000, 1)) + np.ones(100000)",
        "np.random.normal(size=(100000, 100000))",
    ],
)
def test_huge_values_are_refused_before_they_are_made(text):
    with pytest.raises(ResourceExhaustedError, match="50,000,000"):
        evaluate(text)
