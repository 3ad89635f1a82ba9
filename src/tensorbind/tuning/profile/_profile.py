"""Measuring where a model's time goes: in its load, in each op and at each batch size."""

import dataclasses
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tensorbind.proto as proto
from tensorbind._base.arguments import integer, number, one_or_many
from tensorbind._base.files import PathLike, as_path
from tensorbind._base.messages import shape_text, short_str
from tensorbind._base.phases import recording
from tensorbind._base.sparse_and_ragged import Ragged, Sparse
from tensorbind.engines.litert import LiteRtEngine
from tensorbind.engines.lowered import CALLS_BEFORE_FIXING
from tensorbind.errors import InvalidArgumentError, PathNotFoundError, TensorbindError
from tensorbind.formats import Endpoints, model_source
from tensorbind.formats.saved_model import TensorInfo
from tensorbind.formats.tflite import no_graph
from tensorbind.loading import load
from tensorbind.model import SavedModelBundle, Signature, engine_of
from tensorbind.tuning._resizing import batch_size, by_name, with_batch
from tensorbind.tuning._samples import sample_inputs
from tensorbind.tuning.profile._engine_times import profiled_calls
from tensorbind.tuning.profile._report import Latency, NodeTime, OpTime, Profile
from tensorbind.tuning.profile._timeline import Event, read_events, waiting_ops, write_chrome_trace

BATCH_SIZES = (1, 8, 32)
SECONDS = 3.0
_MAX_BATCH = 2**20
_MAX_SECONDS = 3600
_MIN_CALLS = 3
_MAX_TRACED_CALLS = 25


def profile(
    path: PathLike,
    *,
    inputs: Any = None,
    signature: str | None = None,
    tags: str | Iterable[str] | None = None,
    threads: int | None = None,
    op_libraries: PathLike | Iterable[PathLike] = (),
    batch_sizes: Iterable[int] | None = None,
    seconds: float = SECONDS,
    trace: PathLike | None = None,
    weights: PathLike | None = None,
    input_tensors: Endpoints | None = None,
    output_tensors: Endpoints | None = None,
) -> Profile:
    """Load a model, call one of its signatures many times, and say where the time went.

    inputs: values by name, or the only input's value. By default they are made up.
    batch_sizes: the inputs' rows are repeated or cut to each. By default 1, 8, 32 and their own.
    seconds: about how long to spend on calls. Each figure gets three, however slow they are.
    trace: a file to write one call's timeline to, for Perfetto.
    weights, input_tensors, output_tensors: `load`'s `weights`, `inputs` and `outputs`.
    The other arguments are those of `load`.
    """
    plan = Plan.checked(batch_sizes, seconds, trace)
    source = model_source(path, weights, input_tensors, output_tensors)
    model, phases = timed_load(source, tags, threads, op_libraries)
    with model:
        return measure(model, model.signature(signature), inputs, phases, plan)


@dataclasses.dataclass(frozen=True)
class Plan:
    """What to measure. It is checked before the load, so that a mistake costs no waiting."""

    batch_sizes: tuple[int, ...] | None
    seconds: float
    trace: Path | None

    @classmethod
    def checked(
        cls, batch_sizes: Iterable[int] | None, seconds: float, trace: PathLike | None
    ) -> "Plan":
        seconds = number("seconds", seconds, 0, _MAX_SECONDS, "(]")
        sizes = None
        if batch_sizes is not None:
            given = [
                integer("a batch size", each, 1, _MAX_BATCH) for each in one_or_many(batch_sizes)
            ]
            if not given:
                raise InvalidArgumentError("expected one or more batch sizes, but got none")
            sizes = tuple(sorted(set(given)))
        file = None if trace is None else as_path(trace)
        if file is not None and not file.parent.is_dir():
            raise PathNotFoundError(
                f"cannot write the trace: there is no folder {short_str(file.parent)}"
            )
        if file is not None and file.exists() and not file.is_file():
            raise InvalidArgumentError(
                f"expected a file for the trace, but {short_str(file)} is not one"
            )
        return cls(sizes, float(seconds), file)


def timed_load(
    path: PathLike,
    tags: str | Iterable[str] | None,
    threads: int | None,
    op_libraries: PathLike | Iterable[PathLike],
) -> tuple[SavedModelBundle, dict[str, float]]:
    """The model, and the seconds that each phase of its load took."""
    with recording(rest="other") as phases:
        model = load(path, tags, threads=threads, op_libraries=op_libraries)
    if isinstance(engine := engine_of(model), LiteRtEngine):
        model.close()
        raise no_graph(engine.stored.folder.source)
    return model, phases


