"""Calls of raw ops, as data that both tensorbind and official TensorFlow play.

A case is a list of steps that run in order. `Out` is an output of an earlier step of the case.
"""

from typing import NamedTuple

import numpy as np


class Step(NamedTuple):
    op: str
    inputs: tuple
    attrs: dict


class Out(NamedTuple):
    step: int
    index: int = 0


class Func(NamedTuple):
    """A function of scalars of these dtypes. It uses only operators, which both sides have."""

    body: object
    dtypes: tuple = ("float32",)


CASES = []


def step(op, *inputs, **attrs):
    return Step(op, inputs, attrs)


def each(ops, *inputs, **attrs):
    CASES.extend([Step(op, inputs, attrs)] for op in ops.split())


def chain(*steps):
    CASES.append(list(steps))


def resolved(value, results, function):
    if isinstance(value, Out):
        return results[value.step][value.index]
    if isinstance(value, Func):
        return function(value)
    if isinstance(value, list):
        return [resolved(item, results, function) for item in value]
    return value


def flat(result):
    if isinstance(result, list | tuple):
        return [tensor for item in result for tensor in flat(item)]
    return [result] if hasattr(result, "dtype") else []


def plain(value):
    """An array, of objects for strings and of bare integers for quantized numbers."""
    array = np.array(value, object if isinstance(value, bytes) else None)
    return array[array.dtype.names[0]] if array.dtype.names else array


def needs_graph(case):
    return case[0].op == "VariableV2"


random = np.random.default_rng(0)
f32, i32, i64 = np.float32, np.int32, np.int64


def real(*shape):
    return random.uniform(0.1, 0.9, shape).astype(f32)


def text(*items):
    return np.array([item.encode() for item in items], object)


X, Y, V, SIGNED = real(3, 4), real(3, 4), real(4), real(3, 4) - f32(0.5)
M, N = i32([[7, -3, 5], [2, 9, -8]]), i32([[2, 3, 1], [4, 2, 3]])
P, Q = X > 0.5, Y > 0.5
Z = (real(2, 4, 4) + 1j * real(2, 4, 4)).astype(np.complex64)
SQUARE = real(3, 3)
DEFINITE = SQUARE @ SQUARE.T + np.eye(3, dtype=f32)
IMAGE, VOLUME, BYTES = real(1, 4, 4, 3), real(1, 3, 3, 3, 2), (real(4, 4, 3) * 255).astype("u1")
WORDS, SEED, ONES = text("a Cat", " sat é ", ""), i64([3, 4]), [1, 1, 1, 1]
SPARSE = i64([[0, 1], [2, 0], [2, 3]]), f32([1, 2, 3]), i64([3, 4])
BOXES = f32([[0, 0, 0.5, 0.5], [0, 0.1, 0.5, 0.6], [0.5, 0.5, 1, 1]])
H = Out(0)

# Arithmetic
each("Acos Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan Tanh Exp Expm1 Log Log1p Sqrt Rsqrt", X)
each("Digamma Lgamma Erf Erfc Erfinv Ndtri Reciprocal Sigmoid Square", X)
each("BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1", X)
each("BesselK1e BesselY0 BesselY1 Dawsn Expint FresnelCos FresnelSin Spence", X)
each("Abs Neg Sign Ceil Floor Rint Round", SIGNED * 5)
each("Acosh", X + 1)
each("IsFinite IsInf IsNan", f32([1, np.inf, np.nan]))
each("AddV2 Sub Mul RealDiv Div DivNoNan MulNoNan Pow Maximum Minimum Atan2 NextAfter", X, V)
each("SquaredDifference Xdivy Xlogy Xlog1py Igamma Igammac", X, Y)
each("Zeta", X + 1, Y)
each("Polygamma", f32(2), X)
each("Betainc", X, Y, real(3, 4))
each("FloorDiv FloorMod Mod TruncateDiv TruncateMod", M, N)
each("Equal NotEqual Less LessEqual Greater GreaterEqual", M, N)
each("ApproximateEqual", X, Y, tolerance=0.2)
each("LogicalAnd LogicalOr", P, Q)
each("LogicalNot", P)
each("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", M, N)
each("Invert PopulationCount", M)
each("Real Imag Angle Conj ComplexAbs", Z)
each("Complex", X, Y)
each("AddN", [X, Y, X])
each("Sum Mean Max Min Prod EuclideanNorm", X, i32([1]), keep_dims=True)
each("Any All", P, i32(0))
each("ArgMax ArgMin", X, i32(1), output_type="int32")
each("Cumsum Cumprod CumulativeLogsumexp", X, i32(1), exclusive=True, reverse=True)
each("SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd", X, i32([0, 0, 1]))
each("UnsortedSegmentSum UnsortedSegmentMax", X, i32([1, 0, 1]), i32(2))
each("UnsortedSegmentMin UnsortedSegmentProd", X, i32([1, 0, 1]), i32(2))
each("Bincount", N, i32(5), f32([]))
each("DenseBincount", N, i32(5), f32([]), binary_output=True)
each("Bucketize", X, boundaries=[0.25, 0.5, 0.75])
each("HistogramFixedWidth", X, f32([0, 1]), i32(4))
each("ClipByValue", X, f32(0.3), f32(0.6))
each("Cast", X * 9, DstT="int8")
each("Cross", SQUARE, DEFINITE)
each("Range", i32(1), i32(9), i32(3))
each("LinSpace", f32(0), f32(1), i32(5))
each("LowerBound UpperBound", np.sort(X), Y)

