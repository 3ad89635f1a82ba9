"""Batching, queues, time limits and clients that go, through the application in this process."""

import asyncio
import gc
import json
import logging
import shutil
import socket

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import ops, serving
from tensorbind.serving._models import _batching
from tensorbind.serving._server import _http
from tests.serving.support import ROWS, official_models, save_adder, save_looper, until

FOREVER = 10**15


async def ask(app, path, request=None, leaves=None, root=""):
    """The status and JSON of an answer. Setting the event `leaves` makes the client go."""
    messages, sent = [{"type": "http.request", "body": json.dumps(request).encode()}], []

    async def receive():
        if messages:
            return messages.pop()
        await (leaves or asyncio.Event()).wait()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    path = path if path.startswith("/") else f"/v1/models/{path}"
    method = "GET" if request is None else "POST"
    scope = {
        "type": "http",
        "method": method,
        "path": root + path,
        "root_path": root,
        "headers": [],
    }
    await app(scope, receive, send)
    body = sent[1]["body"]
    return sent[0]["status"], json.loads(body) if body.startswith(b"{") else body.decode()


def at_once(app, path, requests):
    async def all_of_them():
        return await asyncio.gather(*(ask(app, path, each) for each in requests))

    return asyncio.run(all_of_them())


def requests_per_batch(app):
    lines = asyncio.run(ask(app, "/monitoring/prometheus/metrics"))[1].splitlines()
    total, count = (
        sum(float(x.split()[-1]) for x in lines if x.startswith(f"tensorbind_batch_size_{name}"))
        for name in ("sum", "count")
    )
    return total / (count or 1)


def heavy(x):
    """A zero that takes long enough for requests to queue up."""
    square = ops.fill([300, 300], ops.reduce_max(ops.cast(x, tb.Float32)) * 0.0)
    return ops.reduce_max(square @ square @ square)


def saved(folder, function, spec=ROWS):
    tb.save(folder, tb.function(function).trace(spec))
    return {"m": folder}


def test_batches_keep_rows_apart_and_a_bad_request_fails_alone(tmp_path):
    table = np.arange(100, dtype="f")
    spec = tb.Spec(tb.Int32, [None, None])
    models = saved(tmp_path / "m", lambda x: {"y": ops.gather(table, x) + heavy(x)}, spec)
    rng = np.random.default_rng(0)
    rows = [
        rng.integers(0, 100, (rng.integers(1, 4), rng.integers(1, 3))).tolist() for _ in range(300)
    ]
    rows[100] = rows[200] = [[100]]
    with serving.app(models, batching=True) as app:
        answers = at_once(app, "m:predict", [{"instances": each} for each in rows])
        assert requests_per_batch(app) > 3
    for sent, (status, answer) in zip(rows, answers, strict=True):
        assert (status, answer.get("predictions")) == (
            (400, None) if sent == [[100]] else (200, sent)
        )


def test_state_and_dependent_rows_turn_batching_off(caplog):
    with serving.app({"m": official_models() / "kinds"}, batching=True) as app:
        told = {
            each.args[0]: each.args[2] for each in caplog.records if each.levelno == logging.WARNING
        }
        assert "keeps state" in told["'counter'"] and "differs" in told["'centred'"]
        assert "no free first size" in told["'total'"] and "'pair'" not in told
        requests = [{"signature_name": "centred", "inputs": [i, i + 2]} for i in range(50)]
        assert at_once(app, "m:predict", requests) == [(200, {"outputs": [-1, 1]})] * 50
        answers = at_once(app, "m:predict", [{"signature_name": "counter", "inputs": [0]}] * 50)
        assert [answer["outputs"] for _, answer in answers] == [[i + 1] for i in range(50)]


