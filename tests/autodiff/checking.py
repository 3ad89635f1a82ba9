"""Checks gradient rules against finite differences. The cases are tables in cases_*.py."""

import contextlib
import functools
import importlib
import zlib
from pathlib import Path
from unittest import mock

import numpy as np

import tensorbind as tb
from tensorbind.autodiff import _backprop
from tensorbind.autodiff._op_helpers import run
from tensorbind.core.tensor._construction import as_tensor

# With a tape, eagerly and in a traced function; then in a graph that lacks sizes, or even ranks.
MODES = ("eager", "traced", "sizes", "rank")
_MOST_PROBES = 24
_RANDOM_DIRECTIONS = 2
# Optimising these small graphs would take longer than running them.
_UNOPTIMISED = tb.proto.ConfigProto()
_UNOPTIMISED.graph_options.rewrite_options.disable_meta_optimizer = True


class Case:
    """`function` takes a tensor for each array and returns a tensor, or a list or tuple of them.

    Each floating-point or complex array is differentiated. Use float64 where the kernel allows.

    order: 2 also checks the gradient of the gradient.
    tolerance, step: the defaults suit the least precise array.
    modes: those of MODES in which to run.
    constant: the positions of arrays not to differentiate.
    expected: for a gradient that is a convention, that of the outputs' sum for each differentiated
        array, in place of finite differences.
    """

    def __init__(
        self,
        id,
        function,
        *arrays,
        order=1,
        tolerance=None,
        step=None,
        modes=MODES,
        constant=(),
        expected=None,
    ):
        self.id, self.function, self.arrays = id, function, [np.asarray(a) for a in arrays]
        self.order, self.modes, self.constant, self.expected = order, modes, constant, expected
        self.varied = [
            at for at, a in enumerate(self.arrays) if a.dtype.kind in "fc" and at not in constant
        ]
        precise = all(np.finfo(self.arrays[at].dtype).bits == 64 for at in self.varied)
        self.is_precise = precise and (tolerance or 0) <= 1e-5
        self.tolerance = tolerance or (1e-6 if precise else 1e-2)
        self.step = step or (1e-6 if precise else 4e-3)

    def outputs(self, tensors):
        result = self.function(*tensors)
        results = result if isinstance(result, list | tuple) else [result]
        return [y for y in results if isinstance(y, tb.Floating | tb.Complex)]

    def values(self, arrays):
        return [y.numpy() for y in self.outputs(list(map(as_tensor, arrays)))]

    @functools.cached_property
    def weights(self):
        """The random direction onto which the outputs are projected."""
        values = self.values(self.arrays)
        if self.expected is not None:
            return [np.ones_like(y) for y in values]
        draw = complex_normal if any(y.dtype.kind == "c" for y in values) else normal
        drawn = [draw(*y.shape, seed=1000 + at) for at, y in enumerate(values)]
        pairs = zip(drawn, values, strict=True)
        return [(w if y.dtype.kind == "c" else w.real).astype(y.dtype) for w, y in pairs]

    def taped(self, *tensors):
        sources, weights = [tensors[at] for at in self.varied], self.weights
        with tb.GradientTape() as tape:
            tape.watch(sources)
            outputs = self.outputs(tensors)
        found = tape.gradient(outputs, sources, output_gradients=weights, unconnected="zero")
        return list(map(as_tensor, found))

    def gradients(self, mode):
        tensors, weights = list(map(as_tensor, self.arrays)), self.weights
        if mode in ("eager", "traced"):
            function = self.taped if mode == "eager" else tb.function(lambda xs: self.taped(*xs))
            found = function(*tensors) if mode == "eager" else function(tensors)
            return [g.numpy() for g in found]
        graph = tb.Graph()
        with graph.as_default():
            fed = [
                graph.placeholder(x.dtype, [None] * x.ndim if mode == "sizes" else None)
                for x in tensors
            ]
            sources = [fed[at] for at in self.varied]
            outputs = self.outputs(fed)
            # Weights that are fed tell the rules no more about shapes than the outputs do.
            seeds = [graph.placeholder(y.dtype, y.shape) for y in outputs]
            found = tb.gradients(outputs, sources, output_gradients=seeds, unconnected="zero")
            found = [run("Identity", g) for g in found]
        feeds = dict(zip([x.name for x in fed + seeds], self.arrays + weights, strict=True))
        with tb.Session(graph, _UNOPTIMISED, threads=1) as session:
            result = session.run(found, feeds, timeout=30)
            return [np.array(result[at]) for at in range(len(found))]

    @functools.cached_property
    def reference(self):
        """For each differentiated array, some flat directions and the slope along each."""
        if self.expected is not None:
            return [(np.eye(np.size(e)), np.ravel(e)) for e in self.expected]
        found = []
        for at in self.varied:
            directions = self._directions(at)
            found.append((directions, [self._slope(at, each) for each in directions]))
        return found

    def _directions(self, at):
        """Any wrong element shows along a random direction, unless rounding would hide it."""
        x, random = self.arrays[at], np.random.default_rng(at)
        if self.is_precise and x.size > _RANDOM_DIRECTIONS:
            real, imaginary = random.uniform(0.5, 1, (2, _RANDOM_DIRECTIONS, x.size))
            signs = random.choice([-1, 1], (2, *real.shape))
            return real * signs[0] + (1j * imaginary * signs[1] if x.dtype.kind == "c" else 0)
        axes = np.eye(x.size)[random.permutation(x.size)[:_MOST_PROBES]]
        return np.vstack([axes, 1j * axes]) if x.dtype.kind == "c" else axes

    def _slope(self, at, direction):
        x, sides = self.arrays[at], []
        for sign in (1, -1):
            arrays = list(self.arrays)
            arrays[at] = np.asarray(x + sign * self.step * direction.reshape(x.shape), x.dtype)
            sides.append(self.values(arrays))
        change = sum(
            np.vdot(w, np.subtract(up, down, dtype=complex)).real
            for w, up, down in zip(self.weights, *sides, strict=True)
        )
        return change / (2 * self.step)

    @functools.cached_property
    def second(self):
        """The case whose function is this one's gradient, with the arriving one an input too."""
        count = len(self.arrays)

        def gradient(*tensors):
            sources = [tensors[at] for at in self.varied]
            with tb.GradientTape() as tape:
                tape.watch(sources)
                outputs = self.outputs(tensors[:count])
            weights = list(tensors[count:])
            found = tape.gradient(outputs, sources, output_gradients=weights, unconnected="zero")
            return list(map(as_tensor, found))

        return Case(
            f"{self.id}, second order",
            gradient,
            *self.arrays,
            *self.weights,
            tolerance=self.tolerance * 4,
            step=self.step,
            constant=self.constant,
        )