# Arrays
each("Identity StopGradient Snapshot DeepCopy ZerosLike OnesLike Rank Size Diag", X)
each("Const", value=M, dtype="int32")
each("Shape", X, out_type="int64")
each("ShapeN", [X, V])
each("IdentityN", [X, M, WORDS])
each("Reshape", X, i32([2, -1]))
each("EnsureShape", X, shape=[None, 4])
each("PlaceholderWithDefault", X, shape=[3, None])
each("CheckNumericsV2", X, message="checked")
each("ExpandDims", X, i32(1))
each("Squeeze", IMAGE, squeeze_dims=[0])
each("Transpose ConjugateTranspose", Z, i32([2, 0, 1]))
each("Pack", [X, Y], axis=1)
each("Unpack", X, num=4, axis=1)
each("ConcatV2", [X, Y], i32(1))
each("Split", i32(1), X, num_split=2)
each("SplitV", X, i64([1, 3]), i32(1), num_split=2)
each("Slice", X, i32([1, 1]), i32([2, 2]))
each("StridedSlice", X, i32([0, 3]), i32([0, 0]), i32([1, -2]), end_mask=1)
each("Tile", X, i32([2, 1]))
each("Fill", i32([2, 2]), f32(3))
each("BroadcastTo", V, i32([2, 4]))
each("BroadcastArgs", i32([2, 1]), i32([3]))
each("ReverseV2", X, i32([1]))
each("ReverseSequence", X, i64([2, 4, 1]), seq_dim=1)
each("Roll", X, i32(1), i32(1))
each("PadV2", X, i32([[1, 0], [0, 2]]), f32(7))
each("MirrorPad", X, i32([[1, 0], [0, 2]]), mode="REFLECT")
each("GatherV2", X, i32([3, 0]), i32(1))
each("GatherNd", X, SPARSE[0])
each("ScatterNd", *SPARSE)
each("TensorScatterAdd TensorScatterSub TensorScatterUpdate", X, *SPARSE[:2])
each("TensorScatterMax TensorScatterMin", X, *SPARSE[:2])
each("OneHot", N, i32(5), f32(2), f32(-1), axis=1)
each("Where", P)
each("SelectV2", P, X, V)
each("UniqueV2 UniqueWithCountsV2", i32([3, 1, 3, 2]), i32([0]))
each("ListDiff", i32([1, 2, 3]), i32([2]))
each("InvertPermutation", i32([2, 0, 1]))
each("UnravelIndex", i32([5, 7]), i32([3, 4]))
each("Bitcast", X, type="uint8")
each("DiagPart", SQUARE)
each("DynamicPartition", V, i32([1, 0, 1, 2]), num_partitions=3)
each("DynamicStitch", [i32([0, 2]), i32([1])], [V[:2], V[3:]])
each("SpaceToDepth", IMAGE, block_size=2)
each("DepthToSpace", real(1, 2, 2, 4), block_size=2, data_format="NHWC")
each("SpaceToBatchND", IMAGE, i32([2, 2]), np.zeros((2, 2), i32))
each("BatchToSpaceND", real(4, 1, 1, 2), i32([2, 2]), np.zeros((2, 2), i32))
each("Fingerprint", X, b"farmhash64")
each("NoOp")
each("Assert", np.True_, [X, WORDS], summarize=2)

