"""Walking recorded ops backwards. The tape and `gradients` both end here."""

from collections.abc import Sequence
from typing import Any, Literal

from tensorbind.autodiff import _table
from tensorbind.autodiff._common import DIFFERENTIABLE, is_known, run, value_form, zeros_for
from tensorbind.autodiff._record import OpRecord
from tensorbind.autodiff._sparse import SparseGradient, dense, total
from tensorbind.core._making import as_tensor
from tensorbind.core._shapes import may_fit
from tensorbind.core._tensor import Tensor
from tensorbind.core._tensor_types import Complex, Floating, Resource
from tensorbind.core._wording import quoted, shape_text, unknown_name
from tensorbind.errors import InvalidArgumentError, InvalidTypeError
from tensorbind.tracing import _nest
from tensorbind.tracing._trace_graph import Form
from tensorbind.tracing._variable import Variable

Unconnected = Literal["none", "zero"]


def backpropagate(
    records: Sequence[OpRecord], seeds: Sequence[tuple[Tensor, Any]], sources: Sequence[Tensor]
) -> list[Any]:
    """The gradient for each source, or None, from records in the order in which they ran.

    `seeds` are outputs, each with the gradient that arrives at it.
    """
    wanted = set(map(id, sources))
    reached, path = set(wanted), []
    for record in records:
        needs = [id(tensor) in reached for tensor in record._sources]
        if any(needs) and not is_constant(record):
            path.append((record, needs))
            reached.update(id(t) for t in record.outputs if isinstance(t, DIFFERENTIABLE))
    pending: dict[int, list[Any]] = {}
    for tensor, gradient in seeds:
        if gradient is not None:
            pending.setdefault(id(tensor), []).append(gradient)
    for record, needs in reversed(path):
        arriving: list[Any] = []
        for output in record.outputs:
            parts = pending.pop(id(output), None)
            arriving.append(total(parts) if parts else None)
            if parts and id(output) in wanted:
                pending[id(output)] = arriving[-1:]
        if any(gradient is not None for gradient in arriving):
            record.needs = needs
            for source, need, gradient in zip(
                record._sources, needs, _apply_rule(record, arriving), strict=True
            ):
                if need and gradient is not None:
                    pending.setdefault(id(source), []).append(_checked(gradient, source, record))
    return [total(pending[id(each)]) if id(each) in pending else None for each in sources]


def is_constant(record: OpRecord) -> bool:
    entry = _table.find(record.type) if record._backward is None else None
    return entry is not None and entry.rule is None


def _apply_rule(record: OpRecord, arriving: list[Any]) -> list[Any]:
    entry = _table.Entry(record._backward, False) if record._backward else _table.find(record.type)
    if entry is None or entry.rule is None:
        raise _table.missing_rule(record.type)
    if not entry.takes_sparse:
        arriving = list(map(dense, arriving))
    if entry.fills:
        arriving = [
            zeros_for(output) if gradient is None and _has_zero(output) else gradient
            for output, gradient in zip(record.outputs, arriving, strict=True)
        ]
    returned = entry.rule(record, *arriving)
    gradients = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(gradients) != len(record.inputs):
        raise InvalidArgumentError(
            f"the gradient of {record.type} must be one for each of its {len(record.inputs)} "
            f"inputs, but got {len(gradients)}; give None for those that have none"
        )
    return gradients


def _has_zero(tensor: Tensor) -> bool:
    return isinstance(tensor, DIFFERENTIABLE) and not isinstance(tensor, Resource)


def _checked(gradient: Any, source: Tensor, record: OpRecord) -> Any:
    """A wrong rule is caught where it is, and a graph learns the shape that the gradient has."""
    if isinstance(gradient, SparseGradient):
        return gradient
    what, form = f"the gradient of an input of {record.type}", value_form(source)
    tensor = as_tensor(gradient, None if form.dtype is Resource else form.dtype._code, what)
    shape = tensor.shape
    if not may_fit(shape, form.shape):
        raise InvalidArgumentError(
            f"{what} must have its shape, {shape_text(form.shape)}, but has {shape_text(shape)}"
        )
    if not is_known(shape):
        Form(form.dtype, form.shape).apply_to(tensor)
    return tensor


def seeds_for(targets: Any, output_gradients: Any) -> list[tuple[Tensor, Any]]:
    """Users' targets, each with the given gradient or else ones."""
    leaves, layout = _nest.flatten(targets)
    tensors = [leaf.read() if isinstance(leaf, Variable) else dense(leaf) for leaf in leaves]
    for tensor in tensors:
        if not isinstance(tensor, Floating | Complex):
            raise InvalidTypeError(
                f"only a floating-point tensor can be differentiated, but got {quoted(tensor)}"
            )
    given: list[Any] = [output_gradients] * len(leaves)
    if layout is not None and output_gradients is not None:
        given, found = _nest.flatten(output_gradients)
        if not _nest.same_form(layout, found):
            raise InvalidArgumentError("output_gradients must have the structure of the targets")
    seeds = []
    for tensor, gradient in zip(tensors, given, strict=True):
        if gradient is None:
            gradient = tensor.dtype(1) if tensor.shape == () else run("OnesLike", tensor)
        gradient = as_tensor(gradient, tensor._code, "output_gradients")
        if not may_fit(gradient.shape, tensor.shape):
            raise InvalidArgumentError(
                f"output_gradients must have the target's shape, {shape_text(tensor.shape)}, "
                f"but has {shape_text(gradient.shape)}"
            )
        seeds.append((tensor, gradient))
    return seeds


def source_tensor(source: Any) -> Tensor:
    """The tensor whose gradient is that of a user's tensor or variable."""
    if not isinstance(source, Tensor | Variable):
        raise InvalidTypeError(
            f"a gradient is taken with respect to a tensor or a Variable, but got a "
            f"{type(source).__name__}; make it a tensor before using it"
        )
    if not issubclass(source.dtype, DIFFERENTIABLE):
        raise InvalidTypeError(f"an {source.dtype.__name__} has no gradient; use floating point")
    return source.handle if isinstance(source, Variable) else source


def finished(
    gradients: list[Any], sources: Sequence[Tensor], unconnected: Unconnected
) -> list[Any]:
    if unconnected not in ("none", "zero"):
        raise unknown_name("choice for unconnected", unconnected, ["none", "zero"])
    pairs = zip(gradients, sources, strict=True)
    return [zeros_for(x) if g is None and unconnected == "zero" else g for g, x in pairs]
