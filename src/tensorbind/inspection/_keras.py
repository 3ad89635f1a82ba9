"""Describing a Keras file by its layers. It has no graph until the runtime builds one."""

import math
from collections.abc import Iterator

from tensorbind._base.messages import short_reprs
from tensorbind.formats import ModelSource
from tensorbind.formats.keras import (
    KerasModel,
    LayerSpec,
    Weight,
    custom_layers,
    is_trained,
    open_keras,
)
from tensorbind.formats.saved_model import DEFAULT_KEY
from tensorbind.inspection._info import (
    FORMAT_NAMES,
    UNKNOWN,
    LayerInfo,
    MetaGraphInfo,
    SignatureInfo,
    TensorDescription,
    VariableInfo,
)
from tensorbind.inspection._model_info import ModelInfo

# Enough to tell layers of one kind apart.
_OPTIONS_SHOWN = (
    "units",
    "filters",
    "kernel_size",
    "pool_size",
    "strides",
    "num_heads",
    "input_dim",
    "output_dim",
    "activation",
    "function",
    "return_sequences",
    "stateful",
)


def describe_keras(source: ModelSource) -> ModelInfo:
    with open_keras(source, needs_weights=False) as model:
        layers = list(_layers_in(model.root, "", 0, is_frozen=False))
        variables = {
            f"{path}.{role}": _variable_info(role, weight, is_frozen)
            for path, _, is_frozen, layer in layers
            for role, weight in layer.weights.items()
        }
        custom = [
            each.kind if each.kind != "Lambda" else each.name for each in custom_layers(model)
        ]
    problems = []
    if custom:
        problems.append(
            f"the code of {short_reprs(dict.fromkeys(custom))} is its author's; "
            "supply it with load's custom_objects"
        )
    return ModelInfo(
        source.label,
        (
            MetaGraphInfo(
                ("serve",), None, {DEFAULT_KEY: _signature(model)}, {}, variables, (), (), {}
            ),
        ),
        tuple(problems),
        format=FORMAT_NAMES["keras"],
        keras_version=".".join(map(str, model.version)) or None,
        layers=tuple(_layer_info(layer, depth) for _, depth, _, layer in layers),
    )


def _signature(model: KerasModel) -> SignatureInfo:
    return SignatureInfo(
        {
            key: TensorDescription(port.dtype or UNKNOWN, port.shape)
            for key, port in model.inputs.items()
        },
        dict.fromkeys(model.outputs, TensorDescription(UNKNOWN, None)),
        "",
    )


def _layers_in(
    outer: LayerSpec, within: str, depth: int, is_frozen: bool
) -> Iterator[tuple[str, int, bool, LayerSpec]]:
    """Each layer's path and depth, whether it or a layer around it is frozen, and the layer."""
    for layer in outer.parts():
        frozen = is_frozen or not all(x.config.get("trainable", True) for x in (outer, layer))
        yield within + layer.name, depth, frozen, layer
        yield from _layers_in(layer, f"{within}{layer.name}.", depth + 1, frozen)


def _variable_info(role: str, weight: Weight, is_frozen: bool) -> VariableInfo:
    is_trainable = "float" in weight.dtype and is_trained(role) and not is_frozen
    return VariableInfo(weight.dtype, weight.shape, is_trainable)


def _layer_info(layer: LayerSpec, depth: int) -> LayerInfo:
    options = {
        name: tuple(value) if isinstance(value, list) else value
        for name in _OPTIONS_SHOWN
        if _is_plain(value := layer.config.get(name)) and value not in (False, "linear")
    }
    values = sum(math.prod(weight.shape) for weight in layer.weights.values())
    return LayerInfo(layer.name, layer.kind, depth, options, values, layer.is_custom)


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return len(value) <= 3 and all(isinstance(each, int) for each in value)
    return isinstance(value, int) or (isinstance(value, str) and len(value) <= 60)
