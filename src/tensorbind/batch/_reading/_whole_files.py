"""Images and other files that are one row each."""

import functools
import os
from collections.abc import Iterator, Sequence

import pyarrow as pa

from tensorbind.batch._reading._pieces import CHUNK_BYTES, Chunk, Partition, Unreadable, fingerprint
from tensorbind.batch._reading._storage import absolute, file_size, read_files

_CHUNK_FILES = 256  # an image is far larger once decoded
_PARTITION_FILES = 4096


def split(paths: Sequence[str], target_bytes: int) -> list[Partition]:
    """The paths are as the user gave them, which is how they appear in the column `path`."""
    files = [(path, absolute(path), file_size(path)) for path in paths]
    return [
        Partition(
            sum(size for *_, size in run),
            fingerprint(path for _, path, _ in run),
            functools.partial(_read, run),
        )
        for run in _runs(files, target_bytes, _PARTITION_FILES)
    ]


def _runs(
    files: list[tuple[str, str, int]], most_bytes: int, most_files: int
) -> Iterator[list[tuple[str, str, int]]]:
    start = total = 0
    for end, (*_, size) in enumerate(files, 1):
        total += size
        if total >= most_bytes or end - start == most_files or end == len(files):
            yield files[start:end]
            start, total = end, 0


def _read(files: list[tuple[str, str, int]]) -> Iterator[Chunk]:
    for run in _runs(files, CHUNK_BYTES, _CHUNK_FILES):
        names, contents = [], []
        unreadable: list[Unreadable] = []
        for (given, *_), content in zip(run, read_files([x for _, x, _ in run]), strict=True):
            name = os.fsencode(given).decode(errors="backslashreplace")
            if isinstance(content, str):
                unreadable.append((name, None, content))
            else:
                names.append(name)
                contents.append(content)
        columns = {"path": pa.array(names, pa.string()), "bytes": pa.array(contents, pa.binary())}
        yield Chunk(
            pa.record_batch(columns), sum(size for *_, size in run), names, None, unreadable
        )
