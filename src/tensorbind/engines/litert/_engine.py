"""A .tflite file's signatures, whose calls take turns."""

import concurrent.futures
import functools
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from tensorbind._base.dtypes import Array
from tensorbind._base.messages import shape_text, short_repr, short_str
from tensorbind.engines._threaded import ThreadedEngine
from tensorbind.engines.litert._interpreter import FAILURES, Interpreter, translated
from tensorbind.engines.litert._values import Input, check_dtype, result
from tensorbind.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    MissingOpError,
    TensorbindError,
)
from tensorbind.formats.graphdef import full_name
from tensorbind.formats.saved_model import COPY_AGAIN, SignatureSpec, StoredModel, cores
from tensorbind.formats.tflite import End, LiteModel, needed_ops, no_graph, pruned
from tensorbind.model import Call, Request, Result

if TYPE_CHECKING:
    import tensorbind.proto as proto

# A subgraph and the outputs that it was pruned to, or None for the whole model.
_Part = tuple[int, frozenset[int]] | None

_MAX_PARTS = 4
_GLANCE_SECONDS = 0.1


class LiteRtEngine(ThreadedEngine):
    def __init__(self, model: LiteModel, stored: StoredModel, threads: int | None) -> None:
        label = short_str(model.source.label)
        if model.problems:
            raise MissingOpError(f"{label} cannot run: {model.problems[0]}")
        super().__init__()
        self.stored = stored
        self._model: LiteModel | None = model
        self._threads = threads or cores()
        self._has_state = model.has_state
        self._turn = threading.Lock()
        self._interpreters: dict[_Part, Interpreter] = {}
        try:
            self._interpreter(None)
        except FAILURES as error:
            if isinstance(error, TensorbindError):
                raise
            failure = translated(error, f"LiteRT cannot load {label}")
            failure.args = (f"{failure}; upgrade ai-edge-litert, or {COPY_AGAIN}",)
            raise failure from None

    def engines(self, key: str, options: "proto.RunOptions | None") -> tuple[str, ...]:
        return ("litert",)

    def missing_inputs(self, key: str, spec: SignatureSpec, given: Collection[str]) -> list[str]:
        """A model with state cannot be pruned, since a second interpreter would not share that."""
        model = self._open_model()
        number, inputs, outputs = model.signatures[key]
        needed = {end.tensor for end in inputs.values()}
        if not self._has_state:
            wanted = {outputs[name].tensor for name in spec.outputs}
            ops = needed_ops(model.subgraphs[number], wanted)
            needed = wanted.union(*(op.inputs for op in ops))
        needed -= {inputs[name].tensor for name in given}
        return [name for name, end in inputs.items() if end.tensor in needed]

    def bind(self, request: Request) -> Call:
        model = self._open_model()
        number, inputs, outputs = model.signatures[request.key]
        ends = {full_name(end.info.tensors[0]): end for end in inputs.values()}
        tensors = model.subgraphs[number].tensors
        fed = [
            Input(request.key, label, ends[name], tensors[ends[name].tensor], request.check_shapes)
            for name, label in request.feeds.items()
        ]
        wanted = {name: outputs[name] for name in request.spec.outputs}
        for name, end in wanted.items():
            check_dtype(f"output {short_repr(name)}", end)
        is_whole = len(fed) == len(ends) or not wanted
        part = None if is_whole else (number, frozenset(end.tensor for end in wanted.values()))
        positions = {name: position for position, name in enumerate(wanted)}
        run = functools.partial(self._run, part, number, fed, list(wanted.values()))
        timeout = _timeout(request.options)

        def call(values: Collection[Any]) -> Result:
            self.check_open()
            arrays = [each.array(value) for each, value in zip(fed, values, strict=True)]
            if timeout:
                return Result(positions, self._within(timeout, functools.partial(run, arrays)))
            self._take_turn(None)
            try:
                return Result(positions, run(arrays))
            finally:
                self._turn.release()

        return call

    def on_tensorflow(self) -> NoReturn:
        raise no_graph(self.stored.folder.source)

    def close(self) -> None:
        """A call that is under way keeps its interpreter until it ends."""
        self.is_closed, self._model = True, None
        if not self.is_inherited:
            self._interpreters = {}
        self.stored.folder.close()

    def _open_model(self) -> LiteModel:
        model = self._model
        self.check_open()
        assert model is not None
        return model

    def _interpreter(self, part: _Part) -> Interpreter:
        interpreters, model = self._interpreters, self._open_model()
        if part not in interpreters:
            if len(interpreters) >= _MAX_PARTS:
                del interpreters[next(filter(None, interpreters))]
            data = (
                model.data
                if part is None
                else pruned(model.data, model.subgraphs[part[0]], part[1])
            )
            interpreters[part] = Interpreter(model, data, self._threads)
        return interpreters[part]

    def _run(
        self,
        part: _Part,
        subgraph: int,
        fed: Sequence[Input],
        wanted: Sequence[End],
        arrays: Sequence[Array],
    ) -> list[Array]:
        inputs: Mapping[int, Array] = {
            each.number: array for each, array in zip(fed, arrays, strict=True)
        }
        try:
            results = self._interpreter(part).run(subgraph, inputs, [end.tensor for end in wanted])
        except FAILURES as error:
            self.check_open()
            if isinstance(error, TensorbindError):
                raise
            if not self._has_state:  # a failure can leave it half prepared
                self._interpreters.pop(part, None)
            shapes = [f"{each.label} {shape_text(inputs[each.number].shape)}" for each in fed]
            raise translated(error, "LiteRT failed on these inputs", shapes) from None
        self.check_open()
        return list(map(result, results, wanted))

    def _take_turn(self, deadline: float | None) -> bool:
        while True:
            left = _GLANCE_SECONDS if deadline is None else deadline - time.monotonic()
            if left <= 0:
                return False
            if self._turn.acquire(timeout=min(left, _GLANCE_SECONDS)):
                return True
            self.check_open()

    def _within(self, timeout: float, run: Callable[[], list[Array]]) -> list[Array]:
        """LiteRT cannot be stopped, so a late call is left to finish in a thread of its own."""
        deadline = time.monotonic() + timeout
        future = concurrent.futures.Future[list[Array]]()

        def work() -> None:
            try:
                future.set_result(run())
            except Exception as error:
                future.set_exception(error)
            finally:
                self._turn.release()

        if self._take_turn(deadline):
            try:
                threading.Thread(target=work, name="tensorbind-litert", daemon=True).start()
            except RuntimeError:
                self._turn.release()
                raise
            while not future.done() and (left := deadline - time.monotonic()) > 0:
                concurrent.futures.wait([future], min(left, _GLANCE_SECONDS))
                self.check_open()
        if not future.done():
            raise DeadlineExceededError(f"the call ran past its timeout of {timeout:g} s")
        return future.result()


def _timeout(options: "proto.RunOptions | None") -> float:
    if options is None:
        return 0
    if any(field.name != "timeout_in_ms" for field, _ in options.ListFields()):
        raise InvalidArgumentError(
            "run_options are TensorFlow's, and LiteRT can honour only a timeout; leave them out"
        )
    return max(options.timeout_in_ms, 0) / 1000
