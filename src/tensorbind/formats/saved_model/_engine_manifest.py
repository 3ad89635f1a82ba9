"""What `optimize` stores beside a model so that another engine can run it."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from tensorbind._base.files import file_errors
from tensorbind._base.messages import warn
from tensorbind.errors import (
    DataLossError,
    FailedPreconditionError,
    TensorbindError,
    UnimplementedError,
)
from tensorbind.formats._checksum import file_crc32c, masked_crc32c
from tensorbind.formats._onnx_outline import external_files, read_outline
from tensorbind.formats.saved_model._files import ENGINE_FOLDER, graph_file
from tensorbind.formats.saved_model._read import choose_meta_graph, read_saved_model
from tensorbind.formats.saved_model._specs import SignatureSpec, signature_specs

MANIFEST = "manifest.json"
VERSION = 1
ENGINES = ("onnxruntime", "openvino")
PRECISIONS = ("float32", "bfloat16", "int8")
_MAX_BYTES = 1 << 24
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,200}", re.ASCII)


class Stage(NamedTuple):
    """One step of a call, from some tensors to others.

    With no `file`, TensorFlow runs it: `inputs` are fed to the SavedModel's graph, `outputs` are
    fetched from it, and `targets` are run. Otherwise it is that ONNX model, whose inputs and
    outputs stand in the same order. If it has `checks`, it has one more output: 0, or the number of
    the check that failed, counted from 1.
    """

    inputs: Sequence[str]
    outputs: Sequence[str]
    file: str | None = None
    checks: Sequence[str] = ()
    targets: Sequence[str] = ()


class Route(NamedTuple):
    """How one signature runs. A stage reads the signature's tensors and earlier stages' outputs.

    For each output tensor of the signature, `results` has the tensor that holds its value, and
    `needs` has the input tensors that it depends on.
    """

    stages: Sequence[Stage]
    results: Mapping[str, str]
    needs: Mapping[str, Sequence[str]]

    @property
    def is_whole(self) -> bool:
        """Whether it does without TensorFlow."""
        return all(stage.file is not None for stage in self.stages)


class Part(NamedTuple):
    """One ONNX model. Each of its forms is a file, and then the files with its weights."""

    inputs: Sequence[str]  # as the ONNX model names them
    portable: Sequence[str]
    compiled: Sequence[str]  # the engine's own form, for one processor and one version


class Measured(NamedTuple):
    """How close a lower precision came to the original, on rows that were held back."""

    rows: int
    error: float
    agreement: float | None
    kept_in_float32: Sequence[str]


class Manifest(NamedTuple):
    """A signature without a route runs on TensorFlow. Writing fills in the fields from `tags`."""

    engine: str  # one of ENGINES
    precision: str  # one of PRECISIONS
    routes: Mapping[str, Route]
    threads: int | None = None
    tags: Sequence[str] = ()
    is_default: bool = True  # whether that MetaGraph is the one to load if no tags are given
    signatures: Mapping[str, SignatureSpec] = {}  # so that the graph need not be read
    defaults: Sequence[str] = ()  # the tensors that have a value unless they are fed
    engine_version: str = ""
    processor: str = ""
    cores: int = 1
    gpu: bool = False
    parts: Mapping[str, Part] = {}  # by `Stage.file`
    files: Mapping[str, str] = {}  # the checksums of the engine's files
    model: Mapping[str, str] = {}  # and of those that they were made from
    measured: Measured | None = None


def tied_to(folder: Path, manifest: Manifest, tags: Iterable[str]) -> Manifest:
    """The manifest with what it says of the SavedModel in this folder."""
    saved_model = read_saved_model(folder)
    meta_graph = choose_meta_graph(saved_model, tags)
    own_tags = list(meta_graph.meta_info_def.tags)
    return manifest._replace(
        tags=own_tags,
        is_default=len(saved_model.meta_graphs) == 1 or set(own_tags) == {"serve"},
        signatures=signature_specs(meta_graph),
        defaults=[
            f"{node.name}:0"
            for node in meta_graph.graph_def.node
            if node.op == "PlaceholderWithDefault"
        ],
        model=model_checksums(folder),
    )


def write_manifest(folder: Path, manifest: Manifest) -> None:
    stored = {"version": VERSION, **_plain(manifest)}
    if manifest.measured is None:
        del stored["measured"]
    stored["checksum"] = _own_checksum(stored)
    (folder / ENGINE_FOLDER / MANIFEST).write_text(json.dumps(stored, indent=1) + "\n")


def read_manifest(folder: Path, tags: Iterable[str]) -> Manifest | None:
    """The manifest for the MetaGraph with these tags. One that is of no use gives a warning."""
    try:
        return checked_manifest(folder, tags)
    except TensorbindError as error:
        warn(ignoring(folder, error), stacklevel=2)
        return None


def checked_manifest(
    folder: Path, tags: Iterable[str] | None, *, any_tags: bool = False
) -> Manifest | None:
    """Raises if it is damaged, of a later version, or made from another graph or other weights.

    Tags of None stand for the MetaGraph that is loaded by default.
    """
    if not os.path.lexists(folder / ENGINE_FOLDER):
        return None
    manifest = parse_manifest(folder)
    if not (any_tags or (manifest.is_default if tags is None else set(manifest.tags) == set(tags))):
        return None
    if manifest.model != model_checksums(folder):
        raise DataLossError("the graph or the weights have changed since they were made")
    return manifest


def check_unchanged(folder: Path, manifest: Manifest) -> None:
    if manifest.model != model_checksums(folder):
        raise FailedPreconditionError(
            f"{folder} has changed or gone since it was loaded, and its graph is needed now; load "
            'it again, or with engine="tensorflow", which reads everything at once'
        )


def ignoring(folder: Path, why: Exception) -> str:
    is_damaged = isinstance(why, DataLossError | UnimplementedError)
    remedy = "; optimize the model again, or delete that folder" if is_damaged else ""
    return (
        f"ignoring the engine files in {folder / ENGINE_FOLDER}, so the model runs on TensorFlow: "
        f"{why!s:.300}{remedy}"
    )


def parse_manifest(folder: Path) -> Manifest:
    path = _regular_file(folder, MANIFEST)
    with file_errors("read", MANIFEST), path.open("rb") as file:
        text = file.read(min(path.stat().st_size, _MAX_BYTES))
    try:
        stored = json.loads(text)
        if (version := stored["version"]) != VERSION:
            raise UnimplementedError(
                f"expected version {VERSION} of {MANIFEST}, but got {version!r:.40}, which may "
                "need a later tensorbind"
            )
        manifest: Manifest = _typed({"measured": None, **stored}, Manifest)
        _check_references(manifest)
        if stored["checksum"] != _own_checksum(stored):
            raise ValueError("its checksum does not match")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise DataLossError(f"{MANIFEST} is damaged ({error!s:.120})") from None
    return manifest


def stands_without_weights(folder: Path) -> bool:
    """Whether it has engine files that expect none of TensorFlow's weights, as in a slim pack."""
    try:
        return not any(".data-" in name for name in parse_manifest(folder).model)
    except TensorbindError:
        return False


