"""From a prepared model to the route of each signature, and the ONNX models along the routes.

A stage on TensorFlow is nodes of the model's own graph, so that it shares tables and variables with
the ordinary signatures. Nodes that need an earlier stage are copied, to read what that hands over.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.walks import reachable
from tensorbind.errors import UnimplementedError
from tensorbind.formats.graphdef import node_name
from tensorbind.formats.saved_model import Route, Stage, tensor_names
from tensorbind.ir import Model, Net, Node, Ref
from tensorbind.lowering._staging import is_handle, stages_of
from tensorbind.lowering.onnx import OnnxModel, lower, why_not_lowered

# These are kept back only for the sake of another op.
_BYSTANDERS = ("Const", "Identity", "IdentityN", "NoOp", "Placeholder", "PlaceholderWithDefault")


@dataclasses.dataclass
class Partition:
    """`models` are by file name. `kept_back` has each signature's ops that cannot be lowered."""

    routes: dict[str, Route] = dataclasses.field(default_factory=dict)
    models: dict[str, OnnxModel] = dataclasses.field(default_factory=dict)
    kept_back: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)  # with why

    def models_of(self, keys: Iterable[str]) -> dict[str, OnnxModel]:
        files = (stage.file for key in keys for stage in self.routes[key].stages)
        return {file: self.models[file] for file in files if file is not None}


def partition(model: Model, fed: Mapping[str, Collection[str]]) -> Partition:
    """The model's net gains what TensorFlow's stages need.

    A signature has no route if it does not lower whole, and has no heavy part that does.
    `fed` has the inputs that each is called with. Others that have a default get that built in.
    """
    found = Partition()
    for key in sorted(model.signatures):
        signature = model.signatures[key]
        given = ends_of(model.net, {name: signature.inputs[name] for name in fed[key]})
        arguments = [
            node
            for node in ends_of(model.net, signature.inputs)
            if node in given or node.op == "Placeholder"
        ]
        cutter = _Cutter(model.net, arguments, ends_of(model.net, signature.outputs), found.models)
        try:
            found.routes[key] = cutter.route([[], cutter.nodes])
            continue
        except UnimplementedError as error:
            refusal = str(error)
        pinned = obstacles(cutter.nodes)
        found.kept_back[key] = reasons_by_op(pinned) or {"the graph": refusal}
        if pinned and len(stages := stages_of(cutter.nodes, pinned)) > 1:
            try:
                found.routes[key] = cutter.route(stages)
            except UnimplementedError as error:
                found.kept_back[key]["the graph"] = str(error)
    return found


def ends_of(net: Net, infos: Mapping[str, proto.TensorInfo]) -> list[Node]:
    """The arguments or results that stand for one side of a signature, in the order of its keys."""
    kept = {node.name: node for node in (*net.arguments, *net.results)}
    names = (name for key in sorted(infos) for name in tensor_names(infos[key]))
    return [*dict.fromkeys(kept[node_name(name)] for name in names)]


def nodes_between(arguments: Collection[Node], results: Iterable[Node]) -> list[Node]:
    """What a call runs, but for plain constants and handles, which belong to no one stage."""
    return [
        node
        for node in _upstream(results, arguments)
        if node not in arguments and (node.value is None or node.after) and not is_handle(node)
    ]


def obstacles(nodes: Iterable[Node]) -> dict[Node, str]:
    """The nodes that cannot be lowered, with why."""
    return {node: reason for node in nodes if (reason := _obstacle(node))}


def _obstacle(node: Node) -> str | None:
    if any(is_handle(ref.node) or ref.dtype == dtypes.RESOURCE for ref in node.inputs):
        return "it uses a table, a variable or other state"
    return why_not_lowered(node)


def reasons_by_op(pinned: Mapping[Node, str]) -> dict[str, str]:
    reasons = {node.op: reason for node, reason in pinned.items()}
    telling = reasons.keys() - _BYSTANDERS or reasons.keys()
    return {op: reasons[op] for op in sorted(telling)}


def _upstream(ends: Iterable[Node], arguments: Collection[Node]) -> list[Node]:
    return reachable(ends, lambda node: () if node in arguments else node.sources)


def _tensor(node: Node) -> str:
    return f"{node.name}:0"


