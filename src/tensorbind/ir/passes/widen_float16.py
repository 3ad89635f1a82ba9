"""Compute in float32 what the model computes in float16, for which a CPU has few fast kernels.

Each op gets casts around it, and those between two ops cancel. So inputs, outputs, variables and
the state of loops keep their dtype.
"""

from tensorbind._base import dtypes
from tensorbind.core.dispatch import op_spec
from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir.patterns import FLOAT32, V1_CONTROL_FLOW

TRIAL = True
_FLOAT16 = dtypes.CODES["float16"]
_NEVER = ("Const", "Placeholder", "PlaceholderWithDefault", "Cast", "Bitcast", *V1_CONTROL_FLOW)
# What these hold has a dtype too, which other ops expect.
_OPAQUE = {dtypes.STRING, dtypes.RESOURCE, dtypes.VARIANT}


def run(net: Net) -> int:
    count = 0
    for node in net.in_order():
        if node.op == "Cast" and (wide := _before_narrowing(node.inputs[0])):
            net.connect(node, [wide])
            node.set_attrs(SrcT=FLOAT32)
            if Ref(node).dtype == FLOAT32:
                net.replace(Ref(node), wide)
            count += 1
        elif _can_widen(net, node):
            _widen(net, node)
            count += 1
    return count


def may_apply(net: Net) -> bool:
    """Whether the net has a float16 at all, or any function that it may call."""
    own = (node.attrs for each in net.with_bodies() for node in each.nodes)
    called = (node.attr for function in net.library.values() for node in function.node_def)
    return any(value.type == _FLOAT16 for attrs in (*own, *called) for value in attrs.values())


def _can_widen(net: Net, node: Node) -> bool:
    given = {ref.dtype for ref in node.inputs}
    if _FLOAT16 not in given or node.op in _NEVER or node.is_stateful or net.is_kept(node):
        return False
    is_plain = not op_spec(node.op).function_attrs and _OPAQUE.isdisjoint([*given, *node.dtypes()])
    return is_plain and bool(_float16_attrs(node))


def _float16_attrs(node: Node) -> list[str]:
    return [name for name, value in node.attrs.items() if value.type == _FLOAT16]


def _before_narrowing(ref: Ref) -> Ref | None:
    if ref.op != "Cast" or ref.node.after or ref.dtype != _FLOAT16:
        return None
    (source,) = ref.node.inputs
    return source if source.dtype == FLOAT32 else None


def _widen(net: Net, node: Node) -> None:
    def wide(ref: Ref) -> Ref:
        if ref.dtype != _FLOAT16:
            return ref
        return _before_narrowing(ref) or net.add("Cast", [ref], DstT=FLOAT32)

    narrow = [Ref(node, at) for at, code in enumerate(node.dtypes()) if code == _FLOAT16]
    net.connect(node, [wide(ref) for ref in node.inputs])
    node.set_attrs(**dict.fromkeys(_float16_attrs(node), FLOAT32))
    for ref in narrow:
        users = ref.users  # before the Cast is one of them
        net.rewire(users, ref, net.add("Cast", [ref], DstT=_FLOAT16))
