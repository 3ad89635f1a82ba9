"""Fixtures that spare a test of `optimize` the timing and the processes that it does not check."""

import contextlib
import json

import pytest

from tensorbind.tuning.optimize import (
    _candidates,
    _child,
    _choosing,
    _lower_precision,
    _search,
    _worker,
)


class ChildInThisProcess(_child.Child):
    """The real worker, spoken to in the same JSON. It must neither crash nor hang."""

    is_alive = True

    def __init__(self, scratch):
        self.scratch = scratch
        self.worker = _worker.Worker(json.loads((scratch / "job.json").read_text()))

    def _exchange(self, request, until):
        with contextlib.chdir(self.scratch):
            return _worker.reply_to(request, self.worker)

    def close(self):
        self.is_alive, self.worker = False, None


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(_candidates, "Child", ChildInThisProcess)


@pytest.fixture
def untimed(monkeypatch):
    """Verification alone decides, so that a busy machine cannot change the outcome."""
    monkeypatch.setattr(_search.Search, "has_time", lambda self: False)
    monkeypatch.setattr(_choosing, "_final_ratio", lambda *_: 0.1)
    monkeypatch.setattr(_choosing, "_time_starts_again", lambda *_: None)
    monkeypatch.setattr(_lower_precision, "_call_ratios", lambda *_: (0.5, 0.5))