# Linear algebra and signals
each("MatMul", X, Y, transpose_b=True)
each("BatchMatMulV3", Z, Z, Tout="complex64", adj_x=True)
each("Einsum", [X, V], equation="ij,j->i")
each("Cholesky MatrixDeterminant LogMatrixDeterminant MatrixInverse MatrixSquareRoot", DEFINITE)
each("Lu Qr Svd SelfAdjointEigV2", DEFINITE)
each("MatrixSolve MatrixTriangularSolve", DEFINITE, X, adjoint=True)
each("MatrixSolveLs", DEFINITE, X, np.float64(0.1))
each("MatrixBandPart", X, i64(1), i64(0))
each("MatrixDiagPartV3", X, i32([0, 1]), f32(0), align="LEFT_RIGHT")
each("MatrixDiagV3", V, i32(1), i32(-1), i32(-1), f32(0))
each("MatrixSetDiagV3", X, V[:3], i32(0))
each("TridiagonalSolve", SQUARE + f32([[0], [3], [0]]), X)
each("FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", Z)
each("RFFT", X, i32([4]))
each("IRFFT", Z, i32([6]))
each("RFFT2D", X, i32([3, 4]))
each("IRFFT2D", Z, i32([4, 6]))

# Neural networks
each("Relu Relu6 Elu Selu Softplus Softsign Softmax LogSoftmax L2Loss", SIGNED * 20)
each("LeakyRelu", SIGNED, alpha=0.3)
each("BiasAdd", X, V)
each("Conv2D DepthwiseConv2dNative", IMAGE, real(2, 2, 3, 2), strides=ONES, padding="SAME")
each("Conv3D", VOLUME, real(2, 2, 2, 2, 1), strides=[1, *ONES], padding="VALID")
each("Dilation2D", IMAGE, real(2, 2, 3), strides=ONES, rates=ONES, padding="VALID")
each("AvgPool MaxPool MaxPoolWithArgmax", IMAGE, ksize=[1, 2, 2, 1], strides=ONES, padding="VALID")
each("MaxPoolV2", IMAGE, i32([1, 2, 2, 1]), i32(ONES), padding="SAME")
each("AvgPool3D MaxPool3D", VOLUME, ksize=[1, 2, 2, 2, 1], strides=[1, *ONES], padding="SAME")
each("LRN", IMAGE, depth_radius=1, beta=0.75)
each("TopKV2", X, i32(2))
each("InTopKV2", X, i32([0, 1, 2]), i32(2))
each("NthElement", X, i32(1), reverse=True)
each("SoftmaxCrossEntropyWithLogits", X, Y)
each("SparseSoftmaxCrossEntropyWithLogits", X, i32([0, 3, 1]))
each("CTCGreedyDecoder", real(4, 1, 3), i32([4]), merge_repeated=True)
each("CTCBeamSearchDecoder", real(4, 1, 3), i32([4]), beam_width=3, top_paths=2)

# Images and sound
each("RGBToHSV HSVToRGB", IMAGE)
each("AdjustContrastv2 AdjustHue AdjustSaturation", IMAGE, f32(0.4))
each("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor", IMAGE, i32([3, 5]))
each("CropAndResize", IMAGE, BOXES, i32([0, 0, 0]), i32([2, 2]), method="nearest")
each("NonMaxSuppressionV5", BOXES, V[:3], i32(3), f32(0.5), f32(0), f32(0))
each("ExtractImagePatches", IMAGE, ksizes=[1, 2, 2, 1], strides=ONES, rates=ONES, padding="VALID")
chain(step("EncodePng", BYTES), step("DecodePng", H, channels=1), step("DecodeImage", H))
chain(step("EncodeJpeg", BYTES, quality=80), step("DecodeJpeg", H), step("ExtractJpegShape", H))
chain(step("EncodeWav", SIGNED, i32(8000)), step("DecodeWav", H))
chain(
    step("AudioSpectrogram", real(256, 1), window_size=128, stride=64), step("Mfcc", H, i32(16000))
)

