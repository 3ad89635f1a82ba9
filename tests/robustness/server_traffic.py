"""Kinds of traffic for a server of the small model. Each takes a running number."""

import contextlib
import gzip
import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from tests.serving.support import config_file, predict_request, reload

WEIGHTS = np.arange(64, dtype="f").reshape(8, 8)
SERVED = {
    "tensorflow": "model",
    "onnxruntime": "onnxruntime",
    "openvino": "openvino",
    "split": "split_onnxruntime",
    "litert": "model.tflite",
}
VERSIONS = [*SERVED.values(), "model.h5", "model.keras", "model.zip", "damaged.h5"]
NAMES = list(SERVED)
CLIENTS = 8
BAD_BODIES = [
    b"",
    b'{"instances": [[1, 2',
    b"[" * 2000,
    b'{"instances": [[1, 2, 3]]}',
    b'{"instances": [["a"]]}',
    b'{"inputs": {"z": 1}}',
    b'{"signature_name": "absent", "inputs": 1}',
    b'{"signature_name": "rows", "inputs": [99]}',
]
# Large, so that a connection which is not freed shows soon.
PADDING = b"Padding: " + b"x" * 60_000 + b"\r\n"
BODY = json.dumps({"inputs": [[1] * 8]}).encode()


def write_config(folder, models, versions):
    """The model `changing` has that many versions, which take each of the VERSIONS in turn."""
    (folder / "damaged.h5").write_bytes((models / "model.h5").read_bytes()[:2000])
    for number in range(versions + 1):
        name = VERSIONS[number % len(VERSIONS)]
        source, version = folder if "damaged" in name else models, folder / f"changing/{number}"
        link = version if (source / name).is_dir() else version / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source / name)
    first = (folder / "changing", "model_version_policy { specific { versions: 0 } }")
    served = {name: models / file for name, file in SERVED.items()}
    return config_file(folder / "models.config", changing=first, **served)


def rows(number, most=4):
    return np.full((1 + number % most, 8), number % 100, "f")


class Traffic:
    def __init__(self, server, folder, models):
        self.server, self.pool = server, ThreadPoolExecutor(CLIENTS)
        self._folder, self._models = folder, models

    def rest(self, number, name=None):
        x, name = rows(number), name or NAMES[number % len(NAMES)]
        answer = self.server.ask(f"{name}:predict", {"instances": x.tolist()})
        assert answer == {"predictions": (x @ WEIGHTS).tolist()}

    def large_rest(self, number):
        x, path = rows(number).repeat(1000, 0), f"/v1/models/{NAMES[number % len(NAMES)]}:predict"
        body = gzip.compress(json.dumps({"inputs": x.tolist()}).encode(), 1)
        text = self.server.raw("POST", path, body, {"Content-Encoding": "gzip"})[1]
        assert np.array_equal(json.loads(text)["outputs"], x @ WEIGHTS)

    def bad_rest(self, number):
        name, body = NAMES[number % len(NAMES)], BAD_BODIES[number % len(BAD_BODIES)]
        self.server.refusal(f"{name}:predict", body)
        if number % 10 == 0:
            self.server.refusal(f"absent-{number}:predict", BODY, 404)

    def grpc(self, number, name=None):
        x, name = rows(number), name or NAMES[number % len(NAMES)]
        answer = self.server.rpc("Predict", predict_request(name, x=x))
        assert answer.outputs["y"].float_val == (x @ WEIGHTS).ravel().tolist()

    def bad_grpc(self, number):
        name = NAMES[number % len(NAMES)]
        out_of_range = predict_request(name, x=np.int32([99]))
        out_of_range.model_spec.signature_name = "rows"
        requests = [
            out_of_range.SerializeToString(),
            predict_request(name, x=rows(number).T).SerializeToString(),
            predict_request(f"absent-{number}").SerializeToString(),
            b"\xff" * 100,
        ]
        with pytest.raises(grpc.RpcError) as caught:
            self._predict()(requests[number % len(requests)], timeout=90)
        assert caught.value.code().name in ("INVALID_ARGUMENT", "NOT_FOUND")

    def batches(self, number):
        """Several clients ask one model at once, over both protocols."""
        name, ways = NAMES[number % len(NAMES)], [self.rest, self.grpc] * (CLIENTS // 2)
        for each in [self.pool.submit(way, number + at, name) for at, way in enumerate(ways)]:
            each.result()

    def rest_hang_ups(self, number):
        """In the headers, in the body, before the answer or after it; politely or with a reset."""
        head = b"POST /v1/models/%s:predict HTTP/1.1\r\n" % NAMES[number % len(NAMES)].encode()
        whole = head + PADDING + b"Content-Length: %d\r\n\r\n" % len(BODY) + BODY
        sent = [b"", head + PADDING, whole[:-5], whole, whole][number // 5 % 5]
        with socket.create_connection(("127.0.0.1", self.server.rest_port), 90) as client:
            client.sendall(sent)
            if number // 5 % 5 == 4:
                assert client.recv(12) == b"HTTP/1.1 200"
            else:
                self.server.ask("/health/live")  # by when the server has read what was sent
            if number % 2:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def grpc_hang_ups(self, number):
        request = predict_request(NAMES[number % len(NAMES)], x=rows(number).repeat(1000, 0))
        call = self._predict().future(request.SerializeToString(), timeout=90)
        self.grpc(number)
        call.cancel()

    def reloads(self, number):
        """Clients ask while the version changes, and a damaged one leaves the last in place."""
        served = {name: (self._models / file, None) for name, file in SERVED.items()}
        asking = [self.pool.submit(way, number, "changing") for way in [self.rest, self.grpc] * 4]
        is_damaged = "damaged" in VERSIONS[number % len(VERSIONS)]
        with pytest.raises(grpc.RpcError) if is_damaged else contextlib.nullcontext():
            reload(self.server, changing=(self._folder / "changing", [number]), **served)
        for each in asking:
            each.result()
        assert self.server.states("changing")[number - is_damaged] == "AVAILABLE"

    def _predict(self):
        return self.server.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
