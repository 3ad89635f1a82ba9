"""Any model as a SavedModel's folder, which is the form that every command works on."""

from pathlib import Path

from tensorbind._base.files import GRAPH_FILES, PathLike
from tensorbind.formats import format_of, opened, stored_folder
from tensorbind.formats.saved_model import ENGINE_FOLDER, MODEL_PARTS, ModelFolder, read_saved_model


def model_folder(path: PathLike) -> ModelFolder:
    """Close it after use: for another format it is a temporary one."""
    with opened(path) as source:
        if (found := format_of(source)) != "keras":
            return stored_folder(source, found)
        from tensorbind.loading.keras import keras_folder

        return source.adopted(keras_folder(source))


def write_folder(model: Path, target: Path) -> list[str]:
    """Copy a SavedModel's own files with its repairs made, and return what those were."""
    from tensorbind._base.folders import copy_contents
    from tensorbind.formats.repairs import needed_repairs, repaired

    saved_model = read_saved_model(model)
    repairs: list[str] = []
    for each in saved_model.meta_graphs:
        if needed := needed_repairs(each):
            repairs += needed
            each.CopyFrom(repaired(each))
    left_out = [model / name for name in GRAPH_FILES if name != "saved_model.pb"]
    if repairs:  # these describe the graph as it was
        left_out += [model / ENGINE_FOLDER, model / "fingerprint.pb"]

    def is_wanted(entry: Path) -> bool:
        return entry not in left_out and (entry.parent != model or entry.name in MODEL_PARTS)

    copy_contents(model, target, is_wanted)
    if repairs or not (model / "saved_model.pb").is_file():
        (target / "saved_model.pb").write_bytes(saved_model.SerializeToString(deterministic=True))
    return list(dict.fromkeys(repairs))
