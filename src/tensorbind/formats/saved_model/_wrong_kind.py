"""Say what a path holds when it is not a SavedModel, and what to do about it."""

from collections.abc import Collection
from itertools import islice
from pathlib import Path

from google.protobuf.message import DecodeError

import tensorbind.proto as proto
from tensorbind._base.files import GRAPH_FILES
from tensorbind._base.messages import short_repr, short_reprs, short_str
from tensorbind.errors import (
    DataLossError,
    InvalidArgumentError,
    PathNotFoundError,
    TensorbindError,
)
from tensorbind.formats.saved_model._files import (
    COPY_AGAIN,
    MODEL_PARTS,
    graph_file,
    head,
    refuse_placeholder,
)

# These formats open by themselves, but not beside other models or under a SavedModel's name.
_ITSELF = "pass that file itself, unpacked and under a name of its own"
_REBUILD = (
    "it holds only weights, so restore it with the code that built the model, then "
    "save that with `model.export` (Keras) or `tf.saved_model.save`"
)
_ORIGINAL = "ask for the SavedModel that it was converted from"

_KERAS = ("a Keras model (.keras)", _ITSELF)
_HDF5 = ("a Keras HDF5 file (.h5)", _ITSELF)
_WEIGHTS = (
    "a Keras weights file (.weights.h5)",
    "pass it as `weights`, with the model's JSON file",
)
_TFLITE = ("a TensorFlow Lite model (.tflite)", _ITSELF)
_ONNX = ("an ONNX model (.onnx)", f"run it with ONNX Runtime, or {_ORIGINAL}")
_TFJS = ("a TensorFlow.js model", f"run it with TensorFlow.js, or {_ORIGINAL}")
_TORCH = ("a PyTorch model", "run it with PyTorch")
_CHECKPOINT = ("a TensorFlow checkpoint", _REBUILD)
_FROZEN = ("a frozen graph (GraphDef)", _ITSELF)
_RENAMED = (
    "a SavedModel's graph under another name",
    "name it saved_model.pb (saved_model.pbtxt if it is text), beside its variables folder",
)
_BY_SUFFIX = {
    ".keras": _KERAS,
    ".h5": _HDF5,
    ".hdf5": _HDF5,
    ".tflite": _TFLITE,
    ".onnx": _ONNX,
    ".pt": _TORCH,
    ".pth": _TORCH,
    ".ckpt": _CHECKPOINT,
    ".index": _CHECKPOINT,
    ".meta": _CHECKPOINT,
}
_EXPECTED = (
    "pass a folder with saved_model.pb or an archive of one, a Keras file, a frozen graph, a "
    "checkpoint's .meta file or a .tflite file"
)
_SNIFF_BYTES = 2**28

_Kind = tuple[str, str]  # what it is, and the remedy


def _error(label: str, kind: _Kind, verb: str = "is") -> TensorbindError:
    what, remedy = kind
    if kind is _RENAMED:
        return InvalidArgumentError(f"{label} {verb} {what}; {remedy}")
    return InvalidArgumentError(f"{label} {verb} {what}, not a SavedModel; {remedy}")


def of_missing(path: Path) -> TensorbindError:
    if Path(f"{path}.index").is_file():
        return _error(short_str(path), _CHECKPOINT, "is the prefix of")
    if path.is_symlink():
        return PathNotFoundError(f"{short_str(path)} is a link to something that does not exist")
    return PathNotFoundError(f"{short_str(path)} does not exist; {_EXPECTED}")


def of_zip(names: Collection[str], label: str) -> TensorbindError | None:
    """The error for another format that is a zip file underneath, if this is one."""
    if any(name.endswith(GRAPH_FILES) for name in names):
        return None
    if any(name.endswith("/data.pkl") for name in names):
        return _error(label, _TORCH)
    return None


