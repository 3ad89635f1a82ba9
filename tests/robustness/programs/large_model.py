"""Prints resident megabytes around the life of a model with 200 MB of weights."""

import gc
import json
import sys

import numpy as np
import usage
from small_model import load_and_call

import tensorbind as tb
from tensorbind._native import heap


def write(path):
    # Many middling weights: the allocator gives a few huge ones back of its own accord.
    weights = [tb.Variable(np.eye(1000, dtype="f")) for _ in range(50)]

    @tb.function
    def serve(x):
        for w in weights:
            x = x @ w
        return x

    tb.save(path, serve.trace(x=tb.Spec(tb.Float32, [None, 1000])))


def resident_mb():
    gc.collect()
    return usage.resident_mb()


def used(path):
    model = tb.load(path)
    assert model(np.ones((1, 1000), "f"))[0].sum() == 1000
    return model


write(sys.argv[2])
load_and_call()
resident_mb()
heap.release()  # or what writing left behind would hide what closing keeps
resident = {"before": resident_mb()}
model = used(sys.argv[2])
resident["open"] = resident_mb()
model.close()
resident["closed"] = resident_mb()
used(sys.argv[2])
resident["collected"] = resident_mb()
print(json.dumps(resident))
