"""A Keras model as variables and a function, which can be trained, traced and saved."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorbind.proto as proto
from tensorbind._base.messages import short_repr, short_reprs, unknown_name
from tensorbind._base.walks import reachable
from tensorbind.core.dispatch import changed
from tensorbind.errors import InvalidArgumentError, TensorbindError
from tensorbind.export import walk, write_model
from tensorbind.formats import CustomObjects
from tensorbind.formats.keras import KerasModel, Network, Output, Port, needed_calls, tensors_of
from tensorbind.formats.saved_model import DEFAULT_KEY, write_order
from tensorbind.loading.keras._custom import refuse_unsupplied
from tensorbind.loading.keras._inputs import converted, declared_form, own_ports
from tensorbind.loading.keras._layer import Layer, Origin
from tensorbind.loading.keras._network import evaluate
from tensorbind.loading.keras._run import Run, running
from tensorbind.tracing import Function, TracedFunction, Variable


class BuiltModel:
    """Make it while the file is open. It then holds all that it needs.

    is_cut: whether to leave out the inputs that the outputs do not need.
    may_train: whether to make the variables that only training uses, so that checkpoints have them.

    `inputs` has, by key and in order, a Spec or a Sparse or Ragged of Specs. `layers` has each
    layer that the outputs need.
    """

    def __init__(
        self,
        model: KerasModel,
        custom_objects: CustomObjects,
        is_cut: bool = False,
        may_train: bool = False,
    ) -> None:
        assert model.root.network is not None
        self._network: Network = model.root.network
        self._outputs = dict(model.outputs)
        used = self._used_tensors(model, custom_objects)
        self._ports = {k: p for k, p in model.inputs.items() if p.tensor in used or not is_cut}
        origin = Origin(model.version, model.backend, custom_objects)
        self._root = Layer(model.root, origin)
        replaced = self._replaced_forms(model, custom_objects)
        self.inputs: dict[str, Any] = {
            key: replaced[key] if key in replaced else declared_form(self._source(port), port)
            for key, port in self._ports.items()
        }
        self._serving = self._trace(training=False)
        if may_train:
            with contextlib.suppress(TensorbindError):  # training raises it again
                self._trace(training=True)
        self.layers = list(origin.layers.values())
        for layer in self.layers[1:]:
            layer.check_all_used()

    def __call__(
        self, inputs: Mapping[str, Any], training: bool, is_frozen: bool = False
    ) -> dict[str, tuple[Any, Any]]:
        """Each output, with its mask or None."""
        with running(Run(training, is_frozen)) as run:
            given = {
                port.tensor: inputs[key] if port.dtype is None else self._source(port)(inputs[key])
                for key, port in self._ports.items()
            }
            outputs = evaluate(self._root, self._outputs, given)
        return {key: (value, run.mask_of(value)) for key, value in outputs.items()}

    def converted(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A caller's inputs, checked and as tensors."""
        for key in given.keys() - self.inputs.keys():
            raise unknown_name("input", key, self.inputs)
        if missing := [key for key in self.inputs if key not in given]:
            raise InvalidArgumentError(f"the model also needs {short_reprs(missing)}")
        return {
            key: converted(given[key], form, f"input {short_repr(key)}")
            for key, form in self.inputs.items()
        }

    def variables(self) -> dict[str, Variable[Any]]:
        """By the paths that they have in the saved model, in the order of the layers."""
        nodes = walk(self._root, lambda value: isinstance(value, Variable))
        order = reachable([0], lambda number: reversed(nodes[number].children.values()))
        found = [nodes[number] for number in order]
        return {".".join(n.path): n.value for n in found if isinstance(n.value, Variable)}

    def write(self, folder: Path) -> proto.SavedModel:
        """Fill an empty folder with the model for inference, and its variables' present values."""
        saved_model = write_model(folder, {DEFAULT_KEY: self._serving}, self._root._children())
        write_order(folder, DEFAULT_KEY, self.inputs, self._outputs)
        return saved_model

    def _used_tensors(self, model: KerasModel, custom_objects: CustomObjects) -> set[Output]:
        """The tensors that the outputs are made from. Missing code is refused first."""
        network, wanted = self._network, list(self._outputs.values())
        given = {port.tensor for port in model.inputs.values()}
        calls = [network.calls[number] for number in needed_calls(network.calls, wanted, given)]
        used = {*wanted, *(tensor for call in calls for tensor in tensors_of(call))}
        cuts = [p.tensor for p in model.inputs.values() if p.dtype is None and p.tensor in used]
        calls += [network.calls[number] for number in needed_calls(network.calls, cuts, ())]
        refuse_unsupplied([call.layer for call in calls], model.version, custom_objects)
        return used

    def _replaced_forms(self, model: KerasModel, custom_objects: CustomObjects) -> dict[str, Any]:
        """For each input at a cut, the form of the tensor that the whole model computes there."""
        cuts = {key: port.tensor for key, port in self._ports.items() if port.dtype is None}
        if not cuts:
            return {}
        upstream = dataclasses.replace(model, inputs=own_ports(self._network), outputs=cuts)
        forms: dict[str, Any] = BuiltModel(upstream, custom_objects, is_cut=True)._serving.outputs
        return forms

    def _source(self, port: Port) -> Layer:
        return self._root.part(self._network.calls[port.tensor.call].layer)

    def _trace(self, training: bool) -> TracedFunction[Any]:
        def serve(inputs: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, (value, _) in self(inputs, training).items()}

        with changed(graph=None, prefix="", device="", control_inputs=(), recorders=()):
            return Function(serve).trace(self.inputs)
