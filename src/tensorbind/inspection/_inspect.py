"""Describing a model from its files, without the runtime."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from google.protobuf.message import DecodeError

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.files import PathLike
from tensorbind._base.messages import short_reprs, unknown_name
from tensorbind.errors import DataLossError, InvalidTypeError, TensorbindError
from tensorbind.formats import (
    Endpoints,
    Format,
    ModelSource,
    format_of,
    model_source,
    opened,
    shape_from,
    stored_folder,
)
from tensorbind.formats.checkpoint import read_index
from tensorbind.formats.graphdef import (
    VARIABLE_OPS,
    Dataflow,
    GraphIndex,
    attr,
    node_name,
    package_for,
)
from tensorbind.formats.repairs import needed_repairs, unfed_placeholders
from tensorbind.formats.saved_model import (
    COPY_AGAIN,
    ENGINE_FOLDER,
    TensorInfo,
    asset_files,
    checkpoint_prefix,
    collection,
    in_stored_order,
    meta_graphs_for,
    read_saved_model,
    signature_specs,
    stands_without_weights,
    string_inputs,
)
from tensorbind.formats.saved_model.object_graph import function_paths, variable_paths
from tensorbind.formats.saved_model.structure import describe_overloads
from tensorbind.inspection._info import (
    FORMAT_NAMES,
    UNKNOWN,
    CandidateInfo,
    MetaGraphInfo,
    SignatureInfo,
    TensorDescription,
    VariableInfo,
)
from tensorbind.inspection._model_info import ModelInfo


def inspect(
    path: PathLike,
    tags: str | Iterable[str] | None = None,
    *,
    signature: str | None = None,
    weights: PathLike | None = None,
    inputs: Endpoints | None = None,
    outputs: Endpoints | None = None,
) -> ModelInfo:
    """Describe a model, at any path that `load` takes. Nothing in it is run.

    `tags` keeps only the MetaGraph with those tags, and `signature` only that signature.
    `weights`, `inputs` and `outputs` are as for `load`.
    """
    if not isinstance(signature, str | None):
        raise InvalidTypeError(f"expected a signature's key, but got {type(signature).__name__}")
    with opened(model_source(path, weights, inputs, outputs)) as source:
        found = format_of(source)
        if found == "keras":
            from tensorbind.inspection._keras import describe_keras

            info = describe_keras(source)
        elif found == "tflite":
            from tensorbind.inspection._tflite import describe_tflite

            info = describe_tflite(source, tags)
        else:
            info = _describe_folder(source, found, tags)
    return info if signature is None else _with_only(signature, info)


def _with_only(key: str, info: ModelInfo) -> ModelInfo:
    graphs = [
        dataclasses.replace(each, signatures={key: each.signatures[key]})
        for each in info.meta_graphs
        if key in each.signatures
    ]
    if not graphs:
        keys = {key for each in info.meta_graphs for key in each.signatures}
        raise unknown_name("signature", key, sorted(keys))
    return dataclasses.replace(info, meta_graphs=tuple(graphs))


def _describe_folder(
    source: ModelSource, found: Format, tags: str | Iterable[str] | None
) -> ModelInfo:
    with stored_folder(source, found, is_to_run=False) as folder:
        chosen = meta_graphs_for(read_saved_model(folder.path), tags)
        graphs = [
            _with_engines(describe_meta_graph(each, folder.path), folder.path) for each in chosen
        ]
        problems = list(_problems(folder.path, graphs))
        listed, problem = _candidates(source) if found == "graph" else ((), None)
    problems = [problem] if problem else problems
    problems += [sentence for each in chosen for sentence in unfed_placeholders(each)]
    name = FORMAT_NAMES[found]
    return ModelInfo(str(folder.source), tuple(graphs), tuple(problems), name, candidates=listed)


def _candidates(source: ModelSource) -> tuple[tuple[CandidateInfo, ...], str | None]:
    """A graph's likely inputs and outputs, and why no outputs were chosen if none were."""
    from tensorbind.formats.tf1 import candidates

    found = candidates(source)
    listed = tuple(
        CandidateInfo(side, each.name, each.dtype or UNKNOWN, each.shape, each.is_chosen)
        for side, tensors in (("input", found.inputs), ("output", found.outputs))
        for each in tensors
    )
    return listed, found.problem


