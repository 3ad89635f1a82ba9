"""Dividing a signature's nodes into stages, which TensorFlow and another engine run in turn.

Stages are numbered. TensorFlow runs the even ones, and no node needs one of a later stage.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from tensorbind._base import dtypes
from tensorbind._base.walks import reachable, sources_first
from tensorbind.ir import Node, Ref
from tensorbind.ir.patterns import BATCH_MATMULS, DEPTHWISE, V1_CONTROL_FLOW

_HEAVY = (
    *("MatMul", *BATCH_MATMULS, "Einsum", "_FusedMatMul", "BlockLSTM", "BlockLSTMV2"),
    *("Conv2D", "Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2", "_FusedConv2D"),
    DEPTHWISE,
)
# A stage with a smaller share of the work is not worth handing tensors over for.
_LEAST_SHARE = 0.05
_GUESSED_STEPS = 16  # of a loop

Unit = list[Node]  # nodes that must be in one stage


def is_handle(node: Node) -> bool:
    """Whether it only names a variable or table, so that any of TensorFlow's stages may run it."""
    return not (node.inputs or node.after) and node.is_stateful and _is_bound(Ref(node))


def stages_of(nodes: Sequence[Node], pinned: Collection[Node]) -> list[list[Node]]:
    """`pinned` must stay on TensorFlow. The first stage may be empty, or be the only one."""
    members = set(nodes)
    sources = {node: [each for each in node.sources if each in members] for node in nodes}
    framed = _in_v1_flow(sources)
    held = {*pinned, *framed, *(n for n in nodes if any(ref.is_reference for ref in n.inputs))}
    units = _units(sources, framed)
    stage: dict[Node, int] = {}
    for unit in units:
        number = max((stage.get(each, 0) for node in unit for each in sources[node]), default=0)
        if not held.isdisjoint(unit):
            number += number % 2
        elif any(map(_work, unit)):
            number += 1 - number % 2
        stage |= dict.fromkeys(unit, number)
    for unit in reversed(units):
        if held.isdisjoint(unit) and stage[unit[0]] % 2 == 0 and _leads_into_next(unit, stage):
            stage |= dict.fromkeys(unit, stage[unit[0]] + 1)
    stages: list[list[Node]] = [[] for _ in range(max(stage.values(), default=0) + 1)]
    for node in nodes:
        stages[stage[node]].append(node)
    stages = _without_light_stages(stages)
    if len(stages) > 1 and held.isdisjoint(stages[0]):
        stages[:2] = [[], [*stages[0], *stages[1]]]
    return stages


def _work(node: Node) -> int:
    """A guess at its multiplications for one example. It is 0 for a light op."""
    if node.bodies:
        return _GUESSED_STEPS * sum(_work(each) for body in node.bodies for each in body.nodes)
    if node.op not in _HEAVY:
        return 0
    weights, rows = node.inputs[:2][-1].shape or (), (Ref(node).shape or ())[:-1]
    return math.prod(size or 1 for size in (*weights, *rows))


def _is_bound(ref: Ref) -> bool:
    """Whether its value cannot leave the engine that holds it."""
    codes = ref.node.dtypes()[ref.position :][:1]
    return codes in ([dtypes.RESOURCE], [dtypes.VARIANT]) or ref.is_reference


def _in_v1_flow(sources: Mapping[Node, Sequence[Node]]) -> set[Node]:
    """The nodes that may lie in one of TF1's frames or branches, and those between two of them."""
    flow = [node for node in sources if node.op.removeprefix("Ref") in V1_CONTROL_FLOW]
    later = reachable(flow, lambda node: (each for each in node.users if each in sources))
    return set(later) & set(reachable(flow, sources.__getitem__))


def _units(sources: Mapping[Node, Sequence[Node]], framed: Collection[Node]) -> list[Unit]:
    """Each after those that it needs.

    An edge that cannot be cut counts in both directions. The units are then the strongly connected
    components, which Kosaraju's algorithm finds.
    """
    needs = {node: list(each) for node, each in sources.items()}
    for node in sources:
        bound = [ref.node for ref in node.inputs if ref.node in sources and _is_bound(ref)]
        for source in sources[node]:
            if source in bound or (source in framed and node in framed):
                needs[source].append(node)
    needed_by = defaultdict(list)
    for node, others in needs.items():
        for other in others:
            needed_by[other].append(node)
    units, placed = [], set()
    for node in reversed(sources_first(needs, needs.__getitem__)):
        if node not in placed:
            units.append(reachable([node], lambda n: (e for e in needed_by[n] if e not in placed)))
            placed.update(units[-1])
    return units[::-1]


def _leads_into_next(unit: Unit, stage: Mapping[Node, int]) -> bool:
    """Whether the next stage can take it over without being handed more tensors for that."""
    users = [stage[user] for n in unit for user in n.users if user in stage and user not in unit]
    read = {
        ref for n in unit for ref in n.inputs if ref.node.value is None and ref.node not in unit
    }
    return len(read) <= 1 and min(users, default=0) == stage[unit[0]] + 1


def _without_light_stages(stages: Sequence[list[Node]]) -> list[list[Node]]:
    least = _LEAST_SHARE * sum(_work(node) for stage in stages for node in stage)
    kept = [stages[0]]
    for engine_stage, following in zip(stages[1::2], [*stages[2::2], []], strict=False):
        if engine_stage and sum(map(_work, engine_stage)) >= least:
            kept += [engine_stage, following]
        else:
            kept[-1] = [*kept[-1], *engine_stage, *following]
    return kept if kept[-1] or len(kept) == 1 else kept[:-1]
