"""What one partition was scored into: its rows, its rejects, and a record that vouches for both."""

import abc
import base64
import dataclasses
import io
import json
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from tensorbind._base.files import file_errors, sync
from tensorbind._base.messages import short_str
from tensorbind.batch._jobs._writing import Layout, Sink
from tensorbind.errors import FailedPreconditionError

if TYPE_CHECKING:
    from tensorbind.formats.remote import ObjectPath

ROWS, REJECTS, RECORD = "rows", "rejects", "record.json"


@dataclasses.dataclass
class Record:
    """What came of one partition. It has no layout if no row was scored. `escaped` is None if the
    release that wrote it did not count such cells."""

    rows: int = 0
    rejected: int = 0
    first_reject: str | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    layout: Layout | None = None
    escaped: int | None = None

    def serialized(self, rows: Sink, rejects: Sink) -> bytes:
        fields = dict(vars(self), sizes=[rows.tell(), rejects.tell()])
        if self.layout:
            schema = base64.b64encode(self.layout.schema.serialize()).decode()
            fields["layout"] = [schema, self.layout.shapes]
        return json.dumps(fields).encode()

    @classmethod
    def parse(cls, text: bytes, sizes: Mapping[str, int]) -> "Record | None":
        """None if it is damaged, or the files beside it are. An empty one may be absent."""
        try:
            fields = json.loads(text)
            stated = zip((ROWS, REJECTS), fields.pop("sizes"), strict=True)
            if any(size != sizes.get(name, 0) for name, size in stated):
                return None
            if fields["layout"]:
                schema, shapes = fields["layout"]
                fields["layout"] = Layout(
                    pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema))),
                    tuple(None if shape is None else tuple(shape) for shape in shapes),
                )
            return cls(**fields)
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None


# Writes the rows and the rejects.
Fill = Callable[[Sink, Sink], Record]


class PartFolder(abc.ABC):
    """It may be written twice, even at the same time: the first that is whole stays."""

    path: "Path | ObjectPath"

    @property
    def name(self) -> str:
        return self.path.name

    def open(self, name: str) -> io.BufferedReader:
        with file_errors("read", str(self.path)):
            return (self.path / name).open("rb")

    @abc.abstractmethod
    def record(self) -> Record | None:
        """None if the part is absent or damaged."""

    @abc.abstractmethod
    def write(self, fill: Fill) -> Record: ...


class DiskPart(PartFolder):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path = path

    def record(self) -> Record | None:
        try:
            sizes = {name: (self.path / name).stat().st_size for name in (ROWS, REJECTS)}
            return Record.parse((self.path / RECORD).read_bytes(), sizes)
        except OSError:
            return None

    def write(self, fill: Fill) -> Record:
        if not self.path.parent.is_dir():
            raise FailedPreconditionError(
                f"the work folder {short_str(self.path.parent.parent)} is gone, or a worker cannot "
                "see it; on a cluster, write the output to s3:// or gs://, or to a disk that all "
                "share under one path"
            )
        attempt = self.path.with_name(f".{self.name}-{os.urandom(6).hex()}")
        try:
            with file_errors("write", self.path):
                attempt.mkdir()
                with (attempt / ROWS).open("wb") as rows, (attempt / REJECTS).open("wb") as rejects:
                    record = fill(rows, rejects)
                    (attempt / RECORD).write_bytes(record.serialized(rows, rejects))
                for file in attempt.iterdir():
                    sync(file)
                try:
                    attempt.rename(self.path)
                except OSError:
                    if not (earlier := self.record()):
                        raise
                    return earlier
        finally:
            shutil.rmtree(attempt, ignore_errors=True)
        return record
