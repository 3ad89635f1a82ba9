"""The items that a loop hands from each step to the next."""

from collections.abc import Iterable

from tensorbind._base.shapes import Shape
from tensorbind._base.walks import reachable
from tensorbind.ir._net import Net, Node, Ref


def loop_shapes(node: Node) -> list[Shape]:
    """The shapes that a loop declares for its outputs."""
    return list(node.attr("output_shapes")) or [None] * len(node.dtypes())


def invariants(loop: Node) -> list[int]:
    """The positions of a loop's state that its body returns as they came."""
    body = loop.bodies[1]
    pairs = enumerate(zip(body.arguments, body.results, strict=True))
    return [at for at, (given, result) in pairs if result.inputs[0] == Ref(given)]


def add_invariant(net: Net, loop: Node, start: Ref, shape: Shape) -> Ref:
    """A new last item of the state, as the body sees it."""
    condition, body = loop.bodies
    loop.set_attrs(output_shapes=[*loop_shapes(loop), shape])
    loop.attrs.pop("_num_original_outputs", None)
    net.connect(loop, [*loop.inputs, start])
    condition.add_argument(start.dtype, shape)
    argument = body.add_argument(start.dtype, shape)
    body.add_result(argument)
    return argument


def effects_of(body: Net) -> list[Node]:
    """What runs in a body whichever of its results are read."""
    return [*body.effects, *(each for result in body.results for each in result.after)]


def needed_in(loop: Node, ends: Iterable[Node]) -> set[Node]:
    """What these nodes of a loop and its effects need, in their own step or an earlier one."""
    condition, body = loop.bodies
    carried = {
        argument: result
        for each in loop.bodies
        for argument, result in zip(each.arguments, body.results, strict=True)
    }

    def sources(node: Node) -> list[Node]:
        return [*node.sources, carried[node]] if node in carried else node.sources

    return set(reachable([*ends, *effects_of(condition), *effects_of(body)], sources))


def drop_unused_state(net: Net, loop: Node) -> bool:
    condition, body = loop.bodies
    used = [result for at, result in enumerate(body.results) if Ref(loop, at).users]
    needed = needed_in(loop, [*used, *condition.results])
    unused = [at for at, result in enumerate(body.results) if result not in needed]
    if not 0 < len(unused) < len(body.results):
        return False
    remove_loop_state(net, loop, unused)
    return True


def remove_loop_state(net: Net, loop: Node, positions: list[int]) -> None:
    """Remove items of the state that nothing reads, inside the loop or after it."""
    condition, body = loop.bodies
    kept = [at for at in range(len(loop.inputs)) if at not in positions]
    body.effects += [each for at in positions for each in body.results[at].after]
    loop.set_attrs(
        output_shapes=[shape for at, shape in enumerate(loop_shapes(loop)) if at in kept]
    )
    loop.shapes = [shape for at, shape in enumerate(loop.shapes) if at in kept]
    for name in ("_num_original_outputs", "_stateful_parallelism"):
        loop.attrs.pop(name, None)
    for each in (condition, body):
        each.arguments = [each.arguments[at] for at in kept]
    removed = [body.results[at] for at in positions]
    body.results = [body.results[at] for at in kept]
    for result in removed:
        body.discard(result)
    net.redirect(loop, {old: Ref(loop, new) for new, old in enumerate(kept)})
    net.connect(loop, [loop.inputs[at] for at in kept])
