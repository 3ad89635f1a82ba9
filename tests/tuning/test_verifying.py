"""Which calls a model is verified with: other sizes, and NaNs."""

import json

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import nn, ops
from tensorbind.errors import DataLossError
from tensorbind.ir import _nan_guards
from tensorbind.tuning._resizing import sizes_of, with_size
from tensorbind.tuning.verifying import _nan_calls, _verifying
from tests.ir.nets import normal, op, spec
from tests.support import REPOSITORY, run_python

KEY = "serving_default"


def saved(folder, function, **specs):
    tb.save(folder, tb.function(function).trace(**specs))
    return folder


def recorded(folder, given=None):
    recording, model = _verifying.record(lambda: tb.load(folder), [KEY], given)
    with model:
        guarded = [KEY] if _nan_guards.looks_for_nan(model, KEY) else []
        run = _verifying.runner(model)
        recording.nan_calls = _nan_calls.record_nans(
            run, model.signatures, recording.calls, guarded
        )
    return recording


def verdict(recording, folder):
    with tb.load(folder) as model:
        return _verifying.verify(recording, _verifying.runner(model), 1e-4)


def seen(recording, name, axis):
    return {np.shape(inputs[name])[axis] for _, inputs in recording.calls}


def total(*values):
    return sum(map(ops.reduce_sum, values))


@pytest.mark.parametrize(
    ("function", "a", "b"),
    [
        (total, (2, 6), (2, 6)),
        (lambda a, b: op("Pack", [a, b]), None, None),
        (lambda a, b: op("Pack", [a, b]), (2, 6), (2, 6)),
        (lambda a, b: a @ b, (2, 6), (6, 5)),
        (lambda a, b: total(ops.reshape(a[0], [-1, 8]), b), (2, 16), (2, 16)),
        (lambda a, b: total(ops.gather(np.ones(16, "f"), ops.shape(a)[1] - 1), b), (2, 16), (2, 3)),
        (lambda a, b: op("Pack", [ops.concat([a, a[:, :3]], 1), b]), (2, 6), (2, 9)),
    ],
    ids=["apart", "made up", "equal", "crosswise", "a multiple", "at its largest", "in step"],
)
def test_every_free_size_takes_a_second_value(tmp_path, function, a, b):
    free = spec(None, None)
    source = saved(tmp_path / "in", lambda a, b: function(a, b), a=free, b=free)
    given = {"a": normal(*a).tolist(), "b": normal(*b)} if a else None
    recording = recorded(source, given)
    assert all(len(seen(recording, name, axis)) > 1 for name in "ab" for axis in (0, 1))
    assert recording.notes == []


def test_a_size_that_cannot_change_is_named(tmp_path):
    source = saved(tmp_path / "in", lambda x: x[:, :, 0] @ normal(16, 2), x=spec(None, None, None))
    recording = recorded(source)
    assert [len(seen(recording, "x", axis)) for axis in range(3)] == [2, 1, 2]
    assert recording.notes == [f"Verified at one size, as no other would run: 'x[1]' of '{KEY}'."]


def test_a_model_that_is_right_at_one_length_only_is_refused(tmp_path):
    x = spec(None, None)
    recording = recorded(saved(tmp_path / "a", lambda x: ops.reduce_mean(x, 1), x=x))
    with pytest.raises(DataLossError, match="differs"):
        verdict(recording, saved(tmp_path / "b", lambda x: ops.reduce_sum(x, 1) / 16.0, x=x))


def test_sparse_and_ragged_values_change_size():
    sparse = tb.Sparse([[0, 0], [1, 1]], [7, 8], [2, 2])
    assert with_size(sparse, 1, 3).to_dense().tolist() == [[7, 0, 7], [0, 8, 0]]
    assert with_size(sparse, 1, 1).to_dense().tolist() == [[7], [0]]
    ragged = tb.Ragged.from_rows([[[1], [2, 3]], [], [[4]]], 2)
    assert sizes_of(ragged) == (3, 2, 2)
    assert with_size(ragged, 1, 3).to_list() == [[[1], [2, 3], [1]], [], [[4]]]
    assert with_size(ragged, 2, 1).to_list() == [[[1], [2]], [], [[4]]]


def swallowed(x):
    """As a fused ReLU may be, with no op that looks for a NaN."""
    return op("SelectV2", x > 0.0, x, 0.0)


def asserted(h):
    op("Assert", ops.reduce_sum(h) > -1.0, [h])
    return h


