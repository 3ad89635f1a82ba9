"""Stored weights as variables, and the dtypes that a layer's policy gives them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorbind._base import dtypes
from tensorbind._base.messages import shape_text, short_repr, short_reprs
from tensorbind._base.shapes import fits
from tensorbind.core.tensor import Float32, Float64, Floating, Tensor, tensor_class
from tensorbind.errors import DataLossError, UnimplementedError
from tensorbind.formats.keras import LayerSpec, Weight
from tensorbind.tracing import Variable


class Policy(NamedTuple):
    compute: type[Tensor]
    variables: type[Tensor]
    is_stated: bool


def policy_of(spec: LayerSpec, outer: Policy | None) -> Policy:
    """Older versions state a dtype only for the first layer, where it is that of the input."""
    stated = None if spec.kind.startswith("ops.") else spec.config.get("dtype")
    stored = {weight.dtype for weight in spec.weights.values() if "float" in weight.dtype}
    if stated not in (None, "infer", "infer_float32_vars"):
        compute = dtype_named(stated.removeprefix("mixed_"))
        if issubclass(compute, Floating) or not stored:
            return Policy(compute, Float32 if "mixed_" in stated else compute, True)
    if outer is not None:
        return outer
    plain = Float64 if stored == {"float64"} else Float32
    return Policy(plain, plain, False)


def dtype_named(name: Any) -> type[Tensor]:
    if not isinstance(name, str) or name not in dtypes.CODES:
        raise UnimplementedError(
            f"expected a dtype such as 'float32' or 'mixed_float16', but got {short_repr(name)}"
        )
    return tensor_class(dtypes.CODES[name])


def stored_weight(spec: LayerSpec, role: str, shape: Sequence[int | None]) -> Weight:
    weight = spec.weights.get(role)
    if weight is None or not fits(weight.shape, tuple(shape)):
        found = f"only {short_reprs(spec.weights)}" if spec.weights else "no weights for it"
        raise DataLossError(
            f"expected the weight {short_repr(role)} of shape {shape_text(shape):.100}, but the "
            f"file has {shape_text(weight.shape) if weight else found}; check that the weights "
            "were saved from this model"
        )
    return weight


def weight_variable(weight: Weight, name: str, policy: Policy) -> Variable[Any]:
    """A weight that was stored in another precision gets the policy's. Float32 is always kept."""
    value = weight.read()
    if "float" in weight.dtype and weight.dtype != "float32":
        wanted = policy.variables if issubclass(policy.variables, Floating) else Float32
        value = value.astype(dtypes.to_numpy(wanted._code), copy=False)
    return Variable(value, name=name)


def node_name(name: str) -> str:
    """A layer's or a weight's name, changed to be fit for a graph."""
    return re.sub(r"[^A-Za-z0-9_.\-]", "_", name[:200]).lstrip("_-") or "layer"