class _Cutter:
    """Makes one signature's route."""

    def __init__(
        self, net: Net, arguments: list[Node], results: list[Node], models: dict[str, OnnxModel]
    ) -> None:
        self._net, self._models = net, models
        self._arguments, self._results = arguments, results
        self.nodes = nodes_between(self._arguments, self._results)

    def route(self, stages: Sequence[Sequence[Node]]) -> Route:
        """Raises UnimplementedError, and leaves the net as it was, if a stage does not lower."""
        parts = [self._part(stages, number) for number in range(len(stages))]
        files = [self._lowered(part) if number % 2 else None for number, part in enumerate(parts)]
        holders = {Ref(node): node for node in self._arguments}
        made = []
        for part, lowered in zip(parts, files, strict=True):
            inputs = [_tensor(holders[ref]) for ref in part.inputs]
            if lowered is None:
                targets = self._on_tensorflow(part, holders)
                file, checks = None, []
            else:
                for ref in part.outputs:
                    is_result = ref.node in self._results
                    holders[ref] = ref.node if is_result else self._handover(ref, None)
                targets, file, checks = [], self._file_for(lowered), lowered.checks
            if part.nodes:
                outputs = [_tensor(holders[ref]) for ref in part.outputs]
                made.append(Stage(inputs, outputs, file, checks, targets))
        results = {_tensor(node): _tensor(holders[Ref(node)]) for node in self._results}
        return Route(made, results, {_tensor(node): self._needs(node) for node in self._results})

    def _needs(self, result: Node) -> list[str]:
        needed = set(_upstream([result], self._arguments))
        return [_tensor(node) for node in self._arguments if node in needed]

    def _part(self, stages: Sequence[Sequence[Node]], number: int) -> "_Part":
        own = set(stages[number])
        given = {*self._arguments, *(node for stage in stages[:number] for node in stage)}
        later = [node for stage in stages[number + 1 :] for node in stage]
        read = dict.fromkeys(ref for node in stages[number] for ref in node.inputs)
        wanted = [*map(Ref, self._results), *(ref for node in later for ref in node.inputs)]
        # Whoever reads a constant has its own, and only waits for what the constant waits for.
        awaited = [
            *(each for node in later for each in node.after),
            *(ref.node for ref in wanted if ref.node.value is not None),
        ]
        return _Part(
            stages[number],
            [ref for ref in read if ref.node in given and ref.node.value is None],
            [ref for ref in dict.fromkeys(wanted) if ref.node in own and ref.node.value is None],
            [node for node in dict.fromkeys(awaited) if node in own],
        )

    def _lowered(self, part: "_Part") -> OnnxModel:
        """Lower a copy, in which rules see nothing of other stages and no order beyond this one."""
        net = Net(self._net.library)
        given = {ref: net.add_argument(ref.dtype, ref.shape) for ref in part.inputs}
        for ref, argument in given.items():
            argument.node.shapes = [ref.shape]
        twins = _copies(net, part.nodes, given, kept_waits=set(part.nodes))
        outputs = [Ref(twins[ref.node], ref.position) for ref in part.outputs]
        for at, ref in enumerate(outputs):  # no fusion may swallow what another stage reads
            net.add_result(ref, f"out{at}")
        return lower(
            {f"in{at}": ref for at, ref in enumerate(given.values())},
            {f"out{at}": ref for at, ref in enumerate(outputs)},
            [twins[node] for node in part.effects],
        )

    def _file_for(self, lowered: OnnxModel) -> str:
        for file, other in self._models.items():
            if other.outline == lowered.outline and _same_weights(other, lowered):
                return file
        file = f"part{len(self._models)}.onnx"
        self._models[file] = lowered
        return file

    def _on_tensorflow(self, part: "_Part", holders: dict[Ref, Node]) -> list[str]:
        """Give the net this stage, and `holders` its outputs. Returns its targets."""
        own = set(part.nodes)
        elsewhere = set(self.nodes) - own
        touched = [node for node in part.nodes if not elsewhere.isdisjoint(node.sources)]
        copied = reachable(touched, lambda node: (user for user in node.users if user in own))
        given = {ref: Ref(holders[ref]) for ref in part.inputs}
        waits = {each for node in copied for each in node.after} - elsewhere
        twins = _copies(self._net, copied, given, waits, shared=lambda node: node not in elsewhere)
        for ref in part.outputs:
            twin = twins.get(ref.node, ref.node)
            if ref.node not in self._results:
                twin = self._handover(ref, Ref(twin, ref.position))
            elif twin is not ref.node:
                self._net.results.append(twin)
            holders[ref] = twin
        if not part.effects:
            return []
        done = self._net.add_result(self._net.constant(0), "stage_done")
        self._net.connect(done, after=[twins.get(node, node) for node in part.effects])
        return [done.name]

    def _handover(self, ref: Ref, source: Ref | None) -> Node:
        """A node that no pass looks through, to be fed. With a source, it can be fetched too."""
        if source is None:
            return self._net.add_argument(ref.dtype, ref.shape, "handover").node
        node = self._net.add("PlaceholderWithDefault", [source], "handover", shape=ref.shape).node
        self._net.arguments.append(node)
        return node


@dataclasses.dataclass
class _Part:
    """One stage's nodes, what they read and give, and those that later stages wait for."""

    nodes: Sequence[Node]
    inputs: list[Ref]
    outputs: list[Ref]
    effects: list[Node]


def _copies(
    net: Net,
    nodes: Iterable[Node],
    given: Mapping[Ref, Ref],
    kept_waits: Collection[Node],
    shared: Callable[[Node], bool] = lambda node: False,
) -> dict[Node, Node]:
    """Copy nodes into a net. What they read is `given`, copied, `shared` or else a constant."""
    twins = {node: net.insert(node.copy()) for node in nodes}
    constants: dict[Node, Node] = {}

    def source(ref: Ref) -> Ref:
        if ref in given:
            return given[ref]
        if ref.node in twins:
            return Ref(twins[ref.node], ref.position)
        if shared(ref.node):
            return ref
        if ref.node not in constants:
            constants[ref.node] = net.insert(ref.node.copy())
        return Ref(constants[ref.node])

    for node, twin in twins.items():
        waits = [twins.get(each, each) for each in node.after if each in kept_waits]
        net.connect(twin, map(source, node.inputs), waits)
    return twins


def _same_weights(first: OnnxModel, second: OnnxModel) -> bool:
    return first.weights.keys() == second.weights.keys() and all(
        value.dtype == second.weights[name].dtype
        and np.array_equal(value, second.weights[name], equal_nan=True)
        for name, value in first.weights.items()
    )
