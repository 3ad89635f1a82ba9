"""Which files the inputs name, and the format of each."""

import glob
import importlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tensorbind._base.arguments import one_or_many
from tensorbind._base.files import PathLike, as_path, file_errors
from tensorbind._base.messages import short_repr, short_reprs, short_str, unknown_name, warn
from tensorbind.batch._reading._ignored_files import (
    DELTA_LOG,
    check_delta_log,
    is_bookkeeping,
    is_clutter,
)
from tensorbind.batch._reading._pieces import Partition, ReadOptions, opened
from tensorbind.batch._reading._storage import absolute, as_object, file_size
from tensorbind.errors import InvalidArgumentError, PathNotFoundError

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
_TABLES, _JSON = {"csv", "tsv"}, {"jsonl", "json"}
_SUFFIXES = {name: name for name in _READERS if name != "files"} | {
    "tab": "tsv",
    "ndjson": "jsonl",
    "jsonlines": "jsonl",
    "pq": "parquet",
    "parq": "parquet",
    "tfrecords": "tfrecord",
    "tfrec": "tfrecord",
    "tfr": "tfrecord",
}
_ZLIB = {"zlib", "zz", "z", "deflate"}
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


def input_files(inputs: PathLike | Iterable[PathLike]) -> list[str]:
    """The files in some files, folders and patterns, in order."""
    if not (files := [file for name in one_or_many(inputs) for file in _expand(name)]):
        raise InvalidArgumentError("expected at least one input file, but got none")
    return files


def input_roots(inputs: Iterable[PathLike]) -> frozenset[str]:
    """For each input, the deepest folder that it spells out and that holds all its files. A URL
    is normalized as a path would be."""
    roots = set()
    for given in inputs:
        if path := as_object(given):
            from tensorbind.batch._reading._bucket_files import bucket_root

            roots.add(os.path.normpath(str(bucket_root(path))))
            continue
        name = os.path.expanduser(os.fsdecode(given))
        if not os.path.isdir(name):
            name = os.path.dirname(name if os.path.exists(name) else re.split(r"[*?\[]", name)[0])
        roots.add(os.path.abspath(name))
    return frozenset(roots)