def of_file(path: Path, label: str) -> TensorbindError:
    start = head(path)
    refuse_placeholder(start, label)
    if error := _part_of_model(path, label):
        return error
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return DataLossError(f"{label} is a web page, saved in place of the model; {COPY_AGAIN}")
    if (kind := _kind_of(path)) and kind[1] is _ITSELF:  # by its name, and its content disagrees
        return DataLossError(f"{label} looks like {kind[0]}, but is damaged; {COPY_AGAIN}")
    if kind:
        return _error(label, kind)
    if path.name.endswith((".zip", ".tar", ".tgz", ".tar.gz")):
        return DataLossError(f"{label} is named like an archive but is not one; {COPY_AGAIN}")
    return InvalidArgumentError(f"{label} is not a SavedModel or another known format; {_EXPECTED}")


def of_graph_bytes(data: bytes, label: str) -> TensorbindError | None:
    """The error for another kind of model that was renamed to saved_model.pb, if this is one."""
    kind = _by_magic(data[:8]) or (_FROZEN if _is_graph_def(data) else None)
    return _error(label, kind) if kind else None


def of_folder(folder: Path, label: str) -> TensorbindError:
    children = sorted(folder.iterdir())
    names = [child.name for child in children]
    if not names:
        return PathNotFoundError(f"{label} is empty; {_EXPECTED}")
    if error := _part_of_model(folder, label):
        return error
    inside = sorted(
        {
            str(found.parent.relative_to(folder))
            for pattern in ("*/saved_model.pb*", "*/*/saved_model.pb*")
            for found in islice(folder.glob(pattern), 50)
        }
    )
    if inside:
        return PathNotFoundError(
            f"{label} has no saved_model.pb of its own; pass the folder of one of the models "
            f"inside it: {short_reprs(inside)}"
        )
    for child in children[:200]:
        if child.name in GRAPH_FILES and child.is_symlink():
            return of_missing(child)
        if child.is_file() and (kind := _kind_of(child)):
            return _error(f"{label} holds {short_repr(child.name, 60)}, which", kind)
    return PathNotFoundError(
        f"{label} has no saved_model.pb or saved_model.pbtxt, and no numbered version that has; "
        f"it holds {short_reprs(names)}"
    )


def _part_of_model(path: Path, label: str) -> TensorbindError | None:
    owner = path.parent
    if owner.name in ("variables", "assets"):
        owner = owner.parent
    elif path.name not in MODEL_PARTS:
        return None
    if not graph_file(owner):
        return None
    return InvalidArgumentError(f"{label} is only part of a SavedModel; pass {short_str(owner)}")


def _by_magic(start: bytes) -> _Kind | None:
    if start.startswith(b"\x89HDF"):
        return _HDF5
    return _TFLITE if start[4:8] == b"TFL3" else None


def _kind_of(path: Path) -> _Kind | None:
    name = path.name.lower()
    if name.endswith(".weights.h5"):
        return _WEIGHTS
    if name == "checkpoint" or ".data-0" in name:
        return _CHECKPOINT
    suffix = path.suffix.lower()
    if kind := _by_magic(head(path)) or _BY_SUFFIX.get(suffix):
        return kind
    if suffix not in (".json", ".pb", ".pbtxt") or path.stat().st_size > _SNIFF_BYTES:
        return None
    data = path.read_bytes()
    if suffix == ".json":
        return _TFJS if b'"weightsManifest"' in data else None
    if suffix == ".pbtxt":
        return _RENAMED if b"meta_graphs" in data else _FROZEN if b"node" in data else None
    if _is_graph_def(data):
        return _FROZEN
    try:
        graphs = proto.SavedModel.FromString(data).meta_graphs
    except DecodeError:
        return None
    return _RENAMED if any(graph.graph_def.node for graph in graphs) else None


def _is_graph_def(data: bytes) -> bool:
    try:
        nodes = proto.GraphDef.FromString(data).node
    except DecodeError:
        return False
    return bool(nodes and nodes[0].op)
