"""Finding a model's files, telling their format, and giving them a SavedModel's form."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from tensorbind._base.files import GRAPH_FILES, PathLike, file_errors
from tensorbind._base.messages import short_str
from tensorbind.errors import InvalidArgumentError, TensorbindError
from tensorbind.formats._source import ModelSource, model_source
from tensorbind.formats.saved_model import ModelFolder, graph_file, is_archive, locate, unpack

Format = Literal["saved_model", "keras", "graph", "tflite"]

_MODEL_SUFFIXES = (".h5", ".hdf5", ".keras", ".tflite")


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[ModelSource]:
    """The source at the model's own files: fetched, unpacked, and found in their folder.

    Errors in the block name the URL or the archive. What was unpacked is deleted if the block
    fails, and otherwise with the folder that the source has `adopted`, or with the source itself.
    """
    source = model_source(path).local()
    try:
        with file_errors("read", source.path):
            is_packed = not source.unpacked and is_archive(source.path)
            if is_packed and _other_format(source) == "saved_model":
                folder, inner = unpack(source.path)
                source = dataclasses.replace(source, location=str(inner), unpacked=folder)
        source = _at_only_file(source)
        yield source
    except BaseException as error:
        if source.unpacked:
            source.unpacked.close()
        if isinstance(error, TensorbindError) and (source.copies or source.unpacked):
            error.args = (source.as_given(str(error)),)
        raise


def _at_only_file(source: ModelSource) -> ModelSource:
    """A folder whose only model is a Keras or TensorFlow Lite file stands for that file."""
    folder = source.path
    with file_errors("read", folder):
        if not folder.is_dir() or graph_file(folder) or any(folder.glob("*/saved_model.pb*")):
            return source
        files = list(filter(_is_model_file, folder.iterdir()))
        is_alone = len(files) == 1 and _other_format(source) == "saved_model"
    return dataclasses.replace(source, location=str(files[0])) if is_alone else source


def _is_model_file(path: Path) -> bool:
    name = path.name.lower()
    is_other = name.startswith(".") or name.endswith(".weights.h5")
    return name.endswith(_MODEL_SUFFIXES) and not is_other and path.is_file()


def format_of(source: ModelSource) -> Format:
    """By content. What is of no known format counts as a SavedModel, whose reader refuses it."""
    with file_errors("read", source.path):
        found = "saved_model" if graph_file(source.path) else _other_format(source)
    label = short_str(source.location)
    if source.path.exists():  # or else its reader has more to say
        if source.weights and found not in ("keras", "graph"):
            raise InvalidArgumentError(
                f"weights go with a Keras model or a TF1 graph, and {label} is neither; "
                "leave them out"
            )
        if source.custom_objects and found != "keras":
            raise InvalidArgumentError(
                f"custom_objects are for Keras files, and {label} is not one; leave them out"
            )
    return found


def _other_format(source: ModelSource) -> Format:
    import tensorbind.formats.keras as keras
    import tensorbind.formats.tf1 as tf1
    import tensorbind.formats.tflite as tflite

    if keras.is_keras(source.path):
        return "keras"
    if tflite.is_tflite(source.path):
        return "tflite"
    return "graph" if tf1.is_graph(source.path) else "saved_model"


def stored_folder(source: ModelSource, found: Format, *, is_to_run: bool = True) -> ModelFolder:
    """The SavedModel of a source that has a TensorFlow graph of its own. Close it after use.

    A graph that is only to be looked at need have neither outputs nor weights.
    """
    if found == "tflite":
        from tensorbind.formats.tflite import no_graph

        raise no_graph(source.label)
    if found == "graph":
        from tensorbind.formats.tf1 import graph_folder

        return source.adopted(graph_folder(source, strict=is_to_run))
    if source.is_cut:
        from tensorbind.formats.cutting import cut_folder

        return source.adopted(cut_folder(source))
    return source.adopted(locate(source.path))


def source_files(source: ModelSource) -> list[Path]:
    """The files that make up a local model, unless it is a SavedModel's folder."""
    source = _at_only_file(source)
    path, found = source.path, format_of(source)
    if found == "graph":
        from tensorbind.formats.tf1 import graph_files

        return graph_files(source)
    if found == "saved_model":
        return [path] if path.is_file() and path.name not in GRAPH_FILES else []
    files = [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("*")))
    return [*files, Path(source.weights)] if source.weights else files
