"""The rule for While, which carries as little from step to step as it can.

Invariants are read from the graph around the loop, counters come from the step's number, and a
list that gains one item in each step is a scan output. A loop that only counts has no condition.
"""

import dataclasses
from collections.abc import Iterator, Mapping

from tensorbind._base import dtypes
from tensorbind.ir import Node, Ref
from tensorbind.ir.patterns import INT32, INT64, LoopReader, Origin, invariants, needed_in, size_in
from tensorbind.lowering.onnx._bodies import (
    Port,
    body_graph,
    failure_port,
    for_body,
    list_from,
    list_ports,
    lower_body,
    truth,
    with_constants,
)
from tensorbind.lowering.onnx._builder import Builder, Lowered, Unsupported
from tensorbind.lowering.onnx._idioms import BOOL
from tensorbind.lowering.onnx._table import rule
from tensorbind.lowering.onnx._tensor_lists import (
    TensorList,
    either,
    hold,
    list_of,
    readable,
    row_count,
    with_rows,
)

_MAX_TRIALS = 8


@rule("While", "StatelessWhile")
def loop(g: Builder, node: Node) -> list[Lowered]:
    return _Loop(g, node).lower()


class _Loop:
    """Items of the state are known by their positions."""

    def __init__(self, g: Builder, node: Node) -> None:
        self.g, self.node = g, node
        self.fixed = {at: node.inputs[at] for at in invariants(node)}
        twin = Node(node.name, node.op, node.attrs)
        twin.inputs = node.inputs
        twin.bodies = [with_constants(body, self.fixed) for body in node.bodies]
        self.facts = LoopReader(twin)
        self.condition, self.body = twin.bodies
        self.is_counted = not any(
            each.after or each.is_stateful for each in self.condition.nodes
        ) and self.facts.take_limits(self.condition.results[0].inputs[0])
        self.used = [at for at in range(len(node.inputs)) if Ref(node, at).users]
        self.steps = self._count_steps() if self.is_counted else ""
        self.reads: dict[Ref, str] = {}  # an item, and the rows from which each step takes the next
        self.writes: dict[int, Node] = {}  # a list, and the op that adds its next item
        self.indices: list[int] = []
        self.carried: list[int] = []
        self._sort_state()
        self.forms = self._list_forms()

    def lower(self) -> list[Lowered]:
        g, node = self.g, self.node
        starts = [port for at in self.carried for port in self._ports(g, at, node.inputs[at])]
        number, going = Port(g.new_name("step"), INT64, ()), Port(g.new_name("going"), BOOL, ())
        states = [port._replace(name=g.new_name("state")) for port in starts]
        inner = Builder(g.shared)
        self._step(inner, number.name, self._from_ports(iter(port.name for port in states)))
        ends = [
            p for at in self.carried for p in self._ports(inner, at, Ref(self.body.results[at]))
        ]
        items = [each.inputs[-1] for each in self.writes.values()]
        scans = [Port(inner.tensor(item), item.dtype, item.shape) for item in items]
        first, again = "", going
        if not self.is_counted:
            first = self._goes_on(g, dict(enumerate(node.inputs)))
            updates = {at: Ref(result) for at, result in enumerate(self.body.results)}
            updates |= {at: Ref(self.body.arguments[at]) for at in self.fixed}
            again = going._replace(name=self._goes_on(inner, updates))
        if may_fail := bool(inner.failure):
            starts.append(Port(g.constant(0, INT32), INT32, ()))
            states.append(Port(g.new_name("failure"), INT32, ()))
            inner.add_failure(states[-1].name)
            ends.append(failure_port(inner))
        found = []
        if ends or scans:
            graph = body_graph(inner, [number, going, *states], [again, *ends, *scans])
            operands = [self.steps, first, *(port.name for port in starts)]
            found = g.ops("Loop", len(ends) + len(scans), *operands, body=graph)
        names = iter(found)
        outputs = self._from_ports(names)
        if may_fail:
            g.add_failure(next(names))
        outputs |= {
            at: self._written(at, rows) for at, rows in zip(self.writes, names, strict=True)
        }
        outputs |= {at: g.cast(self.steps, INT32) for at in self.indices}
        for at in self.fixed.keys() & self.used:
            outputs[at] = for_body(g, self.fixed[at]) or g.tensor(self.fixed[at])
        return [outputs.get(at, "") for at in range(len(node.inputs))]

    def _count_steps(self) -> str:
        g = self.g
        if self.facts.known_steps is not None:
            return g.constant(self.facts.known_steps)
        limits = [g.constant(n) if isinstance(n, int) else g.sizes(n) for n in self.facts.limits]
        return g.op("Max", g.op("Min", *limits) if limits[1:] else limits[0], g.constant(0))

    def _sort_state(self) -> None:
        """Find out what is needed, and how each such item gets to the next step."""
        body, facts = self.body, self.facts
        tested = [at for at, each in enumerate(self.condition.arguments) if each.users]
        wanted = [*self.used, *([] if self.is_counted else tested)]
        needed = needed_in(facts.node, [body.results[at] for at in wanted])
        for node in body.in_order():
            if node in needed and node.op == "TensorListGetItem" and self.is_counted:
                source, index, _ = node.inputs
                if (outside := facts.outside(source)) and facts.is_index(index) and not node.after:
                    self._read_in_turn(Ref(node), outside)
        for at, argument in enumerate(body.arguments):
            if body.results[at] not in needed or at in self.fixed:
                continue
            update = facts.update(at).node
            is_private = at not in tested and [n for n in argument.users if n in needed] == [update]
            is_private = (
                is_private and not update.after and facts.update(at).users == [body.results[at]]
            )
            if self.is_counted and facts.is_index(Ref(argument)):
                self.indices.append(at)
            elif is_private and self._adds_next_item(at, update):
                self.writes[at] = update
            elif (
                is_private
                and update.op == "TensorListPopBack"
                and self.is_counted
                and at not in self.used
            ):
                self._read_in_turn(Ref(update, 1), self.node.inputs[at])
            else:
                self.carried.append(at)

    def _read_in_turn(self, item: Ref, source: Ref) -> None:
        g, items = self.g, list_of(self.g, source)
        given = item.node.inputs[-1]
        element_shape = given if given.node.value is not None else self.facts.outside(given)
        self.reads[item] = readable(g, source, item.node, element_shape)
        if items.length_origin not in self._limits():
            has_enough = g.op("LessOrEqual", self.steps, items.length)
            g.require(has_enough, item.node, "a loop reads past the end of a list")

    def _limits(self) -> list[Origin]:
        """Numbers that the count of steps does not exceed."""
        limits = self.facts.limits if self.is_counted else []
        return [each if isinstance(each, int) else size_in(each) for each in limits]

    def _adds_next_item(self, at: int, update: Node) -> bool:
        if update.op not in ("TensorListSetItem", "TensorListPushBack"):
            return False
        items = list_of(self.g, self.node.inputs[at])
        if items.rows or update.inputs[0].node is not self.body.arguments[at]:
            return False
        if update.op == "TensorListPushBack":
            return items.length_origin == 0 and not items.limit
        return self.facts.is_index(update.inputs[1])

    def _written(self, at: int, rows: str) -> str:
        """The list whose first items are a scan output."""
        g, write = self.g, self.writes[at]
        items = with_rows(g, write, list_of(g, self.node.inputs[at]), rows, write.inputs[-1].shape)
        count, limits = row_count(g, rows), self._limits()
        is_whole = limits == [items.length_origin]
        if write.op == "TensorListPushBack" or write.attr("resize_if_index_out_of_bounds"):
            is_whole = is_whole or items.length_origin == 0
            length = g.op("Max", items.length, count)
            items = dataclasses.replace(items, length=length, length_origin=None)
        elif items.length_origin not in limits:
            fits = g.op("LessOrEqual", count, items.length)
            g.require(fits, write, "a loop writes past the end of a list")
        has_steps = self.is_counted and bool(self.facts.known_steps)
        return hold(g, dataclasses.replace(items, has_all_rows=is_whole, has_row_shape=has_steps))

    def _list_forms(self) -> dict[int, TensorList]:
        """What holds for each carried list at every step. Trial steps show what they change."""
        g, inputs = self.g, self.node.inputs
        lists = [at for at in self.carried if inputs[at].dtype == dtypes.VARIANT]
        forms = {at: either([list_of(g, inputs[at])]) for at in lists}
        for _ in range(_MAX_TRIALS if lists else 0):
            trial = Builder(dataclasses.replace(g.shared, checks=[]))
            state: dict[int, Lowered] = dict.fromkeys(self.carried, "state")
            state |= {at: list_from(trial, forms[at], ["state"] * 2) for at in lists}
            self._step(trial, "step", state)
            after = {at: list_of(trial, Ref(self.body.results[at])) for at in lists}
            before, forms = forms, {at: either([forms[at], after[at]]) for at in lists}
            if forms == before:
                return forms
        if lists:
            raise Unsupported("the shapes of its lists' items keep changing")
        return forms

    def _step(self, inner: Builder, number: str, state: Mapping[int, Lowered]) -> None:
        g, body = self.g, self.body
        values = {**state, **dict.fromkeys(self.indices, inner.cast(number, INT32))}
        values |= {at: for_body(g, ref) for at, ref in self.fixed.items()}
        given = {Ref(body.arguments[at]): value for at, value in values.items()}
        for item, rows in self.reads.items():
            is_popped = item.op == "TensorListPopBack"
            index = inner.op("Sub", g.constant(-1), number) if is_popped else number
            given[item] = inner.op("Gather", rows, index)
        ends = [body.results[at] for at in self.carried]
        items = [write.inputs[-1] for write in self.writes.values()]
        lower_body(inner, body, given, [*ends, *(item.node for item in items if item not in given)])

    def _goes_on(self, g: Builder, state: Mapping[int, Ref]) -> str:
        """The condition, lowered in line. A failed check may be all that would end the loop."""
        test, condition = Builder(g.shared), self.condition
        test.nodes = g.nodes
        given = {}
        for at, argument in enumerate(condition.arguments):
            if argument.users and argument.value is None:
                given[Ref(argument)] = for_body(g, state[at]) or g.tensor(state[at])
        lower_body(test, condition, given, condition.results)
        if test.failure:
            g.add_failure(test.failure)
        goes_on = truth(test, Ref(condition.results[0]))
        if g.failure:
            return g.op("And", goes_on, g.op("Equal", g.failure, g.constant(0, INT32)))
        return goes_on

    def _ports(self, g: Builder, at: int, ref: Ref) -> list[Port]:
        if at in self.forms:
            return list_ports(g, list_of(g, ref), self.forms[at])
        return [Port(g.tensor(ref), ref.dtype, Ref(self.node, at).shape)]

    def _from_ports(self, names: Iterator[str]) -> dict[int, Lowered]:
        return {
            at: list_from(self.g, self.forms[at], names) if at in self.forms else next(names)
            for at in self.carried
        }