def partitions(
    paths: Sequence[str],
    options: ReadOptions,
    target_bytes: int | None = None,
    *,
    names_files: bool = False,
) -> list[Partition]:
    """The pieces of the files, in order. Where each row `names_files`, a few bytes of a table are
    much work, so its pieces are far smaller."""
    stated = options.format and _SUFFIXES.get(options.format.lower(), options.format.lower())
    if stated and stated not in _READERS:
        raise unknown_name("input format", options.format, _READERS)
    files = [(path, stated or _format(path)) for path in paths]
    _warn_of_idle_options(options, {kind for _, kind in files})
    total = sum(map(file_size, paths))
    # A small input is cut finer, to occupy every core and to lose less in a kill. The machine has
    # no say, so that a run can be resumed on another.
    target_bytes = target_bytes or min(max(total // 16, 2 << 20), 16 << 20)
    table_bytes = min(max(total // 64, 4 << 10), 128 << 10) if names_files else target_bytes
    examples = {kind == "files": path for path, kind in reversed(files)}
    if len(examples) > 1:
        raise InvalidArgumentError(
            f"expected either tables or files that are one row each, but got both "
            f"{short_reprs(examples.values())}; choose with a pattern such as 'folder/*.jpg'"
        )
    found: list[Partition] = []
    more: dict[str, dict[str, object]] = {
        "tsv": {"usual": "\t"},
        "parquet": {"cuts_groups": names_files},
    }
    for kind, run in itertools.groupby(files, lambda each: each[1]):
        # Imported on demand, since pyarrow's readers are slow to load.
        split = importlib.import_module(f"{__package__}.{_READERS[kind]}").split
        alike = [path for path, _ in run]
        if kind == "files":
            found += split(alike, target_bytes)
            continue
        for path in map(absolute, alike):
            if kind in _TABLES | _JSON:
                _check_is_text(path)
                # Jobs that write many parts leave some empty.
                if total and not file_size(path):
                    warn(f"{short_str(path)} is empty")
                    continue
            found += split(path, options, table_bytes, **more.get(kind, {}))
    return found


def _warn_of_idle_options(options: ReadOptions, kinds: set[str]) -> None:
    for flag, is_given, users in (
        ("--delimiter", options.delimiter is not None, _TABLES),
        ("--decimal", options.decimal is not None, _TABLES),
        ("--quoting", options.quoting is not None, _TABLES),
        ("--no-header", not options.header, _TABLES),
        ("--skip-rows", bool(options.skip_rows), _TABLES | _JSON),
        ("--encoding", options.encoding != "utf-8", _TABLES | _JSON),
    ):
        if is_given and users.isdisjoint(kinds):
            note = f"{flag} has no effect on the format {short_reprs(sorted(kinds))}; see --format"
            warn(note, stacklevel=3)


def _expand(given: PathLike) -> list[str]:
    if url := as_object(given):
        from tensorbind.batch._reading._bucket_files import bucket_files

        return sorted(bucket_files(url), key=_natural)
    checked = as_path(given)
    name = os.path.expanduser(os.fsdecode(given))
    with file_errors("read", checked):
        if os.path.isfile(name):
            return [name]
        if os.path.isdir(name):
            matches = [name]
        elif os.path.exists(name):
            raise InvalidArgumentError(
                f"expected a file or folder, but {short_str(name)} is a pipe or device; "
                "save it to a file"
            )
        else:
            matches = _matches(name)
        found = {os.path.normpath(path) for match in matches for path in _files(match)}
    if not found:
        if os.path.isdir(name):
            raise PathNotFoundError(
                f"expected input files, but the folder {short_str(name)} has none"
            )
        raise PathNotFoundError(f"no file matches {short_repr(name, 300)}")
    return sorted(found, key=_natural)


def _matches(pattern: str) -> list[str]:
    """A wildcard does not lead into a folder such as _temporary, but its name does."""
    spelled = set(Path(pattern).parts)
    return [
        str(path)
        for path in map(Path, glob.glob(pattern, recursive=True))
        if not is_clutter(path.name)
        and not any(is_bookkeeping(name) and name not in spelled for name in path.parts)
    ]


def _files(path: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    if not os.path.isdir(path):
        if os.path.isfile(path) or not os.path.exists(path):  # a broken link is a bad row
            yield path
    elif (real := os.path.realpath(path)) not in above:
        log = Path(path, DELTA_LOG)
        check_delta_log(log, [each.name for each in log.glob("*") if each.is_file()])
        for name in os.listdir(path):
            if not is_clutter(name):
                yield from _files(os.path.join(path, name), above | {real})


def _natural(path: str) -> tuple[list[list[str | int]], str]:
    parts = [re.split("([0-9]+)", name.casefold()) for name in path.split(os.sep)]
    return [[int(x) if at % 2 else x for at, x in enumerate(part)] for part in parts], path


def _format(path: str) -> str:
    name = re.sub(r"-\d+-of-\d+", "", Path(path).name.lower())
    name = name.removesuffix(".gz").removesuffix(".gzip")
    stem, _, suffix = name.rpartition(".") if "." in name else (name, "", "")
    if suffix in _ZLIB and _SUFFIXES.get(stem.rpartition(".")[2]) == "tfrecord":
        return "tfrecord"
    if suffix in _REMEDIES:
        raise InvalidArgumentError(
            f"cannot read .{suffix} files such as {short_str(path)}; {_REMEDIES[suffix]}"
        )
    return _SUFFIXES.get(suffix, "files")


def _check_is_text(path: str) -> None:
    with opened(path, False) as (file, _):
        head = file.read(4)
    if head in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InvalidArgumentError(
            f"expected text, but {short_str(path)} is a workbook or an archive; save the sheet as "
            "CSV"
        )
