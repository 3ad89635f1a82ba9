"""Read a checkpoint's index, and check its data files, without the runtime."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from google.protobuf.message import DecodeError

import tensorbind.proto as proto
from tensorbind._base.files import PathLike, file_errors
from tensorbind._base.messages import short_str
from tensorbind.errors import DataLossError, PathNotFoundError, ResourceExhaustedError
from tensorbind.formats._checksum import masked_crc32c
from tensorbind.formats.checkpoint._sorted_table import DamagedTableError, read_table
from tensorbind.formats.saved_model import COPY_AGAIN, head, refuse_placeholder

Index = Mapping[str, proto.BundleEntryProto]

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
MAX_INDEX_BYTES = 2**28
_COPY_ALL = "copy the model again with its whole variables folder"


def read_index(prefix: PathLike) -> dict[str, proto.BundleEntryProto]:
    """Each tensor's dtype, shape and place, by key. Raises unless the data files are all there.

    A partitioned variable is listed once, under its own key.
    """
    return _read(prefix)[1]


def read_object_graph(prefix: Path) -> proto.TrackableObjectGraph | None:
    """The objects that a TF2 checkpoint's keys belong to, or None for a TF1 checkpoint."""
    shards, entries = _read(prefix)
    entry = entries.get(OBJECT_GRAPH_KEY)
    if entry is None:
        return None
    path = _shard_path(prefix, entry.shard_id, shards)
    with file_errors("read", path), path.open("rb") as file:
        file.seek(entry.offset)
        data = file.read(entry.size)
    # A scalar string is stored as its length (a varint), a checksum of that, and then its bytes.
    start = 1 + next((index for index, byte in enumerate(data[:10]) if byte < 0x80), 0)
    length = (len(data) - start - 4) & 0xFFFFFFFF
    try:
        if masked_crc32c(length.to_bytes(4, "little") + data[start:]) == entry.crc32c:
            return proto.TrackableObjectGraph.FromString(data[start + 4 :])
    except DecodeError:
        pass
    raise DataLossError(f"the variables file {short_str(path)} is damaged; {COPY_AGAIN}")


def shard_suffixes(index: Path) -> Iterator[str]:
    """What follows the prefix in the names of an index's data files. A damaged index has none."""
    try:
        if index.stat().st_size > MAX_INDEX_BYTES:
            return
        shards, _, needed = _parse(index.read_bytes())
    except (OSError, DamagedTableError, DecodeError):
        return
    yield from (_shard_path("", shard, shards).name for shard in sorted(needed))


def _read(prefix: PathLike) -> tuple[int, dict[str, proto.BundleEntryProto]]:
    path = Path(f"{prefix}.index")
    label = f"the variables index {short_str(path)}"
    with file_errors("read", path):
        if not path.is_file():
            raise PathNotFoundError(f"{label} is missing; {_COPY_ALL}")
        if path.stat().st_size > MAX_INDEX_BYTES:
            raise ResourceExhaustedError(
                f"{label} is larger than the limit of {MAX_INDEX_BYTES >> 20} MiB; {COPY_AGAIN}"
            )
        data = path.read_bytes()
    refuse_placeholder(data[:64], label)
    try:
        shards, entries, needed = _parse(data)
    except (DamagedTableError, DecodeError) as error:
        reason = error if isinstance(error, DamagedTableError) else "an entry cannot be parsed"
        raise DataLossError(f"{label} is truncated or damaged: {reason}; {COPY_AGAIN}") from None
    for shard, size in sorted(needed.items()):
        _check_shard(_shard_path(prefix, shard, shards), size)
    return shards, entries


def _parse(data: bytes) -> tuple[int, dict[str, proto.BundleEntryProto], dict[int, int]]:
    """The number of shards, the entries, and the bytes that each shard in use must have."""
    rows = read_table(data)
    key, value = next(rows, (None, b""))
    if key != b"":
        raise DamagedTableError("it has no header")
    shards = proto.BundleHeaderProto.FromString(value).num_shards
    entries = {}
    needed: dict[int, int] = {}
    for key, value in rows:
        entry = proto.BundleEntryProto.FromString(value)
        shard, offset, size = entry.shard_id, entry.offset, entry.size
        if not 0 <= shard < shards or offset < 0 or size < 0:
            raise DamagedTableError("an entry has an impossible place")
        if not entry.slices:
            needed[shard] = max(needed.get(shard, 0), offset + size)
        # The pieces of a partitioned variable have binary keys that start with a zero.
        if not key.startswith(b"\0"):
            entries[key.decode(errors="replace")] = entry
    return shards, entries, needed


def _shard_path(prefix: PathLike, shard: int, shards: int) -> Path:
    return Path(f"{prefix}.data-{shard:05d}-of-{shards:05d}")


def _check_shard(path: Path, needed: int) -> None:
    label = f"the variables file {short_str(path)}"
    with file_errors("read", path):
        if not path.is_file():
            raise PathNotFoundError(f"{label} is missing; {_COPY_ALL}")
        size = path.stat().st_size
        # A pointer can be longer than the few weights that it stands for.
        if size != needed and size:
            refuse_placeholder(head(path), label)
    if size < needed:
        raise DataLossError(
            f"{label} is truncated: expected {needed:,} bytes, but got {size:,}; {COPY_AGAIN}"
        )
