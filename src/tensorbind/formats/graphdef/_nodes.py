"""NodeDefs: their names and kinds, and reading and making them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

import tensorbind.proto as proto
from tensorbind._base.files import PathLike
from tensorbind._base.messages import short_repr
from tensorbind.errors import InvalidArgumentError

NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*")
CALL_OPS = ("StatefulPartitionedCall", "PartitionedCall")
BRANCH_OPS = ("If", "StatelessIf", "Case", "StatelessCase")
BRANCH_ATTRS = ("then_branch", "else_branch", "branches")
LOOP_OPS = ("While", "StatelessWhile")
VARIABLE_OPS = ("VarHandleOp", "VariableV2", "Variable")
PLACEHOLDER_OPS = ("Placeholder", "PlaceholderV2")
# Before this GraphDef version, a placeholder wrote any shape with a free size as a scalar's.
SCALAR_PLACEHOLDERS_SINCE = 22
# A handle of this shared name gets no entry in the runtime's tables, and is freed with its tensor.
ANONYMOUS_NAME = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


def node_name(tensor: str) -> str:
    """The node of "node:1", "node:output:0" or "^node"."""
    return tensor.lstrip("^").partition(":")[0]


def output_index(tensor: str) -> int:
    """The index in "node:1" or "node:output:1", and 0 where there is none."""
    _, colon, index = tensor.rpartition(":")
    return int(index[:18]) if colon and index.isdecimal() else 0  # int() refuses endless digits


def output_argument(tensor: str) -> str:
    """The middle of "node:output:0", which is how a function names a tensor, or else ""."""
    return tensor.partition(":")[2].rpartition(":")[0]


def full_name(tensor: str) -> str:
    """A graph's tensor with its index, which may be left out when it is 0."""
    return tensor if ":" in tensor else f"{tensor.lstrip('^')}:0"


def data_inputs(node: proto.NodeDef) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


def attr(node: proto.NodeDef | proto.FunctionDef, name: str) -> proto.AttrValue:
    """An attribute, or an empty one. Plain indexing would add that to the node."""
    return node.attr[name] if name in node.attr else proto.AttrValue()


def typed_node(name: str, op: str, inputs: Sequence[str], **types: int) -> proto.NodeDef:
    node = proto.NodeDef(name=name, op=op, input=inputs)
    for key, dtype in types.items():
        node.attr[key].type = dtype
    return node


def string_constant(name: str, value: PathLike | list[bytes]) -> proto.NodeDef:
    """A Const that holds a path, or a vector of strings."""
    node = typed_node(name, "Const", (), dtype=proto.DT_STRING)
    tensor = node.attr["value"].tensor
    tensor.dtype = proto.DT_STRING
    tensor.tensor_shape.SetInParent()
    if isinstance(value, list):
        tensor.tensor_shape.dim.add(size=len(value))
    tensor.string_val.extend(value if isinstance(value, list) else [os.fsencode(value)])
    return node


def call_node(name: str, function: proto.FunctionDef, inputs: Sequence[str]) -> proto.NodeDef:
    signature = function.signature
    node = proto.NodeDef(name=name, op="StatefulPartitionedCall", input=inputs)
    node.attr["f"].func.name = signature.name
    for key, arguments in (("Tin", signature.input_arg), ("Tout", signature.output_arg)):
        node.attr[key].list.SetInParent()
        node.attr[key].list.type.extend(argument.type for argument in arguments)
    return node


def check_name(name: str) -> str:
    if not isinstance(name, str) or not NODE_NAME.fullmatch(name):
        raise InvalidArgumentError(
            f"a name in a graph starts with a letter or digit and goes on with those or _ . - /, "
            f"but got {short_repr(name)}"
        )
    return name


def callees(node: proto.NodeDef, *attributes: str) -> list[str]:
    """The functions that these attributes name, singly or in a list."""
    values = (attr(node, name) for name in attributes)
    return [each.name for value in values for each in (value.func, *value.list.func) if each.name]


def function_references(values: Iterable[proto.AttrValue]) -> Iterator[proto.NameAttrList]:
    for value in values:
        kind = value.WhichOneof("value")
        for named in [value.func] if kind == "func" else value.list.func if kind == "list" else ():
            yield named
            yield from function_references(named.attr.values())
