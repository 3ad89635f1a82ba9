"""What ONNX Runtime's or OpenVINO's own profiler says of a wholly lowered signature."""

import time
from collections.abc import Mapping
from typing import Any

from tensorbind.engines.lowered import CALLS_BEFORE_FIXING, LoweredEngine
from tensorbind.model import Signature, engine_of
from tensorbind.tuning.profile._timeline import Event


def profiled_calls(
    signature: Signature, values: Mapping[str, Any], seconds: float, calls: range
) -> list[list[Event]]:
    """Each call's nodes, which have durations but no starts. `calls` bounds how many are made.

    There are none if the engine handed the calls to TensorFlow.
    """
    engine = engine_of(signature)
    assert isinstance(engine, LoweredEngine)
    twin = engine.profiled()
    try:
        profiled, made = Signature(twin, signature.key, signature._spec), 0
        for _ in range(CALLS_BEFORE_FIXING):  # OpenVINO then compiles for this shape
            profiled(values)
        end = time.perf_counter() + seconds
        while made < calls.start or (made < calls.stop and time.perf_counter() < end):
            profiled(values)
            made += 1
        runs = [each.op_times()[-made:] for each in twin.parts.loaded.values()]
    finally:
        twin.parts.close()
    if twin.tensorflow is not None:
        return []
    return [
        [
            Event(each.node, each.op, twin.parts.engine, 0, 0, round(each.seconds * 1e9))
            for of_part in runs
            for each in of_part[call]
        ]
        for call in range(made)
    ]
