"""One way of calling a signature, along its route."""

import functools
import math
import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.conversion import as_array
from tensorbind._base.dtypes import Array
from tensorbind._base.shapes import Shape, check_shape
from tensorbind._base.strings import Strings
from tensorbind.engines.lowered._backend import Backend, Declined
from tensorbind.engines.lowered._deadline import Deadline
from tensorbind.engines.lowered._parts import gist
from tensorbind.engines.lowered._routes import stages_for, tensors
from tensorbind.errors import InvalidArgumentError, ResourceExhaustedError, TensorbindError
from tensorbind.formats import shape_from
from tensorbind.formats.graphdef import full_name, node_name
from tensorbind.formats.saved_model import Route, Stage, StoredModel
from tensorbind.model import Call, Feed, Request, Result, prepared

if TYPE_CHECKING:
    from tensorbind.engines.lowered._engine import LoweredEngine

_OUT_OF_MEMORY = ("bad_alloc", "Failed to allocate", "bad allocation")


class _Step(NamedTuple):
    inputs: Sequence[str]
    outputs: Sequence[str]
    run: Callable[[list[Any], Deadline | None], Sequence[Array]]


class RouteCall:
    """What the route cannot answer exactly as TensorFlow would, it hands to TensorFlow."""

    def __init__(self, engine: "LoweredEngine", route: Route, request: Request) -> None:
        self._engine, self._route, self._request = engine, route, request
        self._feeds = _feeds(request, engine.stored)
        self._timeout = request.options.timeout_in_ms if request.options else 0
        outputs = request.spec.outputs
        keys = [key for key, info in outputs.items() for _ in info.tensors]
        self._positions = {key: position for position, key in enumerate(keys)}
        self._results = [route.results[name] for name in tensors(outputs.values())]
        self._stages = stages_for(route, self._results)
        self._on_tensorflow: Call | None = None

    def chosen(self) -> Call:
        """The quickest form of the call that serves."""
        request, stages = self._request, self._stages
        read = {name for stage in stages for name in stage.inputs}
        if read.intersection(tensors(request.spec.inputs.values())) <= request.feeds.keys():
            is_plain = len(stages) == 1 and request.check_shapes and self._timeout <= 0
            if is_plain and stages[0].file and self._is_direct(stages[0]):
                return self._direct(stages[0])
            steps = list(map(self._step, stages))
        elif self._route.is_whole and len(stages) <= 1:
            steps = list(map(self._partial_step, stages))
        else:  # what is known of each stage does not say which of its inputs an output needs
            return self._engine.on_tensorflow().bind(request)
        return functools.partial(self._chained, steps)

    def _is_direct(self, stage: Stage) -> bool:
        """Whether the stage takes all that is fed, and gives each result once."""
        is_fed = sorted(stage.inputs) == sorted(self._request.feeds)
        results = set(self._results)
        return is_fed and len(results) == len(self._results) and results <= set(stage.outputs)

    def _direct(self, stage: Stage) -> Call:
        """Most calls take this way, on which every microsecond shows."""
        engine, feeds, positions = self._engine, self._feeds, self._positions
        run, checks = engine.parts.get(stage).run, stage.checks
        order = _reordering(list(self._request.feeds), stage.inputs)
        picks = _reordering(stage.outputs, self._results)

        def call(values: Collection[Any]) -> Result:
            if engine.is_closed or (engine.tensorflow and engine.tensorflow.is_exposed):
                return self._diverted(values)
            data: list[Any] = prepared(feeds, values)
            try:
                arrays = run(data if order is None else [data[at] for at in order], None)
            except Exception as error:
                return self._diverted(values, self._why_declined(error, data, None))
            if checks and (failure := arrays.pop().item()):
                raise _failed_check(checks, failure)
            return Result(positions, arrays if picks is None else [arrays[at] for at in picks])

        return call

    def _chained(self, steps: Sequence[_Step], values: Collection[Any]) -> Result:
        engine = self._engine
        if engine.is_closed or (engine.tensorflow and engine.tensorflow.is_exposed):
            return self._diverted(values)
        deadline = Deadline(self._timeout) if self._timeout > 0 else None
        data = prepared(self._feeds, values)
        if not self._request.check_shapes and (misfit := self._misfit(data)):
            return self._diverted(values, f"{misfit}; only TensorFlow can try another shape")
        known: dict[str, Any] = dict(zip(self._request.feeds, data, strict=True))
        try:
            for inputs, outputs, run in steps:
                arrays = run([known[name] for name in inputs], deadline)
                known.update(zip(outputs, arrays, strict=False))
                if deadline is not None:
                    deadline.check()
        except Declined as why:
            if any(stage.targets for stage in self._stages):  # which must not run twice
                raise InvalidArgumentError(f'{why}; load it with engine="tensorflow"') from None
            return self._diverted(values, str(why))
        taken, results = set(self._request.feeds), []
        for name in self._results:
            results.append(_copy(known[name]) if name in taken else known[name])
            taken.add(name)
        return Result(self._positions, results)

    def _step(self, stage: Stage) -> _Step:
        if stage.file is None:
            return _Step(stage.inputs, stage.outputs, self._tensorflow_stage(stage))
        backend = self._engine.parts.get(stage)
        run = functools.partial(self._run, backend, stage.checks, len(stage.outputs))
        return _Step(stage.inputs, stage.outputs, run)

    def _partial_step(self, stage: Stage) -> _Step:
        """The only stage, for a call that leaves out inputs which its outputs do not need."""
        fed = self._request.feeds
        absent = [at for at, name in enumerate(stage.inputs) if name not in fed]
        if not absent:
            return self._step(stage)
        kept = [at for at, name in enumerate(stage.outputs) if name in self._results]
        if not kept:
            return _Step((), (), lambda *_: ())
        backend = self._engine.parts.get(stage, absent, kept)
        return _Step(
            [name for name in stage.inputs if name in fed],
            [stage.outputs[at] for at in kept],
            functools.partial(self._run, backend, stage.checks, len(kept)),
        )

    def _run(
        self,
        backend: Backend,
        checks: Sequence[str],
        count: int,
        arrays: list[Any],
        deadline: Deadline | None,
    ) -> list[Array]:
        try:
            results = backend.run(arrays, deadline)
        except Exception as error:
            raise Declined(self._why_declined(error, arrays, deadline)) from None
        for failure in results[count:]:
            if failure.item():
                raise _failed_check(checks, failure.item())
        return results

    def _tensorflow_stage(self, stage: Stage) -> Callable[..., Sequence[Array]]:
        tensorflow = self._engine.on_tensorflow("a part of this signature runs on TensorFlow")
        feeds = {name: self._request.feeds.get(name, name) for name in stage.inputs}
        fetches = [(name, name) for name in stage.outputs]

        @functools.lru_cache(maxsize=32)
        def runner(milliseconds: int) -> Call:
            options = proto.RunOptions(timeout_in_ms=milliseconds)
            return tensorflow.runner(feeds, fetches, stage.targets, options)._run

        def run(data: list[Any], deadline: Deadline | None) -> Sequence[Array]:
            return runner(0 if deadline is None else _time_left(deadline))(data)._values or ()

        return run

    def _misfit(self, data: Sequence[Any]) -> InvalidArgumentError | None:
        """The lowered model was built for the declared shapes."""
        try:
            for feed, value in zip(self._feeds, data, strict=True):
                if value.shape != feed.accepted:
                    check_shape(value.shape, feed.shape, feed.dtype, feed.label)
        except InvalidArgumentError as error:
            return error
        return None

    def _diverted(self, values: Collection[Any], why: str = "") -> Result:
        self._engine.check_open()
        if self._on_tensorflow is None:
            self._on_tensorflow = self._engine.on_tensorflow(why).bind(self._request)
        return self._on_tensorflow(values)

    def _why_declined(self, error: Exception, data: list[Any], deadline: Deadline | None) -> str:
        """Raises what TensorFlow would, unless that may well have an answer."""
        self._engine.check_open()
        if deadline is not None:
            deadline.check()
        if isinstance(error, TensorbindError):
            raise error
        text = str(error)
        if isinstance(error, Declined):
            return text
        message = f"{self._engine.parts.kind.title} failed on these inputs: {gist(error)}"
        if not all(array.size for array in data):  # some kernels refuse what is empty
            return message
        is_memory = isinstance(error, MemoryError) or any(part in text for part in _OUT_OF_MEMORY)
        kind = ResourceExhaustedError if is_memory else InvalidArgumentError
        failure = kind(message)
        failure.native_message = text
        raise failure from None


