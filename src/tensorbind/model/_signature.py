"""Calling a signature of a loaded model."""

import functools
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

import tensorbind.proto as proto
from tensorbind._base.arguments import flag
from tensorbind._base.messages import counted, short_repr, short_reprs, unknown_name
from tensorbind._base.proto_arguments import RunOptionsLike, with_timeout
from tensorbind.errors import InvalidArgumentError, InvalidTypeError, TensorbindError
from tensorbind.formats.graphdef import full_name
from tensorbind.formats.saved_model import SignatureSpec, TensorInfo, tensors_of
from tensorbind.model._engine import Call, Engine, Request, not_picklable
from tensorbind.model._marshalling import Inputs, assembled, flattened
from tensorbind.model._result import Result

if TYPE_CHECKING:
    from tensorbind.formats.saved_model import Feature, StringInput

_REMEMBERED_CALLS = 256


class Signature:
    """A named entry point of a model. Call it with keywords, one mapping, or one bare value.

    `key` is its name and `method` the method name that it was saved with. `inputs` and `outputs`
    map names to `TensorInfo`. It keeps its model alive, and many threads may call it.
    """

    def __init__(
        self,
        engine: Engine,
        key: str,
        spec: SignatureSpec,
        options: proto.RunOptions | None = None,
        check_shapes: bool = True,
    ) -> None:
        self.key = key
        self.method = spec.method
        self.inputs: Mapping[str, TensorInfo] = MappingProxyType(dict(spec.inputs))
        self.outputs: Mapping[str, TensorInfo] = MappingProxyType(dict(spec.outputs))
        self._engine = engine
        # A result's positions are those of the sorted names, whatever order the model has.
        self._spec = SignatureSpec(spec.inputs, dict(sorted(spec.outputs.items())), spec.method)
        self._options = options
        self._check_shapes = check_shapes
        self._calls: dict[tuple[str, ...], Call] = {}
        self._only_input = tuple(spec.inputs) if len(spec.inputs) == 1 else None

    def __call__(self, /, *inputs: Any, **named: Any) -> Result:
        return self._call(inputs, named)

    @property
    def engines(self) -> tuple[str, ...]:
        """What runs its calls, such as ("onnxruntime",) or ("tensorflow", "onnxruntime")."""
        return self._engine.engines(self.key, self._options)

    @functools.cached_property
    def is_stateful(self) -> bool:
        """Whether a call does more than answer, as by assigning to a variable or writing a file."""
        from tensorbind.formats.graphdef import changes_state

        return changes_state(self._engine.stored.index, *self._ends())

    @functools.cached_property
    def has_fixed_cost(self) -> bool:
        """Whether a call's time is known to depend on the inputs' shapes, and not their values."""
        from tensorbind.formats.graphdef import has_fixed_cost

        has_strings = any(info.dtype == "string" for info in self.inputs.values())
        is_dense = all(info.kind == "dense" for info in self.inputs.values())
        index = self._engine.stored.index
        return is_dense and not has_strings and has_fixed_cost(index, *self._ends())

    def features(self, name: str) -> "Mapping[str, Feature] | None":
        """The features that an input's tf.Example records have, or None if it takes none.

        Each has a `dtype` and a `shape`, and may be `required`. There are none if the graph
        computes their names.
        """
        if not isinstance(name, str) or name not in self.inputs:
            raise unknown_name("input", name, self.inputs)
        takes = self._decodings.get(name) if self.inputs[name].dtype == "string" else None
        return MappingProxyType(takes.features) if takes and takes.kind == "example" else None

    def select(self, *outputs: str) -> "Signature":
        """This signature with only these outputs. It needs only the inputs that they do."""
        if not outputs:
            raise InvalidArgumentError(f"select needs one or more of {short_reprs(self.outputs)}")
        for name in outputs:
            if not isinstance(name, str) or name not in self.outputs:
                raise unknown_name("output", name, self.outputs)
        chosen = {name: self.outputs[name] for name in sorted(outputs)}
        spec = SignatureSpec(self.inputs, chosen, self.method)
        return Signature(self._engine, self.key, spec, self._options, self._check_shapes)

    def with_options(
        self,
        *,
        timeout: float | None = None,
        run_options: RunOptionsLike | None = None,
        check_shapes: bool | None = None,
    ) -> "Signature":
        """This signature with a `timeout` in seconds, or with RunOptions, for each call.

        With `check_shapes=False`, a value need not have its input's declared shape, as long as
        the model's ops accept it. TensorFlow Serving does the same.
        """
        options = with_timeout(run_options, timeout, self._options)
        checks = self._check_shapes if check_shapes is None else flag("check_shapes", check_shapes)
        spec = SignatureSpec(self.inputs, self.outputs, self.method)
        return Signature(self._engine, self.key, spec, options, checks)

    def __reduce__(self) -> NoReturn:
        raise not_picklable("signature")

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {info}" for name, info in side.items())
            for side in (self.inputs, self.outputs)
        )
        return f"<Signature {self.key}({inputs}) -> {{{outputs}}}>"

    def _repr_html_(self) -> str:
        from tensorbind.inspection import describe_inputs, signature_table

        inputs = describe_inputs(self.inputs, self.outputs, self._engine.stored.flow)
        return signature_table(self.key, inputs, self.outputs)

    @functools.cached_property
    def _decodings(self) -> "dict[str, StringInput | None]":
        from tensorbind.formats.saved_model import string_inputs

        return string_inputs(self._engine.stored.flow, self.inputs, self.outputs)

    def _ends(self) -> tuple[list[str], list[str]]:
        return tensors_of(self.inputs.values()), tensors_of(self.outputs.values())

    def _call(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> Result:
        values: Collection[Any]
        if not inputs:
            names, values = tuple(named), named.values()
        elif named:
            raise InvalidTypeError("pass the inputs as keywords or as one value, but not both")
        elif len(inputs) > 1:
            raise self._not_by_name(f"{len(inputs)} bare values")
        elif type(inputs[0]) is not np.ndarray and isinstance(inputs[0], Mapping):
            names, values = tuple(inputs[0]), inputs[0].values()
        else:
            names, values = self._only_input or (bare_input(self),), inputs
        call = self._calls.get(names)
        if call is None:
            if len(self._calls) >= _REMEMBERED_CALLS:
                self._calls.clear()
            call = self._calls[names] = self._prepare(names)
        return call(values)

    def _not_by_name(self, given: str) -> TensorbindError:
        return InvalidTypeError(
            f"signature {short_repr(self.key)} takes {counted(len(self.inputs), 'input')} "
            f"({short_reprs(self.inputs)}), but got {given}; pass inputs by name"
        )

    def _prepare(self, names: tuple[str, ...]) -> Call:
        """The call for these inputs, in this order."""
        for name in names:
            if name not in self.inputs:
                raise self._unknown_input(name)
        if len(names) < len(self.inputs):
            self._check_fed(names)
        given = {name: self.inputs[name] for name in names}
        # Several keys may name one tensor, which an engine takes only once.
        feeds = {
            full_name(t): f"input {short_repr(n)}"
            for n, info in given.items()
            for t in info.tensors
        }
        request = Request(self.key, self._spec, feeds, self._options, self._check_shapes)
        call = self._engine.bind(request)
        plain = all(info.kind == "dense" and info.dtype != "string" for info in given.values())
        if not plain or len(feeds) < len(given):
            inputs = Inputs(self._engine.stored, given, self.outputs)
            call = functools.partial(flattened, call, inputs)
        if any(info.kind != "dense" for info in self.outputs.values()):
            call = functools.partial(assembled, call, self._spec.outputs)
        return call

    def _check_fed(self, names: tuple[str, ...]) -> None:
        if missing := missing_inputs(self, names):
            only = self.inputs.get(missing[0]) if len(missing) == 1 else None
            kind = f" ({only})" if only else ""
            given = f"but got only {short_reprs(names, 120)}" if names else "but got no input"
            raise InvalidArgumentError(
                f"signature {short_repr(self.key, 60)} needs "
                f"{short_reprs(missing, 260)}{kind:.80}, {given}"
            )

    def _unknown_input(self, name: object) -> TensorbindError:
        error = unknown_name("input", name, self.inputs)
        if self._only_input and self.inputs[self._only_input[0]].dtype == "string":
            return type(error)(f"{error} (for tf.Example features, pass a list of dicts)")
        return error


def missing_inputs(signature: Signature, given: Collection[str]) -> list[str]:
    """The inputs, or else the bare placeholders, that its outputs need beyond those given."""
    return signature._engine.missing_inputs(signature.key, signature._spec, given)


def bare_input(signature: Signature) -> str:
    """The input that a value without a name is for: the only one, or the only one needed."""
    if signature._only_input is None:
        names, inputs = missing_inputs(signature, ()), signature.inputs
        if len({inputs[name].tensors if name in inputs else name for name in names}) == 1:
            names = names[:1]  # several keys for one tensor
        if len(names) != 1 or names[0] not in inputs:
            raise signature._not_by_name("one bare value")
        signature._only_input = (names[0],)
    return signature._only_input[0]
