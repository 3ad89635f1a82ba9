"""Where `optimize` makes and runs its candidates: a scratch folder, children and a deadline."""

import dataclasses
import functools
import itertools
import json
import math
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorbind.formats.saved_model import ENGINE_FOLDER, FILE, Settings, cores, write_settings
from tensorbind.tuning.optimize._child import Child, Failure, OutOfTime

TENSORFLOW, FLOAT32 = "tensorflow", "float32"


@dataclasses.dataclass(frozen=True)
class Lowering:
    """What a variant has for another engine. `stages` says, by signature, which are lowered."""

    engine: str
    skipped: tuple[str, ...]  # of the passes that prepare it
    stages: Mapping[str, Sequence[bool]]
    has_own_graph: bool  # one with stages in it, which has not been verified on TensorFlow
    threads: int | None = None
    precision: str = FLOAT32
    plan: Any = None  # for int8, a `Plan`


@dataclasses.dataclass(frozen=True)
class Variant:
    """A model's files. `counts` has each pass's rewrites, and is None for the original."""

    folder: Path
    counts: Mapping[str, int] | None = None
    skipped: frozenset[str] = frozenset()
    constants: int | None = None  # how many bytes of weights may stay in the graph
    lowering: Lowering | None = None

    @property
    def engine(self) -> str:
        return self.lowering.engine if self.lowering else TENSORFLOW


@dataclasses.dataclass
class Candidate:
    """A variant that is loaded in a child of its own. With no `settings`, it is as it came."""

    variant: Variant
    settings: Settings | None
    folder: Path
    child: Child
    start: float  # seconds from the process's start to its first result
    start_work: float  # the same in processor time, which a busy machine changes far less
    call: float = 0.0
    difference: float = 0.0
    nan_differences: Sequence[str] = ()


class Harness:
    """Builds variants and starts candidates, each in a child process, before one deadline."""

    def __init__(
        self, scratch: Path, job: dict[str, Any], deadline: float, progress: Callable[[str], object]
    ) -> None:
        self.deadline, self.progress = deadline, progress
        self.was_busy = os.getloadavg()[0] > 0.75 * cores()  # before any work of ours
        self.patience = math.inf  # seconds after which a candidate under test is taken to hang
        self.timed_key: str | None = next(iter(job["signatures"]), None)
        self._scratch, self._tags = scratch, job["tags"]
        self._children: list[Child] = []
        self._builder: Child | None = None
        self._numbers = itertools.count()
        self._variants: dict[object, Variant] = {}
        (scratch / "job.json").write_text(json.dumps(job))

    def left(self) -> float:
        return self.deadline - time.monotonic()

    def until(self, seconds: float | None) -> float:
        return self.deadline if seconds is None else min(self.deadline, time.monotonic() + seconds)

    def ask(self, task: str, seconds: float | None = None, **arguments: object) -> Any:
        """Run a task in the child that holds the original, which is replaced if it has died."""
        if self._builder is None or not self._builder.is_alive:
            self._builder = self._new_child()
        return self._builder.ask(task, self.until(seconds), **arguments)

    def build(
        self, skipped: Collection[str], constants: int | None = None, seconds: float | None = None
    ) -> Variant:
        key = (frozenset(skipped), constants)
        if key not in self._variants:
            folder = self.new_folder()
            counts = self.ask(
                "build", seconds, folder=str(folder), skipped=list(skipped), constants=constants
            )
            self._variants[key] = Variant(folder, counts, *key)
        return self._variants[key]

    def with_engine_files(self, variant: Variant, lowering: Lowering, seconds: float) -> Variant:
        """The same graph, with these files for an engine in place of any that it has."""
        folder = self._linked(variant.folder, without=ENGINE_FOLDER)
        self.ask(
            "write_lowered",
            seconds,
            folder=str(folder),
            engine=lowering.engine,
            skipped=lowering.skipped,
            keys=list(lowering.stages),
            threads=lowering.threads,
            precision=lowering.precision,
            plan=lowering.plan,
        )
        return dataclasses.replace(variant, folder=folder, lowering=lowering)

    def launch(
        self, variant: Variant, settings: Settings | None, seconds: float | None = None
    ) -> Candidate:
        """Start it just as a user's process would, settings file and all."""
        folder = variant.folder
        if settings is not None:
            folder = self._linked(folder, without=FILE)
            write_settings(folder, settings, self._tags)
        began, child = time.monotonic(), self._new_child()
        try:
            work = child.ask(
                "start", self.until(seconds), folder=str(folder), engine=variant.engine
            )
        except Failure:
            child.close()
            raise
        return Candidate(variant, settings, folder, child, time.monotonic() - began, work)

    def verify(self, candidate: Candidate, seconds: float | None = None) -> None:
        """Raises a Failure, and ends the candidate, unless it answers as the original does."""
        until, hung = self.until(seconds), time.monotonic() + self.patience
        lowering = candidate.variant.lowering
        ask = functools.partial(
            candidate.child.ask, "verify", min(until, hung), folder=str(candidate.folder)
        )
        try:
            candidate.difference, candidate.nan_differences = ask(
                engine=candidate.variant.engine,
                lowered=list(lowering.stages) if lowering else [],
                is_exact=lowering is None or lowering.precision == FLOAT32,
            )
            if lowering and lowering.has_own_graph:
                ask(engine=TENSORFLOW, lowered=[])
        except Failure as failure:
            candidate.child.close()
            if isinstance(failure, OutOfTime) and hung < until:
                raise Failure("it hangs on a call that the original answers") from None
            raise

    def close(self) -> None:
        for child in self._children:
            child.close()

    def _new_child(self) -> Child:
        if self.left() <= 0:
            raise OutOfTime
        self._children.append(Child(self._scratch))
        return self._children[-1]

    def _linked(self, source: Path, without: Path) -> Path:
        """A new folder of links to a model's files, but for one entry of its `assets.extra`."""
        folder, extra = self.new_folder(), without.parent
        (folder / extra).mkdir(parents=True)
        for entry in (*source.iterdir(), *(source / extra).glob("*")):
            if (name := entry.relative_to(source)) not in (extra, without):
                (folder / name).symlink_to(entry)
        return folder

    def new_folder(self) -> Path:
        return self._scratch / f"model-{next(self._numbers)}"
