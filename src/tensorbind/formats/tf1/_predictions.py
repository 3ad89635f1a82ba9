"""Which tensors of a graph are likely what it predicts.

A graph that was saved in training also computes losses, metrics, gradients and summaries. Its
predictions are what its last layers compute, and what its losses compare with the labels.
"""

import functools
import re
from collections.abc import Collection

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.walks import reachable
from tensorbind.formats.cutting import FlatGraph, is_gradient
from tensorbind.formats.graphdef import (
    PLACEHOLDER_OPS,
    VARIABLE_OPS,
    node_name,
    origin,
)
from tensorbind.formats.tf1._fed_graph import FedGraph
from tensorbind.formats.tf1._op_roles import (
    CHECKING_SCOPE,
    EFFECT,
    FIRST_OUTPUT_ONLY,
    LAYER,
    LOSS_ARITHMETIC,
    LOSS_OP,
    LOSS_SCOPE,
    PIPELINE,
    REDUCTIONS,
    RESHAPING,
    SIZES,
    has_default_name,
)

_PREDICTION = re.compile(r"pred|output|logit|score|prob|y_hat", re.IGNORECASE)
_NORM = re.compile(r"(^|/)norm(_\d+)?/Sum$")  # tf.norm keeps the axes that it sums
_NAMED_LOSS = re.compile(r"(^|/)(nce_loss|sampled_softmax_loss|logistic_loss)(_\d+)?(/|$)")


