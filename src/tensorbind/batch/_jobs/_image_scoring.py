"""Scoring images side by side: each core decodes one, and then calls the model with it alone.

After a call, ONNX Runtime's own threads spin for tens of milliseconds, on the cores that decoding
needs. And one image's activations stay in a core's cache, where those of a batch do not.
"""

import functools
import os
import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tensorbind.batch._columns import ImageFeed, Plan
from tensorbind.batch._jobs._scoring import Part, Scorer
from tensorbind.batch._row_errors import Reject, RowError
from tensorbind.model import Signature

# Smaller images are too little work for a call each, and larger ones take too much memory.
_AREAS = range(128 * 128, 724 * 724)
_IMAGES_A_THREAD = 16
_MAX_COPIES = 4
_SCRATCH_BYTES = 16 << 20
_THREADS_FOR_ONE_IMAGE = 8


def suits_side_by_side(signature: Signature, plan: Plan, threads: int) -> bool:
    area = sum(feed.pixels.area for feed in plan.feeds.values() if isinstance(feed, ImageFeed))
    if area not in _AREAS or Scorer(signature, plan).fixed_rows not in (None, 1):
        return False
    engines = signature.engines
    return engines == ("onnxruntime",) or (engines == ("openvino",) and threads <= _MAX_COPIES)


class SideBySideScorer(Scorer):
    """`copy` gives the signature in a numbered copy of the model that has only one thread."""

    def __init__(
        self, signature: Signature, plan: Plan, threads: int, copy: Callable[[int], Signature]
    ) -> None:
        super().__init__(signature, plan)
        self._threads, self._copy = threads, copy
        self.rows_at_once = _IMAGES_A_THREAD * threads
        # Once glibc has freed a block of this size, it keeps as much for reuse. Otherwise each
        # image's memory goes back to the system, and getting it back doubles the cost of decoding.
        np.empty(_SCRATCH_BYTES, np.uint8)

    def score(self, batch: Any, skips: bool, first_row: int) -> tuple[list[Part], list[Reject]]:
        rows = [(batch.slice(at, 1), first_row + at) for at in range(len(batch))]
        # A few images are done sooner in turn, each on all the model's threads.
        if len(rows) < 2 or len(rows) * _THREADS_FOR_ONE_IMAGE <= self._threads:
            results = [Scorer.score(self, row, True, number) for row, number in rows]
        else:
            results = self._side_by_side(rows)
        rejects = [each for _, failed in results for each in failed]
        if rejects and not skips:
            raise RowError(rejects[0])
        return [each for parts, _ in results for each in parts], rejects

    @functools.cached_property
    def _scorers(self) -> list[Scorer]:
        """One for each core. A model on OpenVINO takes one call at a time, so each needs a copy."""
        is_shared = self._signature.engines == ("onnxruntime",)
        copies = [self._copy(number) for number in range(1 if is_shared else self._threads)]
        return [Scorer(copies[core % len(copies)], self._plan) for core in range(self._threads)]

    def _side_by_side(self, rows: list[tuple[Any, int]]) -> list[tuple[list[Part], list[Reject]]]:
        scorers, free = self._scorers, _free_cores(self._threads, os.getpid())

        def score(row: Any, number: int) -> tuple[list[Part], list[Reject]]:
            core = free.get()
            try:
                return scorers[core].score(row, True, number)
            finally:
                free.put(core)

        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(score, *zip(*rows, strict=True)))


@functools.cache
def _free_cores(threads: int, _process: int) -> queue.Queue[int]:
    """The partitions that are scored at once share them, but a forked process starts afresh."""
    free: queue.Queue[int] = queue.Queue()
    for core in range(threads):
        free.put(core)
    return free
