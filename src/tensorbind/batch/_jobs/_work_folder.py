"""The folder beside the output where finished parts wait, so that a run can be continued."""

import abc
import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorbind._base.files import atomic_write, file_errors, sync
from tensorbind._base.messages import short_str
from tensorbind.batch._jobs._part_folder import RECORD, DiskPart, PartFolder, Record
from tensorbind.batch._jobs._writing import Sink
from tensorbind.errors import AlreadyExistsError, FailedPreconditionError

if TYPE_CHECKING:
    from tensorbind.formats.remote import ObjectPath

VERSION = 1
# Rises when the same inputs and options are read as other values; see `_earlier_parts`.
_READING = 3
MANIFEST, LOCK = "manifest.json", "lock"


class WorkFolder(abc.ABC):
    path: "Path | ObjectPath"
    _parts = ""

    def start(
        self,
        job: Mapping[str, str],
        download: str | None,
        resume: bool,
        overwrite: bool,
        upgrade: Callable[[int], None],
    ) -> None:
        """`job` describes whatever decides the output: the model, inputs and options. `download`
        describes a model at a URL by its contents, which are the same in every machine's cache.
        `upgrade` deletes the parts that an earlier reading, of the given number, got wrong."""
        facts = {**job, "download": download} if download else job
        has_parts = self.has_parts()
        if has_parts and resume:
            manifest = self._checked(job, download)
            self._parts = manifest["parts"]
            if (reading := manifest.get("reading", 1)) != _READING:
                upgrade(reading)
                self._describe(facts)
            return
        if has_parts and not overwrite:
            raise AlreadyExistsError(
                f"an earlier run did not finish, and left its work in {short_str(self.path)}; "
                "continue it with --resume (resume=True), or start again with --overwrite "
                "(overwrite=True)"
            )
        self.clear()
        # A name of its own, so that a worker that outlived an earlier run cannot write here.
        self._parts = f"parts-{os.urandom(6).hex()}"
        self._describe(facts)

    @abc.abstractmethod
    def locked(self) -> AbstractContextManager[None]:
        """A folder without a finished part is of no use, and is deleted at the end."""

    @abc.abstractmethod
    def check_lock(self) -> None:
        """Raise if another run is known to have taken it."""

    @abc.abstractmethod
    def part(self, index: int) -> PartFolder: ...

    @abc.abstractmethod
    def records(self, count: int) -> dict[int, Record]:
        """Those of the parts that are finished and whole."""

    @abc.abstractmethod
    def keep_only(self, indices: Iterable[int]) -> None:
        """Delete the other parts, and what unfinished attempts left."""

    @abc.abstractmethod
    def has_parts(self) -> bool: ...

    @abc.abstractmethod
    def clear(self) -> None: ...

    @abc.abstractmethod
    def output(self, name: str) -> AbstractContextManager[Sink]:
        """A file beside the folder, which appears or is replaced if the block succeeds."""

    @abc.abstractmethod
    def _has(self, parts: str) -> bool: ...

    @abc.abstractmethod
    def _read_manifest(self) -> bytes: ...

    @abc.abstractmethod
    def _write_manifest(self, text: bytes) -> None: ...

    def _in_use(self) -> FailedPreconditionError:
        return FailedPreconditionError(
            f"another run is writing this output (it holds {short_str(self.path)}); wait for it "
            "to end, or choose another output"
        )

    def _describe(self, facts: Mapping[str, str]) -> None:
        manifest = {"version": VERSION, "reading": _READING, "parts": self._parts, **facts}
        self._write_manifest(json.dumps(manifest).encode())

    def _checked(self, job: Mapping[str, str], download: str | None) -> dict[str, Any]:
        manifest = parse_manifest(self._read_manifest())
        if download and manifest.get("download") == download:
            manifest["model"] = job["model"]
        version, reading = manifest.get("version"), manifest.get("reading", 1)
        is_known = version == VERSION and reading in range(1, _READING + 1)
        if not is_known or not self._has(str(manifest.get("parts"))):
            problem = f"{short_str(self.path)} is damaged, or from another version of tensorbind"
        elif changed := [key for key, value in job.items() if manifest.get(key) != value]:
            problem = f"the {' and the '.join(changed)} changed since the run began"
            if "inputs" in changed and reading == 1:
                problem += (
                    ", or it was begun by an earlier tensorbind, which took Spark's leftovers "
                    "such as _temporary for inputs"
                )
        else:
            return manifest
        raise FailedPreconditionError(
            f"cannot resume: {problem}; start again with --overwrite (overwrite=True) in place of "
            "--resume"
        )


def parse_manifest(text: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        return {}


def part_name(index: int) -> str:
    return f"{index:06}"


class DiskWorkFolder(WorkFolder):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock of a process that is killed."""
        with file_errors("write", self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / LOCK).open("a")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Another run may have finished and deleted the file since it was opened.
                is_ours = os.path.samestat(os.fstat(lock.fileno()), (self.path / LOCK).stat())
            except (BlockingIOError, FileNotFoundError):
                is_ours = False
            if not is_ours:
                raise self._in_use()
            try:
                yield
            finally:
                if not self.has_parts():
                    self.clear()
                    with contextlib.suppress(OSError):
                        (self.path / LOCK).unlink()
                        self.path.rmdir()

    def check_lock(self) -> None:
        """No other run can take it."""

    def part(self, index: int) -> DiskPart:
        return DiskPart(self.path / self._parts / part_name(index))

    def records(self, count: int) -> dict[int, Record]:
        return {at: record for at in range(count) if (record := self.part(at).record())}

    def keep_only(self, indices: Iterable[int]) -> None:
        kept = set(map(part_name, indices))
        for part in list((self.path / self._parts).glob("*")):
            if part.name not in kept:
                with file_errors("write", part):
                    # A worker that outlived its run may still be at an attempt.
                    shutil.rmtree(part, ignore_errors=not part.name.isdigit())

    def has_parts(self) -> bool:
        return any(self.path.glob(f"parts-*/[0-9]*/{RECORD}"))

    def clear(self) -> None:
        for parts in list(self.path.glob("parts-*")):
            shutil.rmtree(parts, ignore_errors=True)
        (self.path / MANIFEST).unlink(missing_ok=True)

    @contextlib.contextmanager
    def output(self, name: str) -> Iterator[Sink]:
        """It is written among the parts, so that a killed run's is deleted with them."""
        file, target = self.path / self._parts / "output", self.path.with_name(name)
        with file_errors("write", target):
            try:
                with file.open("wb") as sink:
                    yield sink
                sync(file)
                if target.exists():
                    shutil.copymode(target, file)
                file.replace(target)
                sync(target.parent)
            finally:
                file.unlink(missing_ok=True)

    def _has(self, parts: str) -> bool:
        return any(each.name == parts for each in self.path.glob("parts-*"))

    def _read_manifest(self) -> bytes:
        with contextlib.suppress(OSError):
            return (self.path / MANIFEST).read_bytes()
        return b""

    def _write_manifest(self, text: bytes) -> None:
        with atomic_write(self.path / MANIFEST) as file:
            (self.path / self._parts).mkdir(exist_ok=True)
            file.write_bytes(text)
