"""Following a MetaGraph from each way into it, to tell its saver and assets from other file ops.

Names prove nothing, so an op is judged by what reaches it and by where its path comes from.
Whatever cannot be followed counts as unknown, and so as a finding.
"""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import tensorbind.proto as proto
from tensorbind.errors import DataLossError
from tensorbind.formats.graphdef import (
    CALL_OPS,
    Nodes,
    attr,
    by_name,
    data_inputs,
    full_name,
    function_references,
    node_name,
    upstream,
)
from tensorbind.formats.saved_model import (
    INIT_COLLECTIONS,
    INIT_SIGNATURE,
    asset_files,
    collection,
    object_tensors,
    tensors_in,
)
from tensorbind.formats.saved_model.object_graph import trace_names
from tensorbind.inspection import _effects

# The ways in.
LOADING, CALLING, RESTORING, SAVING = "loading", "calling", "restoring", "saving"
NOTHING = "nothing"

_SAME_VALUE = ("Identity", "PlaceholderWithDefault")
_HANDLE_READERS = ("Identity", "ReadVariableOp", "VarIsInitializedOp", "DisableCopyOnRead")
# What savers add to the prefix. No series of these climbs out of its folder.
_SUFFIX = re.compile(rb"[\w-]*|\.\w+|_temp\w*/part")
_DEEPEST = 40  # ops between a path and where it comes from
_MOST_CONTEXTS = 64  # sets of arguments for which one function is followed


class _Value(NamedTuple):
    """What is known of a tensor: prefix, asset, empty, suffix, or a variable's handle or read."""

    kind: str
    variable: bytes = b""


_UNKNOWN, _PREFIX, _ASSET = _Value("unknown"), _Value("prefix"), _Value("asset")
_EMPTY, _SAFE_SUFFIX = _Value("empty"), _Value("suffix")


class Use(NamedTuple):
    """A node, and one way to it. `own` is whether it is accounted for on that way."""

    op: str
    node: str
    function: str | None
    way: str
    own: bool


@dataclasses.dataclass
class _Body:
    """The graph, or a function with what is known of its arguments."""

    function: str | None
    nodes: Nodes
    known: dict[str, _Value]

    def value(self, tensor: str, depth: int = 0) -> _Value:
        key = full_name(tensor)
        if key not in self.known:
            self.known[key] = _UNKNOWN  # which is also the answer for a cycle
            node = self.nodes.get(node_name(tensor))
            if node is not None and depth < _DEEPEST:
                self.known[key] = self._computed(node, depth + 1)
        return self.known[key]

    def _computed(self, node: proto.NodeDef, depth: int) -> _Value:
        if node.op == "Const":
            tensor = attr(node, "value").tensor
            if tensor.dtype != proto.DT_STRING or tensor.tensor_content:
                return _UNKNOWN
            if not any(tensor.string_val):
                return _EMPTY
            return _SAFE_SUFFIX if all(map(_SUFFIX.fullmatch, tensor.string_val)) else _UNKNOWN
        if node.op == "VarHandleOp":
            return _Value("handle", attr(node, "shared_name").s or node.name.encode())
        followed = ("ReadVariableOp", "ShardedFilename", "StringJoin", "Select", "SelectV2")
        if node.op not in (*_SAME_VALUE, *followed, "Pack", "Reshape") or not data_inputs(node):
            return _UNKNOWN
        first, *rest = (self.value(name, depth) for name in data_inputs(node))
        if node.op in _SAME_VALUE or (node.op == "Reshape" and first.kind != "handle"):
            return first
        if node.op == "ReadVariableOp" and first.kind == "handle":
            return _Value("read", first.variable)
        if node.op == "Pack" and first.kind != "handle" and set(rest) <= {first}:
            return first
        if node.op == "ShardedFilename" and first == _PREFIX:
            return first
        if set(rest) <= {_EMPTY, _SAFE_SUFFIX}:
            if node.op in ("Select", "SelectV2"):
                return _SAFE_SUFFIX
            if node.op == "StringJoin" and first == _PREFIX and not attr(node, "separator").s:
                return first
        return _UNKNOWN