def test_a_dependence_that_only_real_requests_show(tmp_path):
    def function(x):
        return {"y": x + ops.reduce_max(ops.nn.relu(x - 10.0)) + heavy(x)}

    with serving.app(saved(tmp_path / "m", function), batching=True) as app:
        answers = at_once(app, "m:predict", [{"inputs": [10 + i]} for i in range(40)])
    assert [answer["outputs"] for _, answer in answers] == [[10 + 2 * i] for i in range(40)]


@pytest.mark.parametrize("shape", [[None, 2], None], ids=str)
def test_a_first_size_that_does_not_count_rows_is_not_joined(tmp_path, shape):
    def function(x):
        return {"y": ops.math.cumsum(ops.nn.relu(x - 10.0), -1) + heavy(ops.reshape(x, [-1]))}

    models = saved(tmp_path / "m", function, tb.Spec(tb.Float32, shape))
    with serving.app(models, batching=True) as app:
        for _ in range(5):  # after which trials are seldom
            at_once(app, "m:predict", [{"inputs": [[i, 20]]} for i in range(4)])
        assert requests_per_batch(app) > 1
        answers = at_once(app, "m:predict", [{"inputs": [11, 12]} for _ in range(8)])
    assert answers == [(200, {"outputs": [1, 3]})] * 8


def test_copies_of_one_request_are_not_tried_for_ever(tmp_path, monkeypatch):
    trials, check = [], _batching.check_alike
    monkeypatch.setattr(_batching, "check_alike", lambda *given: trials.append(check(*given)))
    with serving.app(saved(tmp_path / "m", lambda x: {"y": x + heavy(x)}), batching=True) as app:
        for _ in range(15):
            at_once(app, "m:predict", [{"inputs": [1]}] * 4)
    assert 1 < len(trials) < 8


def test_warming_up_writes_no_file_and_refuses_what_can_never_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    serving.app({name: official_models() / name for name in ("kinds", "aborting")}).close()
    assert not list(tmp_path.iterdir())
    save_adder(tmp_path / "m/1", 1)
    (tmp_path / "m/2").symlink_to(official_models() / "unset/1")
    with serving.app({"m": tmp_path / "m"}) as app:
        assert at_once(app, "m:predict", [{"inputs": [0]}]) == [(200, {"outputs": [1]})]


def test_the_user_can_insist_on_batching(tmp_path):
    models = saved(tmp_path / "m", lambda x: {"y": x - ops.reduce_mean(x) + heavy(x)})
    with serving.app(models, force_batching="m") as app:
        answers = at_once(app, "m:predict", [{"inputs": [i]} for i in range(40)])
    assert any(answer["outputs"] != [0] for _, answer in answers)


def test_a_slow_model_blocks_nothing_else_and_its_queue_and_time_are_bounded(tmp_path):
    models = {"slow": save_looper(tmp_path / "slow"), "quick": save_adder(tmp_path / "quick", 1)}

    async def scenario(app):
        for _ in range(20):  # quick calls first, which must not be taken for the rule
            assert await ask(app, "slow:predict", {"inputs": 1}) == (200, {"outputs": 1})
        slow = []
        for _ in range(20):
            slow.append(asyncio.create_task(ask(app, "slow:predict", {"inputs": FOREVER})))
            await asyncio.sleep(0.01)
        assert await ask(app, "quick:predict", {"inputs": [1]}) == (200, {"outputs": [2]})
        assert (await ask(app, "/health/ready"))[0] == 200
        assert not slow[0].done() and slow[-1].done()
        return await asyncio.gather(*slow)

    with serving.app(models, timeout=3, max_queue=4) as app:
        answers = asyncio.run(scenario(app))
    assert answers[0][0] == 504 and {status for status, _ in answers} == {503, 504}
    assert "queue is full" in answers[-1][1]["error"]
    assert any("was busy" in answer["error"] for _, answer in answers)


