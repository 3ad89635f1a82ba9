"""GraphDefs: their nodes, functions and ops, and what flows where."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_call_traits": "changes_state has_fixed_cost",
    "_dataflow": "Dataflow Reader",
    "_graph_files": "graph_kind read_graph_def read_meta_graph",
    "_index": "GraphIndex",
    "_nodes": """
        ANONYMOUS_NAME BRANCH_OPS CALL_OPS LOOP_OPS NODE_NAME PLACEHOLDER_OPS
        SCALAR_PLACEHOLDERS_SINCE VARIABLE_OPS attr call_node check_name data_inputs full_name
        function_references node_name output_argument output_index string_constant typed_node
    """,
    "_op_outputs": "OpOutputs",
    "_op_packages": """
        OpPackage alternative_for builtin_ops installed_libraries installed_op_packages
        installed_package_for is_contrib names_in package_for
    """,
    "_size_dependence": "with_settled_sizes",
    "_tensor_types": "TensorTypes",
    "_walks": "Nodes by_name downstream inside_loops origin readers_among ungrouped upstream",
}
__getattr__ = offer(__name__, _OFFERED)
