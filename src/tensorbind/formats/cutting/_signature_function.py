"""Giving a TF2 model a cut as a new function, which both its graph and its objects call."""

from collections.abc import Mapping, Sequence

import tensorbind.proto as proto
from tensorbind._base.messages import short_repr
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats._tensor_proto import shape_to_proto
from tensorbind.formats.cutting._cut import Cut, with_tensors
from tensorbind.formats.cutting._inlining import unique_name
from tensorbind.formats.cutting._storing import store_signature
from tensorbind.formats.graphdef import (
    attr,
    call_node,
    data_inputs,
    full_name,
    node_name,
    output_index,
    typed_node,
)
from tensorbind.formats.saved_model import (
    DEFAULT_KEY,
    object_graph,
    object_tensors,
    tensor_names,
    tensors_in,
)

Value = proto.StructuredValue


def signature_call(
    meta_graph: proto.MetaGraphDef,
    nodes: Mapping[str, proto.NodeDef],
    signature: proto.SignatureDef,
) -> proto.NodeDef | None:
    """The node that computes a whole signature by calling one of the model's saved functions."""
    objects = meta_graph.object_graph_def
    owners = set(map(node_name, tensors_in(signature.outputs)))
    call = nodes.get(owners.pop()) if len(owners) == 1 else None
    if call is None or attr(call, "f").func.name not in objects.concrete_functions:
        return None
    return call if objects.nodes and object_graph.child(objects, 0, "signatures") else None


def store_function(meta_graph: proto.MetaGraphDef, cut: Cut, original: proto.NodeDef) -> None:
    """`original` is the call that was inlined for the cut."""
    graph, objects = cut.graph, meta_graph.object_graph_def
    saved = objects.concrete_functions[attr(original, "f").func.name]
    passed = map(full_name, data_inputs(original)[::-1])
    bound = dict(zip(passed, saved.bound_inputs[::-1], strict=False))
    inputs, outputs = dict(sorted(cut.inputs.items())), dict(sorted(cut.outputs.items()))
    fed, fetched = tensors_in(inputs), tensors_in(outputs)
    body = [
        node
        for name, node in graph.nodes.items()
        if name in cut.needed and name in graph.places and f"{name}:0" not in fed
    ]
    read = {*fetched, *(full_name(each) for node in body for each in node.input)}
    captures = [each for each in reversed(bound) if each in read and each not in fed]
    function = _function(cut, body, [*fed, *captures], fetched)
    function.signature.name = unique_name("__inference_cut_0", graph.index.functions)
    _freeze_unused(meta_graph, cut, captures)

    taken = dict(graph.index.nodes)
    placeholders: dict[str, str] = {}
    for tensor in fed:
        name = unique_name(f"{DEFAULT_KEY}_cut_input_{len(placeholders)}", taken)
        taken[name] = node = typed_node(name, "Placeholder", (), dtype=graph.types.dtype(tensor))
        node.attr["shape"].shape.CopyFrom(shape_to_proto(graph.types.shape(tensor)))
        placeholders[tensor] = f"{name}:0"
        meta_graph.graph_def.node.append(node)
    call = call_node(unique_name("cut", taken), function, [*placeholders.values(), *captures])
    shapes = [shape_to_proto(graph.types.shape(each)) for each in fetched]
    call.attr["_output_shapes"].list.shape.extend(shapes)
    meta_graph.graph_def.node.append(call)
    meta_graph.graph_def.library.function.append(function)

    concrete = objects.concrete_functions[function.signature.name]
    concrete.bound_inputs.extend(bound[each] for each in captures)
    _describe(cut, objects, function.signature.name)
    results = iter(range(len(fetched)))
    for key, info in inputs.items():
        cut.inputs[key] = with_tensors(info, placeholders.__getitem__)
    for key, info in outputs.items():
        own = {full_name(each): f"{call.name}:{next(results)}" for each in tensor_names(info)}
        cut.outputs[key] = with_tensors(info, own.__getitem__)
    store_signature(meta_graph, cut)


