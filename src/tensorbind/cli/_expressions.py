"""Python literals and a few NumPy constructors, worked out from the syntax tree.

Nothing here is passed to `eval`: an expression reaches only the functions in the tables below.
"""

import ast
import math
import operator
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorbind.errors import InvalidArgumentError, ResourceExhaustedError

MAX_ELEMENTS = 50_000_000
"""How many values one expression may create, counting intermediate results."""

_DTYPES = (
    *("float16", "float32", "float64", "complex64", "complex128", "bool_"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
_NAMES: dict[str, object] = {
    **{f"np.{name}": getattr(np, name) for name in (*_DTYPES, "pi", "e", "nan", "inf")},
    "float": float,
    "int": int,
    "bool": bool,
    "object": object,
    "nan": math.nan,
    "inf": math.inf,
    "true": True,
    "false": False,
    "null": None,
}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def _size(shape: Any) -> int:
    sizes = shape if isinstance(shape, list | tuple) else [] if shape is None else [shape]
    return math.prod(map(operator.index, sizes))


def _range_size(first: float, stop: float | None = None, step: float = 1) -> float:
    return (first if stop is None else stop - first) / step


def _drawn_size(first: object = 0, second: object = 0, size: object = None) -> int:
    return _size(size) * _count(first) * _count(second)


def _count(value: object, known: dict[int, int] | None = None) -> int:
    """The values in nested lists, without walking a repeated list twice."""
    if isinstance(value, np.ndarray):
        return max(value.size, 1)
    if not isinstance(value, list | tuple):
        return 1
    known = {} if known is None else known
    if id(value) not in known:
        known[id(value)] = sum(_count(each, known) for each in value) or 1
    return known[id(value)]


def _array(value: object, dtype: Any = None) -> object:
    # Fixed-width strings would drop trailing NULs, and take room for the longest each time.
    array = np.array(value, object)
    if any(isinstance(each, str | bytes) for each in array.ravel()):
        return array
    return np.array(value, dtype)


def _full(shape: Any, fill_value: object, dtype: Any = None) -> object:
    return np.full(shape, _array(fill_value, dtype))


# Each function, with the number of values it would make from the same arguments, less `dtype`.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., float]]] = {
    "np.array": (_array, _count),
    "np.asarray": (_array, _count),
    "np.ones": (np.ones, _size),
    "np.zeros": (np.zeros, _size),
    "np.full": (_full, lambda shape, fill_value: _size(shape)),
    "np.eye": (np.eye, lambda N, M=None, k=0: _size((N, N if M is None else M))),
    "np.arange": (np.arange, _range_size),
    "np.linspace": (np.linspace, lambda start, stop, num=50: _drawn_size(start, stop, num)),
    "np.random.rand": (np.random.rand, lambda *shape: _size(shape)),
    "np.random.randn": (np.random.randn, lambda *shape: _size(shape)),
    "np.random.random": (np.random.random, lambda size=None: _size(size)),
    "np.random.uniform": (
        np.random.uniform,
        lambda low=0, high=1, size=None: _drawn_size(low, high, size),
    ),
    "np.random.normal": (
        np.random.normal,
        lambda loc=0, scale=1, size=None: _drawn_size(loc, scale, size),
    ),
    "np.random.randint": (
        np.random.randint,
        lambda low, high=None, size=None: _drawn_size(low, high, size),
    ),
}
_DTYPE_POSITIONS = {"np.array": 1, "np.asarray": 1, "np.ones": 1, "np.zeros": 1, "np.full": 2}


def evaluate(text: str) -> object:
    """The value of an expression such as `[[1, 2]]` or `np.ones((2, 3), np.float32) / 2`."""
    try:
        with np.errstate(all="ignore"):
            return _Evaluator().value(ast.parse(text.strip(), mode="eval").body)
    except ResourceExhaustedError:
        raise
    except SyntaxError as error:
        reason = error.msg
    except (RecursionError, MemoryError):
        reason = "it is too long or too deeply nested"
    except (ValueError, TypeError, ArithmeticError) as error:
        reason = str(error)[:350]
    raise InvalidArgumentError(f"cannot read {reprlib.repr(text)} as a value: {reason}")


class _Evaluator:
    def __init__(self) -> None:
        self._room: float = MAX_ELEMENTS

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=constant) if constant is not ...:
                return constant
            case ast.List(elts=items):
                return [self.value(each) for each in items]
            case ast.Tuple(elts=items):
                return tuple(self.value(each) for each in items)
            case ast.Dict(keys=keys, values=items) if None not in keys:
                pairs = zip(keys, items, strict=True)
                return {self.value(key): self.value(item) for key, item in pairs if key}
            case ast.Name() | ast.Attribute() if _dotted(node) in _NAMES:
                return _NAMES[_dotted(node)]
            case ast.UnaryOp(op=sign) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.value(node.operand))
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                return self._arithmetic(op, self.value(node.left), self.value(node.right))
            case ast.Call(func=function) if _dotted(function) in _FUNCTIONS:
                return self._construct(_dotted(function), node)
            case ast.Call(func=ast.Attribute(attr="reshape", value=owner), keywords=[]):
                return self._array(owner).reshape(*map(self.value, node.args))
            case ast.Call(func=ast.Attribute(attr="astype", value=owner), args=[dtype]):
                return self._array(owner).astype(_dtype(self.value(dtype)))
        raise ValueError(
            f"{ast.unparse(node)[:60]} is not allowed. Use literals (quote text), + - * /, "
            "reshape, astype, and np.array, ones, zeros, full, eye, arange, linspace or random; "
            "save anything else with np.save"
        )

    def _array(self, node: ast.expr) -> Any:
        array = self.value(node)
        if not isinstance(array, np.ndarray):
            raise TypeError("reshape and astype need an array; wrap the value in np.array")
        return array

    def _construct(self, name: str, call: ast.Call) -> object:
        arguments = [self.value(each) for each in call.args]
        keywords = {str(each.arg): self.value(each.value) for each in call.keywords}
        dtype = keywords.pop("dtype", None)
        if len(arguments) - 1 == _DTYPE_POSITIONS.get(name):
            dtype = arguments.pop()
        function, size = _FUNCTIONS[name]
        try:
            self._spend(size(*arguments, **keywords))
        except TypeError:
            raise TypeError(f"these arguments of {name} are not supported") from None
        if dtype is not None:
            keywords["dtype"] = _dtype(dtype)
        return function(*arguments, **keywords)

    def _arithmetic(self, op: ast.operator, left: Any, right: Any) -> object:
        sequences = [each for each in (left, right) if isinstance(each, list | tuple)]
        repeats = [int(each) for each in (left, right) if isinstance(each, int | np.integer)]
        if isinstance(op, ast.Mult) and sequences and repeats:
            self._spend(_count(sequences[0]) * repeats[0])
        elif len(sequences) == 2:
            self._spend(_count(sequences))
        else:
            self._spend(_count(sequences))
            operands = [np.asarray(_array(each)) for each in (left, right)]
            if any(each.dtype.kind not in "biufc" for each in operands):
                raise TypeError("arithmetic needs numbers")
            self._spend(math.prod(np.broadcast_shapes(*(each.shape for each in operands))))
        return _OPERATORS[type(op)](left, right)

    def _spend(self, elements: float) -> None:
        self._room -= max(elements, 0)
        if self._room < 0:
            raise ResourceExhaustedError(
                f"an expression may create at most {MAX_ELEMENTS:,} values; "
                "save a larger input with np.save and give the .npy file"
            )


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Name):
        return "np" if node.id == "numpy" else node.id
    return "?"


def _dtype(value: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(value)
    if dtype.kind not in "biufcO":
        raise TypeError(f"expected a numeric dtype, got {dtype}")
    return dtype
