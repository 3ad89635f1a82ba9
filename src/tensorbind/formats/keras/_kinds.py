"""Keras's own layers: which classes they are, and which weights each has."""

from collections.abc import Callable, Mapping
from typing import Any

from tensorbind.formats.keras._description import LayerSpec

Config = Mapping[str, Any]
Roles = Callable[[Config], list[str]]


def _kinds(names: str) -> list[str]:
    """A star stands for each of "1D", "2D" and "3D"."""
    spelled = (name.replace("*", f"{rank}D") for name in names.split() for rank in (1, 2, 3))
    return list(dict.fromkeys(spelled))


def _always(roles: str) -> Roles:
    return lambda config: roles.split()


def _biased(roles: str) -> Roles:
    return lambda config: roles.split() + _chosen(bias=config.get("use_bias", True))


def _chosen(**is_present: Any) -> list[str]:
    return [role for role, present in is_present.items() if present]


def _scaled(config: Config) -> list[str]:
    is_rms = config.get("rms_scaling")
    return _chosen(
        gamma=config.get("scale", True) or is_rms, beta=config.get("center", True) and not is_rms
    )


def _batch_norm(config: Config) -> list[str]:
    renorm = ["moving_stddev", "renorm_mean", "renorm_stddev"] if config.get("renorm") else []
    return [*_scaled(config), "moving_mean", "moving_variance", *renorm]


def _projections(config: Config) -> list[str]:
    parts = ["query", "key", *_chosen(gate=config.get("use_gate")), "value", "output"]
    return [f"{part}/{role}" for part in parts for role in _biased("kernel")(config)]


def _highway(config: Config) -> list[str]:
    biases = ["bias", "carry_bias"] if config.get("use_bias", True) else []
    return ["kernel", "carry_kernel", *biases]


_PEEPHOLES = [f"{gate}_gate_peephole_weights" for gate in ("input", "forget", "output")]
_RECURRENT = _biased("kernel recurrent_kernel")
# In the order in which Keras makes them.
_WEIGHTED: dict[str, Roles] = {
    "Dense TernaryDense MaxoutDense Conv* Conv*Transpose": _biased("kernel"),
    "LocallyConnected1D LocallyConnected2D": _biased("kernel"),
    "DepthwiseConv1D DepthwiseConv2D": _biased("depthwise_kernel"),
    "SeparableConv1D SeparableConv2D": _biased("depthwise_kernel pointwise_kernel"),
    "SimpleRNN GRU LSTM ConvLSTM* SimpleRNNCell GRUCell LSTMCell ConvLSTM2DCell": _RECURRENT,
    "PeepholeLSTMCell": lambda c: _RECURRENT(c) + _PEEPHOLES,
    "EinsumDense": lambda c: ["kernel", *_chosen(bias=c.get("bias_axes") is not None)],
    "Embedding": _always("embeddings"),
    "ReversibleEmbedding": lambda c: _chosen(
        embeddings=True, reverse_embeddings=not c.get("tie_weights", True)
    ),
    "BatchNormalization": _batch_norm,
    "LayerNormalization GroupNormalization": _scaled,
    "RMSNormalization": _always("scale"),
    "SpectralNormalization": _always("vector_u"),
    "Normalization": lambda c: ["mean", "variance", "count"] if c.get("mean") is None else [],
    "Attention": lambda c: _chosen(
        scale=c.get("use_scale"), concat_score_weight=c.get("score_mode") == "concat"
    ),
    "AdditiveAttention": lambda c: _chosen(scale=c.get("use_scale", True)),
    "MultiHeadAttention GroupQueryAttention": _projections,
    "STFTSpectrogram": lambda c: _chosen(
        real_kernel=c.get("mode") != "imag", imag_kernel=c.get("mode") != "real"
    ),
    "RandomFourierFeatures": _always("kernel_scale unscaled_kernel bias"),
    "PReLU": _always("alpha"),
    "ParametricSoftplus": _always("alpha beta"),
    "SReLU": _always("t_left a_left t_right a_right"),
    "Highway": _highway,
}
_ROLES = {kind: roles for kinds, roles in _WEIGHTED.items() for kind in _kinds(kinds)}