# Text and parsing
each("StringLower StringUpper", WORDS, encoding="utf-8")
each("StringStrip", WORDS)
each("StringLength", WORDS, unit="UTF8_CHAR")
each("StringJoin", [WORDS, WORDS], separator="é")
each("ReduceJoin", WORDS, i32(0), separator="-")
each("StringSplitV2", WORDS, b" ")
each("Substr", WORDS[:2], i32(1), i32(3))
each("RegexFullMatch", WORDS, b"a.*")
each("RegexReplace", WORDS, b"a", b"o", replace_global=False)
each("StringToHashBucketFast", WORDS, num_buckets=2**40)
each("StringToHashBucketStrong", WORDS, num_buckets=99, key=[1, 2])
each("StringToNumber", text("1", "-25"), out_type="int64")
each("AsString", X, precision=2)
each("StringFormat", [M, WORDS], template="%s and %s")
each("UnicodeDecodeWithOffsets", WORDS, input_encoding="UTF-8", errors="strict")
each("UnicodeEncode", i32([104, 233]), i64([0, 2]), output_encoding="UTF-8")
each("UnicodeScript", i32([104, 1071]))
each("UnicodeTranscode", WORDS, input_encoding="UTF-8", output_encoding="UTF-16-BE")
chain(step("EncodeBase64", WORDS, pad=True), step("DecodeBase64", H))
chain(step("SerializeTensor", M), step("ParseTensor", H, out_type="int32"))
each("DecodeRaw", text("abcd"), out_type="int16", little_endian=False)
each("DecodeCSV", text("1;x;2.5", ";y;"), [i32([7]), text(""), f32([0])], field_delim=";")
chain(
    step(
        "DecodeJSONExample", b'{"features": {"feature": {"a": {"floatList": {"value": [1, 2]}}}}}'
    ),
    step(
        "ParseSingleExample",
        H,
        [f32([]), i64([5])],
        num_sparse=0,
        sparse_keys=[],
        dense_keys=["a", "b"],
        sparse_types=[],
        dense_shapes=[[2], [1]],
    ),
)
each("ScalarSummary", text("loss"), V[:1])
each("HistogramSummary", b"weights", X)

# Random numbers
each("StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal", i32([4]), SEED)
each("StatelessRandomUniformInt", i32([4]), SEED, i32(0), i32(99))
each("StatelessMultinomial", X, i32(5), SEED)
each("StatelessRandomPoisson", i32([4]), SEED, V * 9, dtype="int32")
each("StatelessRandomGammaV2", i32([4]), SEED, V)
each(
    "RandomUniform RandomStandardNormal TruncatedNormal", i32([4]), dtype="float64", seed=1, seed2=2
)
each("RandomShuffle", V, seed=5, seed2=6)

# Sparse, ragged and quantized tensors, and sets
each("SparseReorder", *SPARSE)
each("SparseSoftmax", *SPARSE)
each("SparseToDense", SPARSE[0], SPARSE[2], SPARSE[1], f32(-1))
each("SparseReduceSum SparseReduceMax SparseReduceSumSparse", *SPARSE, i32([1]))
each("SparseTensorDenseAdd SparseDenseCwiseMul SparseDenseCwiseDiv SparseDenseCwiseAdd", *SPARSE, X)
each("SparseTensorDenseMatMul", *SPARSE, X, adjoint_b=True)
each("SparseAdd", *SPARSE, *SPARSE, f32(0))
each("SparseSparseMaximum SparseSparseMinimum", *SPARSE, *SPARSE)
each("SparseFillEmptyRows", *SPARSE, f32(9))
each("SparseReshape", SPARSE[0], SPARSE[2], i64([2, 6]))
each("SparseSlice", *SPARSE, i64([1, 0]), i64([2, 2]))
each("SparseSplit", i64(1), *SPARSE, num_split=2)
each("SparseConcat", *([part, part] for part in SPARSE), concat_dim=0)
each("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", X, i32([0, 2]), i32([0, 0]))
each("RaggedRange", i32([0, 2]), i32([3, 3]), i32(1))
each("RaggedGather", [i64([0, 1, 4])], V, i32([1, 0]), OUTPUT_RAGGED_RANK=1)
each("RaggedTensorToSparse", [i64([0, 1, 4])], V)
each(
    "RaggedTensorToTensor", i64(-1), V, f32(0), [i64([0, 1, 4])], row_partition_types=["ROW_SPLITS"]
)
each("DenseToDenseSetOperation", M, N, set_operation="union")
each("FakeQuantWithMinMaxArgs", SIGNED, min=-0.3, max=0.3, num_bits=4)
each("FakeQuantWithMinMaxVars QuantizeAndDequantizeV4", SIGNED, f32(-0.3), f32(0.3))
chain(
    step("QuantizeV2", X, f32(0), f32(1), T="quint8", mode="MIN_FIRST"),
    step("Dequantize", H, Out(0, 1), Out(0, 2), mode="MIN_FIRST"),
)

