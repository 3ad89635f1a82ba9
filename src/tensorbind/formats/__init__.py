"""Reading and writing files. Nothing here opens a runtime."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_compressed_files": "GZIP_MAGIC damaged decompressed",
    "_json_values": "json_scalar text_or_bytes",
    "_onnx_outline": "all_nodes external_files read_outline self_contained without_inputs",
    "_opening": "Format format_of opened source_files stored_folder",
    "_serving_json": (
        "Features Request as_request component_arrays composite inputs_by_name parse_json "
        "ragged_rows to_json widened with_named_numbers"
    ),
    "_source": "CustomObjects Endpoints ModelSource model_source",
    "_tensor_proto": "array_from_proto array_to_proto shape_from shape_to_proto",
    "_tfrecord": "FRAME_BYTES check_last_record framed read_records record_compression",
}
__getattr__ = offer(__name__, _OFFERED)
