"""Turn the variables that no call writes into constants, inside branches and loops too."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from tensorbind._base.dtypes import Array
from tensorbind.core.dispatch import op_spec
from tensorbind.core.runtime import op_def
from tensorbind.formats.graphdef import LOOP_OPS, VARIABLE_OPS
from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir.patterns import invariants, needed_by

_READS = (
    *("ReadVariableOp", "ResourceGather", "ResourceGatherNd"),
    *("VariableShape", "VarIsInitializedOp", "DisableCopyOnRead"),
)


def run(net: Net, values: Mapping[str, Array]) -> int:
    """`values` has the value of each variable that may be frozen, by node name."""
    variables = [node for node in net.nodes if node.op in VARIABLE_OPS]
    names = [node.attr("shared_name") or node.name for node in variables]
    count, sharers = 0, Counter(names)
    at_load, in_calls = map(needed_by, (net.effects, net.results))
    for node, name in zip(variables, names, strict=True):
        # Nodes of one shared name are one variable, so another of them might write it.
        if node.name not in values or sharers[name] > 1 or node.after:
            continue
        initializers = [user for user in node.users if user in at_load]
        if len(initializers) == 1 and initializers[0] not in in_calls:
            _drop_if_constant(net, initializers[0])
        value, dtype = values[node.name], node.attrs["dtype"].type
        if node.op == "VarHandleOp" and _is_only_read(net, Ref(node)):
            _substitute(net, Ref(node), value, dtype)
            count += 1
        elif node.op != "VarHandleOp" and not any(
            _takes_reference(user, node) for user in node.users
        ):
            net.make_identity(node, net.constant(value, dtype, node.name))
            count += 1
    return count


def _drop_if_constant(net: Net, initializer: Node) -> None:
    """Some init ops set every variable again. The value that is kept was read after that."""
    is_assignment = initializer.op in ("Assign", "AssignVariableOp")
    if is_assignment and initializer.inputs[1].value is not None and not Ref(initializer).users:
        initializer.op, initializer.attrs, initializer.shapes = "NoOp", {}, []
        net.connect(initializer, [])


def _is_only_read(net: Net, handle: Ref) -> bool:
    for user in handle.users:
        if user.op == "Identity" and not net.is_kept(user):
            is_read = _is_only_read(net, Ref(user))
        elif user.bodies:
            is_read = all(
                (user.op not in LOOP_OPS or at in invariants(user))
                and _is_only_read(body, argument)
                for at, body, argument in _arguments(user, handle)
            )
        else:
            # A loop's body hands its invariants on, and pruning has rewired the loop's readers.
            is_passed_on = (
                user in net.results
                and handle.node in net.arguments
                and (net.results.index(user) == net.arguments.index(handle.node))
            )
            is_read = user.op in _READS or is_passed_on
        if not is_read:
            return False
    return not any(
        Ref(user, at).users
        for user in handle.users
        if user.bodies
        for at, code in enumerate(user.dtypes())
        if code == handle.dtype
    )


def _arguments(user: Node, handle: Ref) -> list[tuple[int, Net, Ref]]:
    """Where a handle arrives in the bodies of a branch or loop."""
    given = user.inputs if user.op in LOOP_OPS else user.inputs[1:]
    places = [at for at, each in enumerate(given) if each == handle]
    return [(at, body, Ref(body.arguments[at])) for at in places for body in user.bodies]


def _substitute(net: Net, handle: Ref, value: Array, dtype: int) -> None:
    constant = net.constant(value, dtype, handle.node.name)
    for user in dict.fromkeys(handle.users):
        if user.bodies:
            for _, body, argument in _arguments(user, handle):
                _substitute(body, argument, value, dtype)
        elif user.op == "Identity" and not net.is_kept(user):
            _substitute(net, Ref(user), value, dtype)
        elif user.op in _READS:
            net.make_identity(user, _on_value(net, user, constant))
    net.discard(constant.node)


def _on_value(net: Net, read: Node, value: Ref) -> Ref:
    """What a read of a variable gives for this value."""
    if read.op == "ResourceGather":
        axis = read.attr("batch_dims")
        return net.add(
            "GatherV2", [value, read.inputs[1], net.constant(axis)], read.name, batch_dims=axis
        )
    if read.op == "ResourceGatherNd":
        return net.add("GatherNd", [value, read.inputs[1]], read.name)
    if read.op == "VariableShape":
        return net.add("Shape", [value], read.name, out_type=read.attr("out_type"))
    return net.constant(np.True_) if read.op == "VarIsInitializedOp" else value


def _takes_reference(user: Node, variable: Node) -> bool:
    definition = op_def(user.op)
    if definition is None or user.bodies:
        return True
    spec = op_spec(user.op)
    groups = spec.grouped(spec.inputs, user.attrs, user.inputs)
    return any(
        argument.is_ref and Ref(variable) in (given if isinstance(given, list) else [given])
        for argument, given in zip(definition.input_arg, groups, strict=True)
    )
