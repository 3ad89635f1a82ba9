"""A real Dask cluster, started with the commands that the docs give, on loopback."""

import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorbind as tb
from tensorbind import errors
from tensorbind.batch import Predictor, predict
from tensorbind.batch._jobs import _cluster
from tensorbind.batch._jobs._cluster import run_tasks
from tensorbind.batch._row_errors import Reject, RowError
from tests.formats.remote.conftest import cache, start  # noqa: F401
from tests.support import REPOSITORY, run_python

pytestmark = pytest.mark.slow

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
DIGITS = REPOSITORY / "examples" / "digits"


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._dask("scheduler", "--port", "0", "--scheduler-file", file)
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, count, **env):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.folder]
        workers = [self._dask("worker", self.address, *options, **env) for _ in range(count)]
        until(lambda: all("Registered to" in each.log.read_text() for each in workers))
        for process in (self.scheduler, *workers):
            sockets = psutil.Process(process.pid).net_connections()
            assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        return workers

    def _dask(self, *arguments, **env):
        log = self.folder / f"{len(self.processes)}.log"
        env = {**os.environ, "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1", **env}
        with log.open("w") as file:
            process = subprocess.Popen(
                [DASK, *arguments, *LOOPBACK], stdout=file, stderr=file, cwd=self.folder, env=env
            )
        process.log = log
        self.processes.append(process)
        return process


