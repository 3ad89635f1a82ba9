"""`save`: writing a SavedModel."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import EncodeError

import tensorbind.proto as proto
from tensorbind._base.files import PathLike, as_path, atomic_folder, file_errors
from tensorbind._base.messages import short_repr
from tensorbind.core.dispatch import changed
from tensorbind.errors import InvalidArgumentError, InvalidTypeError, ResourceExhaustedError
from tensorbind.export._assets import AssetFiles, copy_files
from tensorbind.export._checkpoints import write_in_place
from tensorbind.export._concrete import Signature, signature
from tensorbind.export._contents import Contents
from tensorbind.export._fingerprint import write_fingerprint
from tensorbind.export._meta_graph import build_meta_graph
from tensorbind.export._names import is_name
from tensorbind.export._object_tree import checkpoint_tensors
from tensorbind.export._resave import write_loaded
from tensorbind.formats.saved_model import DEFAULT_KEY, ENGINE_FOLDER, checkpoint_prefix, tag_set
from tensorbind.model import SavedModelBundle
from tensorbind.tracing import Asset, Function, TracedFunction
from tensorbind.tracing.importing import ImportedFunction, ImportedModel, ImportedSignature

Servable = TracedFunction[Any] | Function[..., Any] | ImportedFunction

_MAX_MESSAGE_BYTES = 2**31 - 1
_EAGER = {"graph": None, "prefix": "", "device": "", "control_inputs": (), "recorders": ()}


def save(
    path: PathLike,
    model: Mapping[str, Servable] | Servable | SavedModelBundle | ImportedModel,
    *,
    objects: Mapping[str, Any] | None = None,
    tags: str | Iterable[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a SavedModel folder, whole or not at all.

    model: traced functions by signature key, one of them (as "serving_default"), or a model from
        `load` or `import_model`. The variables, tables and assets that they use are saved too.
    objects: variables, tables, assets, functions, layers, and dicts and lists of them, by the
        names that they have on the loaded model.
    tags: those of the MetaGraph. By default "serve", but a loaded or imported model keeps its own.
    overwrite: replace a folder that holds a model.
    """
    target, chosen_tags = as_path(path), None if tags is None else tag_set(tags)
    if chosen_tags is not None and not (chosen_tags and all(map(is_name, chosen_tags))):
        raise InvalidArgumentError(f"expected tags such as ['serve'], but got {short_repr(tags)}")
    if objects is not None and not isinstance(objects, Mapping):
        raise InvalidTypeError(f"expected objects as a dict by name, but got {short_repr(objects)}")
    if isinstance(model, SavedModelBundle):
        if objects:
            raise InvalidArgumentError(
                "objects cannot be added to a model from `load`; open it with `import_model`"
            )
        with atomic_folder(target, overwrite) as folder:
            write_loaded(model, folder, chosen_tags)
        return
    with changed(**_EAGER):
        contents = _contents(model, objects or {})
    own_tags = model._objects.tags if isinstance(model, ImportedModel) else ()
    with atomic_folder(target, overwrite) as folder:
        saved_model = _write(folder, contents, chosen_tags or own_tags or ["serve"])
        if isinstance(model, ImportedModel):
            _copy_extras(model.path, folder)
        write_fingerprint(folder, saved_model)


def write_model(
    folder: Path, signatures: Mapping[str, TracedFunction[Any]], objects: Mapping[str, Any]
) -> proto.SavedModel:
    """Fill an empty folder that nobody else sees yet. It gets no fingerprint, and is not synced."""
    with changed(**_EAGER):
        bare = {key: signature(each, key, may_be_bare=True) for key, each in signatures.items()}
        contents = Contents(bare, objects, {}, ())
    return _write(folder, contents, ["serve"])


def _write(folder: Path, contents: Contents, tags: Iterable[str]) -> proto.SavedModel:
    with changed(**_EAGER):
        assets = AssetFiles(node.value.path for node in contents.of_type(Asset).values())
        checkpoint = checkpoint_tensors(contents.nodes)
        saved_model = proto.SavedModel(saved_model_schema_version=1)
        meta_graph = saved_model.meta_graphs.add()
        meta_graph.meta_info_def.tags.extend(sorted(tags))
        build_meta_graph(meta_graph, contents, assets, checkpoint)
        serialized = _serialized(saved_model)
        checkpoint_prefix(folder).parent.mkdir()
        write_in_place(checkpoint_prefix(folder), checkpoint)
    assets.copy_to(folder)
    (folder / "saved_model.pb").write_bytes(serialized)
    return saved_model


def _contents(model: object, objects: Mapping[str, Any]) -> Contents:
    if isinstance(model, ImportedModel):
        by_path = {**model.objects, **model.functions}
        contents = Contents(_signatures(model.signatures), objects, by_path, model.assets)
    else:
        given = model if isinstance(model, Mapping) else {DEFAULT_KEY: model}
        contents = Contents(_signatures(given), objects, {}, ())
    if not contents.signatures and not contents.has_functions:
        raise InvalidArgumentError(
            "expected a signature, or a function among the objects, but there is neither; "
            "to keep only variables, use save_checkpoint"
        )
    return contents


def _signatures(given: Mapping[Any, Any]) -> dict[str, Signature]:
    found = {}
    for key, function in given.items():
        if not is_name(key) or key.startswith("__saved_model_"):
            raise InvalidTypeError(
                f"expected a signature key such as 'serving_default', but got {short_repr(key)}"
            )
        traced = _only_trace(function, f"signature {short_repr(key)}")
        found[key] = signature(traced, key)
        if not found[key].outputs and not isinstance(traced, ImportedSignature):
            raise InvalidArgumentError(
                f"signature {short_repr(key)} returns no tensor, so a server would never run it; "
                "return one, such as the value that it changed"
            )
    return found


def _only_trace(function: object, what: str) -> TracedFunction[Any]:
    if isinstance(function, TracedFunction):
        return function
    example = "trace(tensorbind.Spec(tensorbind.Float32, [None, 3]))"
    if not isinstance(function, Function | ImportedFunction):
        raise InvalidTypeError(
            f"expected a traced function for {what}, but got {short_repr(function)}; pass "
            f"tensorbind.function(f).{example}"
        )
    traces = function.traces
    if len(traces) != 1:
        remedy = f"f.{example}" if isinstance(function, Function) else "one of its `traces`"
        raise InvalidArgumentError(
            f"expected one trace for {what}, but the function has {len(traces)}; pass {remedy}"
        )
    return traces[0]


def _serialized(saved_model: proto.SavedModel) -> bytes:
    try:
        serialized = saved_model.SerializeToString(deterministic=True)
        if len(serialized) <= _MAX_MESSAGE_BYTES:
            return serialized
    except EncodeError:
        pass
    raise ResourceExhaustedError(
        "the model's graph is over the 2 GB that the format allows; keep large arrays in "
        "variables, and not as constants"
    )


def _copy_extras(source: Path, folder: Path) -> None:
    """Such as the requests that warm a server up. Engine files were made from the old graph."""
    extras = source / "assets.extra"
    if extras.is_dir():
        with file_errors("copy", extras):
            copy_files(extras, folder / extras.name, folder, [ENGINE_FOLDER.name])
