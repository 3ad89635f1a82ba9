"""`Net`, the form of a graph that can be rewritten."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_model_net": "Model model_from",
    "_nan_guards": "guarded_nodes looks_for_nan",
    "_net": "Net Node Ref",
    "_net_writing": "to_graph_def",
    "_rewriting": "Pass pass_name pass_names run_passes",
    "_weights": "store_once",
}
__getattr__ = offer(__name__, _OFFERED)
