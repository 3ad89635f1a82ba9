"""From the entries of a config to layers."""

import collections
import re
from collections.abc import Collection
from typing import Any

from tensorbind._base import dtypes
from tensorbind._base.messages import short_repr, warn
from tensorbind.errors import ResourceExhaustedError, UnimplementedError
from tensorbind.formats.keras import _kinds, _old_configs
from tensorbind.formats.keras._description import LayerSpec
from tensorbind.formats.keras._functional import functional_network
from tensorbind.formats.keras._old_configs import Config, as_entry
from tensorbind.formats.keras._saved_layer import SavedLayer, snake_case
from tensorbind.formats.keras._sequential import input_layer, sequential_network

MAX_LAYERS = 50_000
MAX_NESTING = 32
_MODELS = ("Sequential", "Functional", "Model", "Network", "Container")
_INPUT_OPTIONS = ("batch_input_shape", "input_shape", "input_dtype")
_QUANTIZED = re.compile(r"_from_|^(int[48]|float8|gptq|awq|ternary)")


class ConfigReader:
    """Reads one config. What is malformed in it raises one of `MALFORMED`.

    is_standalone: whether Keras was the package for several backends, and no part of TensorFlow.
    ordering: the dim_ordering of a Keras 1 model.
    layer_names: what the file lists as layers, which Keras 3's operations are not.
    """

    def __init__(
        self,
        version: tuple[int, ...],
        is_standalone: bool,
        ordering: str,
        layer_names: Collection[str],
    ) -> None:
        self.version = version
        self._is_standalone, self._ordering = is_standalone, ordering
        self._layer_names = layer_names
        self._shared: dict[Any, SavedLayer] = {}
        self._unnamed: collections.Counter[str] = collections.Counter()
        self._count = self._depth = 0

    def model(self, saved: Any, label: str) -> SavedLayer:
        entry = as_entry(saved)
        if entry["class_name"] == "Graph":
            entry = _old_configs.from_graph(entry["config"])
        name = short_repr(entry["class_name"])
        if not _has_network(entry):
            raise UnimplementedError(
                f"{label} holds a {name}, whose layers are in its author's code and not in the "
                'file; with that code, load it in Keras, call it once, run `model.export("folder")`'
                " and pass the folder"
            )
        root = self._network(entry)
        if not _is_plain_model(entry):
            warn(
                f"{label} holds a subclass of Keras's models, {name}. Its layers are run as they "
                "are connected in the file; if the class has a `call` of its own, that is not"
            )
        return root

    def layer(self, saved: Any) -> SavedLayer:
        entry = as_entry(saved)
        key = entry.get("shared_object_id")
        if key is not None and key in self._shared:
            return self._shared[key]
        self._count += 1
        self._depth += 1
        if self._count > MAX_LAYERS or self._depth > MAX_NESTING:
            raise ResourceExhaustedError(
                f"the model has more than {MAX_LAYERS:,} layers, or layers nested more than "
                f"{MAX_NESTING} deep, which is past the limit"
            )
        layer = self._shared[key] = self._layer(entry)
        self._depth -= 1
        return layer

    def _layer(self, entry: Config) -> SavedLayer:
        if entry["class_name"] == "Graph" and "input_config" in entry["config"]:
            entry = _old_configs.from_graph(entry["config"])
        is_built_in = _kinds.is_built_in(entry, self.version)
        if is_built_in and entry["class_name"] == "Merge":
            successor = _old_configs.from_merge(entry["config"])
            entry, is_built_in = successor or entry, successor is not None
        if _has_network(entry) and _is_plain_model(entry):
            return self._network(entry)
        saved_class, saved = entry["class_name"].rpartition(">")[2], dict(entry["config"])
        layer = SavedLayer(saved_class, self._name(entry), saved, saved_class=saved_class)
        layer.saved_config = saved
        if self._is_operation(entry):
            layer.kind = f"ops.{saved_class}"
        elif not is_built_in:
            layer.is_custom = True
            layer.config = {**saved, "dtype": _policy(saved.get("dtype"), None)}
        elif saved_class == "InputLayer":
            layer.config = _input_config(layer.name, saved)
        else:
            layer.kind = _kinds.RENAMED.get(saved_class, saved_class)
            layer.config = self._with_parts(layer.kind, self._options(layer))
        return layer

    def _network(self, entry: Config) -> SavedLayer:
        config = entry["config"]
        config = config if isinstance(config, dict) else {"layers": config}
        if "input_layers" in config:
            network = functional_network(config, self.layer, self.version)
        else:
            network = sequential_network(config, entry.get("build_config"), self.layer)
        name, is_trainable = self._name(entry), config.get("trainable") is not False
        # Keras makes a Functional of a Model that is given inputs and outputs.
        saved_class = entry["class_name"].rpartition(">")[2]
        return SavedLayer(
            "Model",
            name,
            {"name": name, "trainable": is_trainable},
            network=network,
            saved_class="Functional" if saved_class == "Model" else saved_class,
        )

    def _name(self, entry: Config) -> str:
        config = entry["config"] if isinstance(entry["config"], dict) else {}
        name = entry.get("name") or config.get("name")
        if not isinstance(name, str | None):
            raise TypeError("a layer's name is not a string")
        # Keras 0.x named a layer after its class alone.
        if name and not (self.version < (1,) and name == entry["class_name"].lower()):
            return name
        prefix = snake_case(entry["class_name"])
        self._unnamed[prefix] += 1
        return f"{prefix}_{self._unnamed[prefix]}"

    def _is_operation(self, entry: Config) -> bool:
        if "module" in entry:
            module = entry["module"]
            return _kinds.is_keras_module(module) and "ops" in module.split(".")[1:3]
        # An HDF5 file has no modules. But every layer says whether it is trainable.
        name = entry.get("name")
        is_layer = "trainable" in entry["config"] or name is None or name in self._layer_names
        is_layer = is_layer or entry["class_name"] in ("InputLayer", "Pipeline")
        return self.version >= (3,) and not is_layer

    def _options(self, layer: SavedLayer) -> Config:
        kind = layer.kind
        config = {k: v for k, v in layer.saved_config.items() if k not in _INPUT_OPTIONS}
        if self.version < (2,) or kind in ("Highway", "MaxoutDense"):
            config = _old_configs.from_keras_1(kind, config, self._ordering)
        if layer.saved_class.startswith("CuDNN"):
            config = _old_configs.from_cudnn(kind, config)
        if self.version < (3,):
            config = _old_configs.from_keras_2(kind, config)
        if self._is_standalone and kind == "UpSampling2D":
            config["half_pixel_centers"] = False
        if self._is_standalone and kind == "BatchNormalization" and self.version >= (2, 1, 3):
            config["unbiased_variance"] = True
        for option in ("lora_rank", "lora_alpha", "quantization_config"):
            config.pop(option, None)  # Keras adds a LoRA update to the kernel as it saves
        return {**config, "name": layer.name, "dtype": _policy(config.get("dtype"), layer)}

    def _with_parts(self, kind: str, config: Config) -> Config:
        if kind == "Bidirectional":
            config.update(_directions(config))
        for option in _kinds.PARTS.get(kind, []):
            value = config[option]
            is_many = isinstance(value, list | tuple)
            config[option] = [self.layer(each) for each in value] if is_many else self.layer(value)
        for option in ("activation", "recurrent_activation"):
            inner = config[option].get("config") if isinstance(config.get(option), dict) else None
            if isinstance(inner, dict) and "trainable" in inner:
                config[option] = self.layer(config[option])
        return config