def check(case, mode):
    """Assert that the case's gradients are right. Returns the op types whose rules ran."""
    with _noting_rules() as ran:
        gradients = case.gradients(mode)
    assert case.varied, "the case differentiates nothing"
    for at, found, (along, wanted) in zip(case.varied, gradients, case.reference, strict=True):
        x, what = case.arrays[at], f"{case.id}: input {at}, {mode}"
        assert (found.shape, found.dtype) == (x.shape, x.dtype), what
        slack = case.tolerance * np.abs(wanted).max(initial=1)
        slopes = (along.conj() @ found.ravel()).real
        np.testing.assert_allclose(slopes, wanted, 0, slack, False, what)
    if case.order > 1 and mode in ("eager", "sizes"):
        ran |= check(case.second, mode)
    return ran


@contextlib.contextmanager
def _noting_rules():
    ran, original = set(), _backprop._apply_rule

    def noting(record, arriving):
        ran.add(record.type)
        return original(record, arriving)

    with mock.patch.object(_backprop, "_apply_rule", noting):
        yield ran


def all_cases():
    paths = sorted(Path(__file__).parent.glob("cases_*.py"))
    return [c for p in paths for c in importlib.import_module(f"tests.autodiff.{p.stem}").CASES]


def op(op_type, *more, **attrs):
    """A case's function that runs one op on its tensors and then `more`."""
    return lambda *tensors: run(op_type, *tensors, *more, **attrs)


def _generator(shape, seed):
    return np.random.default_rng([seed, zlib.crc32(repr(shape).encode())])


def normal(*shape, seed=0):
    return _generator(shape, seed).normal(size=shape)


def uniform(low, high, *shape, seed=0):
    return _generator(shape, seed).uniform(low, high, shape)


def complex_normal(*shape, seed=0):
    return normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 500)
