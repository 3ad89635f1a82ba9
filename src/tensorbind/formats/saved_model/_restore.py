"""Giving a model's variables their saved values.

A TF2 model's restore function is usually just one RestoreV2 and an assignment for each variable.
Having grappler inline and optimize it takes longer than reading the weights, so where that is all
it does, the same assignments are made directly.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.messages import shape_text, short_repr
from tensorbind._base.shapes import fits
from tensorbind.errors import DataLossError
from tensorbind.formats._tensor_proto import shape_from, shape_to_proto
from tensorbind.formats.checkpoint import (
    Assignment,
    Index,
    SaverNodes,
    copying_nodes,
    parts_by_key,
    read_index,
    slicings,
)
from tensorbind.formats.graphdef import (
    CALL_OPS,
    VARIABLE_OPS,
    Nodes,
    attr,
    data_inputs,
    node_name,
    output_index,
    ungrouped,
)

_PLAIN_RESTORE_OPS = {"Const", "RestoreV2", "Identity", "AssignVariableOp", "NoOp"}
_MOST_IDENTITIES = 8  # between RestoreV2 and an assignment; a damaged graph may have a cycle


@dataclasses.dataclass(frozen=True)
class RestoreStep:
    """Add `nodes` to the graph, and run `target` with the checkpoint's prefix fed to `feed`."""

    nodes: list[proto.NodeDef]
    target: str
    feed: str
    assignments: Sequence[Assignment] = ()  # those that are known; a saver may do more


def checkpoint_prefix(folder: Path) -> Path:
    return folder / "variables" / "variables"


def plan_restore(
    meta_graph: proto.MetaGraphDef, nodes: Nodes, prefix: Path, scope: str
) -> RestoreStep | None:
    """None if there is nothing to restore. Raises if the variables files are missing or wrong."""
    saver = meta_graph.saver_def
    if saver.restore_op_name:
        assignments, is_all = saver_assignments(meta_graph, nodes)
        if is_all and not assignments:
            return None
        index = read_index(prefix)
        if index and not assignments:
            check_fit(list(_graph_assignments(saver.restore_op_name, nodes)), nodes, index)
    else:
        variables = [node for node in nodes.values() if node.op in VARIABLE_OPS]
        expected = "variables" in meta_graph.collection_def or not meta_graph.meta_info_def.tags
        if not variables or not (expected or Path(f"{prefix}.index").exists()):
            return None
        index = read_index(prefix)
        assignments, is_all = list(assignments_by_name(variables, index)), True
        if not assignments:
            if expected and index:
                raise foreign_variables(
                    f"it has none of the variables, such as {short_repr(variables[0].name)}"
                )
            return None
    check_fit(assignments, nodes, index)
    if is_all:
        direct = SaverNodes(assignments, nodes, scope)
        added = direct.inputs + direct.restoring()
        target, feed = added[-1].name, direct.prefix.name
    else:
        added, target, feed = [], node_name(saver.restore_op_name), saver.filename_tensor_name
    if meta_graph.object_graph_def.nodes and (twins := keras_twins(nodes, assignments)):
        added += copying_nodes(twins.items(), nodes, scope, after=target)
        target = added[-1].name
    return RestoreStep(added, target, feed, assignments)


def saver_assignments(
    meta_graph: proto.MetaGraphDef, nodes: Nodes
) -> tuple[list[Assignment], bool]:
    """What a TF2 restore function assigns to variables, and whether that is all it does."""
    call = nodes.get(node_name(meta_graph.saver_def.restore_op_name))
    if call is None or call.op not in CALL_OPS:
        return [], False
    name = attr(call, "f").func.name
    library = meta_graph.graph_def.library.function
    function = next((f for f in library if f.signature.name == name), proto.FunctionDef())
    body = {node.name: node for node in function.node_def}
    names = [argument.name for argument in function.signature.input_arg]
    handles = dict(zip(names, map(node_name, data_inputs(call)), strict=False))
    is_all = bool(body) and {node.op for node in body.values()} <= _PLAIN_RESTORE_OPS
    found = []
    for node in body.values():
        if node.op == "AssignVariableOp" and len(node.input) >= 2:
            source = _restored(node.input[1], body)
            variable = nodes.get(handles.get(node.input[0], ""))
            if source and variable and variable.op == "VarHandleOp":
                found.append(Assignment(*source, variable.name))
            else:
                is_all = False
    return found, is_all