def describe_inputs(
    inputs: Mapping[str, TensorInfo], outputs: Mapping[str, TensorInfo], flow: Dataflow
) -> dict[str, TensorDescription]:
    """A signature's inputs, with what each string input takes on the way to these outputs."""
    takes = string_inputs(flow, inputs, outputs)
    return {
        name: TensorDescription(**vars(each), takes=takes.get(name))
        for name, each in inputs.items()
    }


def describe_meta_graph(meta_graph: proto.MetaGraphDef, folder: Path) -> MetaGraphInfo:
    index = GraphIndex(meta_graph.graph_def)
    flow = Dataflow(index)
    objects = meta_graph.object_graph_def
    ops = sorted(index.all_ops())
    packages: dict[str, tuple[str, ...]] = {}
    for op in ops:
        if package := package_for(op):
            packages[package] = (*packages.get(package, ()), op)
    return MetaGraphInfo(
        tags=tuple(sorted(meta_graph.meta_info_def.tags)),
        saved_by=meta_graph.meta_info_def.tensorflow_version or None,
        signatures={
            key: SignatureInfo(
                describe_inputs(spec.inputs, spec.outputs, flow),
                {name: TensorDescription(**vars(each)) for name, each in spec.outputs.items()},
                spec.method,
            )
            for key, spec in in_stored_order(signature_specs(meta_graph, index), folder).items()
        },
        functions={
            # Keras saves some overloads twice, under different tensor names.
            path: tuple(dict.fromkeys(describe_overloads(objects, node)))
            for path, node in function_paths(meta_graph).items()
        },
        variables=_variables(meta_graph),
        assets=tuple(sorted({each.filename for each in asset_files(meta_graph)})),
        ops=tuple(ops),
        packages=packages,
        repairs=tuple(needed_repairs(meta_graph, index)),
    )


def _with_engines(graph: MetaGraphInfo, folder: Path) -> MetaGraphInfo:
    if not os.path.lexists(folder / ENGINE_FOLDER):
        return graph
    from tensorbind.formats.saved_model import read_manifest

    manifest, signatures = read_manifest(folder, graph.tags), dict(graph.signatures)
    for key, signature in graph.signatures.items():
        if manifest is not None and key in manifest.routes:
            stages = manifest.routes[key].stages
            engines = tuple(manifest.engine if each.file else "tensorflow" for each in stages)
            measured = manifest.measured._asdict() if manifest.measured else None
            signatures[key] = dataclasses.replace(
                signature, engines=engines, precision=manifest.precision, measured=measured
            )
    return dataclasses.replace(graph, signatures=signatures)


def _variables(meta_graph: proto.MetaGraphDef) -> dict[str, VariableInfo]:
    if objects := meta_graph.object_graph_def.nodes:
        saved = {path: objects[node].variable for path, node in variable_paths(meta_graph).items()}
        return {
            path: VariableInfo(dtypes.name(each.dtype), shape_from(each.shape), each.trainable)
            for path, each in saved.items()
        }
    trainable = _trainable_nodes(meta_graph)
    return {
        node.name: VariableInfo(
            dtypes.name(attr(node, "dtype").type),
            shape_from(attr(node, "shape").shape),
            node.name in trainable,
        )
        for node in meta_graph.graph_def.node
        if node.op in VARIABLE_OPS
    }


def _trainable_nodes(meta_graph: proto.MetaGraphDef) -> set[str]:
    listed = collection(meta_graph, "trainable_variables")
    try:
        names = [proto.VariableDef.FromString(v).variable_name for v in listed.bytes_list.value]
    except DecodeError:
        raise DataLossError(f"the model's list of variables is damaged; {COPY_AGAIN}") from None
    return set(map(node_name, (*names, *listed.node_list.value)))


def _problems(folder: Path, graphs: list[MetaGraphInfo]) -> Iterator[str]:
    # Variables that an init op sets, such as counters, need no checkpoint.
    learned = any(each.trainable for graph in graphs for each in graph.variables.values())
    if learned or any(folder.glob("variables/variables.*")):
        try:
            read_index(checkpoint_prefix(folder))
        except TensorbindError as error:
            if not stands_without_weights(folder):
                yield str(error)
    assets = sorted({name for graph in graphs for name in graph.assets})
    if missing := [name for name in assets if not os.path.exists(folder / "assets" / name)]:
        yield f"the assets folder lacks {short_reprs(missing)}; {COPY_AGAIN}"
