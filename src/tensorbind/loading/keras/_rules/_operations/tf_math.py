"""TensorFlow's arithmetic, reductions and linear algebra, under their own parameters' names."""

from typing import Any

import tensorbind.ops as ops
from tensorbind.autodiff import cast, run
from tensorbind.core.tensor import Float32, Float64, Floating, Int32, Int64, Integral, first_dtype
from tensorbind.layers.activations import log_sigmoid
from tensorbind.loading.keras._rules._operations import algebra, arrays, signals
from tensorbind.loading.keras._rules._operations.arrays import converted, dtype_of, tensor
from tensorbind.loading.keras._rules._operations.calls import (
    Function,
    Table,
    kernels,
    on_ragged_too,
)
from tensorbind.ops.math import l2_normalize


def _divide(x: Any, y: Any) -> Any:
    known = x if first_dtype(x) else y
    if isinstance(known, Integral):
        name = "float64" if isinstance(known, Int32 | Int64) else "float32"
        x, y = converted(x, name), converted(y, name)
    return run("RealDiv", x, y)


def _old_divide(x: Any, y: Any) -> Any:
    return run("RealDiv" if isinstance(x if first_dtype(x) else y, Floating) else "FloorDiv", x, y)


def _reduction(function: Function) -> Function:
    return lambda x, axis=None, keepdims=False: function(x, axis, keepdims=keepdims)


def _position(function: Function) -> Function:
    return lambda x, axis=0, output_type=None: function(
        x, axis, output_type=dtype_of(output_type, Int64)
    )


def _cumulative(op: str) -> Function:
    return lambda x, axis=0, exclusive=False, reverse=False: run(
        op, x, axis, exclusive=exclusive, reverse=reverse
    )


def _deviation(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return run("Sqrt", ops.reduce_variance(x, axis, keepdims=keepdims))


def _matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
) -> Any:
    a, b = algebra.conjugate(a) if adjoint_a else a, algebra.conjugate(b) if adjoint_b else b
    return ops.matmul(
        a, b, transpose_a=transpose_a or adjoint_a, transpose_b=transpose_b or adjoint_b
    )


def _matvec(a: Any, b: Any, transpose_a: bool = False, adjoint_a: bool = False) -> Any:
    column = run("ExpandDims", b, -1, T=first_dtype([a, b]))
    return _matmul(a, column, transpose_a, adjoint_a=adjoint_a)[..., 0]


def _normalize(x: Any, ord: Any = None, axis: Any = None) -> tuple[Any, Any]:
    length = algebra.norm(x, ord, axis, keepdims=True)
    return x / length, length


def _clip_by_norm(x: Any, clip_norm: Any, axes: Any = None) -> Any:
    length = run("Sqrt", ops.reduce_sum(x * x, axes, keepdims=True))
    return x * clip_norm / run("Maximum", length, clip_norm)


