"""Input files as Arrow batches, in pieces that can be read independently."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_finding": "input_files input_roots partitions",
    "_pieces": "Chunk Partition ReadOptions fingerprint",
    "_storage": "as_object is_remote located read_files",
}
__getattr__ = offer(__name__, _OFFERED)
