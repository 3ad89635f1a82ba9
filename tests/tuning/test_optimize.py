"""`optimize` on TensorFlow. Which settings win depends on the machine, so no test assumes one."""

import functools
import json
import textwrap

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors, ops
from tensorbind.formats.saved_model import _run_settings
from tensorbind.ir.passes import fold_shapes
from tensorbind.tuning.optimize import _candidates, _choosing
from tensorbind.tuning.optimize._candidates import Harness
from tensorbind.tuning.optimize._child import Child
from tests.tuning.shortcuts import ChildInThisProcess

optimize = functools.partial(tb.optimize, engine="tensorflow")
ROWS = tb.Spec(tb.Float32, [None, 4])
X = np.arange(20, dtype="f").reshape(5, 4) / 10


def deep(x, weights):
    for w in weights:
        x = ops.nn.relu(x @ (w * 0.5 + 0.1))
    return x


def weights():
    random = np.random.default_rng(0)
    return [tb.Variable(random.random((4, 4), "f")) for _ in range(4)]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def save(folder, **functions):
    tb.save(folder, {key: tb.function(each).trace(x=ROWS) for key, each in functions.items()})
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    own = weights()
    return save(
        tmp_path_factory.mktemp("original") / "model",
        serving_default=lambda x: {"y": deep(x, own)},
        double=lambda x: {"y": x * 2.0},
    )


def assert_same(first, second, keys=("serving_default",)):
    with tb.load(first, tuned=False) as before, tb.load(second, tuned=False) as after:
        for key in keys:
            expected = before.signatures[key](X)["y"]
            np.testing.assert_allclose(after.signatures[key](X)["y"], expected, 1e-5)


@pytest.mark.parametrize("child", [ChildInThisProcess, pytest.param(Child, marks=pytest.mark.long)])
def test_a_whole_run(model, tmp_path, monkeypatch, child):
    monkeypatch.setattr(_candidates, "Child", child)
    monkeypatch.setattr(_choosing, "_TIE", 100)
    original, steps = contents(model), []
    report = optimize(model, tmp_path / "out", progress=steps.append)
    assert report.rewritten
    assert report.passes["freeze"] >= 4
    assert report.after.nodes < report.before.nodes
    assert report.after.call_seconds > 0
    assert report.after.start_seconds > report.after.call_seconds
    assert report.largest_difference <= 1e-4
    assert "grappler default" in [trial.change for trial in report.trials]
    assert _run_settings.stored_settings(report.output, ["serve"])._asdict() == report.settings
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()
    assert "saved functions" in str(report)
    assert steps[-1] == "Writing the model"
    assert contents(model) == original
    assert [each.name for each in tmp_path.iterdir()] == ["out"]
    assert_same(model, report.output, ["serving_default", "double"])


def test_keeping_one_signature_and_optimizing_again(model, tmp_path, untimed, in_process):
    first = optimize(model, tmp_path / "a", signatures="serving_default", inputs=X)
    assert first.signatures == ("serving_default",)
    assert "Signatures left out: 'double'." in first.notes
    assert optimize(first.output, tmp_path / "b").rewritten
    assert_same(model, tmp_path / "b")


def test_state_is_kept_and_random_outputs_are_named(tmp_path, untimed, in_process):
    total = tb.Variable(10.0)

    def add(x):
        total.assign_add(1.0)
        return {"y": x + total, "noise": ops.random.uniform([8]), "none": x[:0]}

    source = save(tmp_path / "in", serving_default=add, read=lambda x: {"y": x * total})
    report = optimize(source, tmp_path / "out")
    assert report.rewritten
    assert any("Random" in note and "'noise'" in note for note in report.notes)
    assert any("Empty" in note and "'none'" in note for note in report.notes)
    assert_same(source, report.output, ["read", "serving_default", "serving_default", "read"])


def test_a_wholly_random_model_is_copied(tmp_path, in_process):
    source = save(tmp_path / "in", serving_default=lambda x: x + ops.random.uniform([4]))
    report = optimize(source, tmp_path / "out")
    assert "random" in report.reason
    assert contents(report.output) == contents(source)


@pytest.mark.parametrize("inputs", [X[:0], X * np.nan], ids=["empty", "NaN"])
def test_samples_that_show_nothing_verify_nothing(model, tmp_path, inputs, in_process):
    report = optimize(model, tmp_path / "out", inputs=inputs)
    assert "empty or NaN" in report.reason


def test_a_signature_that_writes_files_is_not_run(tmp_path, in_process):
    def write(x):
        ops.io.write_file(str(tmp_path / "written"), "text")
        return x + 1.0

    report = optimize(save(tmp_path / "in", serving_default=write), tmp_path / "out")
    assert "writes files" in report.reason
    assert not (tmp_path / "written").exists()


def assert_dropped(model, folder, told):
    report = optimize(model, folder / "out")
    assert list(report.dropped) == ["fold shapes"]
    assert told in report.dropped["fold shapes"]
    assert "fold constants" in report.passes
    assert_same(model, report.output)


