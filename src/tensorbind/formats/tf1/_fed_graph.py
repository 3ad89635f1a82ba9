"""Where data enters a graph, and which nodes come before and after others from there on."""

from collections.abc import Collection, Iterable

from tensorbind._base.walks import reachable
from tensorbind.formats.cutting import FlatGraph
from tensorbind.formats.graphdef import PLACEHOLDER_OPS, data_inputs, full_name, node_name
from tensorbind.formats.tf1._op_roles import PIPELINE


class FedGraph:
    """sources: the tensors through which data enters, which are placeholders and pipelines."""

    def __init__(self, graph: FlatGraph) -> None:
        self._nodes, self._types = graph.nodes, graph.types
        self._inputs = {
            name: [t for t in map(full_name, data_inputs(node)) if node_name(t) in self._nodes]
            for name, node in self._nodes.items()
        }
        self.sources = self._find_sources()
        self._inputs |= {node_name(each): [] for each in self.sources}
        self._readers = self._find_readers()

    def depends_on(self, tensors: Iterable[str]) -> set[str]:
        """The nodes that are computed from these tensors."""
        return self._after(n for t in tensors for n in self._readers_of(t))

    def _find_sources(self) -> list[str]:
        nodes = self._nodes
        piped = [name for name, node in nodes.items() if PIPELINE.match(node.op)]
        holders = [name for name, node in nodes.items() if node.op in PLACEHOLDER_OPS]
        after = set(reachable(piped, self._find_readers().__getitem__))
        defaulted = [name for name, node in nodes.items() if node.op == "PlaceholderWithDefault"]
        holders += [name for name in defaulted if name in after and self._types.shape(name) != ()]
        if not piped and all(self._types.shape(name) == () for name in holders):
            holders += [name for name in defaulted if self._types.shape(name) != ()]
            # The first published classifiers have a sample image in the place of their input.
            decoders = [name for name, node in nodes.items() if node.op.startswith("Decode")]
            encoded = [node_name(each) for name in decoders for each in self._inputs[name][:1]]
            holders += [name for name in encoded if nodes[name].op == "Const"]
        counts = {name: self._types.count(name) or 0 for name in piped} | dict.fromkeys(holders, 1)
        return [f"{name}:{at}" for name in nodes for at in range(counts.get(name, 0))]

    def _find_readers(self) -> dict[str, list[str]]:
        readers: dict[str, list[str]] = {name: [] for name in self._nodes}
        for name, tensors in self._inputs.items():
            for each in tensors:
                readers[node_name(each)].append(name)
        return readers

    def _readers_of(self, tensor: str) -> list[str]:
        return [name for name in self._readers[node_name(tensor)] if tensor in self._inputs[name]]

    def _after(self, names: Iterable[str], skipped: Collection[str] = ()) -> set[str]:
        def readers(name: str) -> list[str]:
            return [each for each in self._readers[name] if each not in skipped]

        return set(reachable([name for name in names if name not in skipped], readers))

    def _before(self, names: Iterable[str]) -> set[str]:
        return set(reachable(names, lambda name: map(node_name, self._inputs[name])))

    def _with_op(self, ops: Collection[str]) -> set[str]:
        return {name for name, node in self._nodes.items() if node.op in ops}
