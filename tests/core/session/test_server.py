"""The native server listens on every interface, so it starts only where there is just loopback."""

import subprocess
import sys
import textwrap

import pytest

import tensorbind as tb
from tensorbind import errors
from tensorbind.core.session import _server
from tensorbind.core.session._server import Server

pytestmark = pytest.mark.slow

ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
PRELUDE = """
import os, signal, socket, subprocess, sys, threading, time
assert [name for _, name in socket.if_nameindex()] == ["lo"]
import numpy as np
from pytest import raises
import tensorbind as tb
from tensorbind import errors, ops
from tensorbind.core.session._server import Server
from tensorbind.core.session import _remote

_remote._PROBE_SECONDS = 0.25
ONE = {"worker": ["127.0.0.1:2222"]}
TWO = {"worker": ["127.0.0.1:2222"], "ps": ["127.0.0.1:2223"]}

def serve(cluster=ONE, job="worker", **options):
    return Server(cluster, job, expose_without_authentication=True, **options)

def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

graph = tb.Graph()
x = graph.placeholder(tb.Float32, [None], "x")
doubled = x * 2.0
"""


@pytest.fixture(scope="module")
def isolated():
    try:
        subprocess.run([*ISOLATED, "true"], check=True, capture_output=True, timeout=20)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs `unshare -rn` and `ip`, to make a network that has only loopback")

    def run(program, *arguments):
        command = [*ISOLATED, sys.executable, "-c", PRELUDE + textwrap.dedent(program), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=90)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr

    return run


@pytest.fixture
def no_child(monkeypatch):
    monkeypatch.setattr(_server, "_spawn", lambda: pytest.fail("a server was about to start"))


@pytest.mark.parametrize("consent", [None, False, "no", 1])
def test_the_exposure_must_be_accepted(no_child, consent):
    options = {} if consent is None else {"expose_without_authentication": consent}
    with pytest.raises(errors.PermissionDeniedError, match=r"every network .* no authentication"):
        Server({"worker": ["127.0.0.1:0"]}, "worker", **options)


@pytest.mark.parametrize(
    ("cluster", "task", "message"),
    [
        (["127.0.0.1:1"], 0, "expected a cluster such as"),
        ({"w": "127.0.0.1:1"}, 0, "expected a cluster such as"),
        ({"w": ["127.0.0.1"]}, 0, "expected a task's address"),
        ({"w": ["127.0.0.1:65536"]}, 0, "expected a task's address"),
        ({"w": ["grpc://127.0.0.1:1"]}, 0, "expected a task's address"),
        ({"w": [2222]}, 0, "expected a task's address"),
        ({"w": ["127.0.0.1:1", "127.0.0.1:1"]}, 0, "given twice"),
        ({"w": ["127.0.0.1:1", "127.0.0.1:0"]}, 0, "port 0 suits"),
        ({"w/x": ["127.0.0.1:1"]}, 0, "job names"),
        ({"ps": ["127.0.0.1:1"]}, 0, "no job 'w'; the choices are 'ps'"),
        ({"w": ["127.0.0.1:1"]}, 1, r"task of job 'w' \(0\), but got 1"),
        ({"w": ["127.0.0.1:1"]}, "0", "task of job"),
    ],
)
def test_a_bad_cluster_is_refused(no_child, cluster, task, message):
    with pytest.raises(tb.TensorbindError, match=message):
        Server(cluster, "w", task, expose_without_authentication=True)


def test_a_graph_runs_across_two_tasks(isolated, tmp_path):
    program = """
        with graph.as_default():
            with tb.device("/job:ps/task:0"):
                weight = tb.Variable(np.float32(3), name="weight")
                grow = weight.assign_add(1.0)
            with tb.device("/job:worker/task:0"):
                y = x * weight
        text = graph.placeholder(tb.String, [None], "text")
        with tb.device("/job:ps"):
            twice = ops.strings.join([text, text])
        grow = next(op for op in graph.operations if op.type == "AssignAddVariableOp")

        with serve(TWO) as worker, serve(TWO, "ps") as ps:
            assert worker.target == "grpc://127.0.0.1:2222"
            session = tb.Session(graph, target=worker.target)
            options = tb.proto.RunOptions(output_partition_graphs=True)
            result = session.run(y, {x: [1, 2]}, run_options=options)
            assert result[0].tolist() == [3, 6]
            parts = result.metadata.partition_graphs
            assert {part.node[0].device.split("/")[1] for part in parts} == {"job:ps", "job:worker"}
            found = session.run(twice, {text: [b"a\\0", b"\\xff" * 99, b""]})[0]
            assert found.tolist() == [b"a\\0a\\0", b"\\xff" * 198, b""]
            runner = session.runner(y, x)
            for size in [2] * 8 + [3_000_000, 0]:
                values = np.random.default_rng(size).random(size, "f")
                np.testing.assert_array_equal(runner(values)[0], values * 3)
            assert session.run(y + 1.0, {x: [1]})[0] == 4  # an operation added later

            session.run(targets=grow)
            with tb.Session(graph, target=ps.target) as other:
                assert other.run(weight)[0] == 3
            assert session.run(weight)[0] == 4
            session.save(sys.argv[1])
            session.run(targets=grow)
            session.restore(sys.argv[1])
            assert session.run(weight)[0] == 4

            with tb.Session(graph, target=worker.target, share_variables=True) as first:
                with raises(errors.FailedPreconditionError):
                    first.run(weight)
                first.initialize(again=True)
                first.run(targets=grow)
            with tb.Session(graph, target=ps.target, share_variables=True) as second:
                assert second.run(weight)[0] == 4

            ps.close()
            with raises(errors.UnavailableError, match="cannot reach the task /job:ps"):
                runner([1])
            session.close()
    """
    isolated(program, tmp_path / "checkpoint")


