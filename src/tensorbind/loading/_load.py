"""`load`: reading a model, and starting the engine that runs it."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

import tensorbind.proto as proto
from tensorbind._base import discovery, phases
from tensorbind._base.arguments import MAX_THREADS, choice, flag, one_or_many, optional_integer
from tensorbind._base.files import PathLike, file_errors
from tensorbind._base.messages import warn
from tensorbind._base.proto_arguments import ConfigLike, RunOptionsLike, as_message, with_timeout
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats import CustomObjects, Endpoints, model_source, opened
from tensorbind.formats.saved_model import (
    ENGINE_FOLDER,
    OPT_OUT,
    Settings,
    SignatureSpec,
    stored_settings,
)
from tensorbind.formats.tflite import is_tflite
from tensorbind.loading._opening import opening
from tensorbind.model import SavedModelBundle

if TYPE_CHECKING:
    from tensorbind.engines.tensorflow import TensorFlowEngine


def load(
    path: PathLike,
    tags: str | Iterable[str] | None = None,
    *,
    config: ConfigLike | None = None,
    run_options: RunOptionsLike | None = None,
    threads: int | None = None,
    op_libraries: PathLike | Iterable[PathLike] = (),
    tuned: bool = True,
    deny_ops: str | Iterable[str] | None = None,
    engine: str | None = None,
    weights: PathLike | None = None,
    inputs: Endpoints | None = None,
    outputs: Endpoints | None = None,
    custom_objects: CustomObjects | None = None,
) -> SavedModelBundle:
    """Load a model of any format, restore its variables and initialise its tables.

    path: a SavedModel (its folder, its saved_model.pb or a parent of numbered versions), a Keras
        file, a frozen graph, a TF1 checkpoint or a .tflite file. It may also be a folder or an
        archive that holds one of those, or a URL.
    tags: which MetaGraph. By default the only one, or else the one tagged "serve".
    config: a ConfigProto, as a message or serialized.
    run_options: RunOptions for restoring and initialising. For calls see `Signature.with_options`.
    threads: how many threads one op may use. By default, one for each core.
    op_libraries: libraries of custom ops to load first. Installed packages are found without it.
    tuned: whether to use the engine and the run settings that `optimize` stored. `config` and
        `threads` win.
    deny_ops: refuse the model, before anything is loaded or run, if `scan` finds one of these:
        op names, or "default" for all that use files or the network, print or call Python.
    engine: "tensorflow", or for a lowered model "onnxruntime" or "openvino". By default the one
        that `optimize` chose, unless `config`, `run_options` or `tuned=False` ask for TensorFlow.
    weights: the weights file that goes with a Keras model's JSON file.
    inputs, outputs: tensors or layers, in a list or by key, between which to make the signature
        "serving_default". By default they are the model's own.
    custom_objects: functions that stand for a Keras file's custom layers and activations, by name.
    """
    source = model_source(path, weights, inputs, outputs, custom_objects)
    tuned = flag("tuned", tuned)
    threads = optional_integer("threads", threads, 1, MAX_THREADS)
    not_for_tflite: dict[str, object] = {
        "config": config,
        "run_options": run_options,
        "deny_ops": deny_ops,
        "engine": engine,
    }
    engine = _chosen_engine(engine, tuned, config is not None or run_options is not None)
    session_config = as_message(b"" if config is None else config, proto.ConfigProto, "config")
    options = with_timeout(run_options, None)
    if options.trace_level or options.output_partition_graphs:
        warn(
            "tracing in load's run_options cannot take effect on calls, since they cover only "
            "restoring and initialising; use signature.with_options(run_options=...)",
            stacklevel=2,
        )
    libraries = one_or_many(op_libraries)
    with opened(source) as source, file_errors("read", source.path):
        if is_tflite(source.path):
            from tensorbind.loading._tflite import load_tflite

            not_for_tflite["op_libraries"] = libraries or None
            return load_tflite(source, tags, threads, not_for_tflite)
    with opening(source, tags, deny_ops) as stored:
        folder = stored.folder.path

        def start(may_spin: bool) -> tuple["TensorFlowEngine", dict[str, SignatureSpec]]:
            own_tags = stored.meta_graph.meta_info_def.tags
            if discovery.packed_engine():
                discovery.find_libraries()  # its refusal says more than that cffi is missing
            from tensorbind.engines.tensorflow import start

            settings = stored_settings(folder, own_tags) if tuned else Settings()
            phases.finished("locate and read")
            if not may_spin:
                session_config.experimental.disable_thread_spinning = True
            return start(stored, settings, session_config, options, threads, libraries)

        if engine != "tensorflow" and (engine or os.path.lexists(folder / ENGINE_FOLDER)):
            from tensorbind.loading._lowered import LoadOptions, load_lowered

            load_options = LoadOptions(engine, threads, deny_ops is None, bool(libraries))
            if model := load_lowered(stored, load_options, lambda may_spin: start(may_spin)[0]):
                return model
        return SavedModelBundle(*start(may_spin=True))


def _chosen_engine(engine: str | None, tuned: bool, has_options: bool) -> str | None:
    """None leaves the choice to what `optimize` stored."""
    if engine is None:
        is_untuned = not tuned or os.environ.get(OPT_OUT) == "0"
        return "tensorflow" if has_options or is_untuned else None
    engine = choice("engine", engine, "tensorflow", "onnxruntime", "openvino")
    if has_options and engine != "tensorflow":
        raise InvalidArgumentError(
            f"config and run_options are TensorFlow's, and {engine} cannot honour them; "
            "leave out either them or engine"
        )
    return engine