def test_work_for_a_client_that_has_gone_is_dropped(tmp_path):
    calls = tb.Variable(0)

    def count(n):
        calls.assign_add(1)
        (done,) = tb.while_loop(lambda i: i < n, lambda i: (i + 1,), (tb.Int64(0),))
        return {"calls": calls.read() + 0 * ops.cast(done, calls.dtype)}

    async def scenario(app):
        leaves = asyncio.Event()
        first = asyncio.create_task(ask(app, "m:predict", {"inputs": FOREVER}))
        gone = [asyncio.create_task(ask(app, "m:predict", {"inputs": 1}, leaves)) for _ in range(5)]
        leaves.set()
        assert [status for status, _ in await asyncio.gather(*gone)] == [499] * 5
        assert (await first)[0] == 504
        return await ask(app, "m:predict", {"inputs": 1})

    with serving.app(saved(tmp_path / "m", count, tb.Spec(tb.Int64, [])), timeout=2) as app:
        assert asyncio.run(scenario(app)) == (200, {"outputs": 2})


def test_it_is_made_and_mounted_inside_a_running_application():
    async def scenario():
        with serving.app({"m": official_models() / "warmed"}) as app:
            assert await ask(app, "m:predict", {"inputs": [1]}, root="/ml") == (200, {"outputs": 8})
        assert (await ask(app, "/health/ready"))[0] == 503

    asyncio.run(scenario())


def test_an_application_that_is_dropped_frees_its_models(tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "m", "zip", save_adder(tmp_path / "m", 1))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    app = serving.app({"m": archive})
    (unpacked,) = tmp_path.glob("tensorbind-*")
    del app
    gc.collect()
    until(lambda: not unpacked.exists())


def test_a_connection_that_falls_silent_between_requests_is_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(_http, "_IDLE_SECONDS", 0.2)

    async def answer(address, *pieces):
        reader, writer = await asyncio.open_connection(*address)
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0.05)
        text = await asyncio.wait_for(reader.read(), 60)
        writer.close()
        return text

    async def scenario(app, listener):
        server, address = _http.HttpServer(app._api, 1), listener.getsockname()
        running = asyncio.create_task(server.serve([listener]))
        refused = b"POST /absent HTTP/1.1\r\nContent-Length: 2\r\n\r\n"
        assert await answer(address) == await answer(address, b"\r\n") == b""
        assert (await answer(address, refused, b"{}")).startswith(b"HTTP/1.1 404")
        server.should_exit = True
        await running

    listener = socket.create_server(("127.0.0.1", 0))
    with listener, serving.app({"m": save_adder(tmp_path / "m", 1)}) as app:
        asyncio.run(scenario(app, listener))


@pytest.mark.parametrize(
    "wrong",
    [
        {"models": "path"},
        {"models": {"a/b": "path"}},
        {"models": {"m": "absent"}},
        {"models": {"m": 3}},
        *({name: "x"} for name in ("batching", "poll", "timeout", "threads", "force_batching")),
        *({name: 0} for name in ("max_queue", "max_request_bytes", "timeout", "tags")),
    ],
    ids=str,
)
def test_wrong_arguments(wrong):
    with pytest.raises(tb.TensorbindError):
        serving.app(**{"models": {"m": official_models() / "half"}, **wrong})


def test_what_a_signature_tells_a_server(tmp_path):
    with tb.load(official_models() / "kinds") as kinds, tb.load(official_models() / "half") as half:
        stateful = {key for key, each in kinds.signatures.items() if each.is_stateful}
        assert stateful == {"counter", "write"}
        assert kinds.signature("pair").has_fixed_cost and half.signature().has_fixed_cost
        assert not kinds.signature("bytes").has_fixed_cost
        features = half.signature("records").features("examples")
        assert (features["x"].dtype, features["x"].required) == ("float32", True)
        assert kinds.signature("bytes").features("x") is half.signature().features("x") is None
    filled = saved(tmp_path / "filled", lambda n: ops.fill([n], 1.0), tb.Spec(tb.Int32, []))
    for path in (filled["m"], save_looper(tmp_path / "looper")):
        with tb.load(path) as model:
            assert not model.signature().has_fixed_cost
