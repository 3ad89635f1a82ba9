"""Calling a lowered model."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors, proto
from tensorbind.core.dispatch._dispatch import apply
from tensorbind.model import engine_of
from tests.engines.lowering_by_hand import IDS, TABLE, WEIGHTS, X, Y, add_engine_files, save_chained
from tests.support import run_python

# OpenVINO cannot be stopped inside a loop.
MANY_STEPS = {"onnxruntime": 2**31 - 1, "openvino": 300_000}


@pytest.fixture
def model(lowered):
    with tb.load(lowered) as model:
        yield model


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def test_it_answers_and_describes_itself_as_on_tensorflow(model, lowered, engine):
    with tb.load(lowered, engine="tensorflow") as plain:
        assert plain.signature().engines == ("tensorflow",)
        assert model.tags == plain.tags
        for key, signature in plain.signatures.items():
            assert repr(model.signatures[key]) == repr(signature)
        expected = plain.signatures["pair"](x=X, ids=IDS)
    assert model.signature().engines == (engine,)
    for named in ({"x": X, "ids": IDS}, {"ids": IDS.tolist(), "x": np.asfortranarray(X)}):
        found = model.signatures["pair"](named)
        assert list(found) == list(expected)
        for name in expected:
            assert_close(found[name], expected[name])
    assert engine_of(model).tensorflow is None
    assert "saved_model" not in vars(engine_of(model).stored)


def test_sizes_stay_free_however_often_they_repeat(model):
    for rows in (0, 1, 2, 3, 4, 5, 6, 1, 0):
        x = np.resize(X, (rows, 16))
        x.flags.writeable = rows % 2
        for _ in range(4):
            assert_close(model(x)["y"], np.tanh(x @ WEIGHTS))


def test_results_alias_nothing(model):
    x, pair = X.copy(), model.signatures["pair"]
    for signature in (pair, pair.with_options(timeout=60)):
        arrays = [x, *signature(x=x, ids=IDS).values(), *signature(x=x, ids=IDS).values()]
        for at, array in enumerate(arrays[1:], 1):
            assert not any(np.shares_memory(array, other) for other in arrays[:at])
            array[...] = 0
        assert_close(signature(x=x, ids=IDS)["fixed"], TABLE)


def test_select_needs_only_the_inputs_that_its_outputs_do(model):
    pair = model.signatures["pair"]
    assert_close(pair.select("rows")(IDS)["rows"], TABLE[IDS])
    assert_close(pair.select("y", "echo")(x=X)["y"], X @ WEIGHTS)
    assert_close(pair.select("fixed")()["fixed"], TABLE)
    assert list(pair.select("y")(x=X, ids=IDS)) == ["y"]
    with pytest.raises(errors.InvalidArgumentError, match="out of range"):
        pair.select("rows")([4])
    with pytest.raises(errors.InvalidArgumentError, match="needs 'ids'"):
        pair.select("rows")(x=X)
    assert engine_of(model).tensorflow is None


def test_errors_are_tensorflows_and_nothing_is_logged(model, capfd):
    with pytest.raises(errors.InvalidArgumentError, match="out of range"):
        model.signatures["pair"](x=X, ids=[-1])
    with pytest.raises(errors.InvalidArgumentError, match=r"input 'x' expects float32"):
        model(X[0])
    with pytest.raises(errors.InvalidArgumentError, match="failed on these inputs") as failure:
        model.signatures["add"](a=[1, 2], b=[1, 2, 3])
    assert len(str(failure.value)) < 250 and failure.value.native_message
    assert_close(model.signatures["add"](a=[1], b=[2])["y"], np.float32([3]))
    assert capfd.readouterr() == ("", "")


def test_an_index_past_32_bits_is_not_wrapped(model):
    with pytest.raises(errors.InvalidArgumentError):
        model.signatures["pair"](x=X, ids=[2**32])


def test_another_shape_goes_to_tensorflow_if_shapes_are_not_checked(model):
    add = model.signatures["add"].with_options(check_shapes=False)
    assert add(a=[1], b=[2])["y"].tolist() == [3]
    assert engine_of(model).tensorflow is None
    assert add(a=[[1]], b=[2])["y"].tolist() == [[3]]


def test_a_timeout_stops_only_its_own_call(model, engine):
    count = model.signatures["count"]
    with pytest.raises(errors.DeadlineExceededError):
        count.with_options(timeout=0.02)(MANY_STEPS[engine])
    assert count.with_options(timeout=60)(1)["y"] == count(1)["y"] == 1


@pytest.mark.parametrize("timeout", [None, 200])
def test_closing_ends_the_calls_under_way(model, engine, timeout):
    count = model.signatures["count"].with_options(timeout=timeout)
    count(1)
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(count, MANY_STEPS[engine]) for _ in range(2)]
        time.sleep(0.03)
        model.close()
        assert [type(call.exception(60)) for call in calls] == [errors.ClosedError] * 2
    for use in (lambda: count(1), lambda: model(X), lambda: model.session):
        with pytest.raises(errors.ClosedError):
            use()


def test_many_threads(lowered):
    start = threading.Barrier(6)

    def work(seed):
        start.wait()
        for step in range(30):
            x = np.full((1 + step // 10, 16), seed, np.float32)
            found = model.signatures["pair"](x=x, ids=[seed % 4])
            np.testing.assert_allclose(found["y"], x @ WEIGHTS, atol=1e-4)
            assert_close(found["rows"], TABLE[[seed % 4]])

    with tb.load(lowered, threads=2) as model, ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
        assert len(engine_of(model).parts.loaded) == 2


def test_the_last_reference_frees_the_model(lowered):
    gc.disable()
    try:
        model = tb.load(lowered)
        model(X), model.signature().with_options(timeout=9)(X)
        parts = weakref.ref(engine_of(model).parts)
        del model
        assert parts() is None
    finally:
        gc.enable()


def test_what_only_tensorflow_can_do_runs_there(model, engine):
    assert model.signatures["unrouted"].engines == ("tensorflow",)
    assert_close(model.signatures["unrouted"](X)["y"], 2 * X)
    options = proto.RunOptions(trace_level=proto.RunOptions.FULL_TRACE)
    traced = model.signature().with_options(run_options=options)
    assert traced.engines == ("tensorflow",) and traced(X).metadata.step_stats.dev_stats
    assert_close(model.variables["weights"], WEIGHTS)
    assert model.graph is not None and not model.functions
    assert model.signature().engines == (engine,)


def test_calls_follow_weights_that_are_changed_through_the_session(model):
    timed = model.signature().with_options(timeout=60)
    assert_close(model(X)["y"], Y), timed(X)
    graph = model.graph
    (handle,) = [node.name for node in graph.to_proto().node if node.op == "VarHandleOp"]
    with graph.as_default():
        assignment = apply("AssignVariableOp", [graph.tensor(handle), 0 * WEIGHTS], {})
    model.session.run(targets=[assignment])
    assert not model(X)["y"].any() and not timed(X)["y"].any()
    assert model.signature().engines == ("tensorflow",)


def test_stages_take_turns_with_tensorflow(tmp_path, engine):
    save_chained(tmp_path, engine)
    inputs = {"text": [["1"] * 16, ["0.5"] * 16], "extra": tb.Sparse([[1, 2]], [4.0], [2, 16])}
    with tb.load(tmp_path) as model, tb.load(tmp_path, engine="tensorflow") as plain:
        signature, expected = model.signature(), plain(inputs)
        assert signature.engines == ("tensorflow", engine)
        assert not engine_of(model).parts.tuning.may_spin
        for found in (signature(inputs), signature.with_options(timeout=60)(inputs)):
            assert found["label"].tolist() == expected["label"].tolist()
            assert_close(found["y"], expected["y"])
        assert_close(signature.select("y")(inputs)["y"], expected["y"])
        with pytest.raises(errors.InvalidArgumentError, match="could not correctly convert"):
            signature(inputs | {"text": [["one"] * 16] * 2})
    assert f"Runs on tensorflow, then {engine} in float32, then tensorflow" in str(
        tb.inspect(tmp_path)
    )
    assert not tb.scan(tmp_path).findings
    report = tb.profile(tmp_path, inputs=inputs, batch_sizes=[2], seconds=0.01)
    assert report.timed_by == "tensorflow" and "on tensorflow alone" in str(report)


def test_profile_lists_the_engines_own_ops(lowered, engine):
    report = tb.profile(lowered, seconds=0.01, batch_sizes=[1])
    assert (report.engines, report.timed_by) == ((engine,), engine)
    assert {"MatMul", "FullyConnected"} & {each.op for each in report.ops}
    assert all(each.count == 1 for each in report.nodes)
    assert "open the engine" in report.phases


def test_profile_of_calls_that_the_engine_hands_to_tensorflow(tmp_path, engine):
    tb.save(tmp_path, tb.function(lambda n: n + 1).trace(tb.Spec("int64", [None])))
    add_engine_files(tmp_path, engine, ["serving_default"])
    report = tb.profile(tmp_path, inputs=[2**40], seconds=0.01, batch_sizes=[1])
    assert report.timed_by == ("tensorflow" if engine == "openvino" else engine)
    assert any(each.op.startswith("Add") for each in report.ops)


ALONE = """
    import os, sys, time
    import numpy as np
    import tensorbind as tb

    model, x = tb.load(sys.argv[1], threads=2), np.ones((1, 16), "f")
    model(x), model.signatures["pair"].select("rows")([0])
    unwanted = ("tensorbind._native", "cffi", "onnx", "openvino_telemetry", "openvino.tools.ovc")
    assert not set(unwanted) & set(sys.modules)
    assert "ORT_DISABLE_TELEMETRY" not in os.environ
    assert not os.path.exists("/proc") or "libtensorflow" not in open("/proc/self/maps").read()
    try:
        model.signatures["unrouted"](x)
    except tb.errors.RuntimeUnavailableError as error:
        print(error)
    if not os.fork():
        try:
            model(x)
        except tb.errors.FailedPreconditionError as error:
            print(error)
        model.close()
        del model
        sys.exit()
    assert os.wait()[1] == 0
    model(x)
"""


def test_it_runs_without_tensorflow_reports_to_nobody_and_refuses_a_fork(
    lowered, tmp_path, monkeypatch
):
    # Either engine's telemetry begins by storing an identifier under the user's home.
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI"):
        monkeypatch.delenv(name, raising=False)
    env = {"TENSORBIND_RUNTIME": str(tmp_path), "HOME": str(tmp_path)}
    done = run_python(ALONE, lowered, env=env, timeout=120)
    assert "runs on TensorFlow" in done.stdout and "forked" in done.stdout
    assert not done.stderr and not list(tmp_path.iterdir())