def uses(meta_graph: proto.MetaGraphDef, nodes: Nodes, ops: Iterable[str]) -> Iterator[Use]:
    """Every node of these ops, in the graph and all its functions, by each way to it."""
    return _Walk(meta_graph, nodes, frozenset(ops)).uses()


class _Walk:
    def __init__(self, meta_graph: proto.MetaGraphDef, nodes: Nodes, ops: frozenset[str]) -> None:
        self._meta_graph, self._nodes, self._ops = meta_graph, nodes, ops
        # An index keeps one function of each name, and a namesake must not hide another.
        self._functions = collections.defaultdict[str, list[proto.FunctionDef]](list)
        for function in meta_graph.graph_def.library.function:
            self._functions[function.signature.name].append(function)
        self._assets = {full_name(a.tensor_info.name): _ASSET for a in asset_files(meta_graph)}
        self._contexts = collections.defaultdict[str, set[tuple[str, tuple[_Value, ...]]]](set)
        self._pending: list[tuple[str, str, tuple[_Value, ...]]] = []
        self._found: list[tuple[Use, set[bytes]]] = []
        # TF2 keeps an asset's path in a variable, which is trusted if nothing else can set it.
        self._given_assets: set[bytes] = set()
        self._changed: set[bytes] = set()

    def uses(self) -> Iterator[Use]:
        self._walk_graph()
        self._call_from_outside()
        self._walk_functions()
        for name in self._functions.keys() - self._contexts.keys():
            self._call(name, NOTHING, ())
        self._walk_functions()
        # Saved functions can set an object's variable, and with no saver a checkpoint sets any.
        if self._given_assets:
            graph = _Body(None, self._nodes, {})
            self._lose_track(
                map(graph.value, object_tensors(self._meta_graph, self._nodes).values())
            )
        has_saver = self._meta_graph.saver_def.restore_op_name
        trusted = self._given_assets - self._changed if has_saver else set()
        for use, variables in self._found:
            yield use._replace(own=use.own and variables <= trusted)

    def _call_from_outside(self) -> None:
        """Note the functions that can run although no node of the graph calls them."""
        objects = self._meta_graph.object_graph_def
        assets = {index for index, each in enumerate(objects.nodes) if each.HasField("asset")}
        for name, saved in objects.concrete_functions.items():
            for function in self._functions.get(name, ()):
                bound = [_ASSET if each in assets else _UNKNOWN for each in saved.bound_inputs]
                free = len(function.signature.input_arg) - len(bound)
                self._call(name, CALLING, [_UNKNOWN] * free + bound if free >= 0 else ())
        for saved_object in objects.nodes:
            for name in set(trace_names(saved_object)).difference(objects.concrete_functions):
                self._call(name, CALLING, ())
        for name, functions in self._functions.items():
            # The runtime may put a function in the place of another with the same interface.
            if any("api_implements" in each.attr for each in functions):
                self._call(name, CALLING, ())
        for gradient in self._meta_graph.graph_def.library.gradient:
            self._call(gradient.gradient_func, CALLING, ())

    def _walk_graph(self) -> None:
        meta_graph, saver = self._meta_graph, self._meta_graph.saver_def
        roots = {LOADING: [], CALLING: [], RESTORING: [saver.restore_op_name]}
        roots[SAVING] = [saver.save_tensor_name]
        fed: dict[str, _Value] = {}
        for key, signature in meta_graph.signature_def.items():
            roots[LOADING if key == INIT_SIGNATURE else CALLING] += tensors_in(signature.outputs)
            fed |= dict.fromkeys(tensors_in(signature.inputs), _UNKNOWN)
        for name in (*INIT_COLLECTIONS, "table_initializer"):
            roots[LOADING] += collection(meta_graph, name).node_list.value
        roots[CALLING] += collection(meta_graph, "saved_model_train_op").node_list.value
        prefix = {full_name(saver.filename_tensor_name): _PREFIX}
        given = {CALLING: fed, RESTORING: prefix, SAVING: prefix}
        reached: set[str] = set()
        for way, tensors in roots.items():
            found = upstream(self._nodes, tensors)
            reached.update(found)
            body = _Body(None, self._nodes, self._assets | given.get(way, {}))
            self._visit(found.values(), body, way)
        rest = [node for node in meta_graph.graph_def.node if node.name not in reached]
        if len(self._nodes) < len(meta_graph.graph_def.node):
            raise DataLossError("the model's graph has two nodes of one name; export it again")
        self._visit(rest, _Body(None, self._nodes, dict(self._assets)), NOTHING)

    def _walk_functions(self) -> None:
        while self._pending:
            name, way, arguments = self._pending.pop()
            for function in self._functions[name]:
                names = (full_name(each.name) for each in function.signature.input_arg)
                body = _Body(
                    name, by_name(function.node_def), dict(zip(names, arguments, strict=False))
                )
                self._visit(function.node_def, body, way)
                if self._assets:
                    self._lose_track(map(body.value, function.ret.values()))

    def _call(self, name: str, way: str, arguments: Sequence[_Value]) -> None:
        if name not in self._functions:
            return
        contexts = self._contexts[name]
        if len(contexts) >= _MOST_CONTEXTS:
            self._lose_track(arguments)
            arguments = ()
        if (way, tuple(arguments)) not in contexts:
            contexts.add((way, tuple(arguments)))
            self._pending.append((name, way, tuple(arguments)))

    def _visit(self, nodes: Iterable[proto.NodeDef], body: _Body, way: str) -> None:
        for node in nodes:
            if node.op in self._ops:
                own, variables = _accounted_for(node, body, way)
                self._found.append((Use(node.op, node.name, body.function, way, own), variables))
            called = [each.name for each in function_references(node.attr.values())]
            if not (called or self._assets or node.op in self._functions):
                continue
            values = [body.value(name) for name in data_inputs(node)]
            if node.op in self._functions:
                self._call(node.op, way, values)
            if node.op in CALL_OPS and called == [attr(node, "f").func.name]:
                self._call(called[0], way, values)
            elif node.op in ("If", "StatelessIf") and len(called) == 2:
                for name in called:
                    self._call(name, way, values[1:])
            elif node.op == "AssignVariableOp" and values[1:] == [_ASSET] and not called:
                self._given_assets.add(values[0].variable)
            else:
                for name in called:
                    self._call(name, way, ())
                if node.op == "AssignVariableOp":  # loading copies back along such a link
                    self._changed.update(each.variable for each in values)
                elif node.op not in _HANDLE_READERS:
                    self._lose_track(values)

    def _lose_track(self, values: Iterable[_Value]) -> None:
        self._changed.update(each.variable for each in values if each.kind == "handle")


