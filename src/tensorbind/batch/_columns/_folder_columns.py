"""Columns that are stored in the names of folders, as in `day=2024-05-01/part-0.parquet`."""

import dataclasses
import functools
import os
import re
import urllib.parse
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from tensorbind.batch._column_names import plain_name
from tensorbind.batch._reading import Chunk, Partition, located

_PAIR = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL = "__HIVE_DEFAULT_PARTITION__"
_FROM_FOLDER = {b"origin": b"folder"}


def is_from_folder(field: Any) -> bool:
    return bool(field.metadata == _FROM_FOLDER)


def with_folder_columns(
    pieces: list[Partition], files: Sequence[str], roots: Collection[str]
) -> list[Partition]:
    """`roots` are the absolute folders that the inputs named, or named files in."""
    folders = dict.fromkeys(os.path.dirname(os.path.normpath(located(None, x))) for x in files)
    if not (names := list({name: 0 for folder in folders for name in _values(folder, roots)})):
        return pieces
    here = os.getcwd()  # a worker's may be another
    return [
        dataclasses.replace(piece, read=functools.partial(_read, piece.read, names, roots, here))
        for piece in pieces
    ]


def _values(folder: str, roots: Collection[str]) -> dict[str, str | None]:
    """Above the input, only an unbroken run of such names is taken to belong to the table."""
    upward = [PurePath(folder), *PurePath(folder).parents]
    depth = max((at for at, each in enumerate(upward) if str(each) in roots), default=0)
    values: dict[str, str | None] = {}
    for at, each in enumerate(upward):
        if pair := _PAIR.fullmatch(each.name):
            value = None if pair[2] in ("", _NULL) else _unescaped(pair[2])
            values.setdefault(_unescaped(pair[1]), value)
        elif at >= depth:
            break
    return values


def _unescaped(text: str) -> str:
    return urllib.parse.unquote_to_bytes(os.fsencode(text)).decode(errors="backslashreplace")


def _read(
    read: Callable[[], Iterator[Chunk]], names: Sequence[str], roots: Collection[str], here: str
) -> Iterator[Chunk]:
    values_in = functools.cache(lambda folder: _values(os.path.normpath(folder), roots))
    for chunk in read():
        batch = chunk.batch
        if isinstance(chunk.file, str):
            values = values_in(os.path.dirname(chunk.file))
            columns = {
                k: pa.repeat(pa.scalar(v, pa.string()), len(batch)) for k, v in values.items()
            }
        else:
            rows = [values_in(os.path.dirname(located(here, file))) for file in chunk.file]
            columns = {k: pa.array([row.get(k) for row in rows], pa.string()) for k in names}
        taken = set(map(plain_name, batch.schema.names))
        for name, column in columns.items():
            if plain_name(name) not in taken:
                batch = batch.append_column(pa.field(name, pa.string(), True, _FROM_FOLDER), column)
        yield dataclasses.replace(chunk, batch=batch)