def _feeds(request: Request, stored: StoredModel) -> list[Feed]:
    forms: dict[str, tuple[int, Shape]] = {}
    for info in request.spec.inputs.values():
        for name in info.tensors:
            if info.kind == "dense":
                forms[full_name(name)] = dtypes.CODES[info.dtype], info.shape
            else:  # each component is a placeholder
                attrs = stored.index.nodes[node_name(name)].attr
                shape = shape_from(attrs["shape"].shape) if "shape" in attrs else None
                forms[full_name(name)] = attrs["dtype"].type, shape
    is_strict = request.check_shapes
    return [Feed(label, *forms[name], is_strict) for name, label in request.feeds.items()]


def _reordering(given: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    return None if list(given) == list(wanted) else [given.index(name) for name in wanted]


def _time_left(deadline: Deadline) -> int:
    """In milliseconds, rounded up to a sixteenth of the timeout, since each needs a runner."""
    step = math.ceil(deadline.milliseconds / 16)
    return max(1, math.ceil((deadline.moment - time.monotonic()) * 1000 / step)) * step


def _failed_check(checks: Sequence[str], number: int) -> InvalidArgumentError:
    return InvalidArgumentError(
        checks[number - 1] if 0 < number <= len(checks) else "a check failed"
    )


def _copy(data: Array | Strings) -> Array:
    return as_array(data, dtypes.STRING, "an input") if isinstance(data, Strings) else data.copy()
