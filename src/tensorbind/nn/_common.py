"""What layers are written in, and the checks of their arguments.

Ops are run by type, since importing the generated wrappers would delay the first training step.
"""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tensorbind.core._dispatch import apply
from tensorbind.core._making import as_tensor
from tensorbind.core._tensor_types import Bool, Float32, Floating, Integral
from tensorbind.core._wording import listing, quoted, shape_text, unknown_name
from tensorbind.errors import InvalidArgumentError, InvalidTypeError

F = TypeVar("F", bound=Callable[..., Any])


def run(op: str, /, *inputs: Any, **attrs: Any) -> Any:
    return apply(op, inputs, attrs)


def cast(x: Any, dtype: Any) -> Any:
    return x if isinstance(x, dtype) else run("Cast", x, DstT=dtype)


def floating(x: Any, what: str) -> Any:
    """A tensor of its own floating-point dtype, or of Float32 if it has integers or bools."""
    tensor = as_tensor(x, None, what)
    if not isinstance(tensor, Floating | Integral | Bool):
        raise InvalidTypeError(f"{what} expects real numbers, but got {type(tensor).__name__}")
    return tensor if isinstance(tensor, Floating) else cast(tensor, Float32)


def layer_input(x: Any, layer: object, axes: str) -> Any:
    """A Float32 tensor with the axes named, such as "batch, steps, channels" or "..., features"."""
    what = type(layer).__name__
    tensor = x if type(x) is Float32 else cast(floating(x, what), Float32)
    shape, rank = tensor.shape, axes.count(",") + 1
    if shape is None or (len(shape) < rank - 1 if "..." in axes else len(shape) != rank):
        remedy = "give its Spec a shape" if shape is None else "reshape it"
        raise InvalidArgumentError(
            f"{what} expects an input of shape [{axes}], but got {shape_text(shape)}; {remedy}"
        )
    return tensor


def as_mask(mask: Any) -> Any:
    """A Bool tensor, from bools or from numbers of which 0 is false."""
    tensor = as_tensor(mask, None, "the mask")
    return tensor if isinstance(tensor, Bool) else cast(floating(tensor, "the mask"), Bool)


def width(x: Any, layer: object, built_for: int | None = None, axis: int = -1) -> int:
    """The size of the axis that a layer's variables are made for."""
    size = x.shape[axis]
    if size and built_for in (None, size):
        return int(size)
    wanted = f"size {built_for}, as on its first call," if built_for else "a known size above 0"
    where = "the last axis" if axis == -1 else f"axis {axis}"
    raise InvalidArgumentError(
        f"{type(layer).__name__} expects {wanted} on {where}, but got shape {shape_text(x.shape)}"
    )


def sizes(x: Any) -> list[Any]:
    """Each size of a tensor of known rank: an int, or else a scalar tensor."""
    shape = x.shape
    dynamic: Any = run("Shape", x) if None in shape else None
    return [dynamic[axis] if size is None else size for axis, size in enumerate(shape)]


def checked_axes(axes: Sequence[int], x: Any, layer: object) -> list[int]:
    """The axes counted from 0, in order."""
    rank = len(x.shape)
    found = sorted({axis % rank for axis in axes if -rank <= axis < rank})
    if len(found) != len(axes):
        raise InvalidArgumentError(
            f"{type(layer).__name__} expects distinct axes of its input, of shape "
            f"{shape_text(x.shape)}, but got {list(axes)}"
        )
    return found


def integer(value: Any, what: str, least: int | None = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InvalidTypeError(f"expected an integer for {what}, but got {quoted(value)}")
    if least is not None and int(value) < least:
        raise InvalidArgumentError(f"expected {what} of at least {least}, but got {value}")
    return int(value)


def integers(value: Any, what: str, count: int | None, least: int | None = 1) -> tuple[int, ...]:
    """`count` integers, for all of which a single one may stand. None is any number of them."""
    items = value if isinstance(value, list | tuple) else [value] * (count or 1)
    if not items or count not in (None, len(items)):
        raise InvalidArgumentError(
            f"expected one integer or a list of {count or 'some'} for {what}, "
            f"but got {quoted(value)}"
        )
    return tuple(integer(item, what, least) for item in items)


def number(value: Any, what: str, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidTypeError(f"expected a number for {what}, but got {quoted(value)}")
    if not (math.isfinite(value) and least <= float(value) <= most):
        raise InvalidArgumentError(
            f"expected a finite {what} from {least:g} to {most:g}, but got {value}"
        )
    return float(value)


def choice(value: Any, what: str, *choices: str) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise InvalidArgumentError(
            f"expected one of {listing(choices)} for {what}, but got {quoted(value)}"
        )
    return value.lower()


def named(value: str | F, what: str, makers: Mapping[str, Callable[[], F]]) -> F:
    """A function as it is, or the one that a name stands for."""
    if isinstance(value, str):
        if value.lower() not in makers:
            raise unknown_name(what, value, makers)
        return makers[value.lower()]()
    if isinstance(value, type):
        raise InvalidTypeError(
            f"expected an instance as the {what}, but got a class; write {value.__name__}()"
        )
    if not callable(value):
        raise InvalidTypeError(
            f"expected a name or a function as the {what}, but got {quoted(value)}"
        )
    return value
