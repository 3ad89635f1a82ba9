"""Keeping a lowered model's engine files when it is saved again, if they still hold."""

import shutil
from pathlib import Path

from tensorbind.errors import TensorbindError
from tensorbind.formats.checkpoint import OBJECT_GRAPH_KEY, read_index
from tensorbind.formats.saved_model import (
    ENGINE_FOLDER,
    StoredModel,
    checked_manifest,
    checkpoint_prefix,
    read_saved_model,
    tied_to,
    write_manifest,
)


def update_engine_files(model: StoredModel, folder: Path, tags: set[str] | None) -> None:
    """`folder` is the saved model, with a copy of the engine files from the loaded one's folder."""
    source = model.folder.path
    try:
        manifest = checked_manifest(source, None, any_tags=True)
        if manifest is not None and _is_same(model, folder):
            is_retagged = tags is not None and set(manifest.tags) == set(model.tags)
            new_tags = tags if tags and is_retagged else manifest.tags
            write_manifest(folder, tied_to(folder, manifest, new_tags))
            return
    except TensorbindError:
        pass
    shutil.rmtree(folder / ENGINE_FOLDER, ignore_errors=True)


def _is_same(model: StoredModel, folder: Path) -> bool:
    """Whether the graph and the values that were saved are those now in the model's folder."""
    source = model.folder.path
    graphs = (read_saved_model(source), model.saved_model)
    first, second = (each.SerializeToString(deterministic=True) for each in graphs)
    return first == second and _values(source) == _values(folder)


def _values(folder: Path) -> dict[str, object]:
    prefix = checkpoint_prefix(folder)
    entries = read_index(prefix) if Path(f"{prefix}.index").exists() else {}
    return {
        # A partitioned variable has no checksum here, so it counts as changed.
        key: object() if each.slices else (each.dtype, each.size, each.crc32c)
        for key, each in entries.items()
        if key != OBJECT_GRAPH_KEY
    }