# Clustering, distribution and XLA
each("NearestNeighbors", X, Y, i64(2))
each("KmeansPlusPlusInitialization", X, i64(2), i64(1), i64(0))
each("CollectiveAssignGroupV2", i32([[0, 1], [2, 3]]), i32(2), i32(5))
each("XlaSharding", X)

# Resources
chain(
    step("VarHandleOp", dtype="float32", shape=[3, 4], shared_name="breadth_variable"),
    step("VarIsInitializedOp", H),
    step("AssignVariableOp", H, X),
    step("AssignAddVariableOp", H, Y),
    step("AssignSubVariableOp", H, SIGNED),
    *(step(f"ResourceScatter{how}", H, i32([1]), V[None]) for how in ("Add", "Mul", "Sub", "Div")),
    step("ResourceScatterNdUpdate", H, *SPARSE[:2]),
    step("ResourceApplyGradientDescent", H, f32(0.1), Y, use_locking=True),
    step("ResourceGather", H, i32([2, 1]), dtype="float32"),
    step("VariableShape", H),
    step("ReadVariableOp", H, dtype="float32"),
    step("DestroyResourceOp", H),
)
chain(
    step(
        "MutableHashTableV2", key_dtype="string", value_dtype="int64", shared_name="breadth_table"
    ),
    step("LookupTableInsertV2", H, WORDS, i64([1, 2, 3])),
    step("LookupTableRemoveV2", H, WORDS[:1]),
    step("LookupTableFindV2", H, WORDS, i64(-1)),
    step("LookupTableSizeV2", H),
)
chain(
    step("FIFOQueueV2", component_types=["float32", "int32"], shared_name="breadth_queue"),
    step("QueueEnqueueV2", H, [X, M]),
    step("QueueSizeV2", H),
    step("QueueDequeueV2", H, component_types=["float32", "int32"]),
)

# Variants
chain(
    step("TensorListFromTensor", X, i32([4])),
    step("TensorListPushBack", H, V),
    step("TensorListLength", Out(1)),
    step("TensorListGetItem", Out(1), i32(3), i32([4]), element_dtype="float32"),
    step("TensorListStack", Out(1), i32([4]), element_dtype="float32"),
)
chain(
    step("OptionalFromValue", [X, M]),
    step("OptionalHasValue", H),
    step("OptionalGetValue", H, output_types=["float32", "int32"], output_shapes=[[3, 4], None]),
)
SCALARS = {"output_types": ["int64"], "output_shapes": [[]]}
VECTORS = {"output_types": ["int64"], "output_shapes": [[None]]}
chain(
    step("RangeDataset", i64(0), i64(20), i64(1), **SCALARS),
    step("SkipDataset", H, i64(2), **SCALARS),
    step("MapDataset", Out(1), [], f=Func(lambda x: x * x, ("int64",)), **SCALARS),
    step("FilterDataset", Out(2), [], predicate=Func(lambda x: x > 9, ("int64",)), **SCALARS),
    step("TakeDataset", Out(3), i64(4), **SCALARS),
    step("BatchDatasetV2", Out(4), i64(9), np.False_, **VECTORS),
    step("DatasetToSingleElement", Out(5), **VECTORS),
    step("DatasetCardinality", Out(1)),
)

# Functions
DOUBLE, NEGATE, RESULT = Func(lambda x: x * 2.0), Func(lambda x: -x), {"Tout": ["float32"]}
each("PartitionedCall StatefulPartitionedCall", [f32(3)], f=DOUBLE, **RESULT)
each("If StatelessIf", np.False_, [f32(3)], then_branch=DOUBLE, else_branch=NEGATE, **RESULT)
each("Case StatelessCase", i32(1), [f32(3)], branches=[NEGATE, DOUBLE], **RESULT)
each("While StatelessWhile", [f32(3)], cond=Func(lambda x: x < 50.0), body=DOUBLE)

# References, which only a graph has
chain(
    step("VariableV2", shape=[3, 4], dtype="float32"),
    step("Assign", H, X),
    step("AssignAdd", H, Y),
    step("AssignSub", H, SIGNED),
    step("ScatterAdd", H, i32([1]), V[None]),
    step("ApplyGradientDescent", H, f32(0.1), Y),
    step("IsVariableInitialized", H),
    step("Neg", H),
)
