import numpy as np

from tests.autodiff.checking import Case, normal, op

X = normal(5, 2)
ZEROS = np.array([[0.0, 0], [2, 0], [3, 4], [0, 5], [6, 7]])
SORTED, UNSORTED, ROWS = (
    np.int32([0, 0, 2, 2, 2]),
    np.int64([2, 2, -1, 0, 0]),
    np.int32([4, 1, 1, 0, 4]),
)
KINDS = ["Sum", "Max", "Min", "Prod"]


def unsorted(kind):
    """Empty segments hold the largest numbers that there are, so they are left out."""
    return lambda x, ids: op(f"UnsortedSegment{kind}", 3)(x, ids)[::2]


CASES = [
    *(Case(f"Segment{k}", op(f"Segment{k}"), X, SORTED, order=2) for k in [*KINDS, "Mean"]),
    *(Case(f"UnsortedSegment{k}", unsorted(k), X, UNSORTED, order=2) for k in KINDS),
    Case("UnsortedSegmentSum matrix of ids", unsorted("Sum"), normal(2, 2, 3), [[0, 2], [-3, 0]]),
    Case("SegmentProd with zeros", op("SegmentProd"), ZEROS, SORTED),
    Case("UnsortedSegmentProd with zeros", unsorted("Prod"), ZEROS, UNSORTED),
    Case("SegmentMax tie", op("SegmentMax"), [2.0, 2, 1], [0, 0, 0], expected=[[0.5, 0.5, 0]]),
    *(
        Case(name, op(name, *count), X, ROWS, SORTED)
        for kind in ["Sum", "Mean", "SqrtN"]
        for name, *count in [[f"SparseSegment{kind}"], [f"SparseSegment{kind}WithNumSegments", 4]]
    ),
]
