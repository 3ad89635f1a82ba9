"""Let a convolution or a matrix product add its bias and apply its activation as it goes.

Only forms that the plain CPU kernels have are written, so that the model runs without oneDNN too.
"""

from tensorbind.core._tensor_types import Float32
from tensorbind.tuning._net import Net, Node, Ref
from tensorbind.tuning._passes._channels import is_channels_first

_ACTIVATIONS = ("Relu", "Relu6", "Elu", "LeakyRelu")
_KEPT_ATTRS = {
    "Conv2D": ("strides", "padding", "explicit_paddings", "dilations"),
    "MatMul": ("transpose_a", "transpose_b"),
}


def run(net: Net) -> int:
    return sum(_fuse(net, node) for node in net.find("Conv2D", "MatMul"))


def _fuse(net: Net, node: Node) -> bool:
    add = Ref(node).only_user
    if not add or add.op != "BiasAdd" or add.inputs[0] != Ref(node) or not _has_kernel(node, add):
        return False
    last, steps = add, ["BiasAdd"]
    attrs = {name: node.attr(name) for name in _KEPT_ATTRS[node.op]}
    if (user := Ref(add).only_user) and user.op in _ACTIVATIONS and not user.after:
        last = user
        steps.append(user.op)
        if user.op == "LeakyRelu":
            attrs["leakyrelu_alpha"] = user.attr("alpha")
    if node.op == "Conv2D":
        attrs |= {"TArgs": [Float32._code], "num_host_args": 0}
    inputs = [*node.inputs, add.inputs[1]]
    fused = net.add(f"_Fused{node.op}", inputs, node.name, fused_ops=steps, num_args=1, **attrs)
    net.replace(Ref(last), fused)
    return True


def _has_kernel(node: Node, add: Node) -> bool:
    if Ref(node).dtype != Float32._code or is_channels_first(add) or add.after:
        return False
    image, weights = (each.shape for each in node.inputs)
    if not weights or not all(weights):
        return False
    if node.op == "MatMul":
        return not node.attr("transpose_a")
    is_grouped = not image or len(image) != 4 or image[3] != weights[2]
    return not (is_grouped or is_channels_first(node))
