"""The tensors that a graph's user may want as its inputs and outputs."""

import dataclasses

from tensorbind._base import dtypes
from tensorbind._base.shapes import Shape
from tensorbind.formats._source import ModelSource
from tensorbind.formats.graphdef import read_meta_graph
from tensorbind.formats.saved_model import tensors_in
from tensorbind.formats.tf1._finding import find_files
from tensorbind.formats.tf1._signature import GraphSignature


@dataclasses.dataclass(frozen=True)
class Candidate:
    """`is_chosen` if the signature has it. `dtype` is None for the output of an unknown op."""

    name: str
    dtype: str | None
    shape: Shape
    is_chosen: bool


@dataclasses.dataclass(frozen=True)
class Candidates:
    """The chosen ones come first. `problem` says why no outputs were chosen, if none were."""

    inputs: tuple[Candidate, ...]
    outputs: tuple[Candidate, ...]
    problem: str | None


def candidates(source: ModelSource) -> Candidates:
    signature = GraphSignature(read_meta_graph(find_files(source).graph), source)
    cut, predictions = signature.cut, signature.predictions
    nodes, types = cut.graph.nodes, cut.graph.types

    def described(chosen: list[str], others: list[str]) -> tuple[Candidate, ...]:
        codes = {name: types.dtype(name) for name in (*chosen, *others)}
        return tuple(
            Candidate(name, dtypes.name(code) if code else None, types.shape(name), name in chosen)
            for name, code in codes.items()
        )

    defaulted = [f"{name}:0" for name, node in nodes.items() if node.op == "PlaceholderWithDefault"]
    others = [each for each in (*predictions.sources, *defaulted) if predictions.is_data(each)]
    return Candidates(
        described(tensors_in(cut.inputs), others),
        described(tensors_in(cut.outputs), [*predictions.outputs(), *predictions.other_outputs()]),
        None if signature.problem is None else str(signature.problem),
    )