@contextlib.contextmanager
def running(folder):
    cluster = Cluster(folder)
    try:
        cluster.start()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with running(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture
def cluster(scheduler):
    """Without workers."""
    yield scheduler
    for process in scheduler.processes[1:]:
        process.kill()
        process.wait()


def results(address, tasks):
    found = []
    run_tasks(address, tasks, lambda *pair: found.append(pair))
    return sorted(found)


def test_the_command_gives_the_local_output_though_a_worker_is_killed(cluster, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 17, (8, 250, 8, 8))
    (tmp_path / "rows").mkdir()
    for part, images in enumerate(pixels):
        table = pa.table({"id": range(part * 250, part * 250 + 250), "image": images.tolist()})
        pq.write_table(table, tmp_path / "rows" / f"{part:02}.parquet")
    command = [DASK.with_name("tensorbind"), "predict", DIGITS / "model", "rows", "--keep", "id"]
    subprocess.run([*command, "-o", "local.csv"], cwd=tmp_path, check=True, timeout=60)

    victim, _ = cluster.add_workers(2)
    command += ["-o", "spread.csv", "--scheduler", cluster.address]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as job:
        try:
            worker = psutil.Process(victim.pid)
            until(lambda: job.poll() is not None or is_writing(worker, tmp_path))
            assert job.poll() is None, job.stderr.read()
            victim.kill()
            _, said = job.communicate(timeout=60)
        finally:
            job.kill()
    assert job.returncode == 0, said
    assert "2,000" in said
    assert len(said.splitlines()) == 1
    lines = (tmp_path / "spread.csv").read_text().splitlines()
    assert [int(line.partition(",")[0]) for line in lines[1:]] == list(range(2000))
    assert lines == (tmp_path / "local.csv").read_text().splitlines()
    assert {each.name for each in tmp_path.iterdir()} == {"rows", "local.csv", "spread.csv"}


def test_workers_share_no_folder_with_the_client(cluster, start, tmp_path):  # noqa: F811
    server = start("s3")
    server.put_folder("model", DIGITS / "model")
    for part, images in enumerate(np.random.default_rng(0).integers(0, 17, (3, 5, 8, 8))):
        table = pa.table({"id": [f"-a{part}{n}" for n in range(5)], "image": images.tolist()})
        pq.write_table(table, sink := pa.BufferOutputStream())
        server.files[f"rows/day={part}/0.parquet"] = sink.getvalue().to_pybytes()
    theirs = cluster.folder / "own cache"
    cluster.add_workers(1, TENSORBIND_CACHE=str(theirs), AWS_ACCESS_KEY_ID="worker")
    predictor, rows = Predictor(server.url("model"), keep=["id", "day"]), server.url("rows")
    predict(predictor, rows, tmp_path / "local.csv")
    server.requests.clear()
    summary = predict(predictor, rows, server.url("out.csv"), scheduler=cluster.address)
    assert (summary.rows, summary.escaped) == (15, 15)
    assert server.files["out.csv"] == (tmp_path / "local.csv").read_bytes()
    assert not [name for name in server.files if ".work" in name]
    asked = [(x.command, x.path) for x in server.requests if "worker" in x.headers["Authorization"]]
    assert asked.count(("GET", "/bucket/model/saved_model.pb")) == 1
    assert asked.count(("HEAD", "/bucket/model")) <= 2  # the two looks of a single fetch
    assert sum(method == "PUT" and path.endswith("/rows") for method, path in asked) == 3
    assert list(theirs.rglob("saved_model.pb"))

    server.refusal = lambda request: "dummy" not in str(request.headers["Authorization"]) and 403
    with pytest.raises(errors.PermissionDeniedError, match=r"on worker tcp.*AWS_ACCESS_KEY_ID"):
        predict(predictor, rows, server.url("again.csv"), scheduler=cluster.address)


def is_writing(process, folder):
    return any(
        file.mode != "r" and folder in Path(file.path).parents for file in process.open_files()
    )


def test_errors_come_back_and_cancel_the_rest(cluster, tmp_path):
    cluster.add_workers(1)

    def refuse(part):
        (tmp_path / str(part)).touch()
        time.sleep(0.2)
        raise RowError(Reject(3, "age", "not a number"))

    with pytest.raises(RowError, match="row 3, column 'age'") as caught:
        results(cluster.address, [functools.partial(refuse, part) for part in range(100)])
    assert caught.value.reject.row == 3
    assert results(cluster.address, [int]) == [(0, 0)]
    started = len(list(tmp_path.iterdir()))
    time.sleep(0.5)
    assert len(list(tmp_path.iterdir())) == started < 100

    with pytest.raises(errors.PathNotFoundError, match=r"on worker tcp.*absent.*shared storage"):
        results(cluster.address, [functools.partial(tb.inspect, tmp_path / "absent")])
    with pytest.raises(errors.UnknownError, match="ZeroDivisionError"):
        results(cluster.address, [lambda: 1 / 0])
    assert results(cluster.address, []) == []

    interrupted = """
        import functools, os, signal, sys, time
        from tensorbind.batch._jobs._cluster import run_tasks
        def task(path):
            time.sleep(0.2)
            open(path, "w").close()
        tasks = [functools.partial(task, f"{sys.argv[2]}/late{n}") for n in range(100)]
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            run_tasks(sys.argv[1], tasks, lambda *_: os.kill(os.getpid(), signal.SIGINT))
        except KeyboardInterrupt:
            print("stopped")
    """
    done = run_python(interrupted, cluster.address, tmp_path)
    assert (done.stdout, done.stderr) == ("stopped\n", "")
    results(cluster.address, [int])
    started = len(list(tmp_path.glob("late*")))
    time.sleep(0.5)
    assert len(list(tmp_path.glob("late*"))) == started < 100


def test_a_task_that_keeps_killing_workers(cluster):
    cluster.add_workers(2)
    with pytest.raises(errors.AbortedError, match="2 workers died while running part 1 of 1"):
        results(cluster.address, [lambda: os._exit(1)])


@pytest.mark.parametrize(
    ("source", "has"), [("raise ImportError", "none"), ("__version__ = '0.0'", "version 0.0")]
)
def test_a_worker_without_this_tensorbind(cluster, tmp_path, source, has):
    (tmp_path / "tensorbind.py").write_text(source)
    cluster.add_workers(1, PYTHONPATH=str(tmp_path))
    with pytest.raises(errors.FailedPreconditionError, match=f"but it has {has}; install"):
        results(cluster.address, [functools.partial(tb.inspect, DIGITS / "model")])


def test_no_workers(cluster, monkeypatch):
    monkeypatch.setattr(_cluster, "WORKER_SECONDS", 0.9)
    with (
        pytest.warns(tb.TensorbindWarning, match="waiting up to 0.9 s"),
        pytest.raises(errors.UnavailableError, match="had no workers"),
    ):
        results(cluster.address, [int])


def test_a_scheduler_that_dies(tmp_path):
    program = """
        import os, sys, time
        from tensorbind.batch._jobs import _cluster
        _cluster.CONNECT_SECONDS = 2
        try:
            tasks = [lambda: time.sleep(0.2)] * 100
            _cluster.run_tasks(sys.argv[1], tasks, lambda *_: os.kill(int(sys.argv[2]), 9))
        except Exception as error:
            print(error)
    """
    with running(tmp_path) as cluster:
        cluster.add_workers(1)
        done = run_python(program, cluster.address, cluster.scheduler.pid, timeout=60)
    assert "went away" in done.stdout
    assert done.stderr == ""


def test_an_unreachable_scheduler(monkeypatch, capfd):
    monkeypatch.setattr(_cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(errors.UnavailableError, match="no Dask scheduler answered"):
            results(f"127.0.0.1:{unused.getsockname()[1]}", [int])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("address", ["", "127.0.0.1", "tcp://127.0.0.1:x", "odd://127.0.0.1:1"])
def test_a_bad_address(address):
    with pytest.raises(errors.InvalidArgumentError, match="expected a scheduler's address"):
        results(address, [int])


def test_a_task_that_cannot_be_pickled(capfd):
    with pytest.raises(errors.InvalidTypeError, match="`prepare` function"):
        results("", [threading.Lock().locked])
    assert capfd.readouterr().err == ""


def test_without_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(errors.FailedPreconditionError, match=r"tensorbind\[cluster\]"):
        results("", [int])
