"""What a rule sees of one layer."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from tensorbind._base.dtypes import Array
from tensorbind._base.messages import short_repr, short_reprs, short_str
from tensorbind.autodiff import cast
from tensorbind.core.dispatch import changed, name_scope
from tensorbind.core.tensor import Floating, Tensor
from tensorbind.errors import (
    DataLossError,
    InvalidArgumentError,
    TensorbindError,
    UnimplementedError,
)
from tensorbind.formats import CustomObjects
from tensorbind.formats.keras import LayerSpec, is_trained
from tensorbind.layers.dropout import first_state
from tensorbind.loading.keras import _weights
from tensorbind.loading.keras._activations import activation_named
from tensorbind.loading.keras._calling import apply_rule
from tensorbind.loading.keras._custom import custom_rule, stand_in_for
from tensorbind.loading.keras._run import RUN
from tensorbind.loading.keras._table import Rule, rule, rule_for
from tensorbind.tracing import Variable

__all__ = ["REQUIRED", "Layer", "Origin", "rule"]

T = TypeVar("T")
REQUIRED: Any = object()

# Options of any layer that say how it was made, named or trained.
_HARMLESS = re.compile(
    r"name|trainable|dtype|autocast|dynamic|seed|rng_type|force_generator"
    r"|batch_input_shape|batch_shape|batch_size|input_(shape|dtype|dim|length)"
    r"|(.*_)?(init|initializer|regularizer|constraint)"
)


@dataclasses.dataclass
class Origin:
    """What all the layers of one model share. `layers` has each that has been met."""

    version: tuple[int, ...]
    backend: str | None
    custom_objects: CustomObjects
    layers: dict[LayerSpec, "Layer"] = dataclasses.field(default_factory=dict)


class Layer:
    """One layer, for all of its calls. A rule takes it, and then the arguments of one call.

    An option that no rule reads or ignores is refused, since it might have changed the answer, and
    so is a weight that none uses. An error in a rule is given the layer's name.

    version: that of the Keras that saved it.
    dtype: what it computes in.
    stand_in: the caller's function that replaces it, if any.
    learned: those of its variables that gradients may change.
    """

    def __init__(self, spec: LayerSpec, origin: Origin, outer: "Layer | None" = None) -> None:
        self.spec, self.version, self.backend = spec, origin.version, origin.backend
        self.label = f"layer {short_repr(spec.name)} ({short_str(spec.kind, 60)})"
        self.stand_in = stand_in_for(spec, origin.custom_objects)
        self.learned: list[Variable[Any]] = []
        self.is_frozen = not spec.config.get("trainable", True)
        self.is_frozen |= outer is not None and outer.is_frozen
        is_held = outer is not None and outer.spec.network is None
        with self.blamed():
            self.policy: _weights.Policy = _weights.policy_of(
                spec, outer.policy if outer and is_held else None
            )
        self.dtype: type[Tensor] = self.policy.compute
        self._origin = origin
        self._scope = _weights.node_name(spec.name)
        self._is_root = outer is None
        self._read: set[str] = set()
        self._variables: dict[str, Variable[Any]] = {}
        self._made: dict[str, Any] = {}
        self._parts: list[Layer] = []
        origin.layers[spec] = self

    @property
    def training(self) -> bool:
        """Whether this call is to behave as in training."""
        return RUN.get().training

    @property
    def trainable(self) -> bool:
        """Whether training may change it."""
        if self.learned:
            return any(each.trainable for each in self.learned)
        return not (self.is_frozen or RUN.get().is_frozen)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Apply its rule, as a wrapper does with the layer that it holds."""
        with self.blamed(), name_scope(self._scope):
            return apply_rule(self, self._rule(), args, kwargs)

    def option(self, name: str, default: Any = REQUIRED) -> Any:
        """An option as it was saved, unchecked."""
        self._read.add(name)
        if default is REQUIRED and name not in self.spec.config:
            raise DataLossError(f"its config lacks the option {name!r}; save the model again")
        return self.spec.config.get(name, default)

    def ignore(self, *names: str) -> None:
        """Pass over options, or weights, that cannot change the answer."""
        self._read.update(names)

    def supplied(self, name: str) -> Callable[..., Any] | None:
        """The caller's function of that name in `custom_objects`."""
        return self._origin.custom_objects.get(name)

    def activation(
        self, name: str = "activation", default: str | None = None
    ) -> Callable[[Any], Any]:
        """The function that an option names."""
        saved = self.option(name, default)
        if isinstance(saved, LayerSpec):
            return self.part(saved)
        return activation_named(saved, self.version, self._origin.custom_objects)

    def part(self, spec: LayerSpec) -> "Layer":
        """The layer or cell that one of its options holds."""
        if not isinstance(spec, LayerSpec):
            raise InvalidArgumentError(f"expected a layer in it, but got {short_repr(spec)}")
        if spec not in self._origin.layers:
            self._parts.append(Layer(spec, self._origin, self))
        return self._origin.layers[spec]

    def weight(self, role: str, shape: Sequence[int | None]) -> Any:
        """A weight's value in `dtype`. The file must hold it in this shape."""
        return cast(self.variable(role, shape).read(), self.dtype)

    def variable(self, role: str, shape: Sequence[int | None]) -> Variable[Any]:
        """The same as the variable itself, for updating it or reading it in its own dtype."""
        stored = _weights.stored_weight(self.spec, role, shape)
        if role not in self._variables:
            with _outside():
                made = _weights.weight_variable(stored, self._variable_name(role), self.policy)
            is_learned = issubclass(made.dtype, Floating) and is_trained(role)
            made.trainable = is_learned and not self.is_frozen
            self.learned += [made] if is_learned else []
            self._variables[role] = made
        return self._variables[role]

    def state(self, role: str, initial: Array) -> Variable[Any]:
        """A variable that the file does not hold, and that keeps its value between calls."""
        if role not in self._variables:
            with _outside():
                name = self._variable_name(role)
                self._variables[role] = Variable(initial, name=name, trainable=False)
        return self._variables[role]

    def noise(self) -> Variable[Any]:
        """The state of its random numbers, for the functions of `layers.dropout`."""
        seed = self.spec.config.get("seed")
        seed = abs(seed) if isinstance(seed, int) else None
        return self.once("noise", lambda: self.state("noise", first_state(seed)))

    def once(self, role: str, make: Callable[[], T]) -> T:
        """What `make` gives, outside any trace and only the first time, such as a table."""
        if role not in self._made:
            with _outside():
                self._made[role] = make()
        made: T = self._made[role]
        return made

    def mask_of(self, tensor: Any) -> Any:
        """The mask that came with an input, or None."""
        return RUN.get().mask_of(tensor)

    def masked(self, tensor: T, mask: Any) -> T:
        """An output that carries this mask, which may be None, to the layers that take it."""
        output: T = RUN.get().masked(tensor, mask)
        return output

    def erase_mask(self, tensor: Any) -> None:
        """Take an input's mask away from every layer that reads it after this one."""
        RUN.get().erase_mask(tensor)

    def unsupported(self, what: str) -> TensorbindError:
        """The error to raise for a form that cannot be computed exactly."""
        return UnimplementedError(
            f"{what} is not supported; pass custom_objects={{{short_repr(self.spec.name)}: "
            "function} to compute the layer yourself"
        )

    def check_all_used(self) -> None:
        """Call it once the model has been traced."""
        with self.blamed():
            for name, value in () if self.stand_in else self.spec.config.items():
                if name not in self._read and not _is_idle(name, value):
                    raise self.unsupported(f"the option {short_str(name, 60)}={short_repr(value)}")
            if unused := [r for r in self.spec.weights if r not in {*self._variables, *self._read}]:
                remedy = (
                    "give your function a parameter `weights`"
                    if self.stand_in
                    else "check that the weights were saved from this model"
                )
                raise DataLossError(
                    f"the file has weights for it that went unused: {short_reprs(unused)}; {remedy}"
                )

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the layer in any error of the block, unless a layer inside it has been named.

        Rules take options as they were saved, so a damaged one may raise anything.
        """
        try:
            yield
        except Exception as cause:
            if hasattr(cause, "_layer"):
                raise
            error: Any = cause
            if isinstance(cause, TensorbindError):
                error.args = (f"{self.label}: {cause}",)
            else:
                what = (
                    "your function raised" if self.stand_in else "its config or input is invalid:"
                )
                error = InvalidArgumentError(
                    f"{self.label}: {what} {type(cause).__name__}: {short_str(cause, 300)}"
                )
                error.__cause__ = cause
            error._layer = self.spec.name
            raise error  # noqa: B904

    def _rule(self) -> Rule:
        found = custom_rule(self.stand_in) if self.stand_in else rule_for(self.spec.kind)
        if found is None:
            raise self.unsupported("this kind of layer")
        return found

    def _variable_name(self, role: str) -> str:
        return f"{self._scope}/{_weights.node_name(role)}"

    def _children(self) -> dict[str, Any]:
        """What `save` finds in it: its variables by role, and the parts that have any by name."""
        roles = [role for role in self.spec.weights if role in self._variables]
        found: dict[str, Any] = dict.fromkeys(roles) | self._variables
        members: list[tuple[str, Any]] = [
            (part.spec.name, part) for part in self._parts if part._children()
        ]
        if hasattr(self.stand_in, "_children"):
            members.append(("layer", self.stand_in))
        for name, member in members:
            while not name or name in found or (self._is_root and name == "signatures"):
                name += "_"
            found[name] = member
        return found


def _outside() -> contextlib.AbstractContextManager[None]:
    """Unlike `outside_traces`, this does not make a function be traced a second time."""
    return changed(graph=None, prefix="", control_inputs=(), recorders=())


def _is_idle(name: str, value: Any) -> bool:
    is_empty = isinstance(value, str | list | tuple | dict) and not value
    return value is None or value is False or is_empty or bool(_HARMLESS.fullmatch(name))
