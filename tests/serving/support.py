"""Models to serve, and real servers on loopback to ask."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import grpc
import numpy as np

import tensorbind as tb
from tensorbind import ops
from tensorbind._base import dtypes
from tensorbind.formats import array_to_proto
from tensorbind.serving import _messages
from tests.cli.support import invoke, start
from tests.support import made_by_official

ROWS = tb.Spec(tb.Float32, [None])
NO_PROXY = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


def official_models():
    return made_by_official(Path(__file__).with_name("make_models.py"))


def save_adder(folder, amount, width=1):
    """A model that adds `amount`, which it holds `width` times over."""
    held = tb.Variable(np.full(width, amount, "f"))
    tb.save(folder, tb.function(lambda x: {"y": x + ops.reduce_max(held)}).trace(ROWS))
    return folder


def save_looper(folder):
    """A model that counts to `n`, and so takes as long as a request wants."""

    def count(n):
        (done,) = tb.while_loop(lambda i: i < n, lambda i: (i + 1,), (tb.Int64(0),))
        return {"count": done}

    tb.save(folder, tb.function(count).trace(tb.Spec(tb.Int64, [])))
    return folder


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "it never came about"
        time.sleep(0.02)
    return found


class Server:
    """`tensorbind serve` in a process of its own. Leaving the block checks that it ends cleanly."""

    def __init__(self, *arguments, launch=start, **options):
        self.grpc_port, self.rest_port = free_ports(2)
        self._files = [tempfile.TemporaryFile("a+") for _ in range(2)]  # noqa: SIM115
        ports = f"--port={self.grpc_port}", f"--rest_api_port={self.rest_port}"
        stdout, stderr = self._files
        self.process = launch(
            "serve",
            *ports,
            *arguments,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            **options,
        )
        self._local = threading.local()
        self._connections = []
        self.channel = grpc.insecure_channel(f"127.0.0.1:{self.grpc_port}", NO_PROXY)

    def __enter__(self):
        try:
            until(lambda: "can connect" in self.log or self.process.poll() is not None, 120)
            assert self.process.poll() is None, self.log
        except BaseException:
            self._end()
            raise
        return self

    def __exit__(self, kind, *_):
        try:
            if kind is None:
                self.process.send_signal(signal.SIGTERM)
                assert self.process.wait(60) == 0, self.log
                assert "Traceback" not in self.log and "unexpectedly" not in self.log, self.log
            else:
                print(self.log)
        finally:
            self._end()

    def _end(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        for each in (self.channel, *self._files, *self._connections):
            each.close()

    @property
    def log(self):
        return os.pread(self._files[1].fileno(), 1 << 24, 0).decode()

    @property
    def output(self):
        return os.pread(self._files[0].fileno(), 1 << 24, 0).decode()

    def connection(self):
        self._connections.append(
            http.client.HTTPConnection("127.0.0.1", self.rest_port, timeout=90)
        )
        return self._connections[-1]

    def raw(self, method, path, body=None, headers=None):
        """The response and its body. Each thread keeps one connection."""
        if not hasattr(self._local, "connection"):
            self._local.connection = self.connection()
        try:
            self._local.connection.request(method, path, body, headers or {})
            response = self._local.connection.getresponse()
            return response, response.read()
        except BaseException:
            self._local.connection.close()
            raise

    def ask(self, path, request=None, status=200):
        """The JSON of an answer, for a path under /v1/models. A request makes it a POST."""
        body = request if isinstance(request, bytes | None) else json.dumps(request).encode()
        path = path if path.startswith("/") else f"/v1/models/{path}"
        response, text = self.raw("GET" if body is None else "POST", path, body)
        assert status in (None, response.status), text
        return json.loads(text)

    def refusal(self, path, request=None, status=400):
        answer = self.ask(path, request, status)
        assert list(answer) == ["error"] and len(answer["error"]) < 1600
        return answer["error"]

    def states(self, name):
        listed = self.ask(name, status=None).get("model_version_status", [])
        return {int(each["version"]): each["state"] for each in listed}

    def metric(self, start):
        lines = self.raw("GET", "/monitoring/prometheus/metrics")[1].decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(start))

    def rpc(self, method, request, channel=None, **options):
        service = "Model" if "Status" in method or "Reload" in method else "Prediction"
        kind = getattr(_messages, type(request).__name__.replace("Request", "Response"))
        call = (channel or self.channel).unary_unary(
            f"/tensorflow.serving.{service}Service/{method}"
        )
        return kind.FromString(call(request.SerializeToString(), **{"timeout": 90, **options}))

    def workers(self):
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text()
        commands = {int(x): Path(f"/proc/{x}/cmdline").read_text() for x in children.split()}
        return {pid for pid, command in commands.items() if "spawn_main" in command}


def predict_request(name, **arrays):
    request = _messages.PredictRequest()
    request.model_spec.name = name
    for key, array in arrays.items():
        request.inputs[key].CopyFrom(array_to_proto(array, dtypes.from_numpy(array.dtype)))
    return request


def config_file(path, **models):
    """Each model is a base path, or that and further text for its entry."""
    entries = []
    for name, given in models.items():
        base, more = given if isinstance(given, tuple) else (given, "")
        entries.append(f'config {{ name: "{name}" base_path: "{base}" {more} }}')
    temporary = path.with_suffix(".new")
    temporary.write_text(f"model_config_list {{ {' '.join(entries)} }}")
    return temporary.replace(path)


def reload(server, labels=(), **models):
    request = _messages.ReloadConfigRequest()
    request.config.model_config_list.SetInParent()
    for name, (base, versions) in models.items():
        entry = request.config.model_config_list.config.add(name=name, base_path=str(base))
        entry.version_labels.update(labels)
        if versions:
            entry.model_version_policy.specific.versions.extend(versions)
    assert server.rpc("HandleReloadConfigRequest", request).status.error_code == 0


def refusal(*arguments):
    """What a server says that gives up before it looks for models, and so can in this process."""
    return invoke("serve", *arguments, status=1).output


def failure(*arguments):
    """What a server that cannot start says."""
    process = start("serve", *arguments, stdout=subprocess.DEVNULL)
    try:
        text = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert process.returncode in (1, 2) and "Traceback" not in text, text
    return text
