"""A graph in the form that passes rewrite: nodes that know their users, and constants as arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.dtypes import Array
from tensorbind._base.shapes import Shape
from tensorbind.core.dispatch import op_spec
from tensorbind.core.graph import attributes
from tensorbind.core.runtime import op_def


class Ref(NamedTuple):
    """One output of a node."""

    node: "Node"
    position: int = 0

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def value(self) -> Array | None:
        """The array, if this is a constant that may be used anywhere. Never write to it."""
        return None if self.node.after or self.node.is_sealed else self.node.value

    @property
    def dtype(self) -> int:
        return self.node.dtypes()[self.position]

    @property
    def shape(self) -> Shape:
        """As of the last inference, which precedes each pass. None for a node made since."""
        if self.node.value is not None:
            return self.node.value.shape
        shapes = self.node.shapes
        return shapes[self.position] if self.position < len(shapes) else None

    @property
    def is_reference(self) -> bool:
        """Whether its op gives a reference to a TF1 variable, and not a value."""
        definition = op_def(self.op)
        return definition is not None and any(each.is_ref for each in definition.output_arg)

    @property
    def users(self) -> list["Node"]:
        """The nodes that read it, one entry for each use."""
        return [user for user in self.node.users for each in user.inputs if each == self]

    @property
    def only_user(self) -> "Node | None":
        """Its one reader, if a pass may merge the two: nothing else needs or orders this node."""
        users, node = self.users, self.node
        return users[0] if len(users) == 1 == len(node.users) and not node.after else None


class Node:
    """`inputs`, `after` (control inputs) and `users` are changed only through the Net.

    A branch or loop has its functions in `bodies`: then and else, the cases, or condition and body.
    """

    def __init__(self, name: str, op: str, attrs: dict[str, proto.AttrValue]) -> None:
        self.name = name
        self.op = op
        self.attrs = attrs
        self.inputs: tuple[Ref, ...] = ()
        self.after: tuple[Node, ...] = ()
        self.users: dict[Node, None] = {}
        self.value: Array | None = None
        self.is_sealed = False  # a constant that passes must not make changed copies of
        self.bodies: list[Net] = []
        self.shapes: Sequence[Shape] = ()
        self.device = ""

    @property
    def sources(self) -> list["Node"]:
        """The nodes that it reads or waits for."""
        return [*(each.node for each in self.inputs), *self.after]

    def attr(self, name: str) -> Any:
        """In Python's form, or the op's default."""
        return op_spec(self.op).attr(self.attrs, name)

    def set_attrs(self, **values: Any) -> None:
        kinds = op_spec(self.op).kinds
        self.attrs.update({k: attributes.to_attr_value(kinds[k], v) for k, v in values.items()})

    def dtypes(self) -> list[int]:
        if self.bodies:
            return [result.inputs[0].dtype for result in self.bodies[-1].results]
        spec, found = op_spec(self.op), []
        for each, size in zip(spec.outputs, spec.lengths(spec.outputs, self.attrs), strict=True):
            if each.type_list_attr:
                found += [cls._code for cls in self.attr(each.type_list_attr)]
            else:
                code = each.dtype or self.attr(each.type_attr)._code
                found += [code] * (1 if size is None else size)
        return found

    @property
    def is_stateful(self) -> bool:
        """Whether it, or anything in its bodies, has state or an effect."""
        if self.bodies:
            return any(node.is_stateful for body in self.bodies for node in body.nodes)
        definition = op_def(self.op)
        if definition is None or definition.is_stateful:
            return True
        return any(argument.is_ref for argument in (*definition.input_arg, *definition.output_arg))

    def copy(self, prefix: str = "") -> "Node":
        """One like it that has no inputs, and is in no net yet."""
        twin = Node(prefix + self.name, self.op, dict(self.attrs))
        twin.value, twin.shapes, twin.device = self.value, self.shapes, self.device
        twin.is_sealed = self.is_sealed
        twin.bodies = [body.copy() for body in self.bodies]
        return twin

    def __repr__(self) -> str:
        return f"<{self.op} {self.name}>"


class Net:
    """A model's graph, or the body of a branch or loop.

    `arguments` are the nodes that are fed. `results` are Identity nodes that stand for what is
    fetched, and `effects` are run for their own sake. Passes keep all three, and leave whatever
    they make unneeded to the next pruning.
    """

    def __init__(self, library: dict[str, proto.FunctionDef] | None = None) -> None:
        self.library = {} if library is None else library  # shared with its bodies
        self.arguments: list[Node] = []
        self.results: list[Node] = []
        self.effects: list[Node] = []
        self._nodes: dict[str, Node] = {}
        self._counts: dict[str, int] = {}

    @property
    def nodes(self) -> list[Node]:
        return list(self._nodes.values())

    def find(self, *ops: str) -> Iterator[Node]:
        """The nodes of these types, producers first, but for those that have lost their use."""
        return (node for node in self.in_order() if node.op in ops and node.users)

    def in_order(self) -> list[Node]:
        """The needed nodes, each after its inputs, but for the back edges of TF1's loops."""
        done: list[Node] = []
        seen: set[Node] = set()
        stack = [(node, False) for node in reversed(self.arguments + self.results + self.effects)]
        while stack:
            node, is_finished = stack.pop()
            if is_finished:
                done.append(node)
            elif node not in seen:
                seen.add(node)
                stack.append((node, True))
                for each in reversed(node.sources):
                    is_back_edge = each.op.endswith("NextIteration")
                    stack.insert(0 if is_back_edge else len(stack), (each, False))
        return done

    def with_bodies(self) -> Iterator["Net"]:
        """Itself, and then every body inside it."""
        yield self
        for node in self.nodes:
            for body in node.bodies:
                yield from body.with_bodies()

    def insert(self, node: Node) -> Node:
        """Take in a node that has no inputs yet, renaming it if its name is taken."""
        stem = node.name
        while node.name in self._nodes:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            node.name = f"{stem}_{self._counts[stem]}"
        self._nodes[node.name] = node
        return node

    def add(self, op: str, inputs: Iterable[Ref] = (), name: str = "", **attrs: Any) -> Ref:
        """A new node's first output. Inputs are flat, and give what type attributes they can."""
        spec, refs = op_spec(op), list(inputs)
        node = self.insert(Node(name or op.lstrip("_"), op, {}))
        lists = [each for each in spec.inputs if each.number_attr and each.number_attr not in attrs]
        if len(lists) == 1 and sum(each.is_list for each in spec.inputs) == 1:
            attrs[lists[0].number_attr] = len(refs) - len(spec.inputs) + 1
        groups = spec.grouped(spec.inputs, attrs, refs)
        for argument, given in zip(spec.inputs, groups, strict=True):
            if argument.type_attr and given != []:
                first = given[0] if argument.is_list else given
                attrs.setdefault(argument.type_attr, first.dtype)
        node.set_attrs(**attrs)
        self.connect(node, refs)
        return Ref(node)

    def constant(self, value: Any, dtype: int | None = None, name: str = "Const") -> Ref:
        """A new constant. Python's integers are int32; give floats a dtype."""
        array = np.asarray(value, None if dtype is None else dtypes.to_numpy(dtype))
        if dtype is None and not hasattr(value, "dtype"):
            array = array.astype(np.int32)
        ref = self.add("Const", (), name, dtype=dtype or dtypes.from_numpy(array.dtype))
        ref.node.value = array
        return ref

    def add_argument(self, dtype: int, shape: Shape, name: str = "argument") -> Ref:
        self.arguments.append(self.add("Placeholder", (), name, dtype=dtype, shape=shape).node)
        return Ref(self.arguments[-1])

    def add_result(self, ref: Ref, name: str = "result") -> Node:
        self.results.append(self.add("Identity", [ref], name).node)
        return self.results[-1]

    def connect(
        self, node: Node, inputs: Iterable[Ref] | None = None, after: Iterable[Node] | None = None
    ) -> None:
        """Set a node's inputs, its control inputs, or both."""
        before = node.sources
        node.inputs = node.inputs if inputs is None else tuple(inputs)
        node.after = node.after if after is None else tuple(dict.fromkeys(after))
        for source in before:
            source.users.pop(node, None)
        for source in node.sources:
            source.users[node] = None

    def replace(self, old: Ref, new: Ref) -> None:
        """Make every reader of `old` read `new`, which takes over its shape and control inputs.

        Nodes that this leaves without users are removed at once, so that counts of users stay true.
        """
        if not new.node.shapes and new.position == 0:
            new.node.shapes = [old.shape]
        if old.node.after and old.node not in new.node.sources:
            shape = old.shape
            new = self.add("Identity", [new], old.node.name)
            new.node.shapes = [shape]
            self.connect(new.node, after=old.node.after)
        self.rewire([user for user in old.node.users if user is not new.node], old, new)
        self.discard(old.node)

    def rewire(self, users: Iterable[Node], old: Ref, new: Ref) -> None:
        """Make these nodes read `new` where they read `old`."""
        for user in users:
            self.connect(user, [new if each == old else each for each in user.inputs])

    def redirect(self, node: Node, outputs: Mapping[int, Ref], awaited: Node | None = None) -> None:
        """Give a node's users other outputs, by position, and another node to wait for."""
        for user in list(node.users):
            inputs = [outputs.get(r.position, r) if r.node is node else r for r in user.inputs]
            self.connect(user, inputs, [(awaited or n) if n is node else n for n in user.after])

    def make_identity(self, node: Node, source: Ref) -> None:
        """The node keeps its users, and its place among control edges."""
        node.op, node.attrs = "Identity", {}
        node.set_attrs(T=source.dtype)
        self.connect(node, [source])

    def discard(self, node: Node) -> None:
        """Remove a node if nothing needs it, and then whatever only it needed."""
        pending = [node]
        while pending:
            node = pending.pop()
            if not node.users and self._nodes.get(node.name) is node and not self.is_kept(node):
                pending += node.sources
                self.remove(node)

    def remove(self, node: Node) -> None:
        self.connect(node, (), ())
        del self._nodes[node.name]

    def remove_unneeded(self) -> None:
        needed = set(self.in_order())
        for node in self.nodes:
            if node not in needed:
                self.remove(node)

    def is_kept(self, node: Node) -> bool:
        return node in self.results or node in self.effects or node in self.arguments

    def copy(self) -> "Net":
        """An independent copy, which shares the constants' arrays."""
        other = Net(self.library)
        twins = other.absorb(self)
        other.arguments, other.results, other.effects = (
            [twins[node] for node in nodes]
            for nodes in (self.arguments, self.results, self.effects)
        )
        return other

    def absorb(self, other: "Net", prefix: str = "") -> dict[Node, Node]:
        """Copy all of another net's nodes into this one, and return the copy of each."""
        twins = {node: self.insert(node.copy(prefix)) for node in other.nodes}
        for node, twin in twins.items():
            inputs = [Ref(twins[each.node], each.position) for each in node.inputs]
            self.connect(twin, inputs, [twins[each] for each in node.after])
        return twins
