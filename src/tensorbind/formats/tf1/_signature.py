"""The signature of a graph that has none: between the chosen tensors, or the likely ones."""

import tensorbind.proto as proto
from tensorbind._base.messages import short_reprs
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats._source import ModelSource
from tensorbind.formats.cutting import Cut, chosen_cut, flat_graphs, own_infos
from tensorbind.formats.graphdef import node_name
from tensorbind.formats.saved_model import (
    default_key,
    signature_defs,
    tensors_in,
)
from tensorbind.formats.tf1._predictions import Predictions

_MAX_OUTPUTS = 32
_HAVE_VALUES = ("Const", "PlaceholderWithDefault")
_CHOOSE = "choose them with outputs= (--output-tensors); `tensorbind show` lists candidates"


class GraphSignature:
    """`cut` has no outputs if they can be neither found nor inferred, and `problem` says why."""

    def __init__(self, meta_graph: proto.MetaGraphDef, source: ModelSource) -> None:
        key = default_key(signature_defs(meta_graph))
        own = proto.SignatureDef() if key is None else meta_graph.signature_def[key]
        self.cut: Cut = chosen_cut(meta_graph, flat_graphs(meta_graph, None), own, source)
        self.predictions = Predictions(self.cut.graph)
        self.problem: InvalidArgumentError | None = None
        if not self.cut.outputs:
            self._infer_outputs()
        if self.cut.outputs:
            self.cut.complete_inputs(own_infos(self.cut.graph, own)[0], self._unfed_sources())

    def _unfed_sources(self) -> list[str]:
        """With chosen inputs, a tensor that has a value of its own need not be among them."""
        nodes, sources = self.cut.graph.nodes, self.predictions.sources
        if not self.cut.inputs:
            return sources
        return [t for t in sources if nodes[node_name(t)].op not in _HAVE_VALUES]

    def _infer_outputs(self) -> None:
        likely = self.predictions.outputs()
        if fed := tensors_in(self.cut.inputs):
            after = self.predictions.depends_on(fed)
            likely = [each for each in likely if node_name(each) in after]
        keys = [each.removesuffix(":0") for each in likely]
        if not likely:
            where = " after these inputs" if fed else ""
            self.problem = InvalidArgumentError(f"no likely outputs were found{where}; {_CHOOSE}")
        elif len(likely) > _MAX_OUTPUTS:
            self.problem = InvalidArgumentError(
                f"{len(likely)} tensors could be the outputs, such as {short_reprs(keys, 200)}; "
                f"{_CHOOSE}"
            )
        else:
            self.cut.outputs = dict(zip(keys, map(self.cut.graph.info, likely), strict=True))
