"""Whether two forms of a model give the same answers."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_comparing": "changed_outputs difference_of is_inexact is_too_far parts rounding_of",
    "_inner_rounding": "inner_roundings",
    "_nan_calls": "NanCall Run record_nans",
    "_probing": "Unverifiable",
    "_refusals": "Refusal check_refusals record_refusals with_bad_indices",
    "_verifying": "Recording record runner verify",
}
__getattr__ = offer(__name__, _OFFERED)
