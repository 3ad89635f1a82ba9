"""Telling these files by their content."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from tensorbind.formats._text import as_text

Container = Literal["hdf5", "archive", "folder", "json", "shards", "yaml", "transformers"]

CONFIG, METADATA = "config.json", "metadata.json"
WEIGHTS, SHARDS, PICKLED = "model.weights.h5", "model.weights.json", "model.weights.npz"
TRANSFORMERS_WEIGHTS = "tf_model.h5"
_HDF5 = b"\x89HDF\r\n\x1a\n"
_START = 1 << 16
# Keras 0.x wrote no "class_name", so it is told by options that only it and Keras 1 have.
_OLD_OPTIONS = r'"(W_constraint|cache_enabled|inner_init|input_config)\\?"'


def is_keras(path: Path) -> bool:
    """Whether it is a Keras model, or a part of one about which its reader has more to say."""
    return container_of(path) is not None


def container_of(path: Path) -> Container | None:
    if path.is_dir():
        return _folder_container(path)
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(_START)
    if start.startswith(b"PK\x03\x04"):
        return "archive" if _is_archive(path, start) else None
    return "hdf5" if _is_hdf5(path, start) else _text_container(as_text(start, "ignore").lstrip())


def archive_root(names: Collection[str]) -> str | None:
    """Where a model's files are among a zip's: at its top, or in a folder that was zipped whole."""
    for name in names:
        root = name.removesuffix(CONFIG)
        if root != name and any(root + each in names for each in (WEIGHTS, SHARDS, PICKLED)):
            return root
    return "" if CONFIG in names and METADATA in names else None


def _folder_container(path: Path) -> Container | None:
    """A folder of numbered SavedModels stays one, whatever lies beside them."""
    has_weights = any((path / name).is_file() for name in (WEIGHTS, SHARDS, PICKLED))
    if not has_weights and not (path / TRANSFORMERS_WEIGHTS).is_file():
        return None
    if any(each.parent.name.isdigit() for each in path.glob("*/saved_model.pb*")):
        return None
    return "folder" if has_weights else "transformers"


def _is_hdf5(path: Path, start: bytes) -> bool:
    """The signature may follow a user block, whose size is a power of two."""
    if start.startswith(_HDF5[:4]):
        return True
    if start[257:262] == b"ustar":  # a tar file's first member is also at 512
        return False
    with path.open("rb") as file:
        for power in range(9, path.stat().st_size.bit_length()):
            file.seek(1 << power)
            if file.read(len(_HDF5)) == _HDF5:
                return True
    return False


def _is_archive(path: Path, start: bytes) -> bool:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return start.startswith((METADATA.encode(), CONFIG.encode()), 30)  # its first member's name
    has_graph = any(name.endswith(("saved_model.pb", "saved_model.pbtxt")) for name in names)
    return not has_graph and archive_root(names) is not None


def _text_container(text: str) -> Container | None:
    if not text.startswith(("{", '"{')):
        keys = re.findall(r"^(?:- )?(backend|class_name|config|keras_version):", text, re.MULTILINE)
        return "yaml" if {"class_name", "config"} <= set(keys) else None
    if re.search(r'"(modelTopology|weightsManifest)"', text):
        return None
    if '"weight_map"' in text and '.weights.h5"' in text:
        return "shards"
    if '"transformers_version"' in text or ('"architectures"' in text and '"model_type"' in text):
        return "transformers"
    is_config = re.search(r'"class_name\\?"', text) and re.search(r'"config\\?"', text)
    return "json" if is_config or re.search(_OLD_OPTIONS, text) else None
