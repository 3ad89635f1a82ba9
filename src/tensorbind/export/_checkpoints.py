"""Checkpoints of eager variables and tables, in TF2's object-based format."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import tensorbind.errors as errors
import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.arguments import flag
from tensorbind._base.dtypes import Array
from tensorbind._base.files import PathLike
from tensorbind._base.messages import shape_text, short_repr, short_reprs, unknown_name
from tensorbind._base.shapes import fits
from tensorbind.core.dispatch import CURRENT, changed
from tensorbind.core.session import (
    PADDING_KEY,
    atomic_checkpoint,
    prefix_to_read,
    prefix_to_write,
    read_tensors,
    run_now,
)
from tensorbind.core.tensor import Spec, Tensor, as_tensor
from tensorbind.export import _object_tree
from tensorbind.export._object_tree import VARIABLE_VALUE, Node, walk
from tensorbind.formats import shape_from
from tensorbind.formats.checkpoint import OBJECT_GRAPH_KEY, Index, read_index, read_object_graph
from tensorbind.formats.saved_model.object_graph import checkpoint_pairs
from tensorbind.tracing import ResourceObject, Variable

Keys = dict[int, dict[str, str]]  # by the object's number, and then by attribute


def save_checkpoint(prefix: PathLike, objects: object) -> None:
    """Write the state of `objects` to `prefix.index` and a data file, replacing earlier ones.

    `objects` is a variable, a table, a layer, an optimizer, or nested mappings and lists of those.
    """
    path = prefix_to_write(prefix)
    nodes, _ = _tree(objects)
    with changed(recorders=()):
        write_tensors(path, _object_tree.checkpoint_tensors(nodes))


def restore_checkpoint(prefix: PathLike, objects: object, *, partial: bool = False) -> None:
    """Give `objects` their saved values: all of them, or on an error none.

    With `partial`, those that the checkpoint lacks keep their values. It may always hold more.
    """
    partial = flag("partial", partial)
    nodes, stateful = _tree(objects)
    path = prefix_to_read(prefix)
    index, saved = read_index(path), read_object_graph(path)
    if saved is None:
        keys = _keys_by_name(nodes, index)
        has = f"the keys {short_reprs(index)}"
    else:
        keys = _keys_by_structure(nodes, stateful, saved)
        has = short_reprs(dict.fromkeys(_dotted(key) for key in index if "/.ATTRIBUTES/" in key))
    missing = [".".join(nodes[number].path) for number in sorted(stateful - keys.keys())]
    if not keys or (missing and not partial):
        remedy = "pass partial=True to restore the others" if keys else "nest the objects likewise"
        raise errors.NotFoundError(
            f"the checkpoint has no value for {short_reprs(missing, 160)}; it has {has}; {remedy}"
        )
    for number, own in keys.items():
        for name, spec in _specs(nodes[number].value).items():
            _check_fit(nodes[number], spec, own[name], index)
    values = read_tensors(path, [key for own in keys.values() for key in own.values()], index)
    with changed(recorders=()):
        for number, own in keys.items():
            by_attribute = {name: values[key] for name, key in own.items()}
            _object_tree.restore_values(nodes[number].value, by_attribute)


def read_checkpoint(prefix: PathLike) -> Mapping[str, Array]:
    """The values in any checkpoint or SavedModel, by key. Each is read when it is asked for."""
    return _Values(prefix_to_read(prefix))


def write_tensors(prefix: Path, tensors: Mapping[str, Tensor | Array]) -> None:
    """Write `prefix.index` and its data file, whole or not at all. Missing folders are made."""
    if not tensors or "" in tensors:
        raise errors.InvalidArgumentError(
            "a checkpoint needs at least one tensor, and a key for each"
        )
    values = [as_tensor(value, None, short_repr(key)) for key, value in tensors.items()]
    for value in values:
        value._need_value("saved", "save outside the function, or use Session.save")
    with atomic_checkpoint(prefix) as temporary:
        write_in_place(temporary, dict(zip(tensors, values, strict=True)))


def write_in_place(prefix: Path, tensors: Mapping[str, Tensor]) -> None:
    """The same under its final name, for a folder that is itself temporary."""
    whole = [""] * len(tensors)
    run_now("SaveV2", [os.fsencode(prefix), list(tensors), whole, list(tensors.values())])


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
            raise errors.FailedPreconditionError(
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
        return f"<checkpoint {self._prefix}: {short_reprs(self)}>"

    def _version_on_disk(self) -> int | None:
        try:
            return os.stat(f"{self._prefix}.index").st_mtime_ns
        except OSError:
            return None


def _is_variable(value: object) -> bool:
    return isinstance(value, Variable)


def _tree(objects: object) -> tuple[list[Node], set[int]]:
    """All the objects, and the numbers of those that have values to save."""
    nodes = walk(objects, _is_variable)
    holders = [node.value for node in nodes if isinstance(node.value, Variable | ResourceObject)]
    if CURRENT.get().graph is not None or any(each.graph is not None for each in holders):
        raise errors.FailedPreconditionError(
            "this works on eager variables, outside any traced function or graph; "
            "for a graph's variables use Session.save and Session.restore"
        )
    stateful = {number for number, node in enumerate(nodes) if _specs(node.value)}
    if not stateful:
        raise errors.InvalidArgumentError(
            "expected objects with variables, but found none; a layer has them once it is built"
        )
    return nodes, stateful


def _specs(value: object) -> dict[str, Spec[Any]]:
    """What an object can be restored from, by attribute. A table takes any number of rows."""
    if isinstance(value, Variable):
        return {VARIABLE_VALUE: Spec(value.dtype, value.shape)}
    present = _object_tree.saved_values(value)
    return {name: Spec(each.dtype, (None, *each.shape[1:])) for name, each in present.items()}


def _keys_by_structure(
    nodes: list[Node], stateful: set[int], saved: proto.TrackableObjectGraph
) -> Keys:
    """Follow the same names in both graphs, so that any path to a shared variable finds it."""
    keys: Keys = {}
    for ours, theirs in checkpoint_pairs(lambda number: nodes[number].children, saved):
        node, other = nodes[ours], saved.nodes[theirs]
        listed = {each.name: each.checkpoint_key for each in other.attributes}
        found = _own_keys(node.value, listed) if ours in stateful else {}
        if found and keys.setdefault(ours, found) != found:
            first, second = (
                short_repr(_dotted(min(each.values()))) for each in (keys[ours], found)
            )
            raise errors.InvalidArgumentError(
                f"{node.label} is one shared object here, but two in the checkpoint: "
                f"{first} and {second}; leave one out"
            )
    return keys


def _own_keys(value: object, listed: Mapping[str, str]) -> dict[str, str]:
    """None are found if a variable stands where a table was saved, or the other way round."""
    if VARIABLE_VALUE in listed:
        return {VARIABLE_VALUE: listed[VARIABLE_VALUE]} if _is_variable(value) else {}
    return {} if _is_variable(value) else _object_tree.table_attributes(listed)


def _keys_by_name(nodes: list[Node], index: Index) -> Keys:
    """A TF1 key is the variable's path with slashes, or else a name that no other one has."""
    variables = [number for number, node in enumerate(nodes) if _is_variable(node.value)]
    by_path = {n: key for n in variables if (key := "/".join(nodes[n].path)) in index}
    named: dict[str, list[int]] = {}
    for number in variables:
        named.setdefault(nodes[number].value.name, []).append(number)
    free = index.keys() - by_path.values()
    by_name = {found[0]: name for name, found in named.items() if len(found) == 1 and name in free}
    return {number: {VARIABLE_VALUE: key} for number, key in (by_name | by_path).items()}


def _check_fit(node: Node, spec: Spec[Any], key: str, index: Index) -> None:
    if key not in index:
        raise errors.DataLossError(
            f"the checkpoint lists {short_repr(key)} but lacks it; copy it again"
        )
    code, shape = spec.dtype._code, spec.shape
    entry, saved_shape = index[key], shape_from(index[key].shape)
    if entry.dtype != code or saved_shape is None or not fits(saved_shape, shape):
        raise (errors.InvalidArgumentError if entry.dtype == code else errors.InvalidTypeError)(
            f"{node.label} expects {dtypes.name(code)}{shape_text(shape)}, but the checkpoint has "
            f"{dtypes.name(entry.dtype)}{shape_text(saved_shape)}; nothing was restored"
        )


def _dotted(key: str) -> str:
    return key.partition("/.ATTRIBUTES/")[0].replace("/", ".")
