"""`optimize` with the other engines. No test depends on which is faster."""

import json
import textwrap
import types

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import ops
from tensorbind.errors import DataLossError
from tensorbind.formats.saved_model import ENGINE_FOLDER
from tensorbind.lowering.onnx import _table
from tensorbind.tuning.optimize import _choosing
from tensorbind.tuning.optimize._candidates import Candidate, Lowering, Variant
from tensorbind.tuning.verifying import runner
from tensorbind.tuning.verifying._refusals import check_refusals, record_refusals, with_bad_indices
from tests.ir.nets import normal, spec

KEY = "serving_default"
W = normal(8, 8)
IDS = tb.Spec(tb.Int64, [None])


def test_what_runs_where_and_that_no_old_files_are_carried_over(tmp_path, untimed, in_process):
    table = tb.LookupTable(["a", "b"], [1, 2], 0)
    by_id = tb.function(lambda ids: ops.gather(W, ids) @ W)
    by_word = tb.function(lambda words: by_id(table.lookup(words)))
    words = tb.Spec(tb.String, [None])
    tb.save(tmp_path / "in", {KEY: by_word.trace(words=words), "ids": by_id.trace(ids=IDS)})
    report = tb.optimize(tmp_path / "in", tmp_path / "out", engine="onnxruntime")
    assert report.engine == "onnxruntime"
    assert report.stages == {"ids": ["onnxruntime"], KEY: ["tensorflow", "onnxruntime"]}
    assert "runs on tensorflow, then onnxruntime.\n  Kept back by LookupTableFindV2" in str(report)
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()
    with tb.load(report.output) as model:
        assert model.signature().engines == ("tensorflow", "onnxruntime")
        np.testing.assert_allclose(model(["b", "?"])[0], W[[2, 0]] @ W, 1e-5, 1e-5)
    copy = tb.optimize(report.output, tmp_path / "copy", time_limit=0.01)
    assert copy.engine == "tensorflow"
    assert (report.output / ENGINE_FOLDER).is_dir()
    assert not (copy.output / ENGINE_FOLDER).exists()


def assert_only_that_candidate_is_lost(folder, told):
    tb.save(folder / "in", tb.function(lambda x: ops.math.tanh(x @ W)).trace(x=spec(None, 8)))
    report = tb.optimize(folder / "in", folder / "out", engine="onnxruntime")
    assert (report.rewritten, report.engine) == (True, "tensorflow")
    assert report.notes[0].startswith("Not on onnxruntime: ")
    assert told in report.notes[0]
    assert not (report.output / ENGINE_FOLDER).exists()


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (lambda g, node: g.op("Sigmoid", g.tensor(node.inputs[0])), "differs"),
        (lambda g, node: int("no good"), "no good"),
    ],
    ids=["is wrong", "raises"],
)
def test_a_faulty_lowering_costs_only_that_candidate(
    tmp_path, monkeypatch, untimed, in_process, fault, told
):
    _table.lowered_ops()
    monkeypatch.setitem(_table._RULES, "Tanh", (fault, None))
    assert_only_that_candidate_is_lost(tmp_path, told)


@pytest.mark.long
def test_a_lowering_that_crashes_costs_only_that_candidate(tmp_path, monkeypatch, untimed):
    program = """
        import os, sys
        if "tensorbind.tuning.optimize._worker" in sys.orig_argv:
            from tensorbind.lowering.onnx import _table
            _table.lowered_ops()
            _table.rule("Tanh")(lambda g, node: os.kill(os.getpid(), 9))
    """
    (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(program))
    monkeypatch.syspath_prepend(tmp_path)
    assert_only_that_candidate_is_lost(tmp_path, "crashed")


def test_an_index_that_the_original_refuses_must_be_refused(tmp_path):
    forms = {"strict": lambda ids: ops.gather(W, ids), "lax": lambda ids: ops.gather(W, ids % 8)}
    for name, function in forms.items():
        tb.save(tmp_path / name, tb.function(function).trace(ids=IDS))
    with tb.load(tmp_path / "strict") as strict, tb.load(tmp_path / "lax") as lax:
        calls = list(with_bad_indices(strict.signatures, {KEY: {"ids": [1, 2]}}))
        refusals = record_refusals(runner(strict), calls)
        assert [each.inputs["ids"].tolist() for each in refusals] == [[-1, 2], [1 << 20, 2]]
        check_refusals(refusals, runner(strict))
        with pytest.raises(DataLossError, match="answers where the original raises InvalidArg"):
            check_refusals(refusals, runner(lax))


@pytest.mark.parametrize(
    ("call", "start", "larger", "early", "late"),
    [
        (0.5, 0.25, 0.5, True, True),
        (0.9, 1.0, 0.9, False, True),
        (1.0, 1.1, 1.0, False, False),
        (0.5, 0.25, 2.0, False, False),
    ],
    ids=["far ahead", "ahead", "tie", "bad in batches"],
)
def test_when_an_engine_beats_tensorflow(tmp_path, call, start, larger, early, late):
    def candidate(variant, call, start, larger):
        child = types.SimpleNamespace(
            ask=lambda task, until, batch=None, **_: 1e-3 * (larger if batch else call),
            is_alive=True,
        )
        return Candidate(variant, None, tmp_path, child, start, start)

    harness = types.SimpleNamespace(deadline=np.inf, progress=str, until=lambda _: np.inf)
    harness.left = lambda: np.inf
    plain = candidate(Variant(tmp_path), 1, 1, 1)
    variant = Variant(tmp_path, lowering=Lowering("onnxruntime", (), {KEY: [True]}, False))
    lowered = candidate(variant, call, start, larger)
    for is_early, wins in ((True, early), (False, late)):
        assert _choosing._wins(harness, _choosing.Choice(), plain, plain, lowered, is_early) == wins
