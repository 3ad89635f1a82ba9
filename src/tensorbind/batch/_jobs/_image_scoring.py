"""Scoring images side by side: each core decodes one, and then calls the model with it alone.

After a call, ONNX Runtime's own threads spin for tens of milliseconds, on the cores that decoding
needs. And one image's activations stay in a core's cache, where those of a batch do not.
"""

import functools
import os
import threading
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
_SCRATCH_BYTES = 16 << 20
_THREADS_FOR_ONE_IMAGE = 8


def suits_side_by_side(signature: Signature, plan: Plan) -> bool:
    area = sum(feed.pixels.area for feed in plan.feeds.values() if isinstance(feed, ImageFeed))
    takes_one = Scorer(signature, plan).fixed_rows in (None, 1)
    return takes_one and area in _AREAS and signature.engines == ("onnxruntime",)


class SideBySideScorer(Scorer):
    """`on_one_thread` gives the same signature, of a model that has no threads of its own."""

    def __init__(
        self, signature: Signature, plan: Plan, threads: int, on_one_thread: Callable[[], Signature]
    ) -> None:
        super().__init__(signature, plan)
        self._threads, self._on_one_thread = threads, functools.cache(on_one_thread)
        self.rows_at_once = _IMAGES_A_THREAD * threads
        # Once glibc has freed a block of this size, it keeps as much for reuse. Otherwise each
        # image's memory goes back to the system, and getting it back doubles the cost of decoding.
        np.empty(_SCRATCH_BYTES, np.uint8)

    def score(self, batch: Any, skips: bool, first_row: int) -> tuple[list[Part], list[Reject]]:
        # A few images are done sooner in turn, each on all the model's threads.
        is_few = len(batch) < 2 or len(batch) * _THREADS_FOR_ONE_IMAGE <= self._threads
        scorer = Scorer(self._signature if is_few else self._on_one_thread(), self._plan)
        free_cores = _free_cores(self._threads, os.getpid())

        def score_one(at: int) -> tuple[list[Part], list[Reject]]:
            return scorer.score(batch.slice(at, 1), True, first_row + at)

        def on_a_free_core(at: int) -> tuple[list[Part], list[Reject]]:
            with free_cores:
                return score_one(at)

        if is_few:
            results = list(map(score_one, range(len(batch))))
        else:
            with ThreadPoolExecutor(self._threads) as pool:
                results = list(pool.map(on_a_free_core, range(len(batch))))
        rejects = [each for _, failed in results for each in failed]
        if rejects and not skips:
            raise RowError(rejects[0])
        return [each for parts, _ in results for each in parts], rejects


@functools.cache
def _free_cores(threads: int, _process: int) -> threading.Semaphore:
    """The partitions that are scored at once share them, but a forked process starts afresh."""
    return threading.Semaphore(threads)
