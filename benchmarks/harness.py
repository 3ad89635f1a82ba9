"""What every benchmark shares: child processes that take turns, and tables of ratios.

A *workload* is a function, named as "module:function", that takes JSON keyword arguments, sets
itself up and returns the call to time. That call returns a list of arrays. Each workload runs in a
process of its own, so that engines share no thread pool, allocator or setting. They alternate in
short rounds, so that a machine whose speed drifts affects them all alike.
"""

import importlib.metadata
import json
import os
import platform
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
TIME_LIMIT = 180
ROUND_SECONDS = 0.15
# Thread pools spin for a while after their last task, which would slow the next engine down.
SETTLE_SECONDS = 0.05
TOLERANCE = 1e-3

_IMPORT_PATH = [str(ROOT / "benchmarks/plain_install"), os.environ.get("PYTHONPATH")]
ENVIRONMENT = {
    **os.environ,
    # Without cached bytecode, every start of official TensorFlow would be charged for compiling it.
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPATH": os.pathsep.join(filter(None, _IMPORT_PATH)),
    "ORT_DISABLE_TELEMETRY": "1",
}


class ChildFailed(Exception):
    """A child process crashed, raised or ran out of time."""


@dataclass(frozen=True)
class Workload:
    target: str
    arguments: Mapping[str, object] = field(default_factory=dict)
    python: str = sys.executable


@dataclass
class Measurement:
    """One workload's figures: medians in seconds, or the reason why there are none."""

    start: float | None = None
    call: float | None = None
    megabytes: float | None = None
    outputs: list[np.ndarray] | None = None
    failure: str | None = None


class Worker:
    """A workload in a child process. Once this is constructed, it has given its first result."""

    def __init__(self, workload: Workload) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        arguments = json.dumps(workload.arguments, default=str)
        began = time.perf_counter()
        self._process = subprocess.Popen(
            [workload.python, "-m", "benchmarks._child", workload.target, arguments],
            cwd=ROOT,
            env=ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
        )
        try:
            self._reply()
        except BaseException:
            self.close()
            raise
        self.start_seconds = time.perf_counter() - began

    def time_calls(self, seconds: float = ROUND_SECONDS) -> float:
        """Call for about `seconds`, and return the median time of a call."""
        return self._ask("time", seconds)

    def resident_megabytes(self) -> float | None:
        return self._ask("memory") if sys.platform == "linux" else None

    def first_result(self) -> list[np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            self._ask("save", f"{folder}/result.npz")
            with np.load(f"{folder}/result.npz") as arrays:
                return list(arrays.values())

    def close(self) -> None:
        if not self._log.closed:
            with self._process, self._log:
                self._process.kill()

    def _ask(self, *command):
        with suppress(BrokenPipeError):  # The missing reply says why the child has gone.
            self._process.stdin.write(json.dumps(command).encode() + b"\n")
        return self._reply()

    def _reply(self):
        if not select.select([self._process.stdout], [], [], TIME_LIMIT)[0]:
            self._process.kill()
            raise ChildFailed(f"no answer in {TIME_LIMIT} s")
        if line := self._process.stdout.readline():
            return json.loads(line)
        status = self._process.wait(TIME_LIMIT)
        self._log.seek(0)
        raise _failure(status, self._log.read())


def _failure(status: int, log: str) -> ChildFailed:
    lines = log.replace(f"{ROOT}/", "").strip().splitlines() or ["no message"]
    last_error = next((line for line in reversed(lines) if "Error" in line), lines[-1])
    return ChildFailed(f"exit {status}: {last_error.strip()[:300]}")


def compare(
    workloads: Mapping[str, Workload], *, starts: int = 1, rounds: int = 0
) -> dict[str, Measurement]:
    """Start each workload `starts` times, in turn; the last processes then do `rounds` of calls."""
    results = {name: Measurement() for name in workloads}
    start_times = {name: [] for name in workloads}
    call_times = {name: [] for name in workloads}
    workers = {}

    def in_turn(step):
        for name, result in results.items():
            if result.failure is None:
                time.sleep(SETTLE_SECONDS)
                try:
                    step(name)
                except ChildFailed as error:
                    result.failure = str(error)

    def start(name):
        if name in workers:
            workers[name].close()
        workers[name] = Worker(workloads[name])
        cleanup.callback(workers[name].close)
        start_times[name].append(workers[name].start_seconds)

    def finish(name):
        results[name] = Measurement(
            start=median(start_times[name]),
            call=median(call_times[name]) if rounds else None,
            megabytes=workers[name].resident_megabytes(),
            outputs=workers[name].first_result(),
        )

    with ExitStack() as cleanup:
        for _ in range(starts):
            in_turn(start)
        for _ in range(rounds):
            in_turn(lambda name: call_times[name].append(workers[name].time_calls()))
        in_turn(finish)
    return results


def run(command: Sequence[object], time_limit: float = TIME_LIMIT) -> float:
    """Run a command to its end, and return the seconds that it took."""
    began = time.perf_counter()
    try:
        done = subprocess.run(
            [str(part) for part in command],
            cwd=ROOT,
            env=ENVIRONMENT,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=time_limit,
        )
    except subprocess.TimeoutExpired:
        raise ChildFailed(f"not finished in {time_limit} s") from None
    except OSError as error:
        raise ChildFailed(str(error)) from None
    if done.returncode:
        raise _failure(done.returncode, done.stderr)
    return time.perf_counter() - began


def time_commands(commands: Sequence[Sequence[object]], repeats: int) -> list[float]:
    """Run the commands in turn, and return each one's median time."""
    rounds = [[run(command) for command in commands] for _ in range(repeats)]
    return [median(times) for times in zip(*rounds, strict=True)]


def difference(outputs: Sequence[np.ndarray], reference: Sequence[np.ndarray]) -> float:
    """The largest error as a fraction of the largest reference value; infinite if incomparable."""
    if [each.shape for each in outputs] != [each.shape for each in reference]:
        return np.inf
    errors = [
        np.abs(ours.astype(float) - theirs).max() / (np.abs(theirs).max() or 1)
        for ours, theirs in zip(outputs, reference, strict=True)
    ]
    return float(max(errors)) if np.isfinite(errors).all() else np.inf


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**MISSED**'}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = [cell.replace("|", "\\|") for cell in row] + [""] * (len(header) - len(row))
        print(f"| {' | '.join(cells)} |", flush=True)


def processor() -> str:
    with suppress(OSError, IndexError):
        cpuinfo = Path("/proc/cpuinfo").read_text()
        return cpuinfo.split("model name")[1].splitlines()[0].strip("\t :")
    return platform.machine()


def machine() -> str:
    """One line on where the figures were taken, with the load that other programs put on it."""
    return (
        f"{processor()}, {os.cpu_count()} logical cores, load average {os.getloadavg()[0]:.1f}; "
        f"{platform.system()}, Python {platform.python_version()}, "
        f"TensorFlow {importlib.metadata.version('tensorflow')}"
    )


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