def raising(net):
    raise ValueError("no good")


def wrong(net):
    return sum(setattr(node, "op", "Tanh") or 1 for node in net.nodes if node.op == "Relu")


@pytest.mark.parametrize(("fault", "told"), [(raising, "ValueError: no good"), (wrong, "differs")])
def test_a_faulty_pass_is_found_and_dropped(
    model, tmp_path, monkeypatch, untimed, in_process, fault, told
):
    monkeypatch.setattr(fold_shapes, "run", fault)
    assert_dropped(model, tmp_path, told)


def test_a_pass_that_crashes_is_found_and_dropped(model, tmp_path, monkeypatch, untimed):
    program = """
        import os, sys
        if "tensorbind.tuning.optimize._worker" in sys.orig_argv:
            from tensorbind.lowering.tensorflow import _pipeline as p
            p.fold_shapes.run = lambda net: os.kill(os.getpid(), 9)
            p.NAMES, p.TRIALS, p.STAGES = p.NAMES[2:4], [], p.STAGES[:1]
    """
    (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(program))
    monkeypatch.syspath_prepend(tmp_path)
    launch = Harness.launch

    def launch_here(*arguments):  # only the child that runs the passes needs a process
        with monkeypatch.context() as patch:
            patch.setattr(_candidates, "Child", ChildInThisProcess)
            return launch(*arguments)

    monkeypatch.setattr(Harness, "launch", launch_here)
    assert_dropped(model, tmp_path, "crashed")


def test_a_slower_result_is_not_written(model, tmp_path, monkeypatch, untimed, in_process):
    monkeypatch.setattr(_choosing, "_final_ratio", lambda *_: 1.3)
    report = optimize(model, tmp_path / "out")
    assert "no faster" in report.reason
    assert contents(report.output) == contents(model)


def test_a_model_that_never_answers_is_copied_when_time_is_up(tmp_path):
    def forever(x):
        return tb.while_loop(lambda i: i >= 0.0, lambda i: (i + 1.0,), (x[0, 0] * 0.0,))[0]

    source = save(tmp_path / "in", serving_default=forever)
    report = optimize(source, tmp_path / "out", time_limit=2)
    assert "time limit" in report.reason
    assert contents(report.output) == contents(source)


def test_inputs_that_the_model_refuses_are_an_error(model, tmp_path, in_process):
    with pytest.raises(errors.UnknownNameError, match="no input 'z'"):
        optimize(model, tmp_path / "out", inputs={"z": X})
    assert not list(tmp_path.iterdir())


def test_the_original_is_never_the_output(model, tmp_path):
    (tmp_path / "link").symlink_to(model)
    for output in (model, model / "fast", model.parent, tmp_path / "link" / "fast"):
        with pytest.raises(errors.InvalidArgumentError, match="apart from the original"):
            optimize(model, output, overwrite=True)


@pytest.mark.parametrize(
    "arguments",
    [
        {"time_limit": 0},
        {"time_limit": float("nan")},
        {"tolerance": -1},
        {"tolerance": "low"},
        {"signatures": []},
        {"signatures": ["missing"]},
        {"signatures": 3},
        {"signatures": np.zeros((), "i")},
        {"progress": "yes"},
        {"engine": "tpu"},
        {"inputs": {"x": object()}},
    ],
)
def test_bad_arguments(model, tmp_path, arguments):
    with pytest.raises(tb.TensorbindError):
        optimize(model, tmp_path / "out", **arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("has_guard", [pytest.param(False, marks=pytest.mark.long), True])
def test_an_original_that_never_ends_on_a_nan(tmp_path, monkeypatch, untimed, has_guard):
    ask = Harness.ask

    def impatient(self, task, seconds=None, **arguments):
        return ask(self, task, 0.5 if task == "record_nans" else seconds, **arguments)

    monkeypatch.setattr(Harness, "ask", impatient)

    def halved(x):
        start = (ops.reduce_sum(x),)
        (y,) = tb.while_loop(
            lambda v: ops.math.not_equal(ops.math.floor(v), 0.0), lambda v: (v * 0.5,), start
        )
        return ops.math.is_nan(y) if has_guard else y

    report = optimize(save(tmp_path / "in", serving_default=halved), tmp_path / "out")
    assert report.rewritten != has_guard
    assert ("check for NaN" if has_guard else "Not verified with a NaN") in str(report)


@pytest.mark.long
def test_a_loop_that_ends_on_a_nan_only_after_grappler_still_ends(tmp_path, untimed):
    def halved(x):  # grappler makes `v >= 0.1` of this
        return tb.while_loop(lambda v: ~(v < 0.1), lambda v: (v * 0.5,), (ops.reduce_sum(x),))[0]

    report = optimize(save(tmp_path / "in", serving_default=halved), tmp_path / "out")
    assert report.settings["grappler"] == "default"
