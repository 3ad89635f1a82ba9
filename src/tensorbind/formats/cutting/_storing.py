"""Putting a cut graph back in its MetaGraph, without what would stop TensorFlow from loading it."""

from collections.abc import Container, Iterable

from google.protobuf.message import DecodeError

import tensorbind.proto as proto
from tensorbind.formats.cutting._cut import Cut
from tensorbind.formats.graphdef import (
    attr,
    builtin_ops,
    downstream,
    node_name,
    readers_among,
    upstream,
)
from tensorbind.formats.saved_model import DEFAULT_KEY, INIT_COLLECTIONS, INIT_SIGNATURE, collection

_VARIABLE_LISTS = ("variables", "trainable_variables", "local_variables", "model_variables")


def startup_nodes(meta_graph: proto.MetaGraphDef) -> list[str]:
    """What restoring, initializing and saving run."""
    saver = meta_graph.saver_def
    init = meta_graph.signature_def.get(INIT_SIGNATURE) or proto.SignatureDef()
    lists = [collection(meta_graph, name) for name in (*INIT_COLLECTIONS, "table_initializer")]
    return [
        *(saver.restore_op_name, saver.save_tensor_name, saver.filename_tensor_name),
        *(each.name for each in init.outputs.values()),
        *(name for each in lists for name in each.node_list.value),
    ]


def store_graph(meta_graph: proto.MetaGraphDef, cut: Cut, unwanted: Iterable[str] = ()) -> None:
    """Keep what the cut and starting up need. Of the rest, keep all that a session could run."""
    nodes, index = cut.graph.nodes, cut.graph.index
    kept = upstream(nodes, [*cut.needed, *cut.assets, *startup_nodes(meta_graph)])
    broken = [
        name
        for name, node in nodes.items()
        if not index.ops_of([node]) <= builtin_ops()
        or any(node_name(each) not in nodes for each in node.input)
    ]
    left_out = [name for name in (*unwanted, *cut.before, *broken) if name not in kept]
    dropped = set(downstream(readers_among(nodes), left_out))
    nodes = {name: node for name, node in nodes.items() if name not in dropped}
    graph = proto.GraphDef(node=nodes.values(), versions=meta_graph.graph_def.versions)
    for node in graph.node:
        if any(each[5:].decode("latin-1") not in nodes for each in attr(node, "_class").list.s):
            del node.attr["_class"]  # it reads "loc:@node", and asks for that node's device
    called = index.functions_for(graph.node)
    gradients = [g for g in meta_graph.graph_def.library.gradient if g.function_name in called]
    called |= index.functions_for((), [each.gradient_func for each in gradients])
    graph.library.function.extend(each for name, each in index.functions.items() if name in called)
    graph.library.gradient.extend(gradients)
    meta_graph.graph_def.CopyFrom(graph)
    meta_graph.ClearField("object_graph_def")
    _trim_collections(meta_graph, nodes)
    store_signature(meta_graph, cut)


def store_signature(meta_graph: proto.MetaGraphDef, cut: Cut) -> None:
    signature = cut.signature()
    for key in set(meta_graph.signature_def) - {INIT_SIGNATURE}:
        del meta_graph.signature_def[key]
    if cut.outputs:
        meta_graph.signature_def[DEFAULT_KEY].CopyFrom(signature)


def _trim_collections(meta_graph: proto.MetaGraphDef, nodes: Container[str]) -> None:
    """TensorFlow rebuilds a Python object from each item, and fails on one that names no node."""
    for key, listed in list(meta_graph.collection_def.items()):
        if listed.HasField("node_list"):
            names = listed.node_list.value
            names[:] = [name for name in names if node_name(name) in nodes]
        elif key in _VARIABLE_LISTS:
            items = listed.bytes_list.value
            items[:] = [item for item in items if _is_whole_variable(item, nodes)]
        elif listed.HasField("bytes_list"):
            del meta_graph.collection_def[key]


def _is_whole_variable(item: bytes, nodes: Container[str]) -> bool:
    try:
        variable = proto.VariableDef.FromString(item)
    except DecodeError:
        return False
    names = [variable.variable_name, variable.initializer_name]
    names += filter(None, (variable.snapshot_name, variable.initial_value_name))
    return all(node_name(name) in nodes for name in names)
