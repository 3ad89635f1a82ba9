import itertools

import numpy as np

from tests.autodiff.checking import Case, complex_normal, normal, op

X, Z = normal(2, 3, 2), complex_normal(2, 3)
ZEROS = np.array([[2.0, 0, 3, 4], [0, 5, 0, 2], [1, 2, 3, 0]])
REDUCTIONS = ["Sum", "Mean", "Max", "Min", "Prod", "EuclideanNorm"]
SCANS = ["Cumsum", "Cumprod", "CumulativeLogsumexp"]
FLAGS = list(itertools.product([False, True], repeat=2))

CASES = [
    *(Case(f"{name} two axes", op(name, [-1, 0]), X, order=2) for name in REDUCTIONS),
    *(Case(f"{name} kept", op(name, 1, keep_dims=True), X) for name in REDUCTIONS),
    *(Case(f"{name} fed axes", op(name), X, np.int64([-2])) for name in REDUCTIONS),
    *(Case(f"{name} all", op(name, [0, 1, 2]), X) for name in ["Sum", "Mean", "Prod"]),
    *(Case(f"{name} scalar", op(name), 2.0, np.int32([])) for name in ["Sum", "Mean", "Prod"]),
    *(Case(f"{name} empty", op(name, 0), normal(0, 2)) for name in ["Sum", "Mean", "Prod"]),
    *(
        Case(f"{name} complex", op(name, 1), Z)
        for name in ["Mean", "Prod", "EuclideanNorm", "Cumprod"]
    ),
    Case("Prod with zeros", op("Prod", 1), ZEROS),
    Case("Max tie", op("Max", 0), [1.0, 3, 3], expected=[[0, 0.5, 0.5]]),
    *(
        Case(f"{name} {e=} {r=}", op(name, -2, exclusive=e, reverse=r), X, order=2)
        for name in SCANS[:2]
        for e, r in FLAGS
    ),
    *(
        Case(f"Cumprod with zeros {e=} {r=}", op("Cumprod", 1, exclusive=e, reverse=r), ZEROS)
        for e, r in FLAGS
    ),
    Case("CumulativeLogsumexp", op(SCANS[2], 1), X, order=2),
    Case("CumulativeLogsumexp large", op(SCANS[2], 1, reverse=True), X + 900),
    Case("CumulativeLogsumexp exclusive", lambda x: op(SCANS[2], 1, exclusive=True)(x)[:, 1:], X),
]
