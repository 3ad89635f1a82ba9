"""What the inputs and outputs of signatures are. Reading this opens no runtime."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.messages import shape_text
from tensorbind._base.shapes import Shape
from tensorbind.formats._tensor_proto import shape_from
from tensorbind.formats.graphdef import (
    SCALAR_PLACEHOLDERS_SINCE,
    GraphIndex,
    full_name,
    node_name,
    output_index,
)

Kind = Literal["dense", "sparse", "ragged", "composite"]

DEFAULT_KEY = "serving_default"


@dataclasses.dataclass(frozen=True)
class TensorInfo:
    """One input or output. In `shape`, None is a free size; a shape of None is a free rank.

    `tensors` names the graph's tensors that carry it: indices, values and dense shape if it is
    sparse; flat values, then row splits from the outermost, if it is ragged.
    """

    dtype: str
    shape: Shape
    kind: Kind = "dense"
    tensors: tuple[str, ...] = ()

    def __str__(self) -> str:
        prefix = "" if self.kind == "dense" else f"{self.kind} "
        return f"{prefix}{self.dtype}{shape_text(self.shape)}"


@dataclasses.dataclass(frozen=True)
class SignatureSpec:
    """A signature as the file describes it, with nothing to call."""

    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]
    method: str


def composite_info(spec: proto.TypeSpecProto, tensors: tuple[str, ...] = ()) -> TensorInfo:
    kinds: dict[int, Kind] = {spec.SPARSE_TENSOR_SPEC: "sparse", spec.RAGGED_TENSOR_SPEC: "ragged"}
    state = spec.type_state.tuple_value.values
    if spec.type_spec_class not in kinds or len(state) < 2:
        return TensorInfo(spec.type_spec_class_name or "composite", None, "composite", tensors)
    dtype, shape = state[1].tensor_dtype_value, state[0].tensor_shape_value
    return TensorInfo(dtypes.name(dtype), shape_from(shape), kinds[spec.type_spec_class], tensors)


def signature_defs(meta_graph: proto.MetaGraphDef) -> dict[str, proto.SignatureDef]:
    """The signatures by sorted key, without the markers for the init and train ops."""
    listed = sorted(meta_graph.signature_def.items())
    return {key: each for key, each in listed if not key.startswith("__saved_model_")}


def signature_specs(
    meta_graph: proto.MetaGraphDef, index: GraphIndex | None = None
) -> dict[str, SignatureSpec]:
    """Old exporters declared wrong dtypes and shapes, so what the graph says comes first."""
    nodes = (index or GraphIndex(meta_graph.graph_def)).nodes
    producer = meta_graph.graph_def.versions.producer

    def described(infos: Mapping[str, proto.TensorInfo]) -> dict[str, TensorInfo]:
        return {key: _described(infos[key], nodes, producer) for key in sorted(infos)}

    return {
        key: SignatureSpec(described(s.inputs), described(s.outputs), s.method_name)
        for key, s in signature_defs(meta_graph).items()
    }


def default_key(keys: Collection[str]) -> str | None:
    """The signature that is meant when none is named."""
    if DEFAULT_KEY in keys:
        return DEFAULT_KEY
    return next(iter(keys)) if len(keys) == 1 else None


def _described(
    info: proto.TensorInfo, nodes: Mapping[str, proto.NodeDef], producer: int
) -> TensorInfo:
    if info.HasField("composite_tensor"):
        return composite_info(info.composite_tensor.type_spec, tensor_names(info))
    dtype = info.dtype
    shape = shape_from(info.tensor_shape) if info.HasField("tensor_shape") else None
    if info.HasField("coo_sparse"):
        return TensorInfo(dtypes.name(dtype), shape, "sparse", tensor_names(info))
    if node := nodes.get(node_name(info.name)):
        attrs, position = node.attr, output_index(info.name)
        in_graph: Shape = None
        if "_output_shapes" in attrs and position < len(attrs["_output_shapes"].list.shape):
            in_graph = shape_from(attrs["_output_shapes"].list.shape[position])
        if node.op.startswith("Placeholder") and "dtype" in attrs:
            dtype = attrs["dtype"].type
            if in_graph is None and "shape" in attrs:
                in_graph = shape_from(attrs["shape"].shape)
                if not in_graph and producer < SCALAR_PLACEHOLDERS_SINCE:
                    in_graph = None
        elif node.op == "Identity" and "T" in attrs:
            dtype = attrs["T"].type
        shape = shape if in_graph is None else in_graph
    return TensorInfo(dtypes.name(dtype), shape, "dense", (info.name,))


def tensor_names(info: proto.TensorInfo) -> tuple[str, ...]:
    """The graph's tensors for an input or output, in the order of `TensorInfo.tensors`."""
    if info.HasField("coo_sparse"):
        coo = info.coo_sparse
        return coo.indices_tensor_name, coo.values_tensor_name, coo.dense_shape_tensor_name
    if info.HasField("composite_tensor"):
        return tuple(n for part in info.composite_tensor.components for n in tensor_names(part))
    return (info.name,)


def tensors_in(infos: Mapping[str, proto.TensorInfo]) -> list[str]:
    return [full_name(name) for info in infos.values() for name in tensor_names(info)]


def tensors_of(infos: Iterable[TensorInfo]) -> list[str]:
    return [tensor for info in infos for tensor in info.tensors]
