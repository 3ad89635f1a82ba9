"""The structure of an ONNX file, read without the onnx package, which is slow to import."""

import functools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from tensorbind._base.schemas import message_class
from tensorbind.errors import DataLossError

# Only the fields that name things or lead to tensors. The others are carried along unread.
_SCHEMA = {
    "Model": {7: "graph Graph", 25: "functions *Function"},
    "Function": {7: "node *Node", 11: "attribute *Attribute"},
    "Graph": {
        1: "node *Node",
        5: "initializer *Tensor",
        11: "input *Value",
        12: "output *Value",
        15: "sparse_initializer *Sparse",
    },
    "Node": {
        1: "input *string",
        2: "output *string",
        3: "name string",
        4: "op_type string",
        5: "attribute *Attribute",
        7: "domain string",
    },
    "Attribute": {
        5: "t Tensor",
        6: "g Graph",
        10: "tensors *Tensor",
        11: "graphs *Graph",
        22: "sparse_tensor Sparse",
        23: "sparse_tensors *Sparse",
    },
    "Sparse": {1: "values Tensor", 2: "indices Tensor"},
    "Tensor": {8: "name string", 9: "raw_data bytes", 13: "external_data *Entry", 14: "away int32"},
    "Entry": {1: "key string", 2: "value string"},
    "Value": {1: "name string"},
}


def read_outline(path: Path) -> Any:
    try:
        return _model_class().FromString(path.read_bytes())
    except DecodeError:
        raise DataLossError(f"{path.name} is not an ONNX model") from None


def external_files(model: Any) -> set[str]:
    """Every path from which an engine would read a tensor."""
    return {entry.value for entry in _within(model, "Entry") if entry.key == "location"}


def all_nodes(model: Any) -> Iterator[Any]:
    """Those in branches, loops and functions too."""
    return _within(model, "Node")


def without_inputs(path: Path, absent: Collection[int], outputs: Sequence[int], own: int) -> bytes:
    """The model, with its weights inside, less the inputs at these positions and what reads them.

    It keeps these of its `own` outputs. One past those is the greatest of its checks' results,
    and in its place come the results of the checks that remain.
    """
    model = read_outline(path)
    graph = model.graph
    lost = {graph.input[position].name for position in absent}
    for node in graph.node:
        if not lost.isdisjoint(_read_by(node)):
            lost.update(filter(None, node.output))
    ends = [_renamed(graph.output[position]) for position in outputs]
    for failure in graph.output[own:]:
        ends += [_renamed(failure, name) for name in _intact_terms(graph, failure.name, lost)]
    needed = {each.name for each in ends}
    nodes: list[Any] = []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            nodes.insert(0, node)
            needed.update(filter(None, _read_by(node)))
    for field, kept in (
        (graph.node, nodes),
        (graph.input, [each for each in graph.input if each.name not in lost]),
        (graph.initializer, [each for each in graph.initializer if each.name in needed]),
        (graph.output, ends),
    ):
        del field[:]
        field.extend(kept)
    return _with_weights(model, path.parent)


def self_contained(path: Path) -> bytes:
    """The model with its weights inside."""
    return _with_weights(read_outline(path), path.parent)


def _with_weights(model: Any, folder: Path) -> bytes:
    for tensor in model.graph.initializer:
        if place := {entry.key: entry.value for entry in tensor.external_data}:
            with (folder / place["location"]).open("rb") as file:
                file.seek(int(place["offset"]))
                tensor.raw_data = file.read(int(place["length"]))
            tensor.ClearField("external_data")
            tensor.ClearField("away")
    return bytes(model.SerializeToString())


def _intact_terms(graph: Any, greatest: str, lost: Collection[str]) -> list[str]:
    makers = {name: node for node in graph.node for name in node.output}
    terms, waiting = set(), [greatest]
    while waiting:
        name = waiting.pop()
        if name not in lost:
            terms.add(name)
        elif name in makers and makers[name].op_type in ("Max", "Identity"):
            waiting += makers.pop(name).input
    return sorted(terms)


def _renamed(value: Any, name: str = "") -> Any:
    copy = type(value).FromString(value.SerializeToString())
    copy.name = name or value.name
    return copy


def _read_by(node: Any) -> list[str]:
    """A body may read any tensor of the graphs around it."""
    return [name for each in (node, *_within(node, "Node")) for name in each.input]


def _within(message: Any, kind: str) -> Iterator[Any]:
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                if field.message_type.name == kind:
                    yield each
                yield from _within(each, kind)


@functools.cache
def _model_class() -> Any:
    return message_class(_SCHEMA, "Model")
