"""The program of `optimize`'s children: a line of JSON in names a task, and a line out answers.

It runs in the scratch folder. Its start is timed as a user's would be, so it imports late.
"""

import functools
import json
import os
import queue
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorbind.proto as proto
from tensorbind.saved_model._bundle import SavedModelBundle
from tensorbind.saved_model._load import load
from tensorbind.tuning._exchange import read_values, write_values

if TYPE_CHECKING:
    from tensorbind.tuning._model import Model

_CALLS, _EXPECTED, _FIRST = Path("calls.npz"), Path("expected.npz"), Path("first.npz")


class Worker:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._batches: dict[int | None, Any] = {}

    def _load(self, folder: str | None = None, **options: Any) -> SavedModelBundle:
        """A candidate with its settings, or the original with none."""
        options |= {"op_libraries": self._job["op_libraries"], "tuned": folder is not None}
        return load(folder or self._job["source"], self._job["tags"], **options)

    def record(self) -> dict[str, object]:
        """Choose the calls to verify with, and store what the original answers."""
        from tensorbind.tuning import _verifying

        given = read_values(Path("given.npz"))
        try:
            recording = _verifying.record(self._load, self._job["signatures"], given)
        except _verifying.Unverifiable as reason:
            return {"unverifiable": str(reason)}
        write_values(_FIRST, recording.calls[0])
        write_values(_CALLS, recording.calls)
        write_values(_EXPECTED, [recording.results, recording.random])
        return {"notes": recording.notes}

    def verify(self, folder: str) -> float:
        """The largest difference from the original. Raises if it is past the tolerance."""
        from tensorbind.tuning import _verifying

        calls, (expected, random) = read_values(_CALLS), read_values(_EXPECTED)
        with self._load(folder) as model:
            found = _verifying.replay(model, calls)
        return _verifying.compare(calls, expected, found, random, self._job["tolerance"])

    @functools.cached_property
    def _model(self) -> "Model":
        from tensorbind.tuning._model import model_from

        config = proto.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True  # only for speed
        with self._load(config=config) as loaded:
            loaded.signatures = {key: loaded.signatures[key] for key in self._job["signatures"]}
            return model_from(loaded)

    def passes(self) -> dict[str, list[str]]:
        """The passes' names. Raises if the model is not of a kind that can be rewritten."""
        from tensorbind.tuning import _pipeline

        _ = self._model
        return {"all": _pipeline.NAMES, "trials": _pipeline.TRIALS}

    def build(self, folder: str, skipped: list[str], constants: int | None) -> dict[str, int]:
        """Write a rewritten model, and return how many rewrites each pass made."""
        from tensorbind.tuning._model_writing import CONSTANT_BYTES, write_model
        from tensorbind.tuning._pipeline import rewrite

        model = self._model.copy()
        counts = rewrite(model, skipped)
        Path(folder).mkdir()
        write_model(model, Path(folder), constants or CONSTANT_BYTES)
        return counts

    def start(self, folder: str) -> float:
        """Load a model and call it once. Returns the processor time since the process began."""
        key, self._batches[None] = read_values(_FIRST)
        self._timed = self._load(folder)
        self._signature = self._timed.signatures[key]
        self._signature(self._batches[None])
        return time.process_time()

    def prepare_batch(self, size: int) -> bool:
        """Whether the model can be timed at this batch size."""
        from tensorbind.tuning._resizing import with_batch

        if size not in self._batches:
            inputs = with_batch(self._batches[None], self._signature, size)
            if inputs is None:
                return False
            self._signature(inputs)
            self._batches[size] = inputs
        return True

    def time_calls(self, seconds: float, batch: int | None) -> float:
        """A low quantile of the calls' times, since noise only ever adds."""
        signature, inputs, clock = self._signature, self._batches[batch], time.perf_counter
        times: list[float] = []
        end = clock() + seconds
        while (before := clock()) < end or not times:
            signature(inputs)
            times.append(clock() - before)
        return sorted(times)[len(times) // 5]


def _listen(requests: "queue.SimpleQueue[bytes]") -> None:
    for line in sys.stdin.buffer:
        requests.put(line)
    os._exit(0)  # the parent is gone, and the main thread may be stuck in the runtime


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a model may print
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    worker = Worker(json.loads(Path("job.json").read_text()))
    while True:
        task, arguments = json.loads(requests.get())
        try:
            reply = {"result": getattr(worker, task)(**arguments)}
        except Exception as error:
            reply = {"error": type(error).__name__, "message": str(error)[:1000]}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