def measure(
    model: SavedModelBundle,
    signature: Signature,
    inputs: Any,
    phases: Mapping[str, float],
    plan: Plan,
) -> Profile:
    """Profile a signature that has not been called yet."""
    index = engine_of(model).stored.index
    made_up = inputs is None
    values = sample_inputs(signature, index) if made_up else by_name(inputs, signature)
    try:
        first_call = _seconds_of_call(signature, values)
    except TensorbindError as error:
        if not (made_up and values):
            raise
        raise type(error)(
            f"the model failed on made-up inputs ({error!s:.600}); give sample inputs"
        ) from None

    own = batch_size(values, signature)
    sizes = [None] if own is None else plan.batch_sizes or sorted({*BATCH_SIZES, own})
    turn = plan.seconds / (len(sizes) + 1)
    latencies, failures = [], {}
    for size in sizes:
        try:
            batch = values if size is None or size == own else with_batch(values, signature, size)
            latencies.append(_latency(signature, batch or values, size, turn))
        except TensorbindError as error:
            if size is None or size == own:
                raise
            failures[size] = str(error)  # a batch can be declared free and yet be fixed inside

    engines = signature.engines
    # Only TensorFlow gives a timeline, or one table for a signature that runs in stages.
    timed_by, calls = engines[0], []
    if plan.trace is None and "tensorflow" not in engines:
        calls = profiled_calls(signature, values, turn, range(_MIN_CALLS, _MAX_TRACED_CALLS))
    if not calls:
        timed_by, calls = "tensorflow", _traced_calls(signature, values, waiting_ops(index), turn)
    if plan.trace is not None:
        write_chrome_trace(min(calls, key=_span), plan.trace)
    nodes = _by_node(calls)
    return Profile(
        path=engine_of(model).stored.folder.source,
        signature=signature.key,
        inputs={name: _described(value, signature.inputs[name]) for name, value in values.items()},
        made_up_inputs=made_up,
        phases={**phases, "first call": first_call},
        latencies=tuple(latencies),
        failed_batches=failures,
        traced_calls=len(calls),
        ops=_by_op(nodes),
        nodes=nodes,
        engines=engines,
        timed_by=timed_by,
    )


def _described(value: Any, info: TensorInfo) -> str:
    if isinstance(value, Sparse | Ragged):
        return f"{info.kind} {info.dtype}{shape_text(value.shape)}"
    if info.kind != "dense":
        return str(info)
    shape = (1,) if isinstance(value, Mapping) and info.shape != () else np.shape(value)
    return f"{info.dtype}{shape_text(shape)}"


def _seconds_of_call(signature: Signature, values: Mapping[str, Any]) -> float:
    start = time.perf_counter()
    signature(values)
    return time.perf_counter() - start


def _latency(
    signature: Signature, values: Mapping[str, Any], batch: int | None, seconds: float
) -> Latency:
    end = time.perf_counter() + seconds
    # Kernels prepare themselves anew for each shape, and OpenVINO compiles for one that repeats.
    for _ in range(CALLS_BEFORE_FIXING if "openvino" in signature.engines else 1):
        signature(values)
    times: list[float] = []
    while len(times) < _MIN_CALLS or time.perf_counter() < end:
        times.append(_seconds_of_call(signature, values))
    p50, p90, p99 = np.percentile(times, [50, 90, 99]).tolist()
    mean = statistics.fmean(times)
    return Latency(batch, len(times), min(times), p50, p90, p99, mean, (batch or 1) / mean)


def _traced_calls(
    signature: Signature, values: Mapping[str, Any], waiting: set[str], seconds: float
) -> list[list[Event]]:
    options = proto.RunOptions(trace_level=proto.RunOptions.FULL_TRACE)
    traced = signature.with_options(run_options=options)
    end = time.perf_counter() + seconds
    traced(values)
    runs: list[list[Event]] = []
    while len(runs) < _MIN_CALLS or (len(runs) < _MAX_TRACED_CALLS and time.perf_counter() < end):
        runs.append(read_events(traced(values).metadata or proto.RunMetadata(), waiting))
    return runs


def _by_node(calls: Iterable[Sequence[Event]]) -> tuple[NodeTime, ...]:
    """Each node's median."""
    runs: list[tuple[Counter[tuple[str, str]], Counter[tuple[str, str]]]] = []
    for events in calls:
        nanoseconds: Counter[tuple[str, str]] = Counter()
        for event in events:
            nanoseconds[event.node, event.op] += event.own
        runs.append((nanoseconds, Counter((event.node, event.op) for event in events)))
    keys = sorted({key for _, counts in runs for key in counts})
    times = {key: statistics.median(run[key] for run, _ in runs) / 1e9 for key in keys}
    total = sum(times.values()) or 1
    nodes = [
        NodeTime(*key, count, times[key], times[key] / total)
        for key in keys
        if (count := statistics.median_high(counts[key] for _, counts in runs))
    ]
    return tuple(sorted(nodes, key=lambda node: -node.seconds))


def _span(events: Sequence[Event]) -> int:
    return max((event.end - events[0].start for event in events), default=0)


def _by_op(nodes: Iterable[NodeTime]) -> tuple[OpTime, ...]:
    groups: dict[str, list[NodeTime]] = defaultdict(list)
    for node in nodes:
        groups[node.op].append(node)
    ops = [
        OpTime(
            op,
            len(group),
            sum(node.count for node in group),
            sum(node.seconds for node in group),
            sum(node.share for node in group),
        )
        for op, group in groups.items()
    ]
    return tuple(sorted(ops, key=lambda each: -each.seconds))
