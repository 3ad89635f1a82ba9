"""`convert`: from a model to a SavedModel, or to a verified ONNX file."""

import contextlib
import dataclasses
import math
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorbind.proto as proto
from tensorbind._base.arguments import flag, number
from tensorbind._base.files import (
    PathLike,
    as_path,
    atomic_folder,
    atomic_write,
    file_errors,
    scratch_folder,
)
from tensorbind._base.messages import printable, short_repr, short_reprs, short_str
from tensorbind.errors import (
    AlreadyExistsError,
    InvalidArgumentError,
    InvalidTypeError,
    UnimplementedError,
)
from tensorbind.formats import CustomObjects, Endpoints, model_source
from tensorbind.formats.saved_model import (
    choose_meta_graph,
    default_key,
    read_saved_model,
)
from tensorbind.loading import load, model_folder, write_folder
from tensorbind.model import SavedModelBundle
from tensorbind.tuning._report_formatting import json_fields
from tensorbind.tuning.optimize._candidates import Harness
from tensorbind.tuning.optimize._child import Failure
from tensorbind.tuning.optimize._choosing import record_original
from tensorbind.tuning.optimize._optimize import TOLERANCE, check_apart, job_for, kept_signatures
from tensorbind.tuning.optimize._value_files import write_values

_NOT_WRITTEN = (".h5", ".hdf5", ".keras", ".tflite", ".pb", ".pbtxt", ".meta", ".zip", ".gz")


@dataclasses.dataclass(frozen=True)
class ConvertReport:
    """What `convert` returns.

    signature: its key, or None for a folder that has no default one.
    inputs, outputs: their names in what was written, in its order.
    largest_difference: of an ONNX file's outputs from the original's, as a share of an output's
        largest magnitude. It is None for a folder, which holds the graph that `load` runs.
    notes: what was repaired, left out or not checked.
    """

    output: Path
    signature: str | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    largest_difference: float | None
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The same in JSON's types."""
        return json_fields(self)

    def __str__(self) -> str:
        lines = [f"Wrote {self.output}."]
        if self.signature is not None:
            lines.append(f"Signature: {self.signature}")
            lines += [f"Inputs: {', '.join(self.inputs)}", f"Outputs: {', '.join(self.outputs)}"]
        if self.largest_difference is not None:
            lines.append(f"Largest difference from the original: {self.largest_difference:.2g}")
        return "\n".join(map(printable, [*lines, *self.notes]))


def convert(
    path: PathLike,
    output: PathLike,
    *,
    signature: str | None = None,
    inputs: Any = None,
    tags: str | Iterable[str] | None = None,
    op_libraries: PathLike | Iterable[PathLike] = (),
    tolerance: float = TOLERANCE,
    overwrite: bool = False,
    weights: PathLike | None = None,
    input_tensors: Endpoints | None = None,
    output_tensors: Endpoints | None = None,
    custom_objects: CustomObjects | None = None,
) -> ConvertReport:
    """Write a model as a SavedModel's folder, or one of its signatures as a verified ONNX file.

    output: a folder, or a file whose name ends in ".onnx".
    signature: its key. By default "serving_default", or else the only one. A folder keeps all.
    inputs: samples, as the signature is called. A folder is called on them before it is kept, and
        an ONNX file is verified on them, or else on made-up ones.
    tags, op_libraries, weights, custom_objects: as for `load`.
    tolerance: how far an ONNX file's output may differ, as a share of its largest magnitude.
    overwrite: replace a model that is at `output` already.
    input_tensors, output_tensors: `load`'s `inputs` and `outputs`.
    """
    tolerance = number("tolerance", tolerance, 0, 1, "[)")
    target, overwrite = as_path(output), flag("overwrite", overwrite)
    is_onnx = _checked_is_onnx(target, overwrite)
    source = model_source(path, weights, input_tensors, output_tensors, custom_objects).local()
    with model_folder(source) as located, file_errors("write", target):
        if not is_onnx:
            check_apart(target, [located.path, source.path])
            with atomic_folder(target, overwrite) as folder:
                notes = tuple(f"Repair: {each}" for each in write_folder(located.path, folder))
                with load(folder, tags, op_libraries=op_libraries) as model:
                    return _folder_report(model, signature, inputs, target, notes)
        meta_graph = choose_meta_graph(read_saved_model(located.path), tags)
        key = converted_signature(meta_graph, signature)
        job = job_for(located.path, meta_graph, [key], op_libraries, tolerance)
        return _write_onnx(job, key, inputs, target)


def _folder_report(
    model: SavedModelBundle, key: str | None, inputs: Any, target: Path, notes: tuple[str, ...]
) -> ConvertReport:
    if key is None and inputs is None and default_key(model.signatures) is None:
        return ConvertReport(target, None, (), (), None, notes)
    chosen = model.signature(key)
    if inputs is not None:
        chosen(inputs)
    return ConvertReport(target, chosen.key, (*chosen.inputs,), (*chosen.outputs,), None, notes)


def _write_onnx(job: dict[str, Any], key: str, inputs: Any, target: Path) -> ConvertReport:
    with scratch_folder(target) as scratch:
        write_values(scratch / "given.npz", inputs)
        written = scratch / "written" / target.name
        written.parent.mkdir()
        with contextlib.closing(Harness(scratch, job, math.inf, str)) as harness:
            found = _verified_file(harness, key, written)
        for file in sorted(written.parent.iterdir(), reverse=True):  # any file of weights first
            with atomic_write(target.with_name(file.name)) as temporary:
                shutil.move(file, temporary)
    names = (tuple(found["inputs"]), tuple(found["outputs"]))
    return ConvertReport(target, key, *names, found["largest_difference"], tuple(found["notes"]))


def converted_signature(meta_graph: proto.MetaGraphDef, key: str | None) -> str:
    if not isinstance(key, str | None):
        raise InvalidTypeError(f"expected one key as signature, but got {type(key).__name__}")
    keys = kept_signatures(meta_graph, key)
    if (chosen := default_key(keys)) is None:
        raise InvalidArgumentError(
            f"expected one signature to convert; choose among {short_reprs(keys)}"
            if keys
            else "the model has no signatures, and saved functions are not converted"
        )
    return chosen


def _checked_is_onnx(target: Path, overwrite: bool) -> bool:
    suffix = target.suffix.lower()
    if suffix in _NOT_WRITTEN or (suffix == ".onnx" and os.path.isdir(target)):
        raise InvalidArgumentError(
            "expected a folder, or a file whose name ends in .onnx, as the output, but got "
            f"{short_str(target)}; no other format can be written"
        )
    if suffix == ".onnx" and os.path.exists(target) and not overwrite:
        raise AlreadyExistsError(f"{short_str(target)} exists; pass overwrite=True to replace it")
    return suffix == ".onnx"


def _verified_file(harness: Harness, key: str, file: Path) -> dict[str, Any]:
    recorded = record_original(harness)
    try:
        if recorded.reason is not None:
            harness.ask("check_convertible")  # other samples would not help with ops in the way
            raise Failure(f"it cannot be verified, as {recorded.reason}")
        found = harness.ask("write_onnx", file=str(file))
    except Failure as failure:
        error = UnimplementedError(
            f"cannot convert {short_repr(key)} to ONNX: {failure}. `tensorbind optimize` takes any "
            "model, and lowers what it can"
        )
        error.native_message = str(failure)  # in which `file_errors` recognizes a full disk
        raise error from None
    return dict(found, notes=[*recorded.notes, *found["notes"]])
