"""Writing the files with which another engine runs a SavedModel."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx

from tensorbind._base.dtypes import Array
from tensorbind._base.files import file_errors, scratch_folder
from tensorbind.engines.lowered import Tuning, backend_class, gist
from tensorbind.errors import TensorbindError, UnimplementedError
from tensorbind.formats.saved_model import (
    ENGINE_FOLDER,
    Manifest,
    Part,
    checksum,
    cores,
    has_gpu_device,
    parse_manifest,
    processor_kind,
    tied_to,
    write_manifest,
)
from tensorbind.lowering.onnx import OnnxModel

WEIGHTS = "weights.bin"
_ALIGNMENT = 64  # engines map the file, and compute from it in place


def write_engine_files(
    folder: Path, manifest: Manifest, models: Mapping[str, OnnxModel], tags: Iterable[str]
) -> None:
    """Give a finished SavedModel these files, in place of any that it has.

    Raises UnimplementedError if the engine refuses one of the models.
    """
    with file_errors("write", folder), scratch_folder(folder / ENGINE_FOLDER) as scratch:
        written = scratch / ENGINE_FOLDER
        written.mkdir(parents=True)
        _write_portable(written, models)
        parts = {name: _part(written / name, models[name], manifest) for name in models}
        complete = tied_to(folder, manifest, tags)._replace(
            engine_version=backend_class(manifest.engine).version(),
            processor=processor_kind(),
            cores=max(cores(), manifest.threads or 1),
            gpu=has_gpu_device(),
            parts=parts,
            files={path.name: checksum(path) for path in sorted(written.iterdir())},
        )
        write_manifest(scratch, complete)
        parse_manifest(scratch)
        shutil.rmtree(folder / ENGINE_FOLDER, ignore_errors=True)
        written.rename(folder / ENGINE_FOLDER)


def _write_portable(folder: Path, models: Mapping[str, OnnxModel]) -> None:
    offsets: dict[bytes, int] = {}
    with (folder / WEIGHTS).open("wb") as file:
        for name, model in models.items():
            stored = onnx.ModelProto()
            stored.CopyFrom(model.outline)
            for key, value in model.weights.items():
                tensor = stored.graph.initializer.add(name=key, dims=value.shape)
                tensor.data_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
                tensor.data_location = onnx.TensorProto.EXTERNAL
                offset = _store(value, file, offsets)
                place = {"location": WEIGHTS, "offset": offset, "length": value.nbytes}
                for field, text in place.items():
                    tensor.external_data.add(key=field, value=str(text))
            (folder / name).write_bytes(stored.SerializeToString())


def _store(value: Array, file: BinaryIO, offsets: dict[bytes, int]) -> int:
    """Where the array's bytes are, once the file has them."""
    data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    digest = hashlib.sha256(data).digest()
    if digest not in offsets:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        offsets[digest] = file.tell()
        file.write(data)
    return offsets[digest]


def _part(portable: Path, model: OnnxModel, manifest: Manifest) -> Part:
    backend = backend_class(manifest.engine)
    if manifest.engine == "openvino" and model.openvino_flaws:
        op, flaw = min(model.openvino_flaws.items())
        raise UnimplementedError(f"{backend.title} is not safe for {op}: {flaw}")
    try:
        compiled = backend.compile(portable, Tuning(manifest.precision, manifest.threads))
    except (TensorbindError, OSError):
        raise
    except Exception as error:
        raise UnimplementedError(f"{backend.title} refuses the model: {gist(error)}") from None
    inputs = [each.name for each in model.outline.graph.input]
    return Part(inputs, [portable.name, WEIGHTS], compiled)
