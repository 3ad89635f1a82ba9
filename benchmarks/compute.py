"""Eager ops, traced functions and graph building, against official TensorFlow.

python -m benchmarks.compute [--rounds N] [CASE ...]
"""

import argparse

import numpy as np

from benchmarks import harness

GRAPH_OPS = 10_000
# For each case: its title, and the multiple of official TensorFlow's speed that it should reach.
CASES = {
    "add": ("eager `x + x`", 2),
    "scale": ("eager `x * 2.0`", None),
    "matmul": ("eager `x @ x`", None),
    "slice": ("eager `x[1:, ::2]`", None),
    "function": ("a call of a small traced function", 3),
    "graph": (f"building a graph of {GRAPH_OPS:,} ops", 2),
}


def official(case):
    import tensorflow as tf

    def placeholder(graph):
        with graph.as_default():
            return tf.compat.v1.placeholder(tf.float32, [4, 4])

    return _workload(case, tf, tf.constant, placeholder)


def ours(case):
    import tensorbind as tb

    return _workload(case, tb, tb.Float32, lambda graph: graph.placeholder(tb.Float32, [4, 4]))


def _workload(case, library, tensor, placeholder):
    x = tensor(np.arange(16, dtype=np.float32).reshape(4, 4))

    def build():
        graph = library.Graph()
        y = fed = placeholder(graph)
        with graph.as_default():
            for _ in range(GRAPH_OPS // 2):
                y = y * fed + fed
        return [np.array(tuple(y.shape))]

    if case == "function":
        traced = library.function(lambda x: x @ x * 2.0 + x)
        return lambda: [traced(x)]
    return {
        "add": lambda: [x + x],
        "scale": lambda: [x * 2.0],
        "matmul": lambda: [x @ x],
        "slice": lambda: [x[1:, ::2]],
        "graph": build,
    }[case]


def measure(case, rounds):
    title, target = CASES[case]
    harness.progress(title)
    workloads = {
        name: harness.Workload(f"benchmarks.compute:{name}", {"case": case})
        for name in ("official", "ours")
    }
    theirs, mine = harness.compare(workloads, rounds=rounds).values()
    if failure := theirs.failure or mine.failure:
        return [title, f"failed: {failure}"]
    if harness.difference(mine.outputs, theirs.outputs) > harness.TOLERANCE:
        return [title, "failed: the results differ"]
    ratio = theirs.call / mine.call
    return [
        title,
        harness.duration(theirs.call),
        f"{harness.duration(mine.call)} ({ratio:.2f}x)",
        harness.verdict(f"{target}x", ratio >= target) if target else "",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if options.rounds < 1 or not set(options.cases) <= set(CASES):
        parser.error(f"expected at least one round, and cases among {', '.join(CASES)}")
    print(harness.machine())
    rows = [measure(case, options.rounds) for case in options.cases or CASES]
    harness.print_table(
        f"Computing (median of {options.rounds} rounds)",
        ["", "TensorFlow", "tensorbind", "tensorbind's target"],
        rows,
    )


if __name__ == "__main__":
    main()
