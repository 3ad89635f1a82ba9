"""Checkpoints of eager variables, in TF2's object-based format."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

import tensorbind.proto as proto
from tensorbind._native import dtypes
from tensorbind._native.dtypes import Array
from tensorbind.core._checkpoint_files import PADDING_KEY, prefix_to_read, prefix_to_write
from tensorbind.core._files import PathLike
from tensorbind.core._scope import CURRENT, changed
from tensorbind.core._shapes import fits
from tensorbind.core._wording import listing, quoted, shape_text, unknown_name
from tensorbind.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidTypeError,
    NotFoundError,
)
from tensorbind.export._bundle_files import write_tensors
from tensorbind.export._object_tree import VARIABLE_VALUE, Node, trackable_graph, walk
from tensorbind.saved_model._checkpoint import OBJECT_GRAPH_KEY, read_index, read_object_graph
from tensorbind.saved_model._checkpoint_values import read_tensors
from tensorbind.saved_model._specs import shape_from
from tensorbind.tracing._variable import Variable

Index = Mapping[str, proto.BundleEntryProto]


def save_checkpoint(prefix: PathLike, objects: object) -> None:
    """Write the variables in `objects` to `prefix.index` and a data file, replacing earlier ones.

    `objects` is a layer, an optimizer, or nested mappings and lists of those and of variables.
    """
    path = prefix_to_write(prefix)
    nodes, variables = _tree(objects)
    graph = trackable_graph(nodes, lambda value: [VARIABLE_VALUE] if _is_variable(value) else [])
    with changed(recorders=()):
        values = {nodes[number].key(): nodes[number].value.read() for number in variables}
    write_tensors(path, {**values, OBJECT_GRAPH_KEY: np.array(graph.SerializeToString(), object)})


def restore_checkpoint(prefix: PathLike, objects: object, *, partial: bool = False) -> None:
    """Give the variables in `objects` their saved values: all of them, or on an error none.

    With `partial`, those that the checkpoint lacks keep their values. It may always hold more.
    """
    nodes, variables = _tree(objects)
    path = prefix_to_read(prefix)
    index, saved = read_index(path), read_object_graph(path)
    if saved is None:
        keys = _keys_by_name(nodes, variables, index)
        has = f"the keys {listing(index)}"
    else:
        keys = _keys_by_structure(nodes, saved)
        has = listing(_dotted(key) for key in index if "/.ATTRIBUTES/" in key)
    missing = [".".join(nodes[number].path) for number in variables if number not in keys]
    if not keys or (missing and not partial):
        remedy = "pass partial=True to restore the others" if keys else "nest the objects likewise"
        raise NotFoundError(
            f"the checkpoint has no value for {listing(missing, 160)}; it has {has}; {remedy}"
        )
    for number, key in keys.items():
        _check_fit(nodes[number], key, index)
    values = read_tensors(path, keys.values(), index)
    with changed(recorders=()):
        for number, key in keys.items():
            nodes[number].value.assign(values[key])


def read_checkpoint(prefix: PathLike) -> Mapping[str, Array]:
    """The values in any checkpoint or SavedModel, by key. Each is read when it is asked for."""
    return _Values(prefix_to_read(prefix))


class _Values(Mapping[str, Array]):
    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self._index = read_index(prefix)
        for key in (OBJECT_GRAPH_KEY, PADDING_KEY):
            self._index.pop(key, None)
        self._version = self._version_on_disk()

    def __getitem__(self, key: str) -> Array:
        if key not in self:
            raise unknown_name("checkpoint key", key, self)
        if self._version_on_disk() != self._version:
            raise FailedPreconditionError(
                "the checkpoint has been replaced or deleted since it was opened; read it again"
            )
        return np.array(read_tensors(self._prefix, [key], self._index)[key])

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)

    def __repr__(self) -> str:
        return f"<checkpoint {self._prefix}: {listing(self)}>"

    def _version_on_disk(self) -> int | None:
        try:
            return os.stat(f"{self._prefix}.index").st_mtime_ns
        except OSError:
            return None


def _is_variable(value: object) -> bool:
    return isinstance(value, Variable)


def _tree(objects: object) -> tuple[list[Node], list[int]]:
    """All the objects, and the numbers of the variables among them."""
    nodes = walk(objects, _is_variable)
    variables = [number for number, node in enumerate(nodes) if _is_variable(node.value)]
    if not variables:
        raise InvalidArgumentError(
            "expected objects with variables, but found none; a layer has them once it is built"
        )
    if CURRENT.get().graph or any(getattr(nodes[n].value, "graph", None) for n in variables):
        raise FailedPreconditionError(
            "this works on eager variables, outside any traced function or graph; "
            "for a graph's variables use Session.save and Session.restore"
        )
    return nodes, variables


def _keys_by_structure(nodes: list[Node], saved: proto.TrackableObjectGraph) -> dict[int, str]:
    """Follow the same names in both graphs, so that any path to a shared variable finds it."""
    keys: dict[int, str] = {}
    pairs, seen = [(0, 0)], {(0, 0)}
    for ours, theirs in pairs:
        if not 0 <= theirs < len(saved.nodes):
            raise DataLossError("the checkpoint's object graph is damaged; copy it again")
        node, other = nodes[ours], saved.nodes[theirs]
        for each in other.attributes if _is_variable(node.value) else ():
            key = each.checkpoint_key
            if each.name == VARIABLE_VALUE and keys.setdefault(ours, key) != key:
                raise InvalidArgumentError(
                    f"{node.label} is one shared variable here, but two in the checkpoint: "
                    f"{quoted(_dotted(keys[ours]))} and {quoted(_dotted(key))}; leave one out"
                )
        for child in other.children:
            pair = (node.children.get(child.local_name, -1), child.node_id)
            if pair[0] >= 0 and pair not in seen:
                seen.add(pair)
                pairs.append(pair)
    return keys


def _keys_by_name(nodes: list[Node], variables: list[int], index: Index) -> dict[int, str]:
    """A TF1 key is the variable's path with slashes, or else a name that no other one has."""
    keys = {n: key for n in variables if (key := "/".join(nodes[n].path)) in index}
    named: dict[str, list[int]] = {}
    for number in variables:
        named.setdefault(nodes[number].value.name, []).append(number)
    free = index.keys() - keys.values()
    return {
        found[0]: name for name, found in named.items() if len(found) == 1 and name in free
    } | keys


def _check_fit(node: Node, key: str, index: Index) -> None:
    if key not in index:
        raise DataLossError(f"the checkpoint lists {quoted(key)} but lacks it; copy it again")
    code, shape = node.value.dtype._code, node.value.shape
    entry, saved_shape = index[key], shape_from(index[key].shape)
    if entry.dtype != code or saved_shape is None or not fits(saved_shape, shape):
        raise (InvalidArgumentError if entry.dtype == code else InvalidTypeError)(
            f"{node.label} expects {dtypes.name(code)}{shape_text(shape)}, but the checkpoint has "
            f"{dtypes.name(entry.dtype)}{shape_text(saved_shape)}; nothing was restored"
        )


def _dotted(key: str) -> str:
    return key.partition("/.ATTRIBUTES/")[0].replace("/", ".")