def test_absent_servers_give_errors(isolated):
    isolated("""
        for target in ["127.0.0.1:2222", "grpc://127.0.0.1", "grpc://127.0.0.1:0", "local", 5]:
            with raises(errors.InvalidArgumentError, match="expected a target"):
                tb.Session(graph, target=target)
        target = "grpc://127.0.0.1:2222"
        with raises(errors.InvalidArgumentError, match="no threads of its own"):
            tb.Session(graph, target=target, threads=1)
        with raises(errors.InvalidArgumentError, match="connect_timeout"):
            tb.Session(graph, target=target, connect_timeout=0)
        with raises(errors.InvalidArgumentError, match="needs a target"):
            tb.Session(graph, share_variables=True)
        with raises(errors.UnavailableError, match="could not reach .* for 0.3 s .*refused"):
            tb.Session(graph, target=target, connect_timeout=0.3)

        with serve(TWO):
            with raises(errors.UnavailableError, match="start every task"):
                tb.Session(graph, target=target, connect_timeout=0.3)
            config = tb.proto.ConfigProto(device_filters=["/job:worker"])
            session = tb.Session(graph, config, target=target, connect_timeout=2)
            assert session.run(doubled, {x: [2]})[0] == 4
        with raises(errors.UnavailableError, match="could not reach"):
            session.run(doubled, {x: [2]})
        session.close()
    """)


def test_timeouts_and_closing_end_a_run(isolated):
    isolated("""
        with graph.as_default():
            step = graph.placeholder(tb.Int32, [], "step")
            (endless,) = tb.while_loop(lambda i: i < 9, lambda i: (i + step,), (tb.Int32(0),))
        with serve() as server:
            session = tb.Session(graph, target=server.target)
            with raises(errors.DeadlineExceededError):
                session.run(endless, {step: 0}, timeout=0.3)
            assert session.run(doubled, {x: [2]})[0] == 4
            threading.Timer(0.3, session.close).start()
            with raises(errors.ClosedError):
                session.run(endless, {step: 0})

            session, forgotten = (tb.Session(graph, target=server.target) for _ in range(2))
            os.kill(server._child.pid, signal.SIGSTOP)
            with raises(errors.DeadlineExceededError):
                session.run(doubled, {x: [2]}, timeout=0.1)
            session.close()
            del forgotten
    """)


def test_the_life_of_a_server(isolated):
    isolated("""
        server = serve()
        with raises(errors.UnavailableError, match="port 2222: it is in use"):
            serve()
        threading.Timer(0.1, server.close).start()
        server.join()
        assert not listens(2222)
        server.close()

        with raises(errors.PathNotFoundError):
            serve(op_libraries=["absent.so"])
        cluster = tb.proto.ClusterDef(job=[{"name": "worker", "tasks": {0: "127.0.0.1:0"}}])
        server = serve(cluster, config=tb.proto.ConfigProto(device_count={"CPU": 2}))
        with tb.device("cpu:1"):
            tripled = x * 3.0
        with tb.Session(graph, target=server.target) as session:
            assert session.run(tripled, {x: [2]})[0] == 6
        os.kill(server._child.pid, signal.SIGKILL)
        with raises(errors.AbortedError, match="signal 9"):
            server.join()
    """)


def test_a_server_dies_with_its_parent(isolated):
    isolated("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside NumPy's threads
        if (parent := os.fork()) == 0:
            server = serve()
            os.kill(os.getpid(), signal.SIGKILL if listens(2222) else signal.SIGTERM)
        assert os.waitpid(parent, 0)[1] == signal.SIGKILL
        while listens(2222):
            time.sleep(0.05)
    """)