def checksum(path: Path) -> str:
    return f"{path.stat().st_size}:{file_crc32c(path):08x}"


def model_checksums(folder: Path) -> dict[str, str]:
    """The variables' index has a checksum of each value, so their data need not be read."""
    with file_errors("read", folder):
        paths = [graph_file(folder), *sorted(folder.glob("variables/variables.*"))]
        return {
            path.relative_to(folder).as_posix(): (
                str(path.stat().st_size) if ".data-" in path.name else checksum(path)
            )
            for path in paths
            if path is not None and path.is_file()
        }


def checked_form(folder: Path, manifest: Manifest, form: Sequence[str]) -> Path:
    """The main file of one of a part's forms, which is intact and reads only the form's files."""
    paths = [_regular_file(folder, name) for name in form]
    for path in paths:
        with file_errors("read", path.name):
            if checksum(path) != manifest.files[path.name]:
                raise DataLossError(f"{path.name} is damaged or has been replaced")
    is_onnx = paths[0].suffix != ".blob"
    if is_onnx and (others := external_files(read_outline(paths[0])) - set(form)):
        raise DataLossError(f"{form[0]} reads {min(others)!r:.120}, which is not one of its files")
    return paths[0]


def _own_checksum(stored: Mapping[str, Any]) -> str:
    """Of the fields in which damage could change an answer unnoticed."""
    covered = [stored[name] for name in ("precision", "routes", "signatures", "defaults", "parts")]
    return f"{masked_crc32c(json.dumps(covered, sort_keys=True).encode()):08x}"


def _regular_file(folder: Path, name: str) -> Path:
    if not os.path.isfile(folder / ENGINE_FOLDER / name):
        raise DataLossError(f"{name} is missing")
    return folder / ENGINE_FOLDER / name


def _check_references(manifest: Manifest) -> None:
    if manifest.engine not in ENGINES or manifest.precision not in PRECISIONS:
        raise ValueError(f"there is no engine {manifest.engine} in {manifest.precision}")
    if manifest.threads is not None and not 1 <= manifest.threads <= manifest.cores:
        raise ValueError("it asks for more threads than there are cores")
    for name in manifest.files:
        if not _PLAIN_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not the name of a file in its folder")
    for name, part in manifest.parts.items():
        is_listed = manifest.files.keys() >= {*part.portable, *part.compiled}
        if not is_listed or part.portable[:1] != (name,) or name.endswith(".blob"):
            raise ValueError(f"it does not list the files of {name!r}")
    for stage in (stage for route in manifest.routes.values() for stage in route.stages):
        if stage.file is not None and len(manifest.parts[stage.file].inputs) != len(stage.inputs):
            raise ValueError(f"a stage has other inputs than {stage.file}")


def _plain(value: Any) -> Any:
    """As JSON, with the fields of named tuples and dataclasses by name."""
    value = vars(value) if dataclasses.is_dataclass(value) else value
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def _typed(value: Any, kind: Any) -> Any:
    """The reverse of `_plain`, for a value that must be of the annotated kind."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:  # always with None
        return None if value is None else _typed(value, arguments[0])
    if origin is Mapping and isinstance(value, dict):
        return {key: _typed(each, arguments[1]) for key, each in value.items()}
    if origin in (Sequence, tuple) and isinstance(value, list):
        return tuple(_typed(each, arguments[0]) for each in value)
    if (origin is Literal and value in arguments) or type(value) is kind:
        return value
    if origin is None and isinstance(value, dict) and hasattr(kind, "__annotations__"):
        return kind(*(_typed(value[name], each) for name, each in kind.__annotations__.items()))
    raise ValueError(f"{value!r:.60} is out of place")
