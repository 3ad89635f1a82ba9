"""A SavedModel that is cut, as a temporary folder that links to the original's weights."""

from collections.abc import Iterator
from pathlib import Path

import tensorbind.proto as proto
from tensorbind._base.files import file_errors
from tensorbind._base.folders import link_contents
from tensorbind.errors import InvalidArgumentError, ResourceExhaustedError, UnknownNameError
from tensorbind.formats._source import ModelSource
from tensorbind.formats.cutting._cut import Cut, chosen_cut, own_infos
from tensorbind.formats.cutting._inlining import FlatGraph
from tensorbind.formats.cutting._signature_function import signature_call, store_function
from tensorbind.formats.cutting._storing import startup_nodes, store_graph
from tensorbind.formats.graphdef import by_name, upstream
from tensorbind.formats.saved_model import (
    DEFAULT_KEY,
    ModelFolder,
    locate,
    read_saved_model,
    signature_defs,
    temporary_folder,
    write_order,
)

_PARTS = ("variables", "assets", "assets.extra")
# What is in assets.extra under these names describes the signatures that the model had.
_STALE = ("tensorbind", "tf_serving_warmup_requests")


def cut_folder(source: ModelSource) -> ModelFolder:
    """Only the MetaGraphs in which the names resolve are kept."""
    with locate(source.path) as whole, temporary_folder(whole.path) as folder:
        saved_model = proto.SavedModel(saved_model_schema_version=1)
        cuts, problems = [], []
        meta_graphs = read_saved_model(whole.path).meta_graphs
        for meta_graph in sorted(meta_graphs, key=lambda m: m.meta_info_def.tags != ["serve"]):
            try:
                cuts.append(_cut_meta_graph(meta_graph, source))
                saved_model.meta_graphs.append(meta_graph)
            except (InvalidArgumentError, UnknownNameError) as error:
                problems.append(error)
        if not cuts:
            raise problems[0]
        with file_errors("read", whole.path):
            _link_files(whole.path, folder.path)
        folder.original = whole.path
        write_model(folder.path, saved_model, cuts[0])
    return folder


def write_model(folder: Path, saved_model: proto.SavedModel, cut: Cut) -> None:
    from google.protobuf.message import EncodeError

    try:
        data = saved_model.SerializeToString(deterministic=True)
    except (EncodeError, ValueError):
        raise ResourceExhaustedError(
            "the graph would be past the 2 GiB limit of its format; choose earlier outputs"
        ) from None
    with file_errors("write", folder):
        (folder / "saved_model.pb").write_bytes(data)
        write_order(folder, DEFAULT_KEY, cut.inputs, cut.outputs)


def flat_graphs(meta_graph: proto.MetaGraphDef, call: proto.NodeDef | None) -> Iterator[FlatGraph]:
    """Ever more of the functions inlined: those of one `call`, or else those of the whole graph."""
    nodes = by_name(meta_graph.graph_def.node)
    if call is None:
        yield FlatGraph(meta_graph, nodes, (), is_thorough=False)
        calls = nodes.keys() - upstream(nodes, startup_nodes(meta_graph))
    else:
        used, calls = upstream(nodes, [call.name]), {call.name}
        nodes = {name: node for name, node in nodes.items() if name in used}
        yield FlatGraph(meta_graph, nodes, calls, is_thorough=False)
    if meta_graph.graph_def.library.function:
        yield FlatGraph(meta_graph, nodes, calls, is_thorough=True)


def _cut_meta_graph(meta_graph: proto.MetaGraphDef, source: ModelSource) -> Cut:
    """Start from the default signature, or else from another that has all that is needed."""
    keys = sorted(signature_defs(meta_graph), key=lambda key: key != DEFAULT_KEY)
    if not keys and meta_graph.object_graph_def.nodes:
        raise InvalidArgumentError(
            "the model has no signature to cut, only saved functions; call those through "
            "`model.functions`, or import it and save it with a signature"
        )
    nodes, found, problems = by_name(meta_graph.graph_def.node), [], []
    for signature in [meta_graph.signature_def[key] for key in keys] or [proto.SignatureDef()]:
        call = signature_call(meta_graph, nodes, signature)
        try:
            cut = chosen_cut(meta_graph, flat_graphs(meta_graph, call), signature, source)
            if not cut.outputs:
                raise InvalidArgumentError(
                    "the model has no outputs of its own; choose outputs too"
                )
            added = cut.complete_inputs(own_infos(cut.graph, signature)[0])
        except (InvalidArgumentError, UnknownNameError) as error:
            problems.append(error)
            continue
        found.append((len(added), cut, call))
        if not added:
            break
    if not found:
        raise problems[0]
    _, cut, call = min(found, key=lambda each: each[0])
    cut.apply()
    if call is None:
        store_graph(meta_graph, cut)
    else:
        store_function(meta_graph, cut, call)
    return cut


def _link_files(whole: Path, target: Path) -> None:
    def is_wanted(path: Path) -> bool:
        top, *rest = path.relative_to(whole).parts
        return top in _PARTS and not (top == "assets.extra" and rest and rest[0].startswith(_STALE))

    link_contents(whole, target, is_wanted)
