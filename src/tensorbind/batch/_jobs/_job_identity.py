"""Digests of whatever decides a job's output, so that a run is resumed only by its like."""

import hashlib
import inspect
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorbind._base.files import GRAPH_FILES
from tensorbind.batch._jobs._writing import Writer
from tensorbind.batch._predictor import Predictor
from tensorbind.batch._reading import Partition, ReadOptions, fingerprint
from tensorbind.formats import source_files
from tensorbind.formats.saved_model import ENGINE_FOLDER, locate
from tensorbind.model import engine_of

# The first release digested these by position. Any other option is digested by name, and only if
# it differs from its default, so that adding one leaves the work of earlier runs usable.
_BY_POSITION = {
    "_LoadOptions": "tags threads op_libraries",
    "ColumnOptions": "keep map set image_size image_scale",
    "ReadOptions": "format encoding delimiter decimal skip_rows header raw_examples wanted",
    "Writer": "kind gzipped escapes dense is_declared",
}


def identity(
    predictor: Predictor, pieces: Sequence[Partition], options: ReadOptions, writer: Writer
) -> dict[str, str]:
    """The keys are the words for what changed, in a refusal."""
    # Threads have no say, so that a run can be resumed on another machine.
    loading = _settings(predictor._load_options._replace(threads=None))
    columns = _settings(predictor._column_options)
    choices: list[object] = [predictor._key, predictor._select, columns, predictor._batch_size]
    prepare = predictor._prepare and predictor._prepare.description()
    later = {"labels": predictor._labels, "top": predictor._top, "prepare": prepare}
    if given := {name: value for name, value in later.items() if value is not None}:
        choices.append(given)
    # Engines round differently, and decode images differently. TensorFlow alone adds nothing to
    # the digest, so that the work of the first release stays usable.
    engines = predictor._signature.engines
    others = () if engines == ("tensorflow",) else engines
    source = predictor._source
    cut = [source.inputs, source.outputs] if source.is_cut else []
    return {
        "model": fingerprint(map(str, _model_files(predictor, bool(others))), *others, *cut),
        "inputs": _digest([piece.fingerprint for piece in pieces]),
        "options": _digest([loading, choices, _settings(options), _settings(writer)]),
    }


def _model_files(predictor: Predictor, is_lowered: bool) -> list[Path]:
    source = predictor._local_source
    if files := source_files(source):
        return files  # the folder that they become is in another place each time
    loaded = engine_of(predictor._signature).stored.folder
    folder = locate(source.path).path if source.is_cut else loaded.path
    patterns = [*GRAPH_FILES, "variables/*", "assets/**/*"]
    if is_lowered:
        patterns.append(f"{ENGINE_FOLDER}/**/*")
    return sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())


def _settings(group: Any) -> list[object]:
    first = _BY_POSITION[type(group).__name__].split()
    later = {
        name: getattr(group, name)
        for name, parameter in sorted(inspect.signature(type(group)).parameters.items())
        if name not in first and getattr(group, name) != parameter.default
    }
    return [getattr(group, name) for name in first] + ([later] if later else [])


def _digest(value: object) -> str:
    def plain(item: Any) -> object:
        return item.tolist() if hasattr(item, "tolist") else repr(item)

    return hashlib.sha256(json.dumps(value, default=plain).encode()).hexdigest()
