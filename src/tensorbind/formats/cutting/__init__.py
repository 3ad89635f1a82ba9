"""Giving a model a signature between any of its tensors or layers."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_cut": "Cut chosen_cut own_infos",
    "_folder": "cut_folder flat_graphs write_model",
    "_inlining": "FlatGraph unique_name",
    "_layer_names": "is_gradient",
    "_storing": "store_graph",
}
__getattr__ = offer(__name__, _OFFERED)
