"""Finding a SavedModel, and reading its signatures, objects and settings."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_captures": "object_tensors",
    "_engine_manifest": (
        "Manifest Part Route Stage check_unchanged checked_form checked_manifest "
        "checksum ignoring model_checksums parse_manifest read_manifest stands_without_weights "
        "tied_to write_manifest Measured PRECISIONS"
    ),
    "_examples": "encode_examples",
    "_files": "COPY_AGAIN ENGINE_FOLDER MODEL_PARTS graph_file head refuse_placeholder",
    "_initialize": "INIT_COLLECTIONS INIT_SIGNATURE asset_files collection runnable_init_ops",
    "_locate": "ModelFolder is_archive locate temporary_folder unpack",
    "_machine": "cores has_gpu_device processor_flags processor_kind",
    "_order": "in_stored_order write_order",
    "_read": "choose_meta_graph meta_graphs_for read_saved_model tag_set",
    "_restore": (
        "assignments_by_name check_fit checkpoint_prefix foreign_variables keras_twins misfit "
        "plan_restore"
    ),
    "_run_settings": "FILE OPT_OUT Settings configure stored_settings write_settings",
    "_specs": (
        "DEFAULT_KEY SignatureSpec TensorInfo default_key signature_defs signature_specs "
        "tensor_names tensors_in tensors_of"
    ),
    "_stored_model": "StoredModel",
    "_string_inputs": "Feature StringInput string_inputs",
}
__getattr__ = offer(__name__, _OFFERED)
