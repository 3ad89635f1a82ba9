"""The tensors between which a signature is made, and the nodes that lie between them."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

import tensorbind.proto as proto
from tensorbind._base.messages import short_repr, short_reprs
from tensorbind._base.walks import reachable
from tensorbind.errors import DataLossError, InvalidArgumentError, UnknownNameError
from tensorbind.formats._source import ModelSource
from tensorbind.formats._tensor_proto import shape_to_proto
from tensorbind.formats.cutting._inlining import FlatGraph, unique_name
from tensorbind.formats.cutting._layer_names import LayerNames
from tensorbind.formats.graphdef import (
    PLACEHOLDER_OPS,
    VARIABLE_OPS,
    full_name,
    node_name,
    output_index,
    typed_node,
    upstream,
)
from tensorbind.formats.repairs import is_learning_phase
from tensorbind.formats.saved_model import COPY_AGAIN, asset_files, tensor_names, tensors_in

_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd")

Infos = dict[str, proto.TensorInfo]


@dataclasses.dataclass
class Cut:
    """Choose `outputs`, then `complete_inputs`, then `apply` it, which changes `graph.nodes`.

    needed: the nodes that the signature runs.
    before: those that only led to its inputs.
    """

    graph: FlatGraph
    inputs: Infos
    outputs: Infos
    assets: Collection[str]
    needed: Collection[str] = ()
    before: Collection[str] = ()

    def complete_inputs(self, offered: Infos, sources: Collection[str] = ()) -> list[str]:
        """Without chosen inputs, take the offered ones that are needed. Placeholders and other
        `sources` that are needed besides become inputs too, and are returned.
        """
        inputs = self.inputs or self._outermost(offered)
        fed = set(tensors_in(inputs))
        reached = self._reached({*fed, *sources})
        unfed = {each for each in reached - fed if each in sources or self._is_open(each)}
        nodes = self.graph.nodes
        unfed = {t for t in unfed if not is_learning_phase(nodes[node_name(t)])}  # false at load
        position = {name: at for at, name in enumerate(nodes)}
        missing = sorted(unfed, key=lambda each: (position[node_name(each)], output_index(each)))
        keys = {full_name(info.name): key for key, info in offered.items()}
        added = {keys.get(each, each.removesuffix(":0")): self.graph.info(each) for each in missing}
        if added and self.inputs:
            raise InvalidArgumentError(
                f"the outputs also depend on {short_reprs(added)}; add to the inputs what is "
                "missing, or choose other outputs"
            )
        if not self.inputs:
            self.inputs = {k: i for k, i in inputs.items() if reached & {*tensors_in({k: i})}}
            self.inputs |= {unique_name(key, self.inputs): info for key, info in added.items()}
        return list(added)

    def apply(self) -> None:
        nodes, fed = self.graph.nodes, tensors_in(self.inputs)
        inner = [each for each in dict.fromkeys(fed) if not self._can_be_fed(each)]
        earlier = set(upstream(nodes, inner))
        # Every type is looked up before any node changes.
        made = {each: self._placeholder(each) for each in inner}
        renamed = {old: f"{node.name}:0" for old, node in made.items()}
        nodes |= {node.name: node for node in made.values()}
        self._redirect({old: new for old, new in renamed.items() if old != new})
        for infos in (self.inputs, self.outputs):
            infos |= {k: with_tensors(i, lambda t: renamed.get(t, t)) for k, i in infos.items()}
        fed = tensors_in(self.inputs)
        reached = set(map(node_name, [*self._reached(()), *fed]))
        self._drop_controls(reached, earlier)
        self.needed = upstream(nodes, [*tensors_in(self.outputs), *fed]).keys()
        self.before = earlier - self.needed
        for name in self.needed:
            if lacking := [each for each in nodes[name].input if node_name(each) not in nodes]:
                raise DataLossError(
                    f"the graph is damaged: {short_repr(name)} reads {short_repr(lacking[0])}, "
                    f"which it lacks; {COPY_AGAIN}, or choose inputs after that node"
                )

    def signature(self) -> proto.SignatureDef:
        method = "tensorflow/serving/predict"
        return proto.SignatureDef(inputs=self.inputs, outputs=self.outputs, method_name=method)

    def _outermost(self, infos: Infos) -> Infos:
        """A TF1 signature may offer both the records and the features that are parsed from them."""
        nodes, offered = self.graph.nodes, set(map(node_name, tensors_in(infos)))

        def is_derived(tensor: str) -> bool:
            holders = set(filter(self._is_open, upstream(nodes, nodes[node_name(tensor)].input)))
            return bool(holders) and holders <= offered

        return {k: i for k, i in infos.items() if not all(map(is_derived, tensor_names(i)))}

    def _is_open(self, tensor: str) -> bool:
        node = self.graph.nodes.get(node_name(tensor))
        if node is None or node.op not in PLACEHOLDER_OPS:
            return False
        return node.name not in self.assets

    def _operands(self, name: str) -> Iterator[str]:
        """A node's inputs, without the control inputs that it can do without."""
        nodes = self.graph.nodes
        for each in nodes[name].input if name in nodes else ():
            if not each.startswith("^"):
                yield full_name(each)
            elif (first := nodes.get(each[1:])) and first.input:
                origin = nodes.get(node_name(first.input[0]), first)
                chooses_branch = first.op == "Identity" and origin.op == "Switch"
                is_write = first.op.startswith("Assign") and name not in self.graph.places
                if chooses_branch or is_write:
                    yield each

    def _reached(self, fed: Collection[str]) -> set[str]:
        def operands(tensor: str) -> Iterable[str]:
            return () if tensor in fed else self._operands(node_name(tensor))

        return set(reachable(tensors_in(self.outputs), operands))

    def _can_be_fed(self, tensor: str) -> bool:
        nodes = self.graph.nodes
        node = nodes[node_name(tensor)]
        if node.op == "PlaceholderWithDefault" and node.name not in self.graph.places:
            return all(nodes.get(node_name(each), node).op == "Const" for each in node.input)
        return node.op in PLACEHOLDER_OPS

    def _placeholder(self, tensor: str) -> proto.NodeDef:
        """It takes the place and the name of a node that has no other output."""
        nodes, types, name = self.graph.nodes, self.graph.types, node_name(tensor)
        if not (dtype := types.dtype(tensor)):
            raise InvalidArgumentError(
                f"the graph does not say which dtype {short_repr(tensor)} has, since its op "
                f"{short_repr(nodes[name].op)} is unknown; choose an input after it"
            )
        if types.count(name) != 1:
            name = unique_name(f"{name}_output_{output_index(tensor)}", nodes)
        node = typed_node(name, "Placeholder", (), dtype=dtype)
        node.attr["shape"].shape.CopyFrom(shape_to_proto(types.shape(tensor)))
        return node

    def _redirect(self, renamed: Mapping[str, str]) -> None:
        for node in self.graph.nodes.values() if renamed else ():
            for at, each in enumerate(node.input):
                if not each.startswith("^") and full_name(each) in renamed:
                    node.input[at] = renamed[full_name(each)]

    def _drop_controls(self, reached: set[str], earlier: set[str]) -> None:
        """Assertions and updates stay in the signature only if they need no further input."""
        nodes = self.graph.nodes
        readers: dict[str, list[str]] = {}
        for name in nodes:
            for each in self._operands(name):
                readers.setdefault(node_name(each), []).append(name)
        unfed = ({name for name in nodes if self._is_open(name)} | earlier) - reached
        is_read = (name for name in self.graph.places if nodes[name].op in _READS)
        skipped = {*reachable(unfed, lambda name: readers.get(name, ())), *is_read} - reached

        def kept_inputs(name: str) -> list[str]:
            if (node := nodes.get(name)) is None:
                return []
            node.input[:] = [t for t in node.input if not (t[:1] == "^" and t[1:] in skipped)]
            return list(map(node_name, node.input))

        reachable(reached, kept_inputs)