def _graph_assignments(restore_op: str, nodes: Nodes) -> Iterator[Assignment]:
    """What a TF1 saver assigns to variables unchanged. Its op groups them, perhaps by shard."""
    for name in ungrouped(nodes, [restore_op]):
        node = nodes.get(name)
        if node and node.op in ("Assign", "AssignVariableOp") and len(node.input) >= 2:
            source, variable = _restored(node.input[1], nodes), nodes.get(node.input[0])
            if source and variable and variable.op in VARIABLE_OPS:
                yield Assignment(*source, variable.name)


def keras_twins(nodes: Nodes, assignments: Sequence[Assignment]) -> dict[str, str]:
    """Each variable that is restored in place of another, with that other.

    `tf.saved_model.save` on a Keras 3 model checkpoints a copy of each weight, while the
    signatures read the original. All that links them is the copy's initializer.
    """
    restored = {each.variable for each in assignments}
    twins = {}
    for node in nodes.values():
        if node.op == "AssignVariableOp" and len(node.input) >= 2 and node.input[0] in restored:
            read = nodes.get(node.input[1], node)
            if read.op == "ReadVariableOp" and read.input and read.input[0] not in restored:
                twins[node.input[0]] = read.input[0]
    return twins


def _restored(tensor: str, body: Nodes) -> tuple[bytes, bytes] | None:
    """The key and part that a tensor of a restore function is read from."""
    for _ in range(_MOST_IDENTITIES):
        node = body.get(node_name(tensor))
        if node is None or node.op != "Identity" or not node.input:
            break
        tensor = node.input[0]
    if node is None or node.op != "RestoreV2":
        return None
    position = output_index(tensor)
    lists = [body.get(node_name(name), proto.NodeDef()) for name in node.input[1:3]]
    strings = [attr(each, "value").tensor.string_val for each in lists]
    if len(strings) < 2 or position >= min(map(len, strings)):
        return None
    return strings[0][position], strings[1][position]


def assignments_by_name(variables: list[proto.NodeDef], index: Index) -> Iterator[Assignment]:
    """With no saver, keys are node names, and "name/part_N" are the slices of one key."""
    shapes = {node.name: [d.size for d in attr(node, "shape").shape.dim] for node in variables}
    for name in shapes:
        if name in index:
            yield Assignment(name.encode(), b"", name)
    for key, names in parts_by_key([name for name in shapes if name not in index]).items():
        if key in index and (ways := slicings([shapes[name] for name in names])):
            whole = tuple(dim.size for dim in index[key].shape.dim)
            slices = ways.get(whole) or next(iter(ways.values()))  # which `check_fit` refuses
            for name, part in zip(names, slices, strict=True):
                yield Assignment(key.encode(), part.encode(), name)


def check_fit(assignments: Sequence[Assignment], nodes: Nodes, index: Index) -> None:
    """The runtime would assign a value of any shape, and fail or mislead only when called."""
    for each in assignments:
        if evidence := misfit(each, nodes, index):
            raise foreign_variables(evidence)


def misfit(assignment: Assignment, nodes: Nodes, index: Index) -> str | None:
    """How the checkpoint's value differs from what the variable takes, if it does."""
    key, part, variable = assignment
    name, node = key.decode(errors="replace"), nodes[variable]
    entry, dtype, wanted = index.get(name), attr(node, "dtype").type, attr(node, "shape").shape
    if part:  # it starts with the whole variable's shape
        sizes = [int(size) for size in part.split()[:-1] if size.isdigit() and len(size) < 19]
        wanted = shape_to_proto(tuple(sizes))
    if entry is None:
        found = "nothing"
    elif entry.dtype != dtype or (entry.shape != wanted and _differ(entry.shape, wanted)):
        found = dtypes.name(entry.dtype) + shape_text(shape_from(entry.shape))
    else:
        return None
    expected = dtypes.name(dtype) + shape_text(shape_from(wanted))
    return f"{short_repr(name, 120)} should be {expected}, but it has {found}"


def foreign_variables(evidence: str) -> DataLossError:
    return DataLossError(
        f"the variables folder belongs to another model: {evidence}; "
        "copy saved_model.pb and variables together"
    )


def _differ(saved: proto.TensorShapeProto, wanted: proto.TensorShapeProto) -> bool:
    is_stated = bool(wanted.dim)  # old graphs wrote an unknown shape as a scalar's
    return is_stated and not fits(shape_from(saved), shape_from(wanted))
