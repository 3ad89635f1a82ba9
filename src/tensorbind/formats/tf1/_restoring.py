"""A new saver, for those of a graph's variables and tables that a checkpoint has.

The graph's own savers say which key belongs to which variable. They are not used themselves: there
may be several or none, and one fails whole if the checkpoint lacks any of its keys.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import tensorbind.proto as proto
from tensorbind._base.walks import reachable
from tensorbind.formats.checkpoint import Assignment, Index, SaverNodes
from tensorbind.formats.cutting import unique_name
from tensorbind.formats.graphdef import (
    VARIABLE_OPS,
    Nodes,
    attr,
    data_inputs,
    downstream,
    full_name,
    node_name,
    origin,
    readers_among,
    string_constant,
    typed_node,
    upstream,
)
from tensorbind.formats.saved_model import assignments_by_name, misfit

_RESTORES = ("Restore", "RestoreSlice", "RestoreV2")
_SAVES = ("Save", "SaveSlices", "SaveV2")
_ASSIGNS = ("Assign", "AssignVariableOp")
_IMPORTS = ("LookupTableImport", "LookupTableImportV2")


class _Entry(NamedTuple):
    key: bytes
    part: bytes


class Restoring:
    """`index` is the checkpoint's, and `main` the restore op of the saver that wrote it, if known.

    assignments: by variable, its place in the checkpoint.
    misfits: by variable, how the checkpoint's value differs from it.
    """

    def __init__(self, nodes: Nodes, index: Index, main: str, needed: Collection[str]) -> None:
        self._nodes = nodes
        self._restored = dict(_restored_tensors(nodes))
        self._saved = dict(_saved_tensors(nodes))
        readers = readers_among(nodes)
        self.old_nodes = [n for n, node in nodes.items() if node.op in (*_RESTORES, *_SAVES)]
        self._after = set(downstream(readers, self.old_nodes))
        in_main = upstream(nodes, [main])
        writes = [n for n in nodes.values() if n.name in self._after and len(n.input) > 1]
        writes = [node for node in writes if node.op in (*_ASSIGNS, *_IMPORTS)]
        writes.sort(key=lambda node: node.name not in in_main)
        plain = {node.name: found for node in writes if (found := self._assignment(node))}
        variables = [node for node in nodes.values() if node.op in VARIABLE_OPS]
        self.assignments: dict[str, Assignment] = {}
        self.misfits: dict[str, str] = {}
        for each in (
            *(found for name, found in plain.items() if name in in_main),
            *(found for found in plain.values() if found.part),
            *assignments_by_name(variables, index),
            *plain.values(),
        ):
            self._offer(each, index)
        # Tables, and variables that are put together from several keys.
        self._others: dict[str, proto.NodeDef] = {}
        for node in writes:
            target, entries = node_name(node.input[0]), self._entries(node)
            is_there = entries and all(e in self._saved and _text(e.key) in index for e in entries)
            is_wanted = node.op in _IMPORTS or target in needed
            if node.name not in plain and is_there and is_wanted and target not in self.assignments:
                self._others.setdefault(target, node)

    def has(self, name: str) -> bool:
        return name in self.assignments or name in self._others

    def saver(self) -> tuple[list[proto.NodeDef], proto.SaverDef] | None:
        """The nodes to add. Those of the old savers that it takes over are changed in place."""
        if not self.assignments and not self._others:
            return None
        scopes = {name.partition("/")[0] for name in self._nodes}
        scope = unique_name("checkpoint", scopes) + "/"
        assignments = list(self.assignments.values())
        made = SaverNodes(assignments, self._nodes, scope)
        *reads, save = made.saving()
        restore, *assigns, group = made.restoring()
        entries = [_Entry(each.key, each.part) for each in assignments]
        for write in self._others.values():
            for node in self._between(write):
                for at, tensor in enumerate(node.input):
                    if found := self._restored.get(full_name(tensor)):
                        node.input[at] = f"{restore.name}:{len(entries)}"
                        entries.append(found[0])
                        save.input.append(self._saved[found[0]])
                        for each in (save, restore):
                            each.attr["dtypes"].list.type.append(found[1])
            group.input.append(f"^{write.name}")
        lists = _save_each_once(save, entries, scope)
        prefix, keys, parts = made.inputs
        lists += [
            string_constant(keys.name, [each.key for each in entries]),
            string_constant(parts.name, [each.part for each in entries]),
        ]
        inputs = [prefix.name, f"^{save.name}"]
        saved = typed_node(f"{scope}saved", "Identity", inputs, T=proto.DT_STRING)
        saver = proto.SaverDef(restore_op_name=group.name, version=proto.SaverDef.V2)
        saver.filename_tensor_name, saver.save_tensor_name = f"{prefix.name}:0", f"{saved.name}:0"
        return [prefix, *lists, *reads, save, saved, restore, *assigns, group], saver

    def _assignment(self, node: proto.NodeDef) -> Assignment | None:
        variable = self._nodes.get(node_name(node.input[0]))
        found = self._restored.get(full_name(origin(self._nodes, node.input[1], ("Identity",))))
        if node.op in _ASSIGNS and found and variable and variable.op in VARIABLE_OPS:
            return Assignment(*found[0], variable.name)
        return None

    def _offer(self, assignment: Assignment, index: Index) -> None:
        if assignment.variable not in self.assignments and _text(assignment.key) in index:
            if evidence := misfit(assignment, self._nodes, index):
                self.misfits.setdefault(assignment.variable, evidence)
            else:
                self.assignments[assignment.variable] = assignment

    def _between(self, write: proto.NodeDef) -> list[proto.NodeDef]:
        """The nodes from the restore ops to a write, without the former."""

        def inputs(name: str) -> list[str]:
            names = map(node_name, self._nodes[name].input)
            return [n for n in names if n in self._after and self._nodes[n].op not in _RESTORES]

        return [self._nodes[name] for name in reachable([write.name], inputs)]

    def _entries(self, write: proto.NodeDef) -> list[_Entry]:
        tensors = [full_name(each) for node in self._between(write) for each in node.input]
        return [self._restored[each][0] for each in tensors if each in self._restored]


def _save_each_once(save: proto.NodeDef, entries: list[_Entry], scope: str) -> list[proto.NodeDef]:
    """Two variables may be restored from one key, which a checkpoint can hold only once."""
    if len(set(entries)) == len(entries):
        return []
    values = zip(save.input[3:], save.attr["dtypes"].list.type, strict=True)
    once = dict(reversed(list(zip(entries, values, strict=True))))
    lists = [
        string_constant(f"{scope}saved_keys", [each.key for each in once]),
        string_constant(f"{scope}saved_parts", [each.part for each in once]),
    ]
    save.input[1:] = [*(each.name for each in lists), *(tensor for tensor, _ in once.values())]
    save.attr["dtypes"].list.type[:] = [dtype for _, dtype in once.values()]
    return lists


def _text(key: bytes) -> str:
    return key.decode(errors="replace")


def _listed_entries(nodes: Nodes, node: proto.NodeDef) -> list[_Entry]:
    """The keys and slices that a save or restore op is given."""
    count = 1 if node.op in ("Save", "Restore") else 2
    lists = [nodes.get(node_name(each), node) for each in node.input[1 : 1 + count]]
    strings = [list(attr(each, "value").tensor.string_val) for each in lists]
    keys, parts = [*strings, [], []][:2]
    # A constant leaves out the values that repeat its last.
    return [
        _Entry(key, (parts[at : at + 1] or parts[-1:] or [b""])[0]) for at, key in enumerate(keys)
    ]


def _restored_tensors(nodes: Nodes) -> Iterator[tuple[str, tuple[_Entry, int]]]:
    for node in nodes.values():
        if node.op in _RESTORES:
            types = attr(node, "dtypes").list.type or [attr(node, "dt").type]
            for at, found in enumerate(zip(_listed_entries(nodes, node), types, strict=False)):
                yield f"{node.name}:{at}", found


def _saved_tensors(nodes: Nodes) -> Iterator[tuple[_Entry, str]]:
    for node in nodes.values():
        if node.op in _SAVES:
            values = data_inputs(node)[2 if node.op == "Save" else 3 :]
            yield from zip(_listed_entries(nodes, node), values, strict=False)