def _accounted_for(node: proto.NodeDef, body: _Body, way: str) -> tuple[bool, set[bytes]]:
    """Whether the node is the model's own business, provided that these variables hold assets."""
    inputs = data_inputs(node)

    def paths(positions: Iterable[int]) -> set[_Value]:
        return {body.value(inputs[i]) if i < len(inputs) else _UNKNOWN for i in positions}

    if positions := _effects.RESTORING.get(node.op) or _effects.SAVING.get(node.op):
        # TF1 graphs keep the savers that training used, which nothing leads to any more.
        in_place = way == (SAVING if node.op in _effects.SAVING else RESTORING)
        return way == NOTHING or (in_place and paths(positions) == {_PREFIX}), set()
    if way == NOTHING and body.function and node.op.startswith("InitializeTableFromTextFile"):
        return True, set()  # left in the library by a model that this one was built from
    if positions := _effects.ASSET_READERS.get(node.op):
        others = paths(positions) - {_ASSET}
        return all(each.kind == "read" for each in others), {each.variable for each in others}
    if node.op in _effects.OPTIONAL_TARGETS:
        target = attr(node, _effects.OPTIONAL_TARGETS[node.op])
        return not (target.s or target.list.s or target.placeholder), set()
    return node.op in _effects.CACHES and paths([1]) == {_EMPTY}, set()
