"""A checkpoint's index and partitions."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_first_format": "is_table rewrite_first_format",
    "_index": "OBJECT_GRAPH_KEY Index read_index read_object_graph shard_suffixes",
    "_partitions": "first_part parts_by_key slicings",
    "_saver_nodes": "Assignment SaverNodes copying_nodes",
}
__getattr__ = offer(__name__, _OFFERED)
