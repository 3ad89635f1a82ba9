"""What a server gains in memory, open files, threads and temporary files. -rP shows the figures."""

import os

import pytest

from tests.robustness.programs import usage
from tests.robustness.server_traffic import VERSIONS, Traffic, write_config
from tests.serving.support import Server

pytestmark = pytest.mark.slow

ROUND = len(VERSIONS)  # after which the same kind of version is loaded again
# For each kind of traffic, a count to warm up with, a short count and a long one.
COUNTS = {
    "batches": (20, 20, 2000),
    "rest": (20, 100, 20_000),
    "large_rest": (10, 5, 500),
    "bad_rest": (160, 80, 10_000),
    "grpc": (20, 100, 10_000),
    "bad_grpc": (80, 40, 5000),
    "rest_hang_ups": (25, 750, 5000),
    "grpc_hang_ups": (10, 20, 2000),
    "reloads": (ROUND, ROUND, 20 * ROUND),
}
# Pools of threads fill and empty as the load changes, and garbage waits to be collected.
ALLOWED = {"megabytes": 12, "files": 0, "threads": 10, "temporary": 0}


def growth(action, warming, count, process, temporary):
    for number in range(warming):
        action(number)
    memory, counts = usage.resident_mb(process), usage.counts(temporary, process)
    for number in range(warming, warming + count):
        action(number)
    added = usage.added(counts, temporary, process, ALLOWED)
    return {"megabytes": round(usage.resident_mb(process) - memory, 2), **added}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("is_long", [False, pytest.param(True, marks=pytest.mark.long)])
def test_nothing_grows(models, tmp_path, temporary, is_long):
    counts = {
        kind: (5 * warming, long) if is_long else (warming, short)
        for kind, (warming, short, long) in COUNTS.items()
    }
    config = write_config(tmp_path, models, sum(counts["reloads"]))
    flags = f"--model_config_file={config}", "--enable_batching"
    with Server(*flags, env={**os.environ, "TMPDIR": str(temporary)}) as server:
        traffic, leaks = Traffic(server, tmp_path, models), {}
        with traffic.pool:
            for kind in counts:
                found = growth(getattr(traffic, kind), *counts[kind], server.process.pid, temporary)
                print(kind, counts[kind][1], found)
                leaks |= {
                    (kind, name): found[name] for name in found if found[name] > ALLOWED[name]
                }
        assert server.metric("tensorbind_batch_size_sum") > server.metric(
            "tensorbind_batch_size_count"
        )
    assert not leaks
    assert not os.listdir(temporary)
