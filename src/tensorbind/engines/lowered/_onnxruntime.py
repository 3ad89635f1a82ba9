"""One model on ONNX Runtime's CPU provider."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorbind._base.dtypes import Array
from tensorbind.engines._installed import import_onnxruntime
from tensorbind.engines.lowered._backend import Backend, OpTime, Source, Tuning
from tensorbind.engines.lowered._deadline import Deadline
from tensorbind.engines.lowered._exit import finished_before_exit
from tensorbind.formats.saved_model import cores

_KERNEL = "_kernel_time"
_WITH_BODIES = ("Loop", "If", "Scan")  # whose nodes have events of their own
_FATAL_ONLY = 4  # its errors reach the caller as exceptions, and need not be logged too


class OnnxRuntime(Backend):
    title = "ONNX Runtime"

    @finished_before_exit
    def __init__(self, source: Source, tuning: Tuning) -> None:
        self._onnxruntime = import_onnxruntime()
        options = _session_options(tuning)
        if source.compiled is not None:
            levels = self._onnxruntime.GraphOptimizationLevel
            options.graph_optimization_level = levels.ORT_DISABLE_ALL
        if tuning.is_profiled:
            import tempfile

            self._scratch = tempfile.TemporaryDirectory(prefix="tensorbind-")
            options.enable_profiling = True
            options.profile_file_prefix = os.path.join(self._scratch.name, "profile")
        session = _session(source.compiled or source.portable(), options)
        self._inputs = source.inputs
        self._outputs = [each.name for each in session.get_outputs()]
        # The wrapper's checks take microseconds, and repeat those of `Feed`.
        self._session = getattr(session, "_sess", session)
        self._untimed = self._run_options()
        self._timed: set[Any] = set()

    @staticmethod
    def version() -> str:
        return str(import_onnxruntime().__version__)

    @staticmethod
    def compile(portable: Path, tuning: Tuning) -> list[str]:
        names = [f"{portable.stem}.onnxruntime.{suffix}" for suffix in ("onnx", "bin")]
        options = _session_options(tuning._replace(threads=1))
        options.optimized_model_filepath = str(portable.with_name(names[0]))
        setting = "session.optimized_model_external_initializers"
        options.add_session_config_entry(f"{setting}_file_name", names[1])
        options.add_session_config_entry(f"{setting}_min_size_in_bytes", "1024")
        _session(portable, options)
        return [name for name in names if portable.with_name(name).exists()]

    @finished_before_exit
    def run(self, arrays: Sequence[Array], deadline: Deadline | None) -> list[Array]:
        feeds = dict(zip(self._inputs, arrays))  # noqa: B905  (a keyword makes zip slow to call)
        if deadline is None:
            return self._session.run(self._outputs, feeds, self._untimed)  # type: ignore[no-any-return]
        options = self._run_options()
        self._timed.add(options)
        try:
            with deadline.enforced_by(functools.partial(setattr, options, "terminate", True)):
                return list(self._session.run(self._outputs, feeds, options))
        finally:
            self._timed.remove(options)

    def op_times(self) -> list[list[OpTime]]:
        with self._scratch:
            events = json.loads(Path(self._session.end_profiling()).read_bytes())
        runs: list[list[OpTime]] = [[]]
        for event in events:  # in the order of their ends
            name, op = event["name"], event["args"].get("op_name")
            if name == "model_run":
                runs.append([])
            elif name.endswith(_KERNEL) and op not in _WITH_BODIES:
                runs[-1].append(OpTime(name.removesuffix(_KERNEL), op, event["dur"] / 1e6))
        return runs[:-1]

    @finished_before_exit
    def close(self) -> None:
        self._session = None
        for options in (self._untimed, *self._timed):
            options.terminate = True

    def _run_options(self) -> Any:
        options = self._onnxruntime.RunOptions()
        options.log_severity_level = _FATAL_ONLY
        return options


def _session_options(tuning: Tuning) -> Any:
    options = import_onnxruntime().SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Left to itself it takes every physical core, even those that the process may not use.
    options.intra_op_num_threads = tuning.threads or (0 if cores() == os.cpu_count() else cores())
    if not tuning.may_spin:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _session(model: Path | bytes, options: Any) -> Any:
    # Without the keywords it prints a failure and tries again, or takes options from the file.
    return import_onnxruntime().InferenceSession(
        model, options, ["CPUExecutionProvider"], enable_fallback=False, read_config_from_model=0
    )
