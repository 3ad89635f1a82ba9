import base64
import gzip
import json
import math
import random
import socket

import numpy as np
import pytest

from tests.serving.support import until


def echoed(server, dtype, value):
    return server.ask("kinds:predict", {"signature_name": dtype, "inputs": value})["outputs"]


@pytest.mark.parametrize("route", ["half", "half/versions/123", "half/labels/stable"])
def test_the_requests_that_existing_clients_send(server, route):
    rows = server.ask(f"{route}:predict", {"instances": [2.0, 3.0, 4.0]})
    assert rows == {"predictions": [3.0, 3.5, 4.0]}
    assert server.ask(f"{route}:predict", {"inputs": [2.0, 3]}) == {"outputs": [3.0, 3.5]}
    request = {"signature_name": "regress", "examples": [{"x": 2.0}, {"x": [4], "unread": "a"}]}
    assert server.ask(f"{route}:regress", request) == {"results": [3.0, 4.0]}
    request = {"signature_name": "scores", "examples": [{"x": 2.0}]}
    assert server.ask(f"{route}:classify", request) == {"results": [[["", 3.0]]]}
    status = {"error_code": "OK", "error_message": ""}
    expected = [{"version": "123", "state": "AVAILABLE", "status": status}]
    assert server.ask(route) == {"model_version_status": expected}


def test_metadata(server):
    answer = server.ask("half/metadata")
    assert answer["model_spec"] == {"name": "half", "signature_name": "", "version": "123"}
    signature = answer["metadata"]["signature_def"]["signature_def"]["serving_default"]
    shape = {"dim": [{"size": "-1", "name": ""}, {"size": "1", "name": ""}], "unknown_rank": False}
    assert signature["inputs"] == {"x": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "x:0"}}
    assert signature["method_name"] == "tensorflow/serving/predict"


def test_a_context_is_shared_by_the_examples(server):
    examples = [{"x": 2}, {"x": 4, "extra": 10}]
    request = {"signature_name": "classify", "context": {"extra": 1}, "examples": examples}
    results = server.ask("half:classify", request)["results"]
    assert results == [[["low", 3.0], ["high", 4.0]], [["low", 4.0], ["high", 14.0]]]


def test_plain_records_for_an_example_input(server):
    for given in (
        {"instances": [{"x": 2}, {"x": 4}]},
        {"inputs": {"examples": [{"x": 2}, {"x": 4}]}},
    ):
        answer = server.ask("half:predict", {"signature_name": "records", **given})
        assert list(answer.values()) == [[[3.0], [4.0]]]
    request = {"signature_name": "records", "instances": [{"x": 2, "extro": 1}]}
    assert "'extra'" in server.refusal("half:predict", request)


def test_several_inputs_and_outputs_in_rows_and_columns(server):
    rows = [{"a": [1, 2], "b": 10}, {"a": [3, 4], "b": 20}]
    answer = server.ask("kinds:predict", {"signature_name": "pair", "instances": rows})
    assert answer["predictions"] == [{"same": 10, "sum": [11, 12]}, {"same": 20, "sum": [23, 24]}]
    columns = {"a": [[1, 2]], "b": [10], "passed over": 0}
    assert echoed(server, "pair", columns) == {"same": [10], "sum": [[11, 12]]}


def test_other_formats(server):
    assert server.ask("keras:predict", {"instances": [[0.5] * 200]}) == {"predictions": [[100.0]]}
    assert server.states("keras") == {7: "AVAILABLE"}
    assert server.ask("lite:predict", {"instances": [[2], [4]]}) == {"predictions": [[3.0], [4.0]]}


def test_numbers_survive(server):
    assert echoed(server, "float32", [0.1, 1e-30, 3]) == [0.1, 1e-30, 3.0]
    assert echoed(server, "float64", 0.1 + 0.2) == 0.1 + 0.2
    assert echoed(server, "float16", [[0.5]]) == echoed(server, "bfloat16", [[0.5]]) == [[0.5]]
    assert echoed(server, "bool", [True, False]) == [True, False]
    assert echoed(server, "float32", [[], []]) == [[], []]
    for count in (1, 1000):  # a long request has another parser
        for dtype, extreme in (("int64", 2**63 - 1), ("int64", -(2**63)), ("uint64", 2**64 - 1)):
            assert echoed(server, dtype, [extreme, 1] * count) == [extreme, 1] * count
        odd = echoed(server, "float32", [math.nan, math.inf, -math.inf, 0.1] * count)
        assert math.isnan(odd[0]) and odd[1:4] == [math.inf, -math.inf, 0.1]
        body = b'{"signature_name": "int64", "inputs": [%s9007199254740993.0]}' % (
            b"1, " * 2 * count
        )
        assert "as an integer" in server.refusal("kinds:predict", body)


