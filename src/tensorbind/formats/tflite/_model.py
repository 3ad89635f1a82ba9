"""A .tflite file's signatures, in the terms of any other model. Reading it needs no LiteRT."""

import dataclasses
import enum
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.files import file_errors
from tensorbind._base.messages import short_reprs, short_str
from tensorbind._base.shapes import Shape
from tensorbind.errors import DataLossError, ResourceExhaustedError
from tensorbind.formats._source import ModelSource
from tensorbind.formats._tensor_proto import shape_to_proto
from tensorbind.formats.graphdef import node_name
from tensorbind.formats.saved_model import (
    COPY_AGAIN,
    DEFAULT_KEY,
    ModelFolder,
    SignatureSpec,
    StoredModel,
    TensorInfo,
    choose_meta_graph,
    tag_set,
)
from tensorbind.formats.tflite._checks import check_subgraphs
from tensorbind.formats.tflite._finding import no_graph
from tensorbind.formats.tflite._flatbuffer import Buffer, Damaged, Table
from tensorbind.formats.tflite._names import SUPPLIED_OPS
from tensorbind.formats.tflite._subgraphs import (
    ModelField,
    Quantization,
    Subgraph,
    item,
    read_subgraphs,
)

FLOAT_SUFFIX = "_float"
MAX_BYTES = 8 * 2**30
_MAX_SIGNATURES = 1000
_TENSOR_NAME = re.compile(r"[^:^]+(:[0-9]+)?")
_SignatureField = enum.IntEnum("_SignatureField", "inputs outputs key old_key subgraph", start=0)
_EndField = enum.IntEnum("_EndField", "name tensor", start=0)


class End(NamedTuple):
    """An input or an output, and its tensor's number. `conversion` leads to and from float32."""

    tensor: int
    info: TensorInfo
    quantization: Quantization | None
    conversion: Quantization | None = None


class LiteSignature(NamedTuple):
    subgraph: int
    inputs: Mapping[str, End]
    outputs: Mapping[str, End]


@dataclasses.dataclass(eq=False, repr=False)
class LiteModel:
    source: ModelSource
    data: bytes
    description: str
    subgraphs: Sequence[Subgraph]
    signatures: Mapping[str, LiteSignature]
    has_external_weights: bool

    @functools.cached_property
    def has_state(self) -> bool:
        return "ASSIGN_VARIABLE" in self.ops or any(
            graph.tensors[number].is_variable
            for graph in self.subgraphs
            for op in graph.ops
            for number in op.inputs
            if number >= 0 and "_SEQUENCE_" not in op.name
        )

    @functools.cached_property
    def specs(self) -> dict[str, SignatureSpec]:
        return {
            key: SignatureSpec(_infos(each.inputs), _infos(each.outputs), "")
            for key, each in self.signatures.items()
        }

    @functools.cached_property
    def ops(self) -> tuple[str, ...]:
        return tuple(sorted({op.name for each in self.subgraphs for op in each.ops}))

    @property
    def problems(self) -> tuple[str, ...]:
        """Why LiteRT cannot run it."""
        return tuple(self._problems())

    def stored(self, tags: str | Iterable[str] | None) -> StoredModel:
        """What stands for a SavedModel: the signatures, tagged "serve". Its folder is the file."""
        saved_model = proto.SavedModel(meta_graphs=[self._meta_graph()])
        folder = self.source.adopted(ModelFolder(Path(self.source.location)))
        stored = StoredModel(folder, None if tags is None else tag_set(tags))
        stored.saved_model, stored.meta_graph = saved_model, choose_meta_graph(saved_model, tags)
        return stored

    def _problems(self) -> Iterator[str]:
        custom = {op.name for each in self.subgraphs for op in each.ops if op.is_custom}
        if flex := sorted(name for name in custom if name.startswith("Flex")):
            yield (
                f"it needs the TensorFlow ops {short_reprs(flex)}, which LiteRT does not have; "
                "load the model that it was converted from"
            )
        if "edgetpu-custom-op" in custom:
            yield (
                "it was compiled for an Edge TPU ('edgetpu-custom-op'); load the .tflite file "
                "that it was compiled from"
            )
        elif others := sorted(custom - SUPPLIED_OPS - set(flex)):
            yield (
                f"it needs the custom ops {short_reprs(others)}, which LiteRT does not have; "
                "load the model that it was converted from, or run it in its own application"
            )
        if self.has_external_weights:
            yield "it keeps weights in other files, which are never read; convert it to one file"

    def _meta_graph(self) -> proto.MetaGraphDef:
        meta_graph = proto.MetaGraphDef()
        meta_graph.meta_info_def.tags.append("serve")
        for key, spec in self.specs.items():
            signature = meta_graph.signature_def[key]
            for side, infos in ((signature.inputs, spec.inputs), (signature.outputs, spec.outputs)):
                for name, info in infos.items():
                    side[name].name, side[name].dtype = info.tensors[0], dtypes.CODES[info.dtype]
                    side[name].tensor_shape.CopyFrom(shape_to_proto(info.shape))
        # Whoever asks what an output depends on must learn of any chance and any state.
        is_random = any(name.startswith("RANDOM_") or name == "MULTINOMIAL" for name in self.ops)
        traits = {"RandomUniform": is_random, "AssignVariableOp": self.has_state}
        if causes := [op for op, applies in traits.items() if applies]:
            nodes = meta_graph.graph_def.node
            nodes.extend(proto.NodeDef(name=f" {op}", op=op) for op in causes)
            outputs = [info for spec in self.specs.values() for info in spec.outputs.values()]
            for name in sorted({node_name(info.tensors[0]) for info in outputs}):
                nodes.add(name=name, op="IdentityN", input=[f" {op}" for op in causes])
        return meta_graph