def _has_network(entry: Config) -> bool:
    config = entry["config"]
    if isinstance(config, list):
        return True
    layers = config.get("layers")
    if not isinstance(layers, list | tuple):
        return False
    if "input_layers" in config or entry["class_name"] == "Sequential":
        return True
    return any(  # a subclass of Sequential starts with its input
        isinstance(each, dict) and each.get("class_name") == "InputLayer" for each in layers[:1]
    )


def _is_plain_model(entry: Config) -> bool:
    return entry["class_name"] in _MODELS and _kinds.is_keras_module(entry.get("module", "keras"))


def _directions(config: Config) -> Config:
    """Bidirectional copies the layer that it is given, so neither of its two is shared."""
    forward = {**as_entry(config["layer"]), "shared_object_id": None}
    if config.get("backward_layer") is not None:
        backward = {**config["backward_layer"], "shared_object_id": None}
        return {"layer": forward, "backward_layer": backward}
    options = _unshared(forward["config"])
    name = str(options.get("name") or "layer").removeprefix("forward_")
    flipped = {"name": f"backward_{name}", "go_backwards": not options.get("go_backwards")}
    return {
        "layer": {**forward, "config": {**options, "name": f"forward_{name}"}},
        "backward_layer": {**forward, "config": {**options, **flipped}},
    }


def _unshared(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unshared(each) for key, each in value.items() if key != "shared_object_id"}
    return [_unshared(each) for each in value] if isinstance(value, list) else value


def _input_config(name: str, saved: Config) -> Config:
    shape = saved.get("batch_shape", saved.get("batch_input_shape"))
    dtype = saved.get("input_dtype") or saved.get("dtype", "float32")
    if "type_spec" in saved:
        raise UnimplementedError(
            f"the input {short_repr(name)} is described by a TypeSpec; in Keras 2, run "
            '`model.export("folder")` and pass the folder'
        )
    layer = input_layer(name, shape, dtype)
    layer.config.update(sparse=bool(saved.get("sparse")), ragged=bool(saved.get("ragged")))
    return {**layer.config, **({"optional": True} if saved.get("optional") else {})}


def _policy(saved: Any, layer: LayerSpec | None) -> str | None:
    """A dtype policy's name. A quantized one is refused, unless it is a custom layer's."""
    name = saved
    if isinstance(saved, dict):
        config = saved["config"]
        name = config.get("name") or f"{config.get('mode', 'quantized')}_from_float32"
    if name is None or name == "_infer":
        return None
    if not isinstance(name, str):
        raise TypeError("a layer's dtype is not a name")
    if layer is not None and name not in dtypes.CODES and _QUANTIZED.search(name):
        raise UnimplementedError(
            f"the layer {short_repr(layer.name)} is quantized, as {short_repr(name)}; ask for the "
            'model from before `quantize`, or run `model.export("folder")` in Keras and pass that'
        )
    return name
