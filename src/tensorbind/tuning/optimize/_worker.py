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
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorbind.proto as proto
from tensorbind.engines.lowered import CALLS_BEFORE_FIXING
from tensorbind.errors import FailedPreconditionError
from tensorbind.loading import load
from tensorbind.model import SavedModelBundle
from tensorbind.tuning.optimize._value_files import read_values, write_values

if TYPE_CHECKING:
    from tensorbind.ir import Model
    from tensorbind.tuning.optimize._lowering_tasks import LoweringTasks
    from tensorbind.tuning.verifying import Recording

_RECORDING, _NAN_CALLS, _FIRST = Path("recording.npz"), Path("nans.npz"), Path("first.npz")
_DOUBTFUL, _REFUSALS = Path("doubtful.npz"), Path("refusals.npz")
_CALIBRATION, _HELD_BACK = Path("calibration.npz"), Path("held_back.npz")


class Worker:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._batches: dict[int | None, Any] = {}
        self._settled: set[int | None] = set()

    def _load(
        self, folder: str | None = None, engine: str = "tensorflow", **options: Any
    ) -> SavedModelBundle:
        """A candidate, or else the original, with any settings that it has."""
        options["op_libraries"] = self._job["op_libraries"]
        return load(folder or self._job["source"], self._job["tags"], engine=engine, **options)

    def record(self) -> dict[str, object]:
        """Choose the calls to verify with, and store what the original answers."""
        from tensorbind.ir import looks_for_nan
        from tensorbind.tuning import _resizing
        from tensorbind.tuning.verifying import Unverifiable, record, with_bad_indices

        given, keys = read_values(Path("given.npz")), self._job["signatures"]
        try:
            recording, model = record(self._load, keys, given)
        except Unverifiable as reason:
            return {"unverifiable": str(reason)}
        guarded = [key for key in keys if looks_for_nan(model, key)]
        self._recorded = recording, model, guarded
        doubtful = [
            *recording.refused,
            *with_bad_indices(model.signatures, recording.first_calls()),
        ]
        write_values(_DOUBTFUL, doubtful)
        key, inputs = recording.calls[0]
        write_values(_FIRST, recording.calls[0])
        write_values(_RECORDING, vars(recording))
        infos = model.signatures[key].inputs
        shapes = {n: _resizing.sizes_of(_resizing.as_value(v, infos[n])) for n, v in inputs.items()}
        return {"notes": recording.notes, "shapes": shapes, "has_guard": bool(guarded)}

    def record_nans(self) -> None:
        """Add calls with NaNs. It is a task apart, since those may hang or crash the original."""
        from tensorbind.tuning.verifying import record_nans, runner

        recording, model, guarded = self._recorded
        del self._recorded
        with model:
            run = runner(model)
            made = record_nans(run, model.signatures, recording.calls, guarded)
        _write_whole(_NAN_CALLS, made)

    def record_refusals(self) -> None:
        """Add the calls that the original refuses. It is a task apart for the same reason."""
        from tensorbind.tuning.verifying import record_refusals, runner

        if calls := read_values(_DOUBTFUL):
            with self._load() as model:
                _write_whole(_REFUSALS, record_refusals(runner(model), calls))

    def record_rows(self) -> None:
        """Store both halves of the rows for a lower precision, with the original's results."""
        with self._load() as model:
            signature = model.signatures[self._job["signatures"][0]]
            halves = read_values(Path("rows.npz"))
            for path, half in zip((_CALIBRATION, _HELD_BACK), halves, strict=True):
                write_values(path, [(inputs, dict(signature(inputs))) for inputs in half])

    def choose_layers(self, folder: str, skipped: list[str], bounds: list[float]) -> object:
        from tensorbind.tuning.precision import Bounds

        with self._load(folder, "onnxruntime") as model:  # it compiles each trial quickly
            return self.lowering.plan_for(
                model, skipped, read_values(_CALIBRATION), Bounds(*bounds)
            )

    def measure_held_back(self) -> object:
        """The started model's `Accuracy`."""
        from tensorbind.tuning.precision import accuracy_of

        inputs, expected = zip(*read_values(_HELD_BACK), strict=True)
        found = [dict(self._signature(each)) for each in inputs]
        return accuracy_of(expected, found, _recording().random[self._job["signatures"][0]])

    def verify(
        self, folder: str, engine: str, lowered: list[str], is_exact: bool = True
    ) -> tuple[float, list[str]]:
        """A `Verdict`. Raises if the model does not answer as the original does.

        The signatures in `lowered` must really run on the engine, and refuse what it refuses.
        Unless the model `is_exact`, their values are not compared.
        """
        from tensorbind.tuning.verifying import Refusal, check_refusals, runner, verify

        recording = _recording()
        for (key, _), outputs in zip(recording.calls, recording.results, strict=True):
            if key in lowered and not is_exact:
                recording.random[key] = list(outputs)
        with self._load(folder, engine) as model:
            verdict = verify(recording, runner(model), self._job["tolerance"])
            if lowered and _REFUSALS.exists():
                check_refusals([Refusal(*each) for each in read_values(_REFUSALS)], runner(model))
            if any(engine not in model.signatures[key].engines for key in lowered):
                raise FailedPreconditionError(f"{engine} did not take the lowered model")
        return verdict

    @functools.cached_property
    def _model(self) -> "Model":
        from tensorbind.ir import model_from

        config = proto.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True  # only for speed
        with self._load(config=config, tuned=False) as loaded:
            loaded.signatures = {key: loaded.signatures[key] for key in self._job["signatures"]}
            return model_from(loaded)

    def passes(self) -> dict[str, object]:
        """The passes' names. Raises if the model is not of a kind that can be rewritten."""
        from tensorbind.tuning.optimize._building import passes_for

        return passes_for(self._model)

    def build(self, folder: str, skipped: list[str], constants: int | None) -> dict[str, int]:
        """Write a rewritten model, and return how many rewrites each pass made."""
        from tensorbind.tuning.optimize._building import write_rewritten

        return write_rewritten(self._model.copy(), Path(folder), skipped, constants)

    @functools.cached_property
    def lowering(self) -> "LoweringTasks":
        """It has the tasks that this class has not."""
        from tensorbind.tuning.optimize._lowering_tasks import LoweringTasks

        return LoweringTasks(self._job, self._model, _recording)

    def start(self, folder: str, engine: str) -> float:
        """Load a model and call it once. Returns the processor time since the process began."""
        key, self._batches[None] = read_values(_FIRST)
        self._timed = self._load(folder, engine)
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
        if batch not in self._settled and "openvino" in self._signature.engines:
            self._settled.add(batch)
            for _ in range(CALLS_BEFORE_FIXING):  # time the form that it then compiles
                self._signature(self._batches[batch])
        return _call_time(self._signature, self._batches[batch], seconds)

    def no_faster(self, folder: str, keys: list[str]) -> list[str]:
        """Those of the signatures that the started model does not run faster than TensorFlow."""
        samples, slow = _recording().first_calls(), []
        with self._load(folder) as plain:
            for key in keys:
                pair = (self._timed.signatures[key], plain.signatures[key])
                times = [_call_time(each, samples[key], 0.025) for each in pair * 4]
                if min(times[::2]) >= min(times[1::2]):
                    slow.append(key)
        return slow


