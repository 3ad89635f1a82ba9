"""Rules for tensor lists. Loops read and write theirs more cheaply where they can: see `_loops`."""

from dataclasses import replace

from tensorbind._base.shapes import Shape
from tensorbind.ir import Node, Ref
from tensorbind.ir.patterns import INT32, size_in, size_of
from tensorbind.lowering.onnx._builder import Builder, Unsupported, rank_of
from tensorbind.lowering.onnx._idioms import if_there_is_room
from tensorbind.lowering.onnx._table import rule
from tensorbind.lowering.onnx._tensor_lists import (
    TensorList,
    declared_by,
    from_stacked,
    hold,
    list_of,
    merged,
    padded,
    readable,
    require_shape,
    rows_or_none,
    shaped,
    stacked,
    vector,
    with_rows,
)

_NEGATIVE_LENGTH = "a list's length is negative"
_OUT_OF_RANGE = "an index is out of its list's range"


@rule("TensorListReserve")
def reserve(g: Builder, node: Node) -> str:
    element_shape, count = node.inputs
    items = _new_list(g, node, element_shape, _length(g, node, count))
    is_array = "_identical_element_shapes" in node.attrs
    return hold(g, replace(items, length_origin=size_in(count), must_be_uniform=is_array))


@rule("EmptyTensorList")
def empty(g: Builder, node: Node) -> str:
    element_shape, most = node.inputs
    limit = None if size_in(most) == -1 else g.sizes(most)
    items = _new_list(g, node, element_shape, g.constant(0))
    return hold(g, replace(items, length_origin=0, limit=limit))


@rule("TensorListFromTensor")
def from_tensor(g: Builder, node: Node) -> str:
    tensor, element_shape = node.inputs
    declared, sizes = declared_by(g, element_shape)
    shape = merged(declared, _row_shape(tensor))
    require_shape(g, node, g.tensor(tensor), _row_shape(tensor), declared)
    items = g.shared.lists[from_stacked(g, g.tensor(tensor), tensor.dtype, shape)]
    items = replace(items, declared=declared, declared_sizes=sizes)
    if isinstance(count := size_of(tensor, 0), int):
        items = replace(items, length=g.constant(count))
    return hold(g, replace(items, length_origin=count))


@rule("TensorListLength")
def length(g: Builder, node: Node) -> str:
    return g.cast(list_of(g, node.inputs[0]).length, INT32)


@rule("TensorListElementShape")
def element_shape(g: Builder, node: Node) -> str:
    items, dtype = list_of(g, node.inputs[0]), Ref(node).dtype
    if items.declared_sizes:
        return g.cast(items.declared_sizes, dtype)
    if items.declared is None:
        raise Unsupported("the shape of its list's items is not known")
    return g.constant([-1 if size is None else size for size in items.declared], dtype)


@rule("TensorListStack")
def stack(g: Builder, node: Node) -> str:
    items, count = list_of(g, node.inputs[0]), node.attr("num_elements")
    if count not in (-1, items.length_origin):
        is_right = g.op("Equal", items.length, g.constant(count))
        g.require(is_right, node, f"a list does not have the {count} items that it should")
    return stacked(g, node.inputs[0], node, node.inputs[1])


@rule("TensorListGetItem", "TensorListGather")
def get(g: Builder, node: Node) -> str:
    source, indices, element_shape = node.inputs
    items = list_of(g, source)
    rows = readable(g, source, node, element_shape)
    _require_in_range(g, node, indices, items.length)
    return g.op("Gather", rows, g.sizes(indices))


@rule("TensorListConcatV2")
def concat(g: Builder, node: Node) -> list[str]:
    source, _, leading_sizes = node.inputs
    items = list_of(g, source)
    if leading_sizes.shape != (0,) or not (items.row_shape or items.declared):
        raise Unsupported("it is told its items' lengths, or they may be scalars")
    rows = readable(g, source, node)
    count, each = g.op("Shape", rows, end=1), g.op("Shape", rows, start=1, end=2)
    sizes = g.op("Concat", g.op("Mul", count, each), g.op("Shape", rows, start=2), axis=0)
    return [g.op("Reshape", rows, sizes, allowzero=1), g.op("Expand", each, count)]


@rule("TensorListSetItem")
def set_item(g: Builder, node: Node) -> str:
    source, index, item = node.inputs
    items, row = list_of(g, source), vector(g, g.tensor(item))
    if not node.attr("resize_if_index_out_of_bounds"):
        _require_in_range(g, node, index, items.length)
        if items.length_origin == 1:  # which is how Keras keeps only the last output
            items = with_rows(g, node, replace(items, rows=None), row, item.shape)
            return hold(g, replace(items, has_all_rows=True, has_row_shape=True, is_uniform=True))
    else:
        items = _reaching(g, node, items, index)
    return hold(g, _scattered(g, node, items, vector(g, g.sizes(index)), row, item.shape))


@rule("TensorListScatterIntoExistingList")
def scatter_into(g: Builder, node: Node) -> str:
    source, tensor, indices = node.inputs
    return _scatter_rows(g, node, list_of(g, source), tensor, indices)