def chosen_cut(
    meta_graph: proto.MetaGraphDef,
    graphs: Iterable[FlatGraph],
    signature: proto.SignatureDef,
    source: ModelSource,
) -> Cut:
    """The source's inputs and outputs, in the first of the graphs that has them all."""
    assets = {node_name(each.tensor_info.name) for each in asset_files(meta_graph)}
    problem = None
    for graph in graphs:
        own_inputs, own_outputs = own_infos(graph, signature)
        names = LayerNames(graph, tensors_in(own_outputs), [*own_outputs, *own_inputs])
        try:
            inputs = _found(source.inputs, own_outputs | own_inputs, graph, names)
            outputs = _found(source.outputs, own_inputs | own_outputs, graph, names)
        except UnknownNameError as error:
            problem = error
            continue
        _check_inputs(inputs, graph)
        return Cut(graph, inputs, outputs or own_outputs, assets)
    assert problem is not None
    raise problem


def _check_inputs(inputs: Infos, graph: FlatGraph) -> None:
    tensors = tensors_in(inputs)
    if len(set(tensors)) < len(tensors):
        raise InvalidArgumentError(
            f"two of the inputs {short_reprs(inputs)} are the same tensor; leave one out"
        )
    for name in map(node_name, tensors):
        if graph.nodes[name].op in VARIABLE_OPS:
            raise InvalidArgumentError(
                f"{short_repr(name)} is a variable, which cannot be an input; name the tensor "
                f"that is read from it, such as {short_repr(f'{name}/read')}"
            )


def own_infos(graph: FlatGraph, signature: proto.SignatureDef) -> tuple[Infos, Infos]:
    """A signature's inputs and outputs, as tensors of the flat graph."""

    def flat(info: proto.TensorInfo) -> proto.TensorInfo:
        for name in tensor_names(info):
            if node_name(name) not in graph.nodes:
                raise DataLossError(f"the graph lacks {short_repr(name)}; {COPY_AGAIN}")
        is_operation = info.name and graph.types.count(node_name(info.name)) == 0
        return info if is_operation else with_tensors(info, graph.tensor)

    inputs, outputs = (
        {key: flat(side[key]) for key in sorted(side)}
        for side in (signature.inputs, signature.outputs)
    )
    return inputs, outputs


def with_tensors(info: proto.TensorInfo, renamed: Callable[[str], str]) -> proto.TensorInfo:
    copy = proto.TensorInfo.FromString(info.SerializeToString())
    if copy.HasField("composite_tensor"):
        for part in copy.composite_tensor.components:
            part.CopyFrom(with_tensors(part, renamed))
    elif copy.HasField("coo_sparse"):
        for field, name in copy.coo_sparse.ListFields():
            setattr(copy.coo_sparse, field.name, renamed(full_name(name)))
    elif (name := renamed(full_name(copy.name))) != full_name(copy.name):
        copy.name = name
    return copy


def _found(
    pairs: Iterable[tuple[str, str]], own: Infos, graph: FlatGraph, names: LayerNames
) -> Infos:
    return {key: own[name] if name in own else graph.info(names.find(name)) for key, name in pairs}