def _segment_mean(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    total, count = (
        run("UnsortedSegmentSum", each, segment_ids, num_segments)
        for each in (data, run("OnesLike", data))
    )
    return total / run("Maximum", count, 1)


def _stft(
    x: Any, frame_length: int, frame_step: int, fft_length: Any = None, pad_end: bool = False
) -> Any:
    framed = signals.frames(x, frame_length, frame_step, pad_end)
    length = fft_length or 1 << (frame_length - 1).bit_length()
    return signals.rfft(framed * signals.window("hann", frame_length), length)


def _frame(
    x: Any,
    frame_length: int,
    frame_step: int,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
) -> Any:
    at = arrays.axis_of(axis, x.ndim)
    framed = signals.frames(arrays.moved(x, at, -1), frame_length, frame_step, pad_end, pad_value)
    return arrays.moved(framed, [-2, -1], [at, at + 1])


_ELEMENTWISE: Table = {
    **kernels(
        """acos:Acos acosh:Acosh asin:Asin asinh:Asinh atan:Atan atan2:Atan2 atanh:Atanh ceil:Ceil
        cos:Cos cosh:Cosh digamma:Digamma erf:Erf erfc:Erfc erfinv:Erfinv exp:Exp expm1:Expm1
        floor:Floor is_finite:IsFinite is_inf:IsInf is_nan:IsNan lgamma:Lgamma log:Log log1p:Log1p
        ndtri:Ndtri negative:Neg reciprocal:Reciprocal rint:Rint round:Round rsqrt:Rsqrt
        sigmoid:Sigmoid sign:Sign sin:Sin sinh:Sinh softplus:Softplus sqrt:Sqrt square:Square
        tan:Tan tanh:Tanh subtract:Sub multiply:Mul realdiv:RealDiv floordiv:FloorDiv
        floor_div:FloorDiv floormod:FloorMod mod:FloorMod truncatediv:TruncateDiv
        truncatemod:TruncateMod pow:Pow maximum:Maximum minimum:Minimum divide_no_nan:DivNoNan
        multiply_no_nan:MulNoNan squared_difference:SquaredDifference xdivy:Xdivy xlogy:Xlogy
        xlog1py:Xlog1py igamma:Igamma igammac:Igammac equal:Equal not_equal:NotEqual less:Less
        less_equal:LessEqual greater:Greater greater_equal:GreaterEqual logical_and:LogicalAnd
        logical_or:LogicalOr logical_xor:NotEqual logical_not:LogicalNot bitwise_and:BitwiseAnd
        bitwise_or:BitwiseOr bitwise_xor:BitwiseXor invert:Invert left_shift:LeftShift
        right_shift:RightShift identity:Identity stop_gradient:StopGradient"""
    ),
    "abs": lambda x: abs(x),
    "add": lambda x, y: x + y,
    "eq": lambda x, other: run("Equal", x, other),
    "ne": lambda x, other: run("NotEqual", x, other),
    "divide": _divide,
    "truediv": _divide,
    "div": _old_divide,
    "scalar_mul": lambda scalar, x: run("Mul", scalar, x),
    "reciprocal_no_nan": lambda x: run("DivNoNan", 1, x),
    "log_sigmoid": log_sigmoid,
    "clip_by_value": lambda x, clip_value_min, clip_value_max: run(
        "Maximum", run("Minimum", x, clip_value_max), clip_value_min
    ),
    "cast": lambda x, dtype: converted(x, dtype),
    "saturate_cast": arrays.saturate_cast,
    "to_float": lambda x: cast(x, Float32),
    "to_double": lambda x: cast(x, Float64),
    "to_int32": lambda x: cast(x, Int32),
    "to_int64": lambda x: cast(x, Int64),
    "complex": algebra.complex_of,
    "conj": algebra.conjugate,
    "real": lambda z: algebra.part("Real", z),
    "imag": lambda z: algebra.part("Imag", z),
    "angle": lambda z: algebra.part("Angle", z),
}

TABLE: Table = {
    **on_ragged_too(_ELEMENTWISE),
    **kernels(
        """add_n:AddN band_part:MatrixBandPart cholesky:Cholesky cross:Cross det:MatrixDeterminant
        inv:MatrixInverse qr:Qr slogdet:LogMatrixDeterminant solve:MatrixSolve tensor_diag:Diag
        triangular_solve:MatrixTriangularSolve sqrtm:MatrixSquareRoot eigh:SelfAdjointEigV2
        segment_max:SegmentMax segment_mean:SegmentMean segment_min:SegmentMin
        segment_prod:SegmentProd segment_sum:SegmentSum unsorted_segment_max:UnsortedSegmentMax
        unsorted_segment_min:UnsortedSegmentMin unsorted_segment_prod:UnsortedSegmentProd
        unsorted_segment_sum:UnsortedSegmentSum signal.fft:FFT signal.fft2d:FFT2D
        signal.ifft:IFFT signal.ifft2d:IFFT2D"""
    ),
    "reduce_sum": _reduction(ops.reduce_sum),
    "reduce_mean": _reduction(ops.reduce_mean),
    "reduce_max": _reduction(ops.reduce_max),
    "reduce_min": _reduction(ops.reduce_min),
    "reduce_prod": _reduction(ops.reduce_prod),
    "reduce_any": _reduction(ops.reduce_any),
    "reduce_all": _reduction(ops.reduce_all),
    "reduce_logsumexp": _reduction(ops.reduce_logsumexp),
    "reduce_variance": _reduction(ops.reduce_variance),
    "reduce_std": _deviation,
    "reduce_euclidean_norm": lambda x, axis=None, keepdims=False: algebra.norm(
        x, None, axis, keepdims
    ),
    "count_nonzero": lambda x, axis=None, keepdims=False, dtype=None: algebra.count_nonzero(
        x, axis, keepdims, dtype_of(dtype, Int64)
    ),
    "argmax": _position(ops.argmax),
    "argmin": _position(ops.argmin),
    "cumsum": _cumulative("Cumsum"),
    "cumprod": _cumulative("Cumprod"),
    "cumulative_logsumexp": _cumulative("CumulativeLogsumexp"),
    "top_k": lambda x, k=1, sorted=True, index_type=None: run(
        "TopKV2", x, k, sorted=sorted, index_type=dtype_of(index_type, Int32)
    ),
    "unsorted_segment_mean": _segment_mean,
    "moments": algebra.moments,
    "norm": algebra.norm,
    "normalize": _normalize,
    "l2_normalize": lambda x, axis=None, epsilon=1e-12: l2_normalize(x, axis, epsilon=epsilon),
    "clip_by_norm": _clip_by_norm,
    "matmul": _matmul,
    "matvec": _matvec,
    "tensordot": lambda a, b, axes: ops.tensordot(a, b, axes),
    "adjoint": algebra.adjoint,
    "matrix_transpose": lambda a, conjugate=False: (
        algebra.adjoint(a) if conjugate else arrays.swapped(a)
    ),
    "diag": algebra.with_diagonal,
    "diag_part": algebra.diagonal_of,
    "set_diag": lambda x, diagonal, k=0: run("MatrixSetDiagV3", x, diagonal, k),
    "trace": lambda x: run("Sum", algebra.diagonal_of(tensor(x)), -1),
    "logdet": algebra.log_determinant,
    "svd": lambda x, full_matrices=False, compute_uv=True: run(
        "Svd", x, full_matrices=full_matrices, compute_uv=compute_uv
    )[slice(None) if compute_uv else 0],
    "signal.frame": _frame,
    "signal.stft": _stft,
}