def test_bytes(server):
    wrapped = base64.encodebytes(b"\xff" * 100).decode()  # with line breaks
    answer = echoed(server, "bytes", ["null é", {"b64": "/w"}, {"b64": wrapped}])
    assert answer["text"][:2] == ["null é", {"b64": "/w=="}]
    decoded = [base64.b64decode(each["b64"]) for each in answer["raw_bytes"]]
    assert decoded == ["null é".encode(), b"\xff", b"\xff" * 100]


def test_large_arrays_in_each_form(server):
    a = np.random.default_rng(0).integers(0, 9, (3, 2000)) + 0.5
    assert echoed(server, "pair", {"a": a.tolist(), "b": [1, 1, 1]})["sum"] == (a + 1).tolist()
    rows = [{"a": row, "b": 1} for row in a.tolist()]
    answer = server.ask("kinds:predict", {"signature_name": "pair", "instances": rows})
    assert [row["sum"] for row in answer["predictions"]] == (a + 1).tolist()
    uneven = [[1.5] * 1000, [1.5] * 1500, [1.5] * 500]  # as many numbers as three equal rows
    assert "rectangular" in server.refusal(
        "kinds:predict", {"signature_name": "float32", "inputs": uneven}
    )


@pytest.mark.parametrize(
    ("path", "request_", "status", "told"),
    [
        (
            "absent:predict",
            {"instances": [1]},
            404,
            "Servable not found for request: Latest(absent)",
        ),
        ("half/versions/9:predict", {"instances": [1]}, 404, "Specific(half, 9)"),
        ("half/labels/none:predict", {"instances": [1]}, 400, "version label"),
        ("half/versions/9", None, 404, "version 9"),
        ("half:predict", None, 400, "use POST"),
        ("half:guess", b"{}", 400, "Malformed request"),
        ("/", None, 404, "/v1/models/half:predict"),
        ("half:predict", b"", 400, "not valid JSON"),
        ("half:predict", b"\xff", 400, "not valid JSON"),
        ("half:predict", b"[1]", 400, "JSON object"),
        ("half:predict", b'{"inputs": ' + b"[" * 100_000, 400, "not valid JSON"),
        ("half:predict", b'{"inputs": ' + b"[" * 500 + b"]" * 500 + b"}", 400, "input 'x'"),
        ("half:predict", {}, 400, "neither"),
        ("half:predict", {"inputs": 1, "instances": [1]}, 400, "both"),
        ("half:predict", {"instances": []}, 400, "one or more rows"),
        ("half:predict", {"instances": ["a"]}, 400, "float32"),
        ("half:predict", {"instances": [1] * 9000 + ["a" * 400_000]}, 400, "strings"),
        ("half:predict", {"inputs": {"img": [1]}}, 400, "no input 'img'"),
        ("half:predict", {"instances": [{"img": 1}]}, 400, "no input 'img'"),
        ("half:predict", {"instances": [None]}, 400, "float32"),
        ("half:predict", {"instances": [1], "signature_name": "x"}, 400, "'regress'"),
        ("half:predict", {"instances": [1], "signature_name": 1}, 400, "signature_name"),
        ("half:regress", {"examples": [{"x": 1}]}, 400, "use predict"),
        ("half:regress", {"examples": [], "signature_name": "regress"}, 400, "one or more"),
        (
            "half:regress",
            {"examples": [{"x": 1}, {}], "signature_name": "regress"},
            400,
            "example 1",
        ),
        ("kinds:predict", {"instances": [1]}, 400, "'serving_default' not found"),
        ("kinds:predict", {"instances": [1], "signature_name": "pair"}, 400, "needs its name"),
        ("kinds:predict", {"inputs": {"b": [1]}, "signature_name": "pair"}, 400, "needs 'a'"),
        ("kinds:predict", {"instances": [1], "signature_name": "total"}, 400, 'send "inputs"'),
        ("kinds:predict", {"instances": [7], "signature_name": "lookup"}, 400, "not in [0, 3)"),
        ("kinds:predict", {"instances": [{"b64": "!"}], "signature_name": "bytes"}, 400, "base64"),
        ("kinds:predict", {"inputs": [300], "signature_name": "uint8"}, 400, "cannot hold 300"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(server, path, request_, status, told):
    assert told in server.refusal(path, request_, status)


def test_no_path_reaches_a_client(server):
    told = server.refusal("kinds:predict", {"instances": [1], "signature_name": "file"}, 404)
    assert "No such file" in told and "oracle_cache" not in told and "make_models" not in told


def test_any_json_is_answered_without_a_server_error(server):
    rng = random.Random(0)
    keys = ["x", "a", "b", "b64", "examples", "values", "extra"]

    def value(depth):
        leaves = [0, 1.5, -1, 10**30, "a", "", "\ud800", None, True, math.nan]
        kind = rng.randrange(3 if depth else 1)
        items = [value(depth - 1) for _ in range(rng.randrange(3))] if kind else []
        return [rng.choice(leaves), items, {rng.choice(keys): each for each in items}][kind]

    signatures = [("half", x) for x in ("", "records", "regress", "classify")]
    signatures += [("kinds", x) for x in ("pair", "bytes", "int64", "bool", "complex64", "lookup")]
    for _ in range(1500):
        name, key = rng.choice(signatures)
        request = {"signature_name": key, rng.choice(["inputs", "instances", "examples"]): value(3)}
        path = f"/v1/models/{name}:{rng.choice(['predict', 'predict', 'classify', 'regress'])}"
        response, text = server.raw("POST", path, json.dumps(request) + " " * rng.choice([0, 5000]))
        assert response.status in (200, 400), (request, text)


def test_bodies_past_the_limit_are_refused(server):
    path, request = "/v1/models/half:predict", b'{"inputs": [2]}'
    zipped = {"Content-Encoding": "gzip"}
    assert server.raw("POST", path, gzip.compress(request), zipped)[1] == b'{"outputs":[3.0]}'
    assert server.raw("POST", path, gzip.compress(request + b" " * 10**7), zipped)[0].status == 413
    assert server.raw("POST", path, request, zipped)[0].status == 400
    assert server.raw("POST", path, request, {"Content-Encoding": "br"})[0].status == 415
    assert server.raw("POST", path, iter([b" " * 600_000] * 2))[0].status == 413  # in chunks
    with socket.create_connection(("127.0.0.1", server.rest_port), 30) as client:
        client.sendall(b"POST %s HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n" % path.encode())
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    with (
        socket.create_connection(("127.0.0.1", server.rest_port), 30) as client,
        pytest.raises(OSError),
    ):
        client.sendall(b"GET / HTTP/1.1\r\nLong: " + b"a" * 10**8)


def test_cors_health_and_metrics(server):
    response, _ = server.raw("OPTIONS", "/v1/models/half:predict")
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, "*")
    assert server.ask("/health/live") == server.ask("/health/ready") == {"status": "ok"}
    count = ':tensorflow:serving:request_count{model_name="half",status="OK"}'
    before = server.metric(count)
    server.ask("half:predict", {"inputs": [1]})
    server.refusal("never-heard-of:predict", {}, 404)
    assert server.metric(count) == before + 1
    assert b"never-heard-of" not in server.raw("GET", "/monitoring/prometheus/metrics")[1]


def test_a_request_cannot_forge_a_line_of_the_access_log(server):
    server.refusal('/forged%0A%7B"status":200%7D%1B%E2%80%A8', None, 404)
    until(lambda: "forged" in server.output)
    entries = [json.loads(line) for line in server.output.splitlines()]
    (entry,) = [each for each in entries if "forged" in each["request"]]
    assert (entry["status"], entry["client"]) == (404, "127.0.0.1")
    assert server.output.isascii() and "\x1b" not in server.output


def test_a_models_own_requests_warm_it_up(server):
    assert server.ask("warmed:predict", {"inputs": [0]}) == {"outputs": 7.0}
