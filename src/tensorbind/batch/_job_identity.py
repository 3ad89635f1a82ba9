"""Digests of whatever decides a job's output, so that a run is resumed only by its like."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorbind.batch._predictor import Predictor
from tensorbind.batch._reading import Partition, ReadOptions
from tensorbind.batch._reading._pieces import fingerprint
from tensorbind.batch._writing import Writer
from tensorbind.core._files import GRAPH_FILES


def identity(
    predictor: Predictor, pieces: Sequence[Partition], options: ReadOptions, writer: Writer
) -> dict[str, str]:
    """The keys are the words for what changed, in a refusal."""
    # Threads have no say, so that a run can be resumed on another machine.
    loading = predictor._load_options._replace(threads=None)
    choices = [predictor._key, predictor._select, predictor._wishes, predictor._batch_size]
    return {
        "model": fingerprint(map(str, _model_files(predictor))),
        "inputs": _digest([piece.fingerprint for piece in pieces]),
        "options": _digest([loading, choices, options, writer]),
    }


def _model_files(predictor: Predictor) -> list[Path]:
    given = predictor._path
    if given.is_file() and given.name not in GRAPH_FILES:
        return [given]  # an archive, which is unpacked to another place each time
    folder = predictor._signature._model.folder.path
    patterns = (*GRAPH_FILES, "variables/*", "assets/**/*")
    return sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())


def _digest(value: object) -> str:
    def plain(item: Any) -> object:
        if dataclasses.is_dataclass(item):
            return [getattr(item, field.name) for field in dataclasses.fields(item)]
        return item.tolist() if hasattr(item, "tolist") else repr(item)

    return hashlib.sha256(json.dumps(value, default=plain).encode()).hexdigest()
