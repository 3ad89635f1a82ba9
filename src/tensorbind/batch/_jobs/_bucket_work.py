"""The work folder on object storage. Nothing is renamed there, but each object appears whole."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tensorbind._base.messages import short_str
from tensorbind.batch._jobs._lease import Lease
from tensorbind.batch._jobs._part_folder import (
    RECORD,
    REJECTS,
    ROWS,
    Fill,
    PartFolder,
    Record,
)
from tensorbind.batch._jobs._work_folder import (
    LOCK,
    MANIFEST,
    WorkFolder,
    parse_manifest,
    part_name,
)
from tensorbind.batch._jobs._writing import Sink
from tensorbind.errors import AbortedError, FailedPreconditionError, TensorbindError
from tensorbind.formats.remote import ObjectPath, delete_objects, read_objects

_MAX_JSON_BYTES = 1 << 28
_FINISHED = re.compile(rf"parts-[^/]*/[0-9]+/{RECORD}")


class BucketPart(PartFolder):
    """Its record is written last."""

    path: ObjectPath

    def __init__(self, path: ObjectPath) -> None:
        self.path = path

    def record(self) -> Record | None:
        sizes = {name: each.size for name, each in self.path.below().items()}
        return Record.parse(_read(self.path / RECORD), sizes) if RECORD in sizes else None

    def write(self, fill: Fill) -> Record:
        self._check_is_wanted()
        with (self.path / ROWS).create() as rows, (self.path / REJECTS).create() as rejects:
            record = fill(rows, rejects)
            self._check_is_wanted()
            if earlier := self.record():
                return earlier
            for sink in (rows, rejects):
                if sink.tell():
                    sink.commit()
            (self.path / RECORD).write_bytes(record.serialized(rows, rejects))
        return record

    def _check_is_wanted(self) -> None:
        """A worker may outlive its run, and must then leave nothing behind."""
        parts = self.path.parent
        if parse_manifest(_read(parts.parent / MANIFEST)).get("parts") != parts.name:
            raise FailedPreconditionError(
                f"the work folder {short_str(parts.parent)} is gone, or a worker cannot see it; "
                "on a cluster, give every machine the same endpoint, such as AWS_ENDPOINT_URL"
            )


class BucketWorkFolder(WorkFolder):
    path: ObjectPath

    def __init__(self, path: ObjectPath) -> None:
        self.path = path
        self._lease = Lease(path / LOCK)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.path.is_dir()  # only a listing tells a missing bucket from a missing object
        if not self._lease.acquire():
            raise self._in_use()
        try:
            yield
        finally:
            try:
                with contextlib.suppress(TensorbindError):
                    if not self.has_parts():
                        self.clear()
            finally:
                with contextlib.suppress(TensorbindError):
                    self._lease.release()

    def check_lock(self) -> None:
        if self._lease.is_lost:
            raise AbortedError(
                f"another run has taken over this output, or {short_str(self.path)} was deleted; "
                "let that run finish, or choose another output"
            )

    def part(self, index: int) -> BucketPart:
        return BucketPart(self.path / self._parts / part_name(index))

    def records(self, count: int) -> dict[int, Record]:
        sizes = defaultdict[str, dict[str, int]](dict)
        for path, each in (self.path / self._parts).below().items():
            part, _, name = path.partition("/")
            sizes[part][name] = each.size
        indices = [at for at in range(count) if RECORD in sizes[part_name(at)]]
        texts = read_objects((self.part(at).path / RECORD for at in indices), _MAX_JSON_BYTES)
        return {
            at: record
            for at, text in zip(indices, texts, strict=True)
            if isinstance(text, bytes) and (record := Record.parse(text, sizes[part_name(at)]))
        }

    def keep_only(self, indices: Iterable[int]) -> None:
        kept, parts = set(map(part_name, indices)), self.path / self._parts
        self._delete([parts / x for x in parts.below() if x.partition("/")[0] not in kept])

    def has_parts(self) -> bool:
        return any(map(_FINISHED.fullmatch, self.path.below()))

    def clear(self) -> None:
        """The manifest goes first, which tells workers that are still busy to write nothing."""
        names = [name for name in self.path.below() if name == MANIFEST or name[:6] == "parts-"]
        self._delete([self.path / name for name in sorted(names)])

    @contextlib.contextmanager
    def output(self, name: str) -> Iterator[Sink]:
        with self.path.with_name(name).create() as sink:
            yield sink
            self._confirm_lock()
            sink.commit()

    def _has(self, parts: str) -> bool:
        return parts.startswith("parts-") and parts in self.path.children()[1]

    def _read_manifest(self) -> bytes:
        return _read(self.path / MANIFEST)

    def _write_manifest(self, text: bytes) -> None:
        self._confirm_lock()
        (self.path / MANIFEST).write_bytes(text)

    def _confirm_lock(self) -> None:
        if not self._lease.is_held():
            self.check_lock()

    def _delete(self, paths: list[ObjectPath]) -> None:
        if paths:
            self._confirm_lock()
            delete_objects(paths)


def _read(path: ObjectPath) -> bytes:
    """Nothing, if it is absent."""
    (text,) = read_objects([path], _MAX_JSON_BYTES)
    return text if isinstance(text, bytes) else b""
