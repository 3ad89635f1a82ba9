"""Let a convolution or a matrix product add its bias and apply its activation as it goes.

Only forms that the plain CPU kernels have are written, so that the model runs without oneDNN too.
"""

from tensorbind.core._tensor_types import Float32
from tensorbind.tuning._net import Net, Node, Ref
from tensorbind.tuning._passes._channels import is_channels_first, may_be_grouped
from tensorbind.tuning._passes._pointwise import as_product

_ACTIVATIONS = ("Relu", "Relu6", "Elu", "LeakyRelu")
_KEPT_ATTRS = {
    "Conv2D": ("strides", "padding", "explicit_paddings", "dilations"),
    "MatMul": ("transpose_a", "transpose_b"),
}


def run(net: Net) -> int:
    count = 0
    for node in net.find("Conv2D"):
        count += Ref(node).dtype == Float32._code and as_product(net, node, _followers(node))
    return count + sum(_fuse(net, node) for node in net.find("Conv2D", "MatMul"))


def _followers(node: Node) -> list[Node]:
    """The BiasAdd that alone reads a node, if any, and the activation that alone reads that."""
    add = Ref(node).only_user
    if not add or add.op != "BiasAdd" or add.after or is_channels_first(add):
        return []
    user = Ref(add).only_user
    return [add, user] if user and user.op in _ACTIVATIONS and not user.after else [add]


def _fuse(net: Net, node: Node) -> bool:
    followers = _followers(node)
    if not followers or not _has_kernel(node):
        return False
    attrs = {name: node.attr(name) for name in _KEPT_ATTRS[node.op]}
    attrs |= {"fused_ops": [each.op for each in followers], "num_args": 1}
    if followers[-1].op == "LeakyRelu":
        attrs["leakyrelu_alpha"] = followers[-1].attr("alpha")
    if node.op == "Conv2D":
        attrs |= {"TArgs": [Float32], "num_host_args": 0}
    inputs = [*node.inputs, followers[0].inputs[1]]
    net.replace(Ref(followers[-1]), net.add(f"_Fused{node.op}", inputs, node.name, **attrs))
    return True


def _has_kernel(node: Node) -> bool:
    weights = node.inputs[1].shape
    if Ref(node).dtype != Float32._code or not weights or not all(weights):
        return False
    if node.op == "MatMul":
        return not node.attr("transpose_a")
    return not (may_be_grouped(node) or is_channels_first(node))
