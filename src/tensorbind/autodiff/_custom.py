"""Functions that state their own gradient."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from tensorbind.autodiff._branches import FLOWING
from tensorbind.autodiff._common import zeros_for
from tensorbind.autodiff._record import OpRecord
from tensorbind.autodiff._split import Split
from tensorbind.autodiff._tape import GradientTape
from tensorbind.core._dispatch import call_function, execute, graph_of
from tensorbind.core._making import as_tensor
from tensorbind.core._scope import CURRENT, changed
from tensorbind.core._tensor import Tensor
from tensorbind.errors import InvalidArgumentError, InvalidTypeError
from tensorbind.tracing import _nest
from tensorbind.tracing._trace_graph import Form, TraceGraph, captured_tensor
from tensorbind.tracing._traced import as_results
from tensorbind.tracing._variable import Variable

P = ParamSpec("P")
R = TypeVar("R")


def custom_gradient(function: Callable[P, tuple[R, Callable[..., Any]]]) -> Callable[P, R]:
    """Decorate a function that returns its result and a function for the gradient.

    That one takes a gradient for each tensor of the result, and returns one for each tensor among
    the positional arguments. If trainable variables are used, it also takes `variables=`, a list,
    and returns a pair: the arguments' gradients, and a list of the variables'.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        leaves, layout = _nest.flatten(args)
        leaves = [as_tensor(x) if isinstance(x, Variable | np.ndarray) else x for x in leaves]
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]

        def forward(inputs: Sequence[Tensor]) -> _Forward:
            given = iter(inputs)
            passed = [next(given) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            return _Forward(function, _nest.unflatten(layout, passed), kwargs, len(tensors))

        graph = graph_of(tensors)
        if graph is None:
            return cast(R, _eagerly(forward(tensors), tensors))
        with changed(graph=graph):
            return cast(R, _in_graph(forward, tensors))

    return wrapper


class _Forward:
    """One run of the user's function."""

    def __init__(self, function: Any, args: Any, kwargs: Any, input_count: int) -> None:
        self.name = getattr(function, "__name__", "custom_gradient")
        with GradientTape() as watcher:
            returned = function(*args, **kwargs)
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            raise InvalidTypeError(f"{self.name} must return its result and a gradient function")
        results, self.layout = as_results(returned[0], self.name)
        self.results = [tensor for tensor in results if tensor is not None]
        self._is_present = [tensor is not None for tensor in results]
        self.variables = watcher.watched_variables
        self._gradient, self._input_count = returned[1], input_count

    def result(self, outputs: Sequence[Tensor]) -> Any:
        found = iter(outputs)
        return _nest.unflatten(self.layout, [next(found) if p else None for p in self._is_present])

    def backward(self, arriving: Sequence[Any]) -> list[Any]:
        """The gradients of the tensor arguments, and then of the variables."""
        extra: Any = []
        if not self.variables:
            found = self._gradient(*arriving)
        elif "variables" in inspect.signature(self._gradient).parameters:
            found, extra = self._gradient(*arriving, variables=self.variables)
        else:
            raise InvalidTypeError(
                f"{self.name} uses trainable variables, so its gradient function must take "
                "`variables=` and return their gradients too; or pass them as arguments"
            )
        gradients = [*_nest.flatten(found)[0], *extra]
        if len(gradients) != self._input_count + len(self.variables):
            raise InvalidArgumentError(
                f"the gradient of {self.name} must be one for each of its {self._input_count} "
                f"tensor arguments and {len(self.variables)} variables, but got {len(gradients)}"
            )
        return gradients


def _eagerly(forward: _Forward, tensors: Sequence[Tensor]) -> Any:
    """The function's own ops stay on the tapes, for higher derivatives, but lead to no output."""
    with changed(recorders=()):
        outputs = [execute("Identity", [tensor])[0] for tensor in forward.results]
    inputs = [*tensors, *(variable.handle for variable in forward.variables)]

    def rule(_: OpRecord, *gradients: Any) -> list[Any]:
        pairs = zip(outputs, gradients, strict=True)
        return forward.backward(
            [zeros_for(y) if g is None and isinstance(y, FLOWING) else g for y, g in pairs]
        )

    for tape in CURRENT.get().recorders:
        if isinstance(tape, GradientTape) and any(tape._tracks(inputs)):
            tape._add(OpRecord(forward.name, inputs, {}, outputs, rule))
    return forward.result(outputs)


def _in_graph(run: Callable[[Sequence[Tensor]], _Forward], tensors: Sequence[Tensor]) -> Any:
    """A call of a function that carries its gradient, which so survives being traced."""
    graph = TraceGraph("custom_gradient")
    inputs = [graph.add_input(Form.of(tensor), "input") for tensor in tensors]
    with graph.tracing():
        forward = run(inputs)
    results = [graph._tensor(graph._adopt(tensor)) for tensor in forward.results]
    captured = list(graph.sources)

    def backward(arriving: list[Tensor]) -> list[Any]:
        found = forward.backward(arriving)
        by_variable = dict(zip(map(id, forward.variables), found[len(inputs) :], strict=True))
        found = [*found[: len(inputs)], *(by_variable.get(id(source)) for source in captured)]
        return [None if gradient is None else as_tensor(gradient) for gradient in found]

    split = Split(graph, results, backward)
    split.check()
    split.pass_through(graph)
    outputs = [*results, *split.residuals]
    function = graph.finish([*inputs, *(p for _, p in graph.captures.values())], outputs)
    function.derived["gradient"] = split
    made = call_function(function, [*tensors, *map(captured_tensor, graph.sources)])
    graph.release()
    for before, after in zip(outputs, made, strict=True):
        Form.of(before).apply_to(after)
    return forward.result(made)
