"""Opening a session for a model, restoring its variables and initialising its tables."""

import dataclasses
from collections.abc import Iterable, Mapping

import tensorbind.proto as proto
from tensorbind._base import dtypes, phases
from tensorbind._base.files import PathLike, restorable
from tensorbind._base.messages import warn
from tensorbind._native import runtime
from tensorbind.core import load_libraries
from tensorbind.core.runtime import list_devices
from tensorbind.core.session import Session
from tensorbind.engines.tensorflow import _onednn
from tensorbind.engines.tensorflow._engine import TensorFlowEngine
from tensorbind.engines.tensorflow._model_graph import ModelGraph
from tensorbind.engines.tensorflow._op_support import check_attributes, gpu_only_ops, unusable_ops
from tensorbind.errors import NotFoundError
from tensorbind.formats.graphdef import node_name
from tensorbind.formats.repairs import unfed_placeholders
from tensorbind.formats.saved_model import (
    Settings,
    SignatureSpec,
    StoredModel,
    TensorInfo,
    asset_files,
    checkpoint_prefix,
    configure,
    foreign_variables,
    has_gpu_device,
    plan_restore,
    runnable_init_ops,
    signature_specs,
    tensors_of,
)
from tensorbind.formats.saved_model.object_graph import traces


def start(
    stored: StoredModel,
    settings: Settings,
    config: proto.ConfigProto,
    options: proto.RunOptions,
    threads: int | None,
    op_libraries: PathLike | Iterable[PathLike],
) -> tuple[TensorFlowEngine, dict[str, SignatureSpec]]:
    """The engine, ready for calls, and the signatures as the runtime sees them."""
    config.allow_soft_placement = True  # the model may be pinned to a device that is not here
    threads = configure(config, settings, threads)
    uses_onednn = _onednn.is_wanted(settings.onednn)
    runtime.api()
    phases.finished("open the runtime")
    load_libraries(op_libraries)
    stored = runnable(stored, config)
    for sentence in unfed_placeholders(stored.meta_graph, stored.index):
        warn(sentence, stacklevel=4)
    engine = _new_engine(stored, config, threads)
    try:
        specs = signature_specs(stored.meta_graph, stored.index)
        tensors = _signature_tensors(engine, specs)
        if uses_onednn and all(kind == "CPU" for _, kind, _ in engine.session._native.devices()):
            tensors += _copy_for_onednn(engine, specs)
        _restore_and_initialize(engine, tensors, options)
        return engine, {key: _as_built(engine, spec) for key, spec in specs.items()}
    except BaseException:
        engine.close()
        raise


def runnable(stored: StoredModel, config: proto.ConfigProto | None = None) -> StoredModel:
    """The model with the repairs that it needs, on the devices that this configuration gives."""
    return stored.repaired(
        lambda: has_gpu_device() and any(each.type == "GPU" for each in list_devices(config))
    )


def _new_engine(
    stored: StoredModel, config: proto.ConfigProto, threads: int | None
) -> TensorFlowEngine:
    folder, meta_graph = stored.folder, stored.meta_graph
    check_attributes(meta_graph)
    unusable = unusable_ops(stored.index)
    phases.finished("op libraries")
    assets = {
        node_name(each.tensor_info.name): folder.path / "assets" / each.filename
        for each in asset_files(meta_graph)
    }
    graph = ModelGraph(stored.index, assets)
    session = Session(graph.graph, config, threads=threads)
    session._native.handle.what = graph.graph._native.handle.what = "model"
    # One node that fits no device would stop the session from running anything.
    ops = {node.op for node in graph.nodes.values()} - unusable.keys()
    unusable |= gpu_only_ops(ops, {kind for _, kind, _ in session._native.devices()})
    dropped = graph.exclude(unusable) if unusable else {}
    return TensorFlowEngine(stored, graph, session, unusable, dropped)


def _signature_tensors(engine: TensorFlowEngine, specs: Mapping[str, SignatureSpec]) -> list[str]:
    """The signatures' tensors. Raises if missing ops leave nothing that can be called."""
    tensors = [tensors_of([*s.inputs.values(), *s.outputs.values()]) for s in specs.values()]
    missing = [engine.missing_ops(names) for names in tensors]
    if not specs and engine.unusable_ops:
        used = [engine.graph.index.of_function(name) for name in traces(engine.meta_graph)]
        missing = [ops & engine.unusable_ops.keys() for ops in used or [set(engine.unusable_ops)]]
    if all(missing):
        engine.check_ops(op for ops in missing for op in ops)
    return [name for names in tensors for name in names]


def _copy_for_onednn(engine: TensorFlowEngine, specs: Mapping[str, SignatureSpec]) -> list[str]:
    """Give the model its second form of the signatures, and return that one's outputs."""
    feeds = [name for spec in specs.values() for name in tensors_of(spec.inputs.values())]
    fetches = [name for spec in specs.values() for name in tensors_of(spec.outputs.values())]
    engine.graph.require(fetches)  # the runtime knows the shapes of what it has imported
    engine.onednn = _onednn.Onednn(engine.graph, fetches, feeds)
    return list(map(engine.onednn.tensor, fetches))


def _restore_and_initialize(
    engine: TensorFlowEngine, tensors: list[str], options: proto.RunOptions
) -> None:
    """Import all that is needed in one go, since the session starts over after each import."""
    graph, prefix = engine.graph, checkpoint_prefix(engine.stored.folder.path)
    engine.check_ops(engine.missing_ops([engine.meta_graph.saver_def.restore_op_name]))
    restore = plan_restore(engine.meta_graph, graph.nodes, prefix, graph.new_prefix())
    targets = runnable_init_ops(engine.meta_graph, graph.index.nodes, graph.nodes)
    if restore is not None:
        graph.add(restore.nodes)
        engine.restored = restore.assignments
        tensors = [*tensors, restore.target, restore.feed]
    graph.require([*tensors, *targets])
    phases.finished("import")
    if restore is not None:
        runner = engine.runner({restore.feed: "the checkpoint"}, [], [restore.target], options)
        try:
            with restorable(prefix) as source:
                runner(source)
        except NotFoundError as error:  # a table's keys are not checked beforehand
            if "not found in checkpoint" not in str(error):
                raise
            raise foreign_variables(f"{error!s:.300}") from None
    phases.finished("restore")
    if targets:
        engine.runner({}, [], targets, options)()
    phases.finished("initialise")


def _as_built(engine: TensorFlowEngine, spec: SignatureSpec) -> SignatureSpec:
    """The spec with the dtypes the runtime gives its tensors, where the file misstates them."""
    graph = engine.graph.graph

    def checked(info: TensorInfo) -> TensorInfo:
        node = graph._native.find(node_name(info.tensors[0])) if info.kind == "dense" else None
        if node is None or not graph._native.output_count(node):
            return info
        output = graph._output(info.tensors[0])
        dtype = dtypes.name(graph._native.dtype(output))
        if dtype in (info.dtype, "resource"):
            return info
        return dataclasses.replace(info, dtype=dtype, shape=graph._native.shape(output))

    inputs, outputs = ({k: checked(v) for k, v in s.items()} for s in (spec.inputs, spec.outputs))
    return SignatureSpec(inputs, outputs, spec.method)
