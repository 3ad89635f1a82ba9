"""Writing a rewritten model as a SavedModel of one flat graph, the form that every loader reads."""

from pathlib import Path

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.dtypes import Array
from tensorbind._base.folders import copy_contents
from tensorbind.core.runtime import runtime_version
from tensorbind.core.tensor import as_tensor
from tensorbind.export import write_fingerprint, write_tensors
from tensorbind.formats.checkpoint import Assignment, SaverNodes
from tensorbind.formats.graphdef import VARIABLE_OPS, string_constant, typed_node
from tensorbind.formats.saved_model import checkpoint_prefix
from tensorbind.ir import Model, Net, Node, Ref, store_once, to_graph_def
from tensorbind.ir.patterns import needed_by
from tensorbind.lowering.tensorflow._placement import has_gpu, pin_to_cpu

# The runtime copies a graph about ten times while loading it, and a checkpoint once. Constants
# past this many bytes in all go to variables, largest first, which also keeps to protobuf's 2 GB.
CONSTANT_BYTES = 2 << 20
_MAX_CONSTANT_BYTES = 1 << 30
MIN_STORED_BYTES = 4096  # smaller constants always stay in the graph


def write_model(model: Model, folder: Path, constant_bytes: int = CONSTANT_BYTES) -> None:
    """Fill an existing, empty folder. The model is left as it is."""
    net, values = model.net.copy(), dict(model.values)
    store_once(net)
    pin_to_cpu(net)
    if _count_computations(model) > 1:  # each would load its own copy of a constant
        constant_bytes = min(constant_bytes, CONSTANT_BYTES)
    _move_large_constants(net, values, constant_bytes)
    saved = proto.SavedModel(saved_model_schema_version=1)
    meta_graph = saved.meta_graphs.add(signature_def=model.signatures, asset_file_def=model.assets)
    meta_graph.meta_info_def.tags.extend(model.info.tags)
    meta_graph.meta_info_def.tensorflow_version = runtime_version()
    for asset in model.assets:  # TensorFlow 1's loaders look here
        meta_graph.collection_def["saved_model_assets"].any_list.value.add().Pack(asset)
    if net.effects:
        init = net.add("NoOp", name="init").node
        net.connect(init, after=net.effects)
        net.effects = [init]
        meta_graph.collection_def["saved_model_main_op"].node_list.value.append(init.name)
    variables = [n for n in net.in_order() if n.op in VARIABLE_OPS and _is_saved(n, net, values)]
    meta_graph.graph_def.CopyFrom(to_graph_def(net, model.versions))
    if variables:
        _add_saver(meta_graph, [variable.name for variable in variables])
        tensors = {n.name: as_tensor(values[n.name], n.attrs["dtype"].type) for n in variables}
        write_tensors(checkpoint_prefix(folder), tensors)
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString(deterministic=True))
    write_fingerprint(folder, saved)
    for name in ("assets", "assets.extra"):
        if (model.folder / name).is_dir():
            copy_contents(model.folder / name, folder / name)


def _count_computations(model: Model) -> int:
    """Signatures with the same outputs count as one."""
    outputs = (each.outputs.values() for each in model.signatures.values())
    return len({frozenset(info.SerializeToString() for info in each) for each in outputs})


def _move_large_constants(net: Net, values: dict[str, Array], limit: int) -> None:
    constants = [
        (node.value, node)
        for node in net.in_order()
        if node.value is not None
        and node.value.dtype != object
        and not node.after
        and not net.is_kept(node)
    ]
    total = sum(value.nbytes for value, _ in constants)
    is_for_cpu = not has_gpu()
    for value, node in sorted(constants, key=lambda pair: -pair[0].nbytes):
        if total <= limit or value.nbytes < MIN_STORED_BYTES:
            break
        # oneDNN convolves about a thousand times slower with a filter that is not a constant.
        is_filter = any(user.op in ("Conv2D", "Conv3D") for user in node.users)
        if is_filter and is_for_cpu and total <= _MAX_CONSTANT_BYTES:
            continue
        total -= value.nbytes
        dtype = Ref(node).dtype
        handle = net.add("VarHandleOp", (), f"{node.name}/weights", dtype=dtype, shape=value.shape)
        handle.node.set_attrs(shared_name=handle.node.name)
        values[handle.node.name] = value
        net.replace(Ref(node), net.add("ReadVariableOp", [handle], node.name, dtype=dtype))


def _is_saved(variable: Node, net: Net, values: dict[str, Array]) -> bool:
    """A variable that the init op gives an asset's path is not: the path is this machine's."""
    holds_path = variable.attrs["dtype"].type == dtypes.STRING and any(
        user.op.startswith("Assign")
        and user.inputs[-1].node in net.arguments
        and user in needed_by(net.effects)
        for user in variable.users
    )
    return variable.name in values and not holds_path


def _add_saver(meta_graph: proto.MetaGraphDef, variables: list[str]) -> None:
    nodes = {node.name: node for node in meta_graph.graph_def.node}
    scope = "save/"
    while any(name.startswith(scope) for name in nodes):
        scope = f"{scope[:-1]}_1/"
    saver = SaverNodes([Assignment(name.encode(), b"", name) for name in variables], nodes, scope)
    restored, *assigns, restore = saver.restoring()
    *reads, save = saver.saving()
    for name, assign, read in zip(variables, assigns, reads, strict=True):
        described = proto.VariableDef(
            variable_name=f"{name}:0",
            initializer_name=assign.name,
            snapshot_name=f"{read.name}:0",
            is_resource=nodes[name].op == "VarHandleOp",
        )
        meta_graph.collection_def["variables"].bytes_list.value.append(
            described.SerializeToString()
        )
    prefix, default = saver.prefix, string_constant(f"{scope}default", "model")
    prefix.op = "PlaceholderWithDefault"  # as in TensorFlow 1's savers
    prefix.input.append(default.name)
    prefix.attr["shape"].shape.SetInParent()
    done = typed_node(f"{scope}done", "Identity", [prefix.name, f"^{save.name}"], T=dtypes.STRING)
    meta_graph.graph_def.node.extend(
        [default, *saver.inputs, restored, *assigns, restore, *reads, save, done]
    )
    listed = meta_graph.saver_def
    listed.filename_tensor_name, listed.save_tensor_name = f"{prefix.name}:0", f"{done.name}:0"
    listed.restore_op_name, listed.version = restore.name, proto.SaverDef.V2
