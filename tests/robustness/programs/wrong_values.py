"""Values of every kind, open and closed, to pass where they do not belong."""

import traceback

import numpy as np
from small_model import PATH, X

import tensorbind as tb

model, closed_model, graph, closed_graph = tb.load(PATH), tb.load(PATH), tb.Graph(), tb.Graph()
fed = graph.placeholder(tb.Float32, [None, 8], name="x")
orphan = closed_graph.placeholder(tb.Float32)
session, closed_session = tb.Session(graph), tb.Session(closed_graph)
with tb.EagerContext() as closed_context, closed_context.as_default():
    stale, stale_variable = tb.Float32(X) + 1.0, tb.Variable(X)
for thing in (closed_model, closed_session, closed_graph):
    thing.close()
tensor, variable = tb.Float32(X), tb.Variable(X)

VALUES = [
    *(None, True, 0, 1, -1, 7, 2**63, -(2**70), 1.5, float("nan"), 1j, ..., slice(1), object()),
    *("", "x", "x:0", "x:9", "x:-1", "a\0b", "\ud800", b"\xff", int, tb.Float32, tb.String),
    *([], [[]], [None], [0], [-1, -1], [2**62, 4], [[1], [1, 2]], ["a", 1], ["x:0"], {1}, range(3)),
    *({}, {"x": X}, {"x:0": X}, {1: 2}, X, X.T, X[:0], X[:, ::-1], X[None], X.astype(">f4")),
    *(X.astype(object), np.zeros((), "i"), np.zeros(2, "M8[s]"), np.zeros(2, "i,f")),
    *(np.array(["a"]), np.zeros((1,) * 40, "f"), tensor, tb.Int32([1, 0]), tb.String("a")),
    *(variable, fed, fed.op, graph, orphan, stale, stale_variable),
    *(closed_model, closed_graph, closed_session, closed_context),
]  # fmt: skip


class Tally:
    """What came of the calls. `foreign` has the errors that are not ours, by call."""

    def __init__(self):
        self.accepted, self.refused, self.foreign = 0, 0, {}

    def attempt(self, label, call, *arguments):
        try:
            call(*arguments)
            self.accepted += 1
        except tb.TensorbindError:
            self.refused += 1
        except Exception as error:
            at = traceback.extract_tb(error.__traceback__)[-1]
            self.foreign[label] = f"{error!r:.150} at {at.filename}:{at.lineno}"
