"""Recognising what a group of a Net's nodes computes."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_affine": "Affine affine_of is_in_range takes_bias_add",
    "_counted_loop": "CountedLoop LoopReader Reading counted_loops",
    "_gates": "Activation Step",
    "_gelu": "GELU_CURVES gelu_of",
    "_layer_norm": "LayerNorm layer_norm_of",
    "_linear": "Linear linear_of",
    "_loop_state": (
        "add_invariant drop_unused_state effects_of invariants needed_in remove_loop_state"
    ),
    "_lstm_cell": "Cell find_cell",
    "_op_families": (
        "ADDS BATCH_MATMULS BATCH_NORMS BINARY FLOAT32 INT32 INT64 MAX_SHIFT RESHAPES UNARY "
        "V1_CONTROL_FLOW WIDE_FLOATS behind_views has_statistics_read integer is_all "
        "is_channels_first is_one_row keeps_channels needed_by readers rewritable "
        "transposing_attrs vector_index"
    ),
    "_polynomials": "nearby scalar_terms",
    "_recurrent_loop": "Recurrence Result is_zeros recurrence_of unreversed",
    "_size_origins": "Origin size_in size_of",
    "_sizes": "Dims ONE Size Sizes add_size broadcast product sizes_of",
    "_strides": "move_strides_upstream sampled",
    "_v1_regions": "Region enclosed plain_op regions side_of",
    "_windows": (
        "DEPTHWISE Pairs may_be_grouped same_padding set_padding spatial_axes window_of "
        "zero_padding"
    ),
}
__getattr__ = offer(__name__, _OFFERED)