class Predictions(FedGraph):
    def __init__(self, graph: FlatGraph) -> None:
        super().__init__(graph)
        self._is_trained = bool(self._with_op(VARIABLE_OPS))

    def outputs(self) -> list[str]:
        found = dict.fromkeys([*self._ends(), *self._compared()])
        if self._is_trained:
            classes = [n for n in map(node_name, found) if self._nodes[n].op == "ArgMax"]
            found |= dict.fromkeys(each for name in classes for each in self._inputs[name][:1])
            floats = [node_name(each) for each in found if self._is_float(each)]
            earlier = self._before(node_name(t) for name in floats for t in self._inputs[name])
            found = dict.fromkeys(t for t in found if node_name(t) not in earlier) or found
        position = {name: at for at, name in enumerate(self._nodes)}
        return sorted(found, key=lambda each: position[node_name(each)])

    def other_outputs(self) -> list[str]:
        """The results of the last layers, such as the logits, and the ends that were left out."""
        last = [f"{name}:0" for name in self._nodes if name in self._last_layers]
        # A generator's result is read by the discriminator, like any inner layer's.
        bounded = self._with_op(["Sigmoid", "Softmax", "Tanh"]) & self._forward
        inner = [name for name in self._nodes if name in bounded and "while/" not in name]
        return [*last, *self._compared(), *(f"{name}:0" for name in (*self._unread, *inner[-5:]))]

    def is_data(self, tensor: str) -> bool:
        """Whether it leads to an output or a loss, and not only to a variable or a saver."""
        return not self._leading.isdisjoint(self._readers_of(tensor))

    def _is_float(self, tensor: str) -> bool:
        return "float" in dtypes.name(self._types.dtype(tensor))

    @functools.cached_property
    def _gradients(self) -> set[str]:
        return self._after(filter(is_gradient, self._nodes)) if self._is_trained else set()

    @functools.cached_property
    def _fed(self) -> set[str]:
        """The nodes whose values depend on the data, and not only on its sizes."""
        return self._after(map(node_name, self.sources), self._with_op(SIZES) | self._gradients)

    @functools.cached_property
    def _layers(self) -> set[str]:
        """The nodes that apply a weight to the data."""
        if self._is_trained:
            stored = self._with_op(VARIABLE_OPS)
        else:
            stored = {n for n in self._with_op(["Const"]) if self._types.shape(n) not in ((), (1,))}
            stored = set(filter(self._is_float, stored))
        weights = self._after(stored, self._fed | self._with_op({*REDUCTIONS, *SIZES}))
        return {
            name
            for name in self._fed - self._named_losses
            if LAYER.search(self._nodes[name].op)
            and any(node_name(each) in weights for each in self._inputs[name])
        }

    @functools.cached_property
    def _named_losses(self) -> set[str]:
        nodes = self._nodes.items()
        return self._after(n for n, x in nodes if LOSS_OP.search(x.op) or _NAMED_LOSS.search(n))

    @functools.cached_property
    def _inner(self) -> set[str]:
        """The nodes after which a layer still comes."""
        return self._before(node_name(t) for name in self._layers for t in self._inputs[name])

    @functools.cached_property
    def _last_layers(self) -> set[str]:
        return self._layers - self._inner - self._losses

    @functools.cached_property
    def _totals(self) -> set[str]:
        """Sums and means of a whole batch, after the last layer."""

        def is_total(name: str) -> bool:
            axes = [self._nodes[node_name(each)].op for each in self._inputs[name][1:]]
            shape = self._types.shape(name)
            if shape is None:
                return axes == ["Range"]
            return shape == () or (set(shape) == {1} and _NORM.search(name) is not None)

        late = self._fed - self._inner
        sums = filter(is_total, self._with_op(["Mean", "Sum"]) & late)
        return {*sums, *self._with_op(["L2Loss"]) & late}

    @functools.cached_property
    def _likelihoods(self) -> set[str]:
        """What follows a logarithm that no layer reads."""
        return self._after(self._with_op(["Log", "Log1p"]) & self._fed - self._inner)

    @functools.cached_property
    def _labelled(self) -> set[str]:
        """What depends on an input that meets no layer, but leads to a loss or a metric."""
        if not self._layers:
            return set()
        judged = self._before(self._totals | self._named_losses)
        labels = [
            each
            for each in self.sources
            if self._types.shape(each) != () and not self._inner_readers(each)
            if not judged.isdisjoint(self._readers_of(each)) or self._is_only_measured(each)
        ]
        return self.depends_on(labels)

    def _is_only_measured(self, tensor: str) -> bool:
        """Such as a dataset's labels, whose shape a metric still reads once its loss is gone."""
        is_piped = PIPELINE.match(self._nodes[node_name(tensor)].op) is not None
        return is_piped and all(self._nodes[n].op in SIZES for n in self._readers_of(tensor))

    def _inner_readers(self, tensor: str) -> list[str]:
        return [n for n in self._readers_of(tensor) if n in self._inner or n in self._layers]

    @functools.cached_property
    def _losses(self) -> set[str]:
        """The losses and metrics, from where they start."""
        found = self._labelled | self._named_losses
        if self._gradients or self._with_op(["ScalarSummary"]):
            found |= self._after(self._totals)
        return found - self._gradients

    @functools.cached_property
    def _forward(self) -> set[str]:
        """The nodes that could be an output."""
        nodes = self._nodes.items()
        effects = {n for n, node in nodes if EFFECT.search(node.op) or CHECKING_SCOPE.search(n)}
        found = self._after(self._layers) & self._fed if self._is_trained else set()
        if not self._is_trained:
            found = self.depends_on(self.sources) - self._with_op(SIZES)
        found = found or self.depends_on(self.sources) or self._nodes.keys() - self._unfed()
        return found - effects - self._losses - self._gradients

    @functools.cached_property
    def _leading(self) -> set[str]:
        return self._before(self._forward | self._losses)

    def _unfed(self) -> set[str]:
        return self._after(self._with_op({*PLACEHOLDER_OPS, *VARIABLE_OPS}))

    @functools.cached_property
    def _unread(self) -> list[str]:
        """The forward nodes that only summaries and gradients read, if any do."""
        waited_for = {t[1:] for node in self._nodes.values() for t in node.input if t[:1] == "^"}

        def is_end(name: str) -> bool:
            node, readers = self._nodes[name], self._readers[name]
            others = [each for each in readers if each not in self._gradients]
            if self._is_trained and not has_default_name(node):
                others = [each for each in others if self._nodes[each].op not in SIZES]
            if not all(self._nodes[each].op.endswith("Summary") for each in others):
                return False
            first = self._nodes[node_name(self._inputs[name][0])] if self._inputs[name] else node
            is_pivot = "Switch" in (node.op, first.op)
            is_handle = self._types.dtype(name) in (dtypes.RESOURCE, dtypes.VARIANT)
            is_passed_on = PIPELINE.match(
                self._nodes.get(node_name(origin(self._nodes, name, ["Identity"])), node).op
            )
            is_gate = name in waited_for and not readers and has_default_name(node)
            is_plumbing = is_pivot or is_handle or is_gate or is_passed_on
            return not is_plumbing and self._types.count(name) != 0

        return [name for name in self._nodes if name in self._forward and is_end(name)]

    def _ends(self) -> list[str]:
        names = self._unread
        if self._is_trained:
            # A layer may compute more than is used, such as a recurrent layer's last state.
            final = self._after(self._last_layers)
            unnamed = {name for name in names if has_default_name(self._nodes[name])}
            names = [name for name in names if name in final or name not in unnamed or not final]
            names = [n for n in names if not (n in unnamed and self._readers_only_learn(n))] or (
                [] if self._compared() else names
            )
        names = [name for name in names if self._nodes[name].op != "Exit"] or (
            [] if self._compared() else names
        )
        return [f"{name}:{at}" for name in names for at in range(self._count(self._nodes[name]))]

    def _readers_only_learn(self, name: str) -> bool:
        """Such as the last step of a loss that is summed by taking its gradient."""
        return bool(self._readers[name]) and self._nodes[name].op in LOSS_ARITHMETIC

    def _count(self, node: proto.NodeDef) -> int:
        return 1 if node.op.startswith(FIRST_OUTPUT_ONLY) else self._types.count(node.name) or 1

    def _compared(self) -> list[str]:
        """What the losses and metrics take from the layers, without the loss's own steps."""
        computed = self._after(self._layers) & self._fed
        learned = computed & self._forward

        def is_error(name: str) -> bool:
            """Whether it subtracts the labels, and not a term that also has the prediction."""
            if self._nodes[name].op not in ("Sub", "SquaredDifference"):
                return False
            operands = set(map(node_name, self._inputs[name]))
            return name in self._labelled and not operands <= computed

        taken = [
            (each, is_error(name))
            for name in self._nodes
            if name in self._losses and self._nodes[name].op not in SIZES
            for each in self._inputs[name]
            if node_name(each) in learned
        ]

        def earlier(tensor: str) -> list[str]:
            name = node_name(tensor)
            if not self._is_step_of_loss(name, learned):
                return []
            return [each for each in self._inputs[name] if node_name(each) in learned]

        walked = reachable([each for each, is_whole in taken if not is_whole], earlier)
        ends = [each for each in walked if not earlier(each)]
        # Penalties and statistics are also taken of the inner layers.
        final = self._after(self._last_layers)
        ends = [each for each in ends if node_name(each) in final or not final]
        return [*(each for each, is_whole in taken if is_whole), *ends]

    def _is_step_of_loss(self, name: str, learned: Collection[str]) -> bool:
        node = self._nodes[name]
        if name in self._layers or _PREDICTION.search(name.rpartition("/")[2]):
            return False
        if node.op in RESHAPING:
            return LOSS_SCOPE.search(name) is not None
        if node.op in ("Add", "AddV2"):  # which may join a residual branch
            is_joining = all(node_name(each) in learned for each in self._inputs[name])
            return not is_joining or name in self._likelihoods or bool(LOSS_SCOPE.search(name))
        return node.op in LOSS_ARITHMETIC