@rule("TensorListScatter", "TensorListScatterV2")
def scatter(g: Builder, node: Node) -> str:
    tensor, indices, element_shape, *count = node.inputs
    length = g.constant(0)
    if count and size_in(count[0]) != -1:  # with -1, the list is as long as its indices need
        given = g.sizes(count[0])
        is_open = g.op("Equal", given, g.constant(-1))
        g.require(g.op("GreaterOrEqual", given, g.constant(-1)), node, _NEGATIVE_LENGTH)
        fits = g.op("Or", is_open, g.op("Less", g.sizes(indices), given))
        g.require_all(fits, node, _OUT_OF_RANGE)
        length = g.op("Max", given, length)
    items = _new_list(g, node, element_shape, length)
    return _scatter_rows(g, node, items, tensor, indices)


@rule("TensorListPushBack")
def push_back(g: Builder, node: Node) -> str:
    items, item = list_of(g, node.inputs[0]), node.inputs[1]
    if items.limit:
        is_free = g.op("Equal", items.limit, g.constant(-1))
        has_room = g.op("Or", is_free, g.op("Less", items.length, items.limit))
        g.require(has_room, node, "a list is full")
    row = vector(g, g.tensor(item))
    rows = g.op("Concat", _rows_like(g, items, row, item.shape), row, axis=0)
    items = _resized(
        with_rows(g, node, items, rows, item.shape), g.op("Add", items.length, g.constant(1))
    )
    return hold(g, replace(items, has_all_rows=True, has_row_shape=True))


@rule("TensorListPopBack")
def pop_back(g: Builder, node: Node) -> list[str]:
    source, element_shape = node.inputs
    items = list_of(g, source)
    g.require(g.op("Greater", items.length, g.constant(0)), node, "an empty list was popped")
    item = g.op("Gather", readable(g, source, node, element_shape), g.constant(-1))
    shorter = _cut(g, items, g.op("Sub", items.length, g.constant(1)))
    return [hold(g, replace(shorter, has_all_rows=items.has_all_rows)), item]


@rule("TensorListResize")
def resize(g: Builder, node: Node) -> str:
    return hold(g, _cut(g, list_of(g, node.inputs[0]), _length(g, node, node.inputs[1])))


def _new_list(g: Builder, node: Node, element_shape: Ref, length: str) -> TensorList:
    declared, sizes = declared_by(g, element_shape)
    dtype = node.attrs["element_dtype"].type
    return TensorList(dtype, length, declared=declared, declared_sizes=sizes)


def _length(g: Builder, node: Node, count: Ref) -> str:
    origin, length = size_in(count), g.sizes(count)
    if isinstance(origin, Ref) or (isinstance(origin, int) and origin < 0):
        is_valid = g.op("GreaterOrEqual", length, g.constant(0))
        g.require(is_valid, node, _NEGATIVE_LENGTH)
    return length


def _row_shape(tensor: Ref) -> Shape:
    if not rank_of(tensor):
        raise Unsupported("it takes a scalar apart")
    return (tensor.shape or ())[1:]


def _resized(items: TensorList, length: str) -> TensorList:
    return replace(items, length=length, length_origin=None, has_all_rows=False)


def _cut(g: Builder, items: TensorList, length: str) -> TensorList:
    rows = items.rows and g.op("Slice", items.rows, g.constant([0]), vector(g, length))
    return replace(_resized(items, length), rows=rows)


def _require_in_range(g: Builder, node: Node, indices: Ref, length: str | None) -> None:
    is_outside = g.op("Less", g.sizes(indices), g.constant(0))
    if length:
        is_outside = g.op("Or", is_outside, g.op("GreaterOrEqual", g.sizes(indices), length))
    require = g.require if indices.shape == () else g.require_all
    require(g.op("Not", is_outside), node, _OUT_OF_RANGE)


def _reaching(g: Builder, node: Node, items: TensorList, indices: Ref) -> TensorList:
    """The list, made long enough to have these indices."""
    _require_in_range(g, node, indices, None)
    ends = g.op("Reshape", g.op("Add", g.sizes(indices), g.constant(1)), g.constant([-1]))
    ends = g.op("Concat", vector(g, items.length), ends, axis=0)
    return _resized(items, g.op("ReduceMax", ends, keepdims=0))


def _rows_like(g: Builder, items: TensorList, added: str, shape: Shape) -> str:
    """A row for each item, once rows that are being added have told their shape."""
    rows = rows_or_none(g, items, shape)
    return padded(g, items, shaped(g, rows, g.op("Shape", added, start=1)), items.length)


def _scatter_rows(g: Builder, node: Node, items: TensorList, tensor: Ref, indices: Ref) -> str:
    is_first = items.rows is None
    items = _reaching(g, node, items, indices)
    items = _scattered(g, node, items, g.sizes(indices), g.tensor(tensor), _row_shape(tensor))
    return hold(g, replace(items, is_uniform=items.is_uniform or is_first))


def _scattered(
    g: Builder, node: Node, items: TensorList, indices: str, added: str, shape: Shape
) -> TensorList:
    # OpenVINO would write out of bounds before the failed check of an index is seen.
    safe = g.op("Clip", indices, g.constant(0), g.op("Sub", items.length, g.constant(1)))
    written = if_there_is_room(g, vector(g, items.length), g.unsqueeze(safe, [1]), added)
    rows = g.op("ScatterND", _rows_like(g, items, added, shape), *written)
    return replace(with_rows(g, node, items, rows, shape), has_all_rows=True, has_row_shape=True)
