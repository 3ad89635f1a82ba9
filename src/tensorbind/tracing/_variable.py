"""Variables: tensors' mutable counterpart."""

import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Self, cast, overload

import numpy as np

import tensorbind.proto as proto
from tensorbind._native.dtypes import Array
from tensorbind._native.graph import Shape
from tensorbind.core._dispatch import apply, graph_of
from tensorbind.core._graph import Graph, check_name
from tensorbind.core._making import as_shape, as_tensor, dtype_code
from tensorbind.core._operand import Operand, T, Value
from tensorbind.core._operation import Operation
from tensorbind.core._operators import Operators
from tensorbind.core._scope import changed
from tensorbind.core._shapes import may_fit
from tensorbind.core._tensor_proto import shape_to_proto
from tensorbind.core._tensor_types import Resource
from tensorbind.core._wording import quoted, shape_text
from tensorbind.errors import InvalidArgumentError, InvalidTypeError
from tensorbind.tracing._trace_graph import TraceGraph, outside_traces

# The runtime gives a handle of this name no entry in its tables, and frees it with its tensor.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
_COUNTER = itertools.count()
_AS_INITIAL: Any = object()


class Variable(Operators, Generic[T]):
    """State that ops can read and change. Wherever a tensor is expected, it is read.

    Made eagerly, it holds its value, and traced functions that use it see and make changes. Made
    in a Graph, each Session holds a value for it. An eager one that a Graph uses is copied there.

    initial_value: an array, a tensor, or a function that gives one.
    shape: the shapes that it may take, if more than that of the initial value.
    """

    @overload
    def __init__(
        self,
        initial_value: Operand[T] | Callable[[], T],
        *,
        name: str = ...,
        trainable: bool = ...,
        shape: Sequence[int | None] | None = ...,
    ) -> None: ...
    @overload
    def __init__(
        self,
        initial_value: Any,
        *,
        dtype: type[T],
        name: str = ...,
        trainable: bool = ...,
        shape: Sequence[int | None] | None = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: "Variable[Any]",
        initial_value: Value | Callable[[], Value],
        *,
        name: str = ...,
        trainable: bool = ...,
        shape: Sequence[int | None] | None = ...,
    ) -> None: ...
    def __init__(
        self,
        initial_value: Any,
        *,
        dtype: Any = None,
        name: str = "Variable",
        trainable: bool = True,
        shape: Sequence[int | None] | None = _AS_INITIAL,
    ) -> None:
        self.name = check_name(name)
        self.trainable = bool(trainable)
        # Applied to the value by an optimizer, after each step.
        self.constraint: Callable[[Any], Any] | None = None
        with outside_traces():
            is_maker = callable(initial_value) and not isinstance(initial_value, type)
            value = initial_value() if is_maker else initial_value
            value = as_tensor(value, dtype and dtype_code(dtype), f"variable {quoted(name)}")
            if isinstance(value.graph, TraceGraph):
                raise InvalidArgumentError(
                    f"the initial value of {quoted(name)} is computed by a traced function; make "
                    "the variable outside it, or pass an array or a function that makes the value"
                )
            self.dtype = cast("type[T]", type(value))
            self.shape: tuple[int | Any, ...] | Any = (
                value.shape if shape is _AS_INITIAL else as_shape(shape)
            )
            with changed(graph=graph_of(value)):
                self.handle = self._create(value)
        self.handle._owner = weakref.ref(self)

    @property
    def graph(self) -> Graph | None:
        return self.handle.graph

    @property
    def ndim(self) -> int | Any:
        return None if self.shape is None else len(self.shape)

    def read(self) -> T:
        """The value now. Later changes leave the tensor as it is."""
        return cast(T, apply("ReadVariableOp", (self.handle,), {"dtype": self.dtype}))

    def numpy(self) -> Array:
        """The value now, as a read-only array."""
        return self.read().numpy()

    def assign(self, value: Operand[T] | Value) -> Operation | None:
        """Replace the value. Like the other changes, in a Graph it returns the operation to run."""
        return self._change("AssignVariableOp", value, self.shape)

    def assign_add(self, delta: Operand[T] | Value) -> Operation | None:
        return self._change("AssignAddVariableOp", self._broadcast(delta), self.shape)

    def assign_sub(self, delta: Operand[T] | Value) -> Operation | None:
        return self._change("AssignSubVariableOp", self._broadcast(delta), self.shape)

    def scatter_update(self, indices: Any, rows: Operand[T] | Value) -> Operation | None:
        """Replace the rows at `indices`."""
        return self._change("ResourceScatterUpdate", rows, None, indices)

    def scatter_add(self, indices: Any, rows: Operand[T] | Value) -> Operation | None:
        """Add to the rows at `indices`. An index may repeat."""
        return self._change("ResourceScatterAdd", rows, None, indices)

    def scatter_sub(self, indices: Any, rows: Operand[T] | Value) -> Operation | None:
        return self._change("ResourceScatterSub", rows, None, indices)

    def __setitem__(self, key: Any, value: Operand[T] | Value) -> None:
        """Assign to integers and slices, as NumPy does."""
        from tensorbind.core._indexing import slice_arguments

        self._refuse_unrun("an item assignment")
        columns, masks = slice_arguments(key if isinstance(key, tuple) else (key,))
        shape = apply("Shape", (self[key],))
        block = apply("BroadcastTo", (as_tensor(value, self.dtype._code, self._label), shape))
        apply("ResourceStridedSliceAssign", (self.handle, *columns, block), masks)

    def __iadd__(self, delta: Operand[T] | Value) -> Self:  # type: ignore[override]
        self._refuse_unrun("+=")
        self.assign_add(delta)
        return self

    def __isub__(self, delta: Operand[T] | Value) -> Self:  # type: ignore[override]
        self._refuse_unrun("-=")
        self.assign_sub(delta)
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.read().__array__(dtype, copy)

    def __len__(self) -> int:
        return len(self.read())

    def __iter__(self) -> Iterator[T]:
        return self.read().__iter__()

    def __bool__(self) -> bool:
        return bool(self.read())

    def __int__(self) -> int:
        return int(self.read())

    def __float__(self) -> float:
        return float(self.read())

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self.read(), self.name, self.trainable, self.shape)
        return _remake, arguments, {"constraint": self.constraint}

    def __repr__(self) -> str:
        head = f"<Variable {self.name!r} {self.dtype.__name__}{shape_text(self.shape)}"
        if graph_of(self) is not None:
            return f"{head}>"
        return f"{head}: {np.array2string(self.numpy(), separator=', ', threshold=24)}>"

    _as_tensor = read

    def _dtype_witness(self, other: T, /) -> None: ...

    @property
    def _label(self) -> str:
        return f"variable {quoted(self.name)}"

    def _gather(self, indices: Any) -> T:
        """Rows of the value, without reading all of it. Its gradient is sparse."""
        return cast(T, apply("ResourceGather", (self.handle, indices), {"dtype": self.dtype}))

    def _captured(self) -> Resource:
        return self.handle

    def _contents(self) -> bytes:
        data = proto.CppShapeInferenceResult.HandleData(is_set=True)
        data.shape_and_type.add(dtype=self.dtype._code, shape=shape_to_proto(self.shape))
        return data.SerializeToString()

    def _rebuild_in(self, graph: Graph) -> Resource:
        with changed(graph=None):
            value = self.read()
        return self._create(value)

    def _create(self, value: Any) -> Resource:
        """A new handle in the current scope, with `value` as its first value."""
        graph = graph_of(value)
        _check_fits(value.shape, self.shape, self._label)
        shared_name = _ANONYMOUS if graph is None else f"{self.name}_{next(_COUNTER)}"
        attrs = {"dtype": self.dtype, "shape": self.shape, "shared_name": shared_name}
        handle: Resource = apply("VarHandleOp", (), attrs, self.name)
        assignment = apply("AssignVariableOp", (handle, value), None, f"{self.name}/Assign")
        if graph is not None:
            graph.add_initializer(assignment)
        return handle

    def _change(self, op: str, value: Any, shape: Shape, *indices: Any) -> Operation | None:
        with changed(graph=graph_of([self, value, *indices])):
            tensor = as_tensor(value, self.dtype._code, self._label)
            _check_fits(tensor.shape, shape, self._label)
            if op == "AssignVariableOp" and shape is not None and not _is_known(tensor.shape):
                tensor = apply("EnsureShape", (tensor,), {"shape": shape})
            return cast("Operation | None", apply(op, (self.handle, *indices, tensor)))

    def _broadcast(self, delta: Any) -> Any:
        if isinstance(delta, int | float) and self.shape and _is_known(self.shape):
            return np.broadcast_to(delta, self.shape)
        return delta

    def _refuse_unrun(self, what: str) -> None:
        graph = graph_of(self)
        if graph is not None and not isinstance(graph, TraceGraph):
            raise InvalidTypeError(
                f"{what} in a Graph would give no operation to run; use the result of `assign`"
            )


def _is_known(shape: Shape) -> bool:
    return shape is not None and None not in shape


def _check_fits(shape: Shape, wanted: Shape, label: str) -> None:
    if not may_fit(shape, wanted):
        raise InvalidArgumentError(
            f"{label} has shape {shape_text(wanted)}, but got a value of shape {shape_text(shape)}"
        )


def _remake(value: Any, name: str, trainable: bool, shape: Shape) -> Variable[Any]:
    return Variable(value, name=name, trainable=trainable, shape=shape)