def _function(
    cut: Cut, body: Sequence[proto.NodeDef], arguments: Sequence[str], results: Sequence[str]
) -> proto.FunctionDef:
    graph, types = cut.graph, cut.graph.types
    function = proto.FunctionDef(node_def=body)
    function.signature.is_stateful = True
    inside = {node.name for node in body}
    names = {}
    for at, tensor in enumerate(arguments):
        names[tensor] = unique_name(f"argument_{at}", inside)
        function.signature.input_arg.add(name=names[tensor]).type = types.dtype(tensor)
        shape = () if types.dtype(tensor) == proto.DT_RESOURCE else types.shape(tensor)
        function.arg_attr[at].attr["_output_shapes"].list.shape.append(shape_to_proto(shape))

    def spelled(tensor: str) -> str:
        name, whole = node_name(tensor), full_name(tensor)
        if tensor.startswith("^"):
            return tensor if name in inside else ""
        if whole in names:
            return names[whole]
        outputs = types.outputs.of(graph.nodes[name]) if name in inside else None
        if outputs and output_index(tensor) < len(outputs):
            return f"{name}:{outputs[output_index(tensor)].name}"
        if name in inside and whole in graph.spellings:
            return f"{name}:{graph.spellings[whole]}"
        raise InvalidArgumentError(
            f"{short_repr(whole)} is not among the tensors that the signature's function computes, "
            "so the model cannot be cut there; name another"
        )

    for node in function.node_def:
        node.input[:] = list(filter(None, map(spelled, node.input)))
    for at, tensor in enumerate(results):
        name, dtype = unique_name(f"result_{at}", inside), types.dtype(tensor)
        function.node_def.append(typed_node(name, "Identity", [spelled(tensor)], T=dtype))
        shape = types.shape(tensor)
        function.node_def[-1].attr["_output_shapes"].list.shape.append(shape_to_proto(shape))
        function.signature.output_arg.add(name=f"output_{at}").type = dtype
        function.ret[f"output_{at}"] = f"{name}:output:0"
    return function


def _freeze_unused(meta_graph: proto.MetaGraphDef, cut: Cut, captures: Sequence[str]) -> None:
    """The weights of the layers that were cut off have no gradient, so they are not trainable."""
    used, objects = set(map(node_name, captures)), meta_graph.object_graph_def.nodes
    for number, tensor in object_tensors(meta_graph, cut.graph.index.nodes).items():
        is_variable = 0 <= number < len(objects) and objects[number].HasField("variable")
        if is_variable and node_name(tensor) not in used:
            objects[number].variable.trainable = False


def _describe(cut: Cut, objects: proto.SavedObjectGraph, name: str) -> None:
    """Make the function the only signature. It takes a composite value's parts one by one."""
    keywords = {}
    for key, info in sorted(cut.inputs.items()):
        for at, tensor in enumerate(parts := tensor_names(info)):
            keyword = key if len(parts) == 1 else f"{key}_{at}"
            keywords[keyword] = _spec(cut.graph.info(tensor), keyword)
    concrete = objects.concrete_functions[name]
    arguments = concrete.canonicalized_input_signature.tuple_value.values
    arguments.add().tuple_value.SetInParent()
    arguments.append(Value(dict_value=proto.DictValue(fields=keywords)))
    results = {key: _spec(info, key) for key, info in cut.outputs.items()}
    concrete.output_signature.dict_value.CopyFrom(proto.DictValue(fields=results))
    holder = objects.nodes[object_graph.child(objects, 0, "signatures") or 0]
    del holder.children[:]
    holder.children.add(node_id=len(objects.nodes), local_name=DEFAULT_KEY)
    bare = objects.nodes.add().bare_concrete_function
    bare.concrete_function_name = name
    bare.argument_keywords.extend(keywords)
    bare.allowed_positional_arguments = 1 if len(keywords) == 1 else 0


def _spec(info: proto.TensorInfo, name: str) -> Value:
    if info.HasField("composite_tensor"):
        return Value(type_spec_value=info.composite_tensor.type_spec)
    if info.HasField("coo_sparse"):
        state = [Value(tensor_shape_value=info.tensor_shape), Value(tensor_dtype_value=info.dtype)]
        spec = proto.TypeSpecProto(type_spec_class=proto.TypeSpecProto.SPARSE_TENSOR_SPEC)
        spec.type_state.tuple_value.values.extend(state)
        return Value(type_spec_value=spec)
    dense = proto.TensorSpecProto(name=name, shape=info.tensor_shape, dtype=info.dtype)
    return Value(tensor_spec_value=dense)