# These take their call's first argument exactly as it is nested.
OPERATIONS = frozenset(
    _kinds("TFOpLambda SlicingOpLambda InstanceProperty InstanceMethod ClassMethod")
)
LOOKUPS = frozenset(_kinds("StringLookup IntegerLookup TextVectorization"))
# Some versions stored tables, counters or the state of a generator for these, and others nothing.
_OPTIONAL = LOOKUPS | frozenset(
    _kinds(
        "AddMetric CategoryEncoding DenseFeatures SequenceFeatures Discretization FeatureSpace "
        "RandomBrightness RandomContrast RandomCrop RandomFlip RandomHeight RandomRotation "
        "RandomTranslation RandomWidth RandomZoom"
    )
)
_WEIGHTLESS = _kinds(
    "InputLayer Activation ELU LeakyReLU ReLU Softmax ThresholdedReLU ThresholdedLinear Identity "
    "Masking ActivityRegularization AddLoss TensorFlowOpLayer UnitNormalization "
    "Add Subtract Multiply Average Maximum Minimum Concatenate Dot Merge "
    "Dropout SpatialDropout* AlphaDropout GaussianDropout GaussianNoise "
    "MaxPooling* AveragePooling* GlobalMaxPooling* GlobalAveragePooling* AdaptiveMaxPooling* "
    "AdaptiveAveragePooling* Flatten Reshape Permute RepeatVector Cropping* UpSampling* "
    "ZeroPadding* Resizing Rescaling CenterCrop Hashing HashedCrossing MelSpectrogram "
    "RNN StackedRNNCells Bidirectional TimeDistributed ResidualWrapper DropoutWrapper DeviceWrapper"
)
# The options that hold layers or cells, in the order of those layers' weights.
PARTS = {
    "RNN": ["cell"],
    "ResidualWrapper": ["cell"],
    "DropoutWrapper": ["cell"],
    "DeviceWrapper": ["cell"],
    "StackedRNNCells": ["cells"],
    "Bidirectional": ["layer", "backward_layer"],
    "TimeDistributed": ["layer"],
    "SpectralNormalization": ["layer"],
    "Pipeline": ["layers"],
}
_SINCE_KERAS_3 = frozenset(
    _kinds(
        "AdaptiveAveragePooling* AdaptiveMaxPooling* AugMix AutoContrast CutMix Equalization "
        "ContrastLimitedAdaptiveHistogramEqualization GroupQueryAttention MaxNumBoundingBoxes "
        "MelSpectrogram MixUp Mosaic Pipeline RMSNormalization RandAugment RandomColorDegeneration "
        "RandomColorJitter RandomElasticTransform RandomErasing RandomGaussianBlur RandomGrayscale "
        "RandomHue RandomInvert RandomPerspective RandomPosterization RandomSaturation "
        "RandomSharpness RandomShear ReversibleEmbedding STFTSpectrogram Solarization TernaryDense "
        "TFDConcat TFDIdentity"
    )
)
_KNOWN = frozenset([*_ROLES, *_WEIGHTLESS, *OPERATIONS, *_OPTIONAL, *_SINCE_KERAS_3])

RENAMED = {
    "Convolution1D": "Conv1D",
    "Convolution2D": "Conv2D",
    "Convolution3D": "Conv3D",
    "AtrousConvolution1D": "Conv1D",
    "AtrousConvolution2D": "Conv2D",
    "Deconvolution2D": "Conv2DTranspose",
    "SeparableConvolution2D": "SeparableConv2D",
    "TimeDistributedDense": "Dense",
    "CuDNNLSTM": "LSTM",
    "CuDNNGRU": "GRU",
    "UnifiedLSTM": "LSTM",
    "UnifiedGRU": "GRU",
    "BatchNormalizationV1": "BatchNormalization",
    "BatchNormalizationV2": "BatchNormalization",
    "SyncBatchNormalization": "BatchNormalization",
    "GroupedQueryAttention": "GroupQueryAttention",
}
# Many people wrote classes of these names. An HDF5 file tells Keras's own only by its options.
_TELLING_OPTIONS = {
    "Attention": "use_scale",
    "AdditiveAttention": "use_scale",
    "MultiHeadAttention": "attention_axes",
    "LayerNormalization": "axis",
    "GroupNormalization": "groups",
    "Normalization": "axis",
    "SpectralNormalization": "power_iterations",
    "Rescaling": "scale",
    "Resizing": "height",
    "CenterCrop": "height",
    "Merge": "mode",
    "Highway": "init",
    "MaxoutDense": "nb_feature",
}
_PACKAGES = ("keras", "tf_keras", "keras_core", "tensorflow")


def is_keras_module(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _PACKAGES


def is_built_in(entry: Config, version: tuple[int, ...]) -> bool:
    """Whether a saved layer's class is Keras's own, and no other of the same name."""
    name = entry["class_name"]
    if name == "Lambda":
        return False
    if "module" in entry:
        return is_keras_module(entry["module"])
    kind = RENAMED.get(name, name)
    if kind not in _KNOWN or (kind in _SINCE_KERAS_3 and version < (3,)):
        return False
    return kind not in _TELLING_OPTIONS or _TELLING_OPTIONS[kind] in entry["config"]


def roles_of(layer: LayerSpec) -> list[str] | None:
    """The roles of its own weights, or None if only the file can tell what it has."""
    if layer.is_custom or layer.kind in _OPTIONAL:
        return None
    if layer.kind in _ROLES:
        return _ROLES[layer.kind](layer.config)
    is_known = layer.kind in _KNOWN or layer.kind == "Model" or layer.kind.startswith("ops.")
    return [] if is_known else None


def is_trained(role: str) -> bool:
    """Whether Keras counts a weight of this role as trainable, in a layer that is not frozen."""
    role = role.rpartition("/")[2].removesuffix(":0")  # a custom layer's has its stored name
    statistics = ("mean", "variance", "count", "vector_u", "real_kernel", "imag_kernel")
    return not role.startswith(("moving_", "renorm_", "unscaled_")) and role not in statistics
