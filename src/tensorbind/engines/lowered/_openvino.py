"""One model on OpenVINO's CPU device."""

import contextlib
import functools
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tensorbind._base.dtypes import Array
from tensorbind.engines._installed import import_openvino
from tensorbind.engines.lowered._backend import Backend, Declined, OpTime, Source, Tuning
from tensorbind.engines.lowered._deadline import Deadline
from tensorbind.engines.lowered._exit import finished_before_exit
from tensorbind.errors import CancelledError, FailedPreconditionError, UnimplementedError

# A model for fixed shapes is faster, but takes time to compile and holds the weights again.
CALLS_BEFORE_FIXING, _MAX_FIXED = 3, 4
_INT32 = np.iinfo(np.int32)
_LENGTHS_INPUT = {"LSTMSequence": 3, "GRUSequence": 2, "RNNSequence": 2}

Shapes = tuple[tuple[int, ...], ...]


class _Compiled:
    """A compiled model, and its requests that no thread is using."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        self.model = model
        self.idle: list[Any] = []
        # OpenVINO drops an input that nothing reads.
        ports = {name: at for at, port in enumerate(model.inputs) for name in port.get_names()}
        self.ports = [(ports[name], at) for at, name in enumerate(names) if name in ports]
        self.outputs = list(model.outputs)
        # With one thread, a call in the caller's thread passes over sizes that do not fit, and
        # then returns rubbish or crashes. One that is handed to OpenVINO's thread reports them.
        self.must_hand_over = model.get_property("INFERENCE_NUM_THREADS") == 1
        if self.must_hand_over:
            with contextlib.suppress(RuntimeError):  # it cannot describe a model of constants
                self.must_hand_over = model.get_runtime_model().is_dynamic()


class OpenVino(Backend):
    title = "OpenVINO"

    @finished_before_exit
    def __init__(self, source: Source, tuning: Tuning) -> None:
        openvino, self._source, self._config = import_openvino(), source, _config(tuning)
        if source.compiled is None:
            model = _core().compile_model(_read(source.portable()), "CPU", self._config)
        else:
            self._blob = openvino.tensor_from_file(source.compiled)  # mapped, not read
            model = _core().import_model(self._blob, "CPU", self._config)
        self._general: Any = _Compiled(model, source.inputs)
        self._is_free = any(port.get_partial_shape().is_dynamic for port in model.inputs)
        self._fixed: dict[Shapes, _Compiled] = {}
        self._last: Shapes = ()
        self._repeats = 0
        self._busy: set[Any] = set()
        self._times: list[list[OpTime]] | None = [] if tuning.is_profiled else None
        self._tensor = openvino.Tensor
        # The subclass adds tens of microseconds of conversions, which `Feed` has made.
        self._infer = openvino._pyopenvino.InferRequest.infer

    @staticmethod
    def version() -> str:
        return str(import_openvino().__version__)

    @staticmethod
    def compile(portable: Path, tuning: Tuning) -> list[str]:
        blob = portable.with_suffix(".openvino.blob")
        model = _core().compile_model(_read(portable), "CPU", _config(tuning))
        blob.write_bytes(model.export_model().getbuffer())
        return [blob.name]

    @finished_before_exit
    def run(self, arrays: Sequence[Array], deadline: Deadline | None) -> list[Array]:
        compiled = self._for_shapes(arrays, deadline) if self._is_free else self._general
        tensors = {port: self._lent(arrays[at]) for port, at in compiled.ports}
        try:
            request = compiled.idle.pop()
        except IndexError:
            request = compiled.model.create_infer_request()
        infer = _infer_elsewhere if compiled.must_hand_over else self._infer
        self._busy.add(request)
        try:
            if deadline is None:
                results = infer(request, tensors, False, False)
            else:
                with deadline.enforced_by(request.cancel):
                    results = infer(request, tensors, False, False)
        except RuntimeError:
            if all(array.size for array in arrays):
                raise
            raise Declined("some of OpenVINO's ops refuse an empty tensor") from None
        finally:
            self._busy.remove(request)
        if self._general is None:  # it forgets a request to stop that comes too early
            raise CancelledError("the model was closed")
        if self._times is not None:
            times = [
                OpTime(each.node_name, each.node_type, each.real_time.total_seconds())
                for each in request.profiling_info
                if each.status.name == "EXECUTED"
            ]
            self._times.append(times)
        compiled.idle.append(request)
        return [results[port] for port in compiled.outputs]

    def op_times(self) -> list[list[OpTime]]:
        return self._times or []

    @finished_before_exit
    def close(self) -> None:
        self._general, self._fixed = None, {}
        for request in list(self._busy):
            request.cancel()

    def _lent(self, array: Array) -> Any:
        if not array.size:
            return self._tensor(array)
        is_wide = array.itemsize == 8 and array.dtype.kind in "iu"
        if is_wide and not _INT32.min <= array.min() <= array.max() <= _INT32.max:
            raise Declined("OpenVINO computes integers in 32 bits, and an input needs more")
        return self._tensor(array if array.flags.behaved else array.copy(), True)

    def _for_shapes(self, arrays: Sequence[Array], deadline: Deadline | None) -> Any:
        shapes = tuple([array.shape for array in arrays])
        if (fixed := self._fixed.get(shapes)) is not None:
            return fixed
        self._repeats = self._repeats + 1 if shapes == self._last else 1
        self._last = shapes
        is_due = self._repeats == CALLS_BEFORE_FIXING and len(self._fixed) < _MAX_FIXED
        if is_due and all(array.size for array in arrays):
            self._fixed[shapes] = self._general  # until it is ready, and if it fails
            if deadline is None:
                self._fix(shapes, self._fixed)
            else:
                fix = finished_before_exit(OpenVino._fix)
                threading.Thread(target=fix, args=(self, shapes, self._fixed)).start()
        return self._fixed.get(shapes, self._general)

    def _fix(self, shapes: Shapes, fixed: dict[Shapes, _Compiled]) -> None:
        with contextlib.suppress(Exception):  # the general model serves, or says what is wrong
            model, names = _read(self._source.portable()), self._source.inputs
            model.reshape({names[at]: list(shapes[at]) for _, at in self._general.ports})
            fixed[shapes] = _Compiled(_core().compile_model(model, "CPU", self._config), names)


def _infer_elsewhere(request: Any, tensors: dict[int, Any], *_: bool) -> Any:
    request.start_async(tensors)
    request.wait()
    return request.results


def _core() -> Any:
    core, process = _first_core()
    if process != os.getpid():
        raise FailedPreconditionError(
            "OpenVINO was started before this process was forked, and its threads are gone; "
            'load models after the fork, or use the "spawn" start method'
        )
    return core


@functools.cache
def _first_core() -> tuple[Any, int]:
    core = import_openvino().Core()
    os.register_at_fork(after_in_child=_keep_core)
    return core, os.getpid()


def _keep_core() -> None:
    """Freeing it, as a forked child would at its exit, waits for threads that are gone."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_first_core()[0]))


def _read(model: Path | bytes) -> Any:
    read = _core().read_model(model)
    if any(map(_would_ignore_lengths, read.get_ops())):
        raise UnimplementedError(
            "OpenVINO ignores the mask of a recurrent layer whose sizes are free; use ONNX Runtime"
        )
    return read


def _would_ignore_lengths(op: Any) -> bool:
    """An op that was given no lengths has a Broadcast of the number of steps in their place."""
    at = _LENGTHS_INPUT.get(op.get_type_name())
    if at is None or op.input_value(0).get_partial_shape().is_static:
        return False
    return bool(op.input_value(at).get_node().get_type_name() != "Broadcast")


def _config(tuning: Tuning) -> dict[str, Any]:
    config = {
        # Left to itself it computes in bfloat16 wherever the processor can.
        "INFERENCE_PRECISION_HINT": "bf16" if tuning.precision == "bfloat16" else "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": tuning.threads or 0,
        "PERF_COUNT": tuning.is_profiled,
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,  # it rounds only what the model says to
    }
    if tuning.threads or not tuning.may_spin:  # then others share the cores
        config["ENABLE_CPU_PINNING"] = False
    return config
