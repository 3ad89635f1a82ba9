"""A greedy search: change one thing about the best candidate, and keep it if it clearly wins."""

import os
import time
from collections.abc import Sequence

from tensorbind._base.folders import folder_bytes
from tensorbind._native.runtime import ONEDNN
from tensorbind.engines.tensorflow import SWITCH
from tensorbind.formats.saved_model import Settings, cores
from tensorbind.tuning.optimize._candidates import Candidate, Harness, Variant
from tensorbind.tuning.optimize._child import Failure
from tensorbind.tuning.optimize._racing import Race, larger_batch_ratio, start_ratio
from tensorbind.tuning.optimize._report import Trial

# A candidate costs call * start ** START_WEIGHT: twice the start needs calls 30% shorter.
START_WEIGHT = 0.5
CLEAR_WIN = 0.96
CLEAR_LOSS = 1.2
_MAX_POOL = 4
SHORT_CALL = 0.0002  # seconds; threads have little to share in one
# More weights than this in the graph always add too much to the start.
_MAX_CONSTANT_BYTES = 32 << 20


class Search:
    """`best` is always verified. Nothing is begun that would run past `until`."""

    def __init__(
        self, harness: Harness, best: Candidate, until: float, log: list[Trial], start_weight: float
    ) -> None:
        self.best, self.was_cut_short = best, False
        self.dropped: dict[str, str] = {}
        self._harness, self._until = harness, until
        self._log, self._start_weight = log, start_weight

    @property
    def _settings(self) -> Settings:
        return self.best.settings or Settings()

    def run(self, trials: Sequence[str]) -> None:
        """The changes that tend to gain most come first, in case time runs out."""
        rewritten = self.best.variant.counts is not None
        if not rewritten:
            self._try_settings("grappler off", self._settings._replace(grappler="off"))
        matching = [name for name in trials if self._try_pass(name)]
        if not (os.environ.get(ONEDNN) or os.environ.get(SWITCH)) and self._try_onednn():
            for name in matching:  # they now run on other kernels
                self._try_pass(name)
        if cores() > 1:
            self._try_settings(
                "a pool of threads", self._settings._replace(pool=min(cores(), _MAX_POOL))
            )
            self._try_fewer_threads()
        for grappler in ("remapper", "default"):
            self._try_settings(f"grappler {grappler}", self._settings._replace(grappler=grappler))
        if rewritten:
            self._try_constants()

    def _left(self) -> float:
        return self._until - time.monotonic()

    def has_time(self) -> bool:
        enough = self._left() > 1.5 * self.best.start + 12 * self.best.call + 0.5
        self.was_cut_short |= not enough
        return enough and self.best.child.is_alive

    def _try_onednn(self) -> bool:
        """Whether it is on by default depends on the processor, so either may be a change."""
        if self._try_settings("oneDNN on", self._settings._replace(onednn=True)):
            return True
        ratio = self._log[-1].call_ratio if self._log else None
        if ratio is None or ratio > CLEAR_LOSS:  # that was a change, so it is off already
            return False
        return self._try_settings("oneDNN off", self._settings._replace(onednn=False))

    def _try_fewer_threads(self) -> None:
        if self._harness.was_busy and self.best.call > SHORT_CALL:
            # They would win only because other programs hold the cores, and lose ever after.
            self._log.append(Trial("fewer threads", None, None, "not tried: the machine is busy"))
            return
        for count in sorted({cores() // 2, cores() // 4 or 1, 1}, reverse=True):
            self._try_settings(f"threads={count}", self._settings._replace(threads=count))

    def _try_pass(self, name: str) -> bool:
        """Switch a trial pass. Returns whether it applies to this model at all."""
        if not self.has_time():
            return False
        current = self.best.variant
        try:
            variant = self._harness.build(current.skipped ^ {name}, seconds=self._left() / 2)
        except Failure as failure:
            self.dropped[name] = str(failure)
            return False
        if variant.counts == current.counts:
            return False
        is_added = name in current.skipped
        label = f"{'with' if is_added else 'without'} {name}"
        self.try_change(label, variant, self._settings, blamed=name if is_added else None)
        return name not in self.dropped

    def _try_constants(self) -> None:
        current = self.best.variant
        weights = folder_bytes(current.folder / "variables")
        if not 4096 < weights < _MAX_CONSTANT_BYTES or not self.has_time():
            return
        label = "weights as constants"
        try:
            variant = self._harness.build(
                current.skipped, 2 * _MAX_CONSTANT_BYTES, self._left() / 2
            )
        except Failure as failure:
            self._log.append(Trial(label, None, None, str(failure)))
            return
        if folder_bytes(variant.folder / "variables") < weights:
            self.try_change(label, variant, self._settings)

    def _try_settings(self, label: str, settings: Settings) -> bool:
        return settings != self._settings and self.try_change(label, self.best.variant, settings)

    def try_change(
        self, label: str, variant: Variant, settings: Settings | None, blamed: str | None = None
    ) -> bool:
        """Returns whether it won. The loser's child is ended."""
        if not self.has_time():
            return False
        self._harness.progress(f"Trying {label}")
        holder, challenger, call, start = self.best, None, None, None
        try:
            patience = min(self._left(), 5 + 5 * holder.start)
            challenger = self._harness.launch(variant, settings, patience)
            start = start_ratio(holder, challenger)
            needed = CLEAR_WIN / start**self._start_weight
            race = Race(self._harness, holder, challenger).run(
                2 if needed < 0.6 else 4, self._until
            )
            if min(race.ratios()) < needed:  # a win must hold up over more rounds
                race.run(8, min(self._until, time.monotonic() + 4))
            call = max(race.ratios())
            if call >= needed:
                outcome = "no faster" if call >= CLEAR_WIN else "too slow to start"
            elif larger_batch_ratio(self._harness, holder, challenger, self._until) > CLEAR_LOSS:
                outcome = "slower at a larger batch"
            else:
                self._harness.verify(challenger, self._left())
                self.best, outcome = challenger, "kept"
        except Failure as failure:
            outcome = str(failure)
            if blamed is not None and failure.error is not None:
                self.dropped[blamed] = outcome
        self._log.append(Trial(label, call, start, outcome))
        loser = holder if self.best is challenger else challenger
        if loser is not None:
            loser.child.close()
        return self.best is challenger
