"""Rewriting small traced functions, and comparing the result with the original."""

import collections

import numpy as np
import pytest

import tensorbind as tb
from tensorbind.core.dispatch._dispatch import apply
from tensorbind.ir._model_net import model_from
from tensorbind.lowering.tensorflow import _pipeline
from tensorbind.lowering.tensorflow._model_writing import write_model


def op(name, *inputs, **attrs):
    return apply(name, list(inputs), attrs)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def seeds(default, total):
    """Those past the first `default` run only with the long tests."""
    later = (pytest.param(seed, marks=pytest.mark.long) for seed in range(default, total))
    return [*range(default), *later]


def spec(*shape):
    return tb.Spec(tb.Float32, shape)


class Rewritten:
    """The model at `source`, after the passes that are not `skipped`."""

    def __init__(self, source, skipped=(), **write_options):
        self.source, self.path = source, source.with_name(f"{source.name}-rewritten")
        with tb.load(source) as loaded:
            self.model = model_from(loaded)
        self.counts = _pipeline.rewrite(self.model, skipped)
        self.path.mkdir()
        write_model(self.model, self.path, **write_options)
        nets = self.model.net.with_bodies()
        self.ops = collections.Counter(node.op for net in nets for node in net.nodes)

    def assert_equal(self, *calls, tolerance=1e-4):
        """Each call is a dict of inputs, or one bare array."""
        with tb.load(self.source) as before, tb.load(self.path) as after:
            for inputs in calls:
                expected, found = before(inputs), after(inputs)
                assert list(found) == list(expected)
                for key, value in expected.items():
                    assert (found[key].dtype, found[key].shape) == (value.dtype, value.shape)
                    if value.dtype.kind == "f":
                        scale = np.abs(value[np.isfinite(value)]).max(initial=1e-6)
                        np.testing.assert_allclose(found[key], value, 0, tolerance * scale)
                    else:
                        np.testing.assert_array_equal(found[key], value)


def rewritten(folder, function, *specs, skipped=(), **write_options):
    tb.save(folder / "model", tb.function(function).trace(*specs))
    return Rewritten(folder / "model", skipped, **write_options)