GUARDS = {
    "flag": lambda h: op("IsNan", h),
    "fallback": lambda h: op("SelectV2", op("IsFinite", h), h, -1.0),
    "unequal": lambda h: op("NotEqual", h, op("Identity", h)),
    "in a function": lambda h: tb.function(lambda v: op("IsNan", v))(h),
    "check": lambda h: op("CheckNumerics", h, message="bad"),
    "assert": asserted,
}


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_a_guard_must_still_fire(tmp_path, guard):
    specs = {"a": spec(None, 3), "b": spec(None, 3)}
    source = saved(tmp_path / "a", lambda a, b: guard(a + ops.nn.relu(b)), **specs)
    recording = recorded(source)
    assert verdict(recording, source) == (0, [])
    with pytest.raises(DataLossError, match="with a NaN in 'b'"):
        verdict(recording, saved(tmp_path / "b", lambda a, b: guard(a + swallowed(b)), **specs))


@pytest.mark.parametrize("dtype", [tb.Float32, tb.Float64, tb.Float16])
def test_any_other_loss_of_nan_is_named(tmp_path, dtype):
    x = tb.Spec(dtype, [None, 3])
    source = saved(tmp_path / "a", lambda x: {"y": ops.math.abs(x), "z": x}, x=x)
    other = saved(tmp_path / "b", lambda x: {"y": swallowed(x), "z": x}, x=x)
    (sentence,) = verdict(recorded(source, [[1, 2, 3]]), other).nan_differences
    assert f"NaN in 'x', output 'y' of '{KEY}' has numbers" in sentence


_OPTIMIZE = """
    import json, sys
    import numpy as np
    import tensorbind as tb
    sys.path.append(sys.argv.pop())
    from tensorbind.tuning.optimize import _candidates, _choosing, _search
    from tests.tuning.shortcuts import ChildInThisProcess

    _candidates.Child = ChildInThisProcess
    _search.Search.run = lambda self, trials: None
    _choosing._final_ratio = lambda *_: 0.1
    _choosing._time_starts_again = lambda *_: None
    x = np.ones((1, 8, 8, 3), "f")
    x[0, 3, 4] = np.nan
    for source in sys.argv[1:]:
        report = tb.optimize(source, source + "-out", engine="tensorflow")
        answers = [tb.load(each)(x)[0].astype(float).tolist() for each in (source, report.output)]
        print(json.dumps([report.to_dict(), str(report), answers]))
"""


def test_optimize_with_onednn_keeps_a_nan_or_says_so(tmp_path):
    net = nn.Sequential([nn.Conv2D(16, 3), nn.BatchNorm(), nn.Activation("relu")])
    net(np.ones((1, 8, 8, 3), "f"))
    images = spec(None, None, None, 3)
    plain = saved(tmp_path / "plain", lambda x: total(net(x)), x=images)
    guarded = saved(tmp_path / "guarded", lambda x: GUARDS["flag"](total(net(x))), x=images)
    done = run_python(_OPTIMIZE, plain, guarded, REPOSITORY, env={"TF_ENABLE_ONEDNN_OPTS": "1"})
    for has_guard, line in zip((False, True), done.stdout.splitlines(), strict=True):
        report, text, (before, after) = json.loads(line)
        assert report["rewritten"]
        is_kept = np.array_equal(before, after, equal_nan=True)
        assert is_kept or not has_guard
        assert is_kept == (not report["nan_differences"]) == ("With a NaN" not in text)
        assert report["timed_shapes"] == {"x": [1, 224, 224, 3]}
        assert f"Timed '{KEY}' on x [1, 224, 224, 3]." in text


def test_an_output_is_only_as_exact_as_the_products_behind_it(tmp_path):
    weights = normal(16, 16).astype(np.float16)

    def model(name, dtype, factor=1.0):
        def function(x):
            y = op("Cast", x, DstT=dtype) @ op("Cast", weights, DstT=dtype)
            return ops.nn.softmax(op("Cast", y, DstT="float32") * 0.1) * factor

        return saved(tmp_path / name, function, x=spec(None, 16))

    narrow, wide = model("narrow", "float16"), model("wide", "float32")
    recording = recorded(narrow)
    found = verdict(recording, wide)
    assert found.difference > 1e-4 and not found.nan_differences
    assert "Computed in float16" in recording.notes[-1]
    assert tb.compare(narrow, wide, seconds=0).same
    with pytest.raises(DataLossError, match="differs by"):
        verdict(recording, model("wrong", "float32", 1.01))
    # Weights that are only stored in float16 excuse nothing.
    with pytest.raises(DataLossError, match="differs by"):
        verdict(recorded(wide), narrow)
    assert not tb.compare(wide, narrow, seconds=0).same
