"""GraphDefs from Nets, and the runtime's inference of their shapes."""

import re
from collections.abc import Callable

import tensorbind.proto as proto
from tensorbind._native.graph import Output
from tensorbind.core.dispatch import op_spec
from tensorbind.core.graph import Graph
from tensorbind.formats import array_to_proto, shape_to_proto
from tensorbind.formats.graphdef import LOOP_OPS, SCALAR_PLACEHOLDERS_SINCE, GraphIndex
from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir._net_reading import output_names

# Larger constants decide no shape, so inference is spared their contents.
_SHAPE_SIZED = 256


def to_graph_def(net: Net, versions: proto.VersionDef, *, outline: bool = False) -> proto.GraphDef:
    """The nodes that are needed, with their functions. An `outline` has no large constants."""
    writer = _Writer(net.library, outline)
    graph_def = proto.GraphDef(versions=versions)
    for node in net.in_order():
        writer.write(node, graph_def.node.add(), lambda ref: f"{ref.node.name}:{ref.position}")
    index = GraphIndex(proto.GraphDef(), net.library | writer.functions)
    graph_def.library.function.extend(
        index.functions[name] for name in sorted(index.functions_for(graph_def.node))
    )
    return graph_def


def infer_shapes(net: Net, versions: proto.VersionDef) -> None:
    """Set `shapes` on every node, in bodies too."""
    with Graph() as graph:
        graph._import(to_graph_def(net, versions, outline=True))
        native = graph._native
        for node in net.in_order():
            found = native.find(node.name)
            node.shapes = [
                native.shape(Output(found, at)) for at in range(native.output_count(found))
            ]
    for node in net.in_order():
        for body in node.bodies:
            given = node.shapes if node.op in LOOP_OPS else [each.shape for each in node.inputs[1:]]
            for argument, shape in zip(body.arguments, given, strict=True):
                argument.set_attrs(shape=shape)
            infer_shapes(
                body, proto.VersionDef(producer=max(versions.producer, SCALAR_PLACEHOLDERS_SINCE))
            )


def _declare_popped(node: Node, out: proto.NodeDef) -> None:
    """Unlike that of a list's other readers, its inference takes no notice of `element_shape`."""
    sizes = node.inputs[1].value
    if sizes is not None and sizes.ndim == 1:
        shape = tuple(None if size < 0 else size for size in sizes.tolist())
        out.attr["_output_shapes"].list.shape.extend(map(shape_to_proto, [(), shape]))


class _Writer:
    def __init__(self, library: dict[str, proto.FunctionDef], outline: bool) -> None:
        self._library = library
        self._outline = outline
        self.functions: dict[str, proto.FunctionDef] = {}

    def write(self, node: Node, out: proto.NodeDef, name_of: Callable[[Ref], str]) -> None:
        out.name, out.op, out.device = node.name, node.op, node.device
        out.input.extend([*map(name_of, node.inputs), *(f"^{each.name}" for each in node.after)])
        for name, value in node.attrs.items():
            out.attr[name].CopyFrom(value)
        if node.value is not None and self._outline and node.value.size > _SHAPE_SIZED:
            out.op = "Placeholder"
            out.attr["shape"].shape.CopyFrom(shape_to_proto(node.value.shape))
        elif node.value is not None:
            out.attr["value"].tensor.CopyFrom(array_to_proto(node.value, out.attr["dtype"].type))
        elif node.bodies:
            self._write_bodies(node, out)
        elif self._outline and node.op == "TensorListPopBack":
            _declare_popped(node, out)

    def _write_bodies(self, node: Node, out: proto.NodeDef) -> None:
        is_stateful = node.is_stateful or node.op == "While"  # which keeps it from being folded
        out.op = ("" if is_stateful else "Stateless") + node.op.removeprefix("Stateless")
        names = [self._function(body, node.name) for body in node.bodies]
        if node.op.endswith("Case"):
            out.attr["branches"].list.func.extend(proto.NameAttrList(name=name) for name in names)
        else:
            for attr, name in zip(op_spec(node.op).function_attrs, names, strict=True):
                out.attr[attr].func.name = name
        given = [each.dtype for each in node.inputs]
        types = {"T": given} if node.op in LOOP_OPS else {"Tin": given[1:], "Tout": node.dtypes()}
        for attr, codes in types.items():
            out.attr[attr].list.CopyFrom(proto.AttrValue.ListValue(type=codes))

    def _new_function(self, stem: str) -> proto.FunctionDef:
        name = f"optimized_{re.sub(r'[^A-Za-z0-9]', '_', stem)[-60:]}_{len(self.functions)}"
        while name in self._library:  # the model has been optimized before
            name += "_"
        self.functions[name] = proto.FunctionDef(signature=proto.OpDef(name=name))
        return self.functions[name]

    def _function(self, body: Net, stem: str) -> str:
        """Write a body as a function, and return its name."""
        function = self._new_function(stem)
        signature = function.signature
        names: dict[Ref, str] = {}
        for at, argument in enumerate(body.arguments):
            names[Ref(argument)] = f"argument_{at}_"
            signature.input_arg.add(name=names[Ref(argument)], type=Ref(argument).dtype)
        # A loop's invariants are recognised by being returned as they came.
        passed = [n for n in body.results if n.inputs[0] in names and not (n.after or n.users)]
        always_ready = {f"^{argument.name}" for argument in body.arguments}
        for node in body.in_order():
            if node not in body.arguments and node not in passed:
                out = function.node_def.add()
                self.write(node, out, names.__getitem__)
                out.input[:] = [name for name in out.input if name not in always_ready]
                outputs = enumerate(output_names(out, self._library))
                names.update({Ref(node, at): f"{node.name}:{output}" for at, output in outputs})
                signature.is_stateful |= node.is_stateful or node.op == "While"
        for at, result in enumerate(body.results):
            signature.output_arg.add(name=f"result_{at}_", type=Ref(result).dtype)
            returned = result.inputs[0] if result in passed else Ref(result)
            function.ret[f"result_{at}_"] = names[returned]
        for at, effect in enumerate(body.effects):
            signature.control_output.append(f"effect_{at}_")
            function.control_ret[f"effect_{at}_"] = effect.name
        return signature.name
