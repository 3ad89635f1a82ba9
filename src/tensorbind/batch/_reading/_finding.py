"""Which files the inputs name, and the format of each."""

import glob
import importlib
import itertools
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from tensorbind.batch._reading._pieces import Partition, ReadOptions, opened
from tensorbind.core._files import PathLike, as_path, file_errors
from tensorbind.core._wording import listing, quoted, unknown_name
from tensorbind.errors import InvalidArgumentError, PathNotFoundError, TensorbindWarning

_READERS = {
    "csv": "_csv",
    "tsv": "_csv",
    "jsonl": "_json",
    "json": "_json",
    "parquet": "_parquet",
    "tfrecord": "_records",
    "npy": "_arrays",
    "npz": "_arrays",
    "files": "_whole_files",
}
FORMATS = tuple(_READERS)
_SUFFIXES = {name: name for name in FORMATS if name != "files"} | {
    "tab": "tsv",
    "ndjson": "jsonl",
    "jsonlines": "jsonl",
    "pq": "parquet",
    "parq": "parquet",
    "tfrecords": "tfrecord",
    "tfrec": "tfrecord",
    "tfr": "tfrecord",
}
_REMEDIES = {
    suffix: remedy
    for suffixes, remedy in {
        "xlsx xlsm xlsb xls ods numbers": "save the sheet as CSV",
        "feather arrow orc avro h5 hdf5 pkl pickle sav dta sas7bdat rds sqlite db duckdb": (
            "export the table as Parquet or CSV"
        ),
        "zip tar tgz 7z rar bz2 xz zst lz4": "unpack it first",
    }.items()
    for suffix in suffixes.split()
}
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "_success", "_metadata", "_common_metadata"}


def partitions(
    inputs: Sequence[PathLike], options: ReadOptions, target_bytes: int = 16 << 20
) -> list[Partition]:
    """The pieces of the files, folders and patterns in `inputs`, in order."""
    stated = options.format and _SUFFIXES.get(options.format.lower(), options.format.lower())
    if stated and stated not in FORMATS:
        raise unknown_name("input format", options.format, FORMATS)
    if not inputs:
        raise InvalidArgumentError("expected at least one input file, but got none")
    names = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    files = [(path, stated or _format(path)) for name in names for path in _expand(name)]
    examples = {kind == "files": path for path, kind in reversed(files)}
    if len(examples) > 1:
        raise InvalidArgumentError(
            f"expected either tables or files that are one row each, but got both "
            f"{listing(examples.values())}; choose with a pattern such as 'folder/*.jpg'"
        )
    found: list[Partition] = []
    has_content = any(os.path.isfile(path) and os.path.getsize(path) for path, _ in files)
    for kind, run in itertools.groupby(files, lambda each: each[1]):
        # Imported on demand, since pyarrow's readers are slow to load.
        split = importlib.import_module(f"{__package__}.{_READERS[kind]}").split
        paths = [path for path, _ in run]
        if kind == "files":
            found += split(paths, target_bytes)
            continue
        for path in map(os.path.abspath, paths):
            if kind in ("csv", "tsv", "jsonl", "json"):
                _check_is_text(path)
                # Jobs that write many parts leave some empty.
                if has_content and not os.path.getsize(path):
                    warnings.warn(f"{path} is empty", TensorbindWarning, stacklevel=2)
                    continue
            found += split(path, options, max(1, target_bytes), *["\t"] * (kind == "tsv"))
    return found


def _expand(given: PathLike) -> list[str]:
    absolute = as_path(given)
    name = os.path.expanduser(os.fsdecode(given))
    with file_errors("read", absolute):
        if os.path.isfile(name):
            return [name]
        if os.path.isdir(name):
            matches = [name]
        elif os.path.exists(name):
            raise InvalidArgumentError(
                f"expected a file or folder, but {name} is a pipe or device; save it to a file"
            )
        else:
            matches = [each for each in glob.glob(name, recursive=True) if not _is_clutter(each)]
        found = {os.path.normpath(path) for match in matches for path in _files(match)}
    if not found:
        if os.path.isdir(name):
            raise PathNotFoundError(f"expected input files, but the folder {name} has none")
        hint = "; download it first" if "://" in name else ""
        raise PathNotFoundError(f"no file matches {quoted(name, 300)}{hint}")
    return sorted(found, key=_natural)


def _files(path: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    if not os.path.isdir(path):
        if os.path.isfile(path) or not os.path.exists(path):  # a broken link is a bad row
            yield path
    elif (real := os.path.realpath(path)) not in above:
        for name in os.listdir(path):
            if not _is_clutter(name):
                yield from _files(os.path.join(path, name), above | {real})


def _is_clutter(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name.startswith((".", "~$")) or name in _CLUTTER


def _natural(path: str) -> tuple[list[list[str | int]], str]:
    parts = [re.split("([0-9]+)", name.casefold()) for name in path.split(os.sep)]
    return [[int(x) if at % 2 else x for at, x in enumerate(part)] for part in parts], path


def _format(path: str) -> str:
    name = re.sub(r"-\d+-of-\d+", "", Path(path).name.lower())
    name = name.removesuffix(".gz").removesuffix(".gzip")
    suffix = name.rpartition(".")[2] if "." in name else ""
    if suffix in _REMEDIES:
        raise InvalidArgumentError(
            f"cannot read .{suffix} files such as {path}; {_REMEDIES[suffix]}"
        )
    return _SUFFIXES.get(suffix, "files")


def _check_is_text(path: str) -> None:
    with opened(path, False) as (file, _):
        head = file.read(4)
    if head in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InvalidArgumentError(
            f"expected text, but {path} is a workbook or an archive; save the sheet as CSV"
        )
