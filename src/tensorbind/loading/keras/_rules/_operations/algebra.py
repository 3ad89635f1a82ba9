"""Norms, statistics and linear algebra, for both TensorFlow's and Keras's operations."""

import math
from typing import Any

import tensorbind.ops as ops
from tensorbind._base.arguments import signed
from tensorbind.autodiff import cast, run
from tensorbind.core.tensor import Complex, Complex64, Complex128, Float32, Float64
from tensorbind.loading.keras._rules._operations.arrays import (
    axes_of,
    flat,
    moved,
    swapped,
    tensor,
)

_EUCLIDEAN = (None, "euclidean", "fro")


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Of a matrix along two axes, and otherwise of a vector."""
    axes = axes_of(axis, x.ndim)
    if axis is None or len(axes) != 2 or ord in _EUCLIDEAN:
        return _vector_norm(abs(x), 2 if ord in _EUCLIDEAN else ord, axes, keepdims)
    if ord in (2, -2, "nuc"):
        values = run("Svd", moved(x, axes, [-2, -1]), compute_uv=False)[0]
        reduced = run({2: "Max", -2: "Min", "nuc": "Sum"}[ord], values, -1)
        return moved(reduced[..., None, None], [-2, -1], axes) if keepdims else reduced
    sums = run("Sum", abs(x), {1: axes[0], math.inf: axes[1]}[abs(ord)], keep_dims=True)
    return run("Max" if ord > 0 else "Min", sums, axes, keep_dims=keepdims)


def _vector_norm(x: Any, order: Any, axes: list[int], keepdims: bool) -> Any:
    if order in (math.inf, -math.inf):
        return run("Max" if order > 0 else "Min", x, axes, keep_dims=keepdims)
    if order == 2:
        return run("Sqrt", run("Sum", x * x, axes, keep_dims=keepdims))
    if order in (0, 1):
        return run("Sum", x if order else cast(x != 0, x.dtype), axes, keep_dims=keepdims)
    return run("Sum", x ** signed("ord", order), axes, keep_dims=keepdims) ** (1 / order)


def moments(x: Any, axes: Any, keepdims: bool = False) -> tuple[Any, Any]:
    mean: Any = ops.reduce_mean(x, axes, keepdims=keepdims)
    return mean, ops.reduce_variance(x, axes, keepdims=keepdims)


def count_nonzero(x: Any, axis: Any, keepdims: bool, dtype: Any) -> Any:
    return ops.reduce_sum(cast(x != run("ZerosLike", x), dtype), axis, keepdims=keepdims)


def cumulative(op: str, x: Any, axis: Any, **attrs: Any) -> Any:
    return run(op, flat(x) if axis is None else x, 0 if axis is None else axis, **attrs)


def adjoint(x: Any) -> Any:
    return swapped(conjugate(x))


def conjugate(x: Any) -> Any:
    return run("Conj", x) if isinstance(x, Complex) else x


def part(op: str, z: Any) -> Any:
    """The real part, the imaginary one or the angle, of a complex or a real number."""
    if op == "Angle" and not isinstance(z, Complex):
        return cast(z < 0, z.dtype) * math.pi
    if not isinstance(z, Complex):
        return z if op == "Real" else run("ZerosLike", z)
    return run(op, z, Tout=Float32 if isinstance(z, Complex64) else Float64)


def complex_of(real: Any, imag: Any) -> Any:
    return run("Complex", real, imag, Tout=Complex128 if isinstance(real, Float64) else Complex64)


def log_determinant(x: Any) -> Any:
    return 2 * run("Sum", run("Log", run("MatrixDiagPart", run("Cholesky", x))), -1)


def diagonal_of(x: Any, k: Any = 0, padding_value: Any = 0) -> Any:
    return run("MatrixDiagPartV3", x, k, padding_value)


def with_diagonal(
    diagonal: Any, k: Any = 0, num_rows: Any = -1, num_cols: Any = -1, padding_value: Any = 0
) -> Any:
    return run("MatrixDiagV3", tensor(diagonal), k, num_rows, num_cols, padding_value)