def read_tflite(source: ModelSource) -> LiteModel:
    label = short_str(source.label)
    if source.is_cut:
        raise no_graph(source.label)
    with file_errors("read", source.label):
        if source.path.stat().st_size > MAX_BYTES:
            raise ResourceExhaustedError(
                f"{label} is larger than the limit of {MAX_BYTES >> 30} GiB; run it with LiteRT"
            )
        data = source.path.read_bytes()
    try:
        model = Buffer(data).table(0)
        subgraphs = read_subgraphs(model, len(data))
        is_external = model.span(ModelField.external)[1] > 0
        if not is_external:
            check_subgraphs(subgraphs, data)
        signatures = _with_float_twins(_signatures(model, subgraphs))
        description = model.text(ModelField.description)
    except Damaged as why:
        raise DataLossError(
            f"the TensorFlow Lite model {label} is truncated or damaged: {why}; {COPY_AGAIN}"
        ) from None
    return LiteModel(source, data, description, subgraphs, signatures, is_external)


def _infos(ends: Mapping[str, End]) -> dict[str, TensorInfo]:
    return {name: end.info for name, end in ends.items()}


def _signatures(model: Table, subgraphs: Sequence[Subgraph]) -> dict[str, LiteSignature]:
    found = {}
    # Old converters never say whether a tensor has a rank.
    marks_ranks = any(tensor.has_rank for each in subgraphs for tensor in each.tensors)
    describe = functools.cache(lambda number: _Ends(subgraphs[number], marks_ranks))
    if model.span(ModelField.signatures)[1] > _MAX_SIGNATURES:
        raise Damaged(f"it has more than {_MAX_SIGNATURES:,} signatures")
    for table in model.tables(ModelField.signatures):
        number = table.scalar(_SignatureField.subgraph, "I")
        subgraph = item(subgraphs, number, "subgraph")
        inputs = _named(table.tables(_SignatureField.inputs))
        outputs = _named(table.tables(_SignatureField.outputs))
        if set(inputs.values()) != set(subgraph.inputs) or set(outputs.values()) - set(
            subgraph.outputs
        ):
            raise Damaged("a signature's tensors are not those of its subgraph")
        key, ends = table.text(_SignatureField.key), describe(number)
        found[key] = LiteSignature(number, ends.of(inputs), ends.of(outputs))
    if found:
        return dict(sorted(found.items()))
    main, ends = item(subgraphs, 0, "subgraph"), describe(0)
    inputs = _by_own_names(main, list(dict.fromkeys(main.inputs)), "input")
    outputs = _by_own_names(main, main.outputs, "output")
    return {DEFAULT_KEY: LiteSignature(0, ends.of(inputs), ends.of(outputs))}


def _named(tables: Iterable[Table]) -> dict[str, int]:
    pairs = [(each.text(_EndField.name), each.scalar(_EndField.tensor, "I")) for each in tables]
    return dict(sorted(pairs))


def _by_own_names(subgraph: Subgraph, numbers: Sequence[int], side: str) -> dict[str, int]:
    named: dict[str, int] = {}
    for position, number in enumerate(numbers):
        name = item(subgraph.tensors, number, "tensor").name or f"{side}_{position}"
        while name in named:
            name += f"_{position}"
        named[name] = number
    return named


class _Ends:
    """Describes a subgraph's inputs and outputs."""

    def __init__(self, subgraph: Subgraph, marks_ranks: bool) -> None:
        self._tensors, self._marks_ranks = subgraph.tensors, marks_ranks
        self._from_custom_ops = {each for op in subgraph.ops if op.is_custom for each in op.outputs}
        self._owners: dict[str, int] = {}

    def of(self, numbers: Mapping[str, int]) -> dict[str, End]:
        ends = {}
        for name, number in numbers.items():
            tensor = item(self._tensors, number, "tensor")
            info = TensorInfo(tensor.dtype, self._shape(number), "dense", (self._name(number),))
            ends[name] = End(number, info, tensor.quantization)
        return ends

    def _name(self, number: int) -> str:
        """The tensor's own, if that is like a graph's and no other has it."""
        name = self._tensors[number].name
        is_own = self._owners.setdefault(name.removesuffix(":0"), number) == number
        return name if is_own and _TENSOR_NAME.fullmatch(name) else f"tensor {number}"

    def _shape(self, number: int) -> Shape:
        tensor = self._tensors[number]
        if not tensor.sizes and not tensor.has_rank:
            return None if self._marks_ranks or number in self._from_custom_ops else ()
        is_given = len(tensor.free_sizes) == len(tensor.sizes)
        pairs = zip(tensor.sizes, tensor.free_sizes if is_given else tensor.sizes, strict=True)
        return tuple(None if free < 0 else size for size, free in pairs)


def _with_float_twins(signatures: Mapping[str, LiteSignature]) -> dict[str, LiteSignature]:
    def as_floats(ends: Mapping[str, End]) -> dict[str, End]:
        return {
            name: End(end.tensor, dataclasses.replace(end.info, dtype="float32"), None, scale)
            if (scale := end.quantization)
            else end
            for name, end in ends.items()
        }

    twins = {
        key + FLOAT_SUFFIX: LiteSignature(number, as_floats(inputs), as_floats(outputs))
        for key, (number, inputs, outputs) in signatures.items()
        if any(end.quantization for end in (*inputs.values(), *outputs.values()))
    }
    return dict(sorted({**twins, **signatures}.items()))
