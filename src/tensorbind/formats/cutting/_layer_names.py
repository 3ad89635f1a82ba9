"""Which tensor a name means: that of a node, or the last one of a layer's name scope."""

import collections
import functools
import re
from collections.abc import Callable, Collection, Iterable, Sequence

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.messages import counted, short_repr, short_reprs
from tensorbind._base.walks import reachable
from tensorbind.errors import InvalidArgumentError, UnknownNameError
from tensorbind.formats.cutting._inlining import FlatGraph, Place
from tensorbind.formats.graphdef import (
    BRANCH_OPS,
    LOOP_OPS,
    VARIABLE_OPS,
    data_inputs,
    full_name,
    inside_loops,
    node_name,
    output_index,
)

_GRADIENT = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/")
_NUMBER = re.compile(r"_\d+$")
_TENSOR = re.compile(r"(.*?)(?::(?:\w+:)?([0-9]{1,9}))?", re.DOTALL)
_HANDLES = (dtypes.RESOURCE, dtypes.VARIANT)
_SOURCES = ("Placeholder", "IteratorGetNext", "QueueDequeue")

Parts = Sequence[str]


def is_gradient(name: str) -> bool:
    return _GRADIENT.search(name) is not None


class LayerNames:
    """`ends` are the tensors that the model returns, and `keys` its other names, for messages."""

    def __init__(self, graph: FlatGraph, ends: Iterable[str], keys: Collection[str]) -> None:
        self._graph, self._nodes, self._keys = graph, graph.nodes, keys
        self._ends = set(map(full_name, ends))

    def find(self, name: str) -> str:
        match = _TENSOR.fullmatch(name)
        assert match is not None
        path = match[1].rstrip("/")
        tensors = self._matching(path, int(match[2]) if match[2] else None)
        # Keras also calls a recurrent cell once outside its loop, and discards the result.
        is_unused = not any(node_name(each) in self._used for each in tensors)
        if is_unused and (what := self._enclosure(path)):
            raise _inside(name, what)
        if not tensors:
            raise self._unknown(name, path)
        return self._checked(name, self._only(name, tensors))

    def _matching(self, path: str, position: int | None) -> list[str]:
        found = self._named(lambda place: place.full == path)
        if position is None and (not found or self._graph.types.dtype(found[0]) in _HANDLES):
            exact = self._named(lambda place: place.short == path and "/" in path)
            if last := [] if exact else self._last_of_layer(path):
                return last
        found = found or self._named(lambda place: place.short == path)
        found = found or self._named(lambda place: place.short.endswith(f"/{path}"))
        return [self._graph.tensor(f"{each}:{position or 0}") for each in found]

    @functools.cached_property
    def _used(self) -> Collection[str]:
        return self._before(self._ends) if self._ends else self._nodes

    def _place(self, node: str) -> Place:
        return self._graph.places.get(node) or Place(node, node)

    def _named(self, matches: Callable[[Place], bool]) -> list[str]:
        found = [name for name in self._nodes if matches(self._place(name))]
        return [name for name in found if not is_gradient(name)] or found

    def _only(self, name: str, tensors: Sequence[str]) -> str:
        if len(tensors) > 1:
            raise InvalidArgumentError(
                f"{short_repr(name)} could mean {len(tensors)} tensors; name one of them: "
                f"{short_reprs(map(self._shortest, tensors[:20]), 320)}"
            )
        return tensors[0]

    def _shortest(self, tensor: str) -> str:
        """The shorter of its names, unless that is also another tensor's."""
        short, full = self._place(node_name(tensor))
        is_unique = len(self._named(lambda place: short in place)) == 1
        return f"{short if is_unique else full}:{output_index(tensor)}"

    def _checked(self, name: str, tensor: str) -> str:
        node, types = self._nodes[node_name(tensor)], self._graph.types
        count = types.count(node.name)
        if count is not None and output_index(tensor) >= count:
            raise InvalidArgumentError(
                f"{short_repr(name)} is no tensor: that {node.op} node has "
                f"{counted(count, 'output')}, numbered from 0; name another"
            )
        if types.dtype(tensor) in _HANDLES:
            raise InvalidArgumentError(
                f"{short_repr(name)} is a handle to a variable, a table or the like, and has no "
                "value of its own; name a tensor that is read from it"
            )
        if node.name in self._in_loops:
            raise _inside(name, "a loop")
        return tensor

    @functools.cached_property
    def _readers(self) -> dict[str, list[str]]:
        """By tensor, the nodes that compute from it on the way forward."""
        found = collections.defaultdict(list)
        for node in self._nodes.values():
            for tensor in () if is_gradient(node.name) else data_inputs(node):
                found[full_name(tensor)].append(node.name)
        return found

    @functools.cached_property
    def _read_tensors(self) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for tensor in sorted({*self._readers, *self._ends}):
            found[node_name(tensor)].append(tensor)
        return found

    @functools.cached_property
    def _computed(self) -> set[str]:
        """The nodes that depend on an input, unlike a layer's weights and their initializers."""
        sources = [name for name, node in self._nodes.items() if node.op.startswith(_SOURCES)]
        return set(reachable(sources or self._nodes, self._after))

    def _operands(self, name: str) -> list[str]:
        return list(map(node_name, data_inputs(self._nodes[name]))) if name in self._nodes else []

    def _before(self, tensors: Iterable[str]) -> set[str]:
        return set(reachable(map(node_name, tensors), self._operands))

    def _after(self, name: str) -> list[str]:
        return [each for tensor in self._read_tensors[name] for each in self._readers[tensor]]

    @functools.cached_property
    def _in_loops(self) -> set[str]:
        return inside_loops(self._nodes)

    @functools.cached_property
    def _scopes(self) -> dict[tuple[str, ...], list[str]]:
        """The nodes in each name scope, at any depth."""
        found = collections.defaultdict(list)
        for name in self._nodes:
            if name in self._computed and not is_gradient(name):
                parts = self._place(name).short.split("/")
                for depth in range(1, len(parts)):
                    found[tuple(parts[:depth])].append(name)
        return found

    @functools.cached_property
    def _forms(self) -> list[Callable[[Parts], Parts]]:
        """The ways in which a scope may stand for a layer's name, the likeliest first.

        Keras 3 adds a number to each scope, so that "dense_1" is that of the layer "dense", and
        "dense_1_2" that of "dense_1". Variables, which are named after their layer, tell.
        """
        votes = 0
        for name, node in self._nodes.items():
            if node.op in VARIABLE_OPS and "/" in name:
                layer = name.split("/")[-2]
                for parts in (reader.split("/")[:-1] for reader in self._after(name)):
                    votes += -1 if layer in parts else layer in _unnumbered(parts)
        if not votes and all(_NUMBER.search(each[0]) for each in self._scopes):
            is_twice = any(_NUMBER.search(_unnumbered(each)[-1]) for each in self._scopes)
            return [_unnumbered, tuple] if is_twice else [tuple, _unnumbered]
        return [_unnumbered, tuple] if votes > 0 else [tuple]

    def _last_of_layer(self, path: str) -> list[str]:
        wanted = tuple(path.split("/"))
        if wanted in self._scopes and (len(wanted) > 1 or self._forms[0] is tuple):
            return self._last_of(wanted)
        for form in self._forms:
            scopes = {each for each in self._scopes if form(each[-len(wanted) :]) == wanted}
            outer = [s for s in scopes if not any(s[:n] in scopes for n in range(1, len(s)))]
            if last := [tensor for scope in sorted(outer) for tensor in self._last_of(scope)]:
                return last
        return []

    def _last_of(self, scope: tuple[str, ...]) -> list[str]:
        """What leaves a scope, but for masks, sizes and what is on the way to the rest."""
        inside, types = dict.fromkeys(self._scopes[scope]), self._graph.types
        leaving = [
            tensor
            for name in inside
            for tensor in self._read_tensors[name]
            if tensor in self._ends or any(each not in inside for each in self._readers[tensor])
        ]
        unread = [f"{name}:0" for name in inside if not self._after(name) and types.count(name)]
        leaving = [each for each in leaving or unread if types.dtype(each) not in _HANDLES]
        leaving = [each for each in leaving if "float" in dtypes.name(types.dtype(each))] or leaving
        earlier = self._before(t for each in leaving for t in self._operands(node_name(each)))
        return [each for each in leaving if node_name(each) not in earlier] or leaving

    def _enclosure(self, path: str) -> str | None:
        for ops, what in ((LOOP_OPS, "a loop"), (BRANCH_OPS, "a branch")):
            index = self._graph.index
            owners = [node for node in self._nodes.values() if node.op in ops]
            for function in index.functions_for(owners):
                if any(_is_within(path, node, owners) for node in index.body(function)):
                    return what
        return None

    def _unknown(self, name: str, path: str) -> UnknownNameError:
        import difflib

        scopes = map(self._forms[0], self._scopes)
        layers = list(dict.fromkeys([*self._keys, *(each[-1] for each in scopes)]))
        tensors = [self._place(each).short for each in self._nodes if each in self._computed]
        close = difflib.get_close_matches(path[:200], [*layers, *tensors][:5000])
        hint = f". Did you mean {short_reprs(close, 130)}?" if close else ""
        return UnknownNameError(
            f"the model has no tensor or layer {short_repr(name, 60)}; among its names are "
            f"{short_reprs([*layers, *tensors[::-1]], 220)}{hint}"
        )


def _unnumbered(parts: Parts) -> Parts:
    return tuple(_NUMBER.sub("", each) for each in parts)


def _is_within(path: str, inner: str, owners: Iterable[proto.NodeDef]) -> bool:
    """Whether a path names a node of a function, or its scope, with or without its owner's."""
    if f"/{path}/" in f"/{inner}/" or f"/{path}/" in f"/{'/'.join(_unnumbered(inner.split('/')))}/":
        return True
    return path.endswith(f"/{inner}") and any(
        path.startswith(each.name.rpartition("/")[0]) for each in owners
    )


def _inside(name: str, what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{short_repr(name)} is inside {what}, where a tensor has no single value for a call; "
        f"name the layer around it, or a tensor before or after {what.replace('a ', 'the ')}"
    )