def _recording() -> "Recording":
    from tensorbind.tuning.verifying import NanCall, Recording

    recording = Recording(**read_values(_RECORDING))
    if _NAN_CALLS.exists():
        recording.nan_calls = [NanCall(*each) for each in read_values(_NAN_CALLS)]
    return recording


def _call_time(signature: Callable[[Any], object], inputs: Any, seconds: float) -> float:
    """A low quantile of the calls' times, since noise only ever adds."""
    clock = time.perf_counter
    times: list[float] = []
    end = clock() + seconds
    while (before := clock()) < end or not times:
        signature(inputs)
        times.append(clock() - before)
    return sorted(times)[len(times) // 5]


def _write_whole(path: Path, values: object) -> None:
    """The process may be ended at any moment, and others must not find half a file."""
    write_values(path.with_stem("partial"), values)
    path.with_stem("partial").rename(path)


def reply_to(request: bytes, worker: Worker) -> str:
    task, arguments = json.loads(request)
    try:
        owner = worker if hasattr(worker, task) else worker.lowering
        return json.dumps({"result": getattr(owner, task)(**arguments)})
    except Exception as error:
        return json.dumps({"error": type(error).__name__, "message": str(error)[:1000]})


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
        print(reply_to(requests.get(), worker), file=replies, flush=True)


if __name__ == "__main__":
    main()
