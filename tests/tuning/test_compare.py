import json

import numpy as np
import pytest
from PIL import Image

import tensorbind as tb
from tensorbind import ops
from tensorbind.errors import InvalidArgumentError, UnknownNameError
from tensorbind.tuning.compare._differences import Tally
from tensorbind.tuning.compare._pairing import Pair, paired
from tests.batch.support import saved, write
from tests.cli.support import as_json, invoke

ROWS = tb.Spec(tb.Float32, [None, 3])
QUICK = ("--seconds", "0")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compare(old, new, **options):
    return tb.compare(old, new, seconds=0, **options)


def scaled(factor):
    return saved(lambda x: {"y": x * np.float32(factor)}, x=ROWS)


def test_differences_are_measured_against_the_tolerance():
    old, new = scaled(1), scaled([1, 1, 1.5])
    x = np.float32([[4, 0, 1], [1, 0, 0.75]])
    report = compare(old, new, inputs=x)
    (y,) = report.differences
    assert (report.same, report.calls, report.made_up) == (False, 1, False)
    assert (y.absolute, y.relative, y.top_class_agreement, y.rows) == (0.5, 0.125, 0.5, 2)
    assert report.old_seconds > 0 and report.new_seconds > 0
    assert "'y': DIFFERS; largest difference 0.5" in str(report)
    assert "top class agrees in 1 of 2 rows" in str(report)
    assert compare(old, new, inputs=x, tolerance=0.125).same
    with tb.load(old) as model:
        assert compare(model, model.signature(), tolerance=0).same
        assert model(x)["y"].shape == (2, 3)  # it is still open


def test_pairing_takes_only_what_is_unambiguous():
    def infos(**shapes):
        return {name: tb.TensorInfo("float32", shape) for name, shape in shapes.items()}

    old = infos(kept=(1,), a=(None, 2), b=(None, 3), c=(None, 3), d=(9,))
    pairing = paired(old, infos(kept=(7,), p=(1, 2), q=(None, 3)))
    assert pairing.pairs == (Pair("kept", "kept", "name"), Pair("a", "p", "dtype and shape"))
    assert (pairing.only_old, pairing.only_new) == (("b", "c", "d"), ("q",))
    assert paired(infos(a=(1,)), infos(b=(2,))).pairs == (Pair("a", "b", "being the only one"),)
    assert not paired(infos(a=(1,), k=()), infos(b=(2,), k=())).pairs[1:]


def test_renamed_inputs_and_outputs_and_another_width():
    old = saved(lambda x: {"y": x * 2}, x=ROWS)
    new = saved(lambda image: {"z": image + image}, image=tb.Spec(tb.Float64, [2, 3]))
    report = compare(old, new)  # made up at the size that the new one fixes
    assert (report.same, report.calls) == (True, 2)
    assert "Paired by being the only one: input 'x' with 'image'." in str(report)
    assert report.notes == ("'y' was float32, and is now float64.",)
    assert compare(old, new, inputs={"image": np.ones((2, 3))}).same
    refused = compare(old, new, inputs=np.ones((5, 3)))
    assert not refused.same and "image" in refused.failure
    with pytest.raises(UnknownNameError, match="imag"):
        compare(old, new, inputs={"imag": np.ones((2, 3))})


def test_what_has_no_partner():
    one, two = scaled(1), saved(lambda x: {"y": x, "n": ops.shape(x)}, x=ROWS)
    assert compare(one, two).same
    lost = compare(two, one)
    assert not lost.same and "Unpaired in the old model: output 'n'." in str(lost)
    assert compare(two, one, select="y").same
    biased = saved(lambda x, bias: {"y": x + bias}, x=ROWS, bias=tb.Spec(tb.Float32, []))
    with pytest.raises(InvalidArgumentError, match="needs 'bias'"):
        compare(one, biased)
    assert compare(one, biased, inputs={"x": np.ones((1, 3)), "bias": 0}).same


NAN = float("nan")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (np.float32([NAN, 1, np.inf]), np.float32([NAN, 1, np.inf]), None),
        (np.float32([NAN, 1]), np.float32([1, 1]), "NaN or infinity"),
        (np.float32([np.inf]), np.float32([-np.inf]), "NaN or infinity"),
        (np.float64([1.7e308]), np.float64([-1.7e308]), "too far"),
        (np.float32([1.0003]), np.float16([1]), None),
        (np.int64([2**60]), np.int64([2**60 + 1]), "1 of 1 values"),
        (np.int64([1, 2]), np.int32([1, 2]), None),
        (np.array([b"a", b"b"], object), np.array([b"a", b"c"], object), "1 of 2 values"),
        (np.array([b"1"], object), np.float32([1]), "strings[1] against numbers[1]"),
        (np.ones((2, 1)), np.ones(2), "against numbers[2]"),
        (tb.Sparse([[0], [2]], [1.0, 2.0], [3]), tb.Sparse([[2], [0]], [2.0, 1.0], [3]), None),
        (tb.Sparse([[0]], [1.0], [3]), tb.Sparse([[1]], [1.0], [3]), "other places"),
        (tb.Ragged([1, 2], [0, 1, 2]), tb.Ragged([1, 2], np.int32([0, 1, 2])), None),
        (tb.Ragged([1, 2], [0, 1, 2]), tb.Ragged([1, 2], [0, 2, 2]), "other places"),
    ],
)
def test_kinds_of_values(old, new, reason):
    tally = Tally(Pair("y", "y", "name"), 1e-4)
    tally.add(old, new, counts_classes=True)
    found = tally.result(is_random=False)
    assert found.same == (reason is None)
    assert reason in found.reason if reason else found.reason is None
    json.dumps(vars(found), allow_nan=False)


def counter(step):
    total = tb.Variable(0.0)

    def count(x):
        before = x + total
        total.assign_add(float(step))
        return {"y": before}

    return saved(count, x=ROWS)


def test_state_is_followed_from_call_to_call():
    x = np.ones((1, 3))
    report = compare(counter(1), counter(1), inputs=x)
    assert report.same and "Changing from call to call in the old" in report.notes[0]
    assert not compare(counter(1), counter(2), inputs=x).same  # though the first calls agree


def test_random_outputs_are_left_out():
    noisy = saved(lambda x: {"y": x, "noise": ops.random.uniform(ops.shape(x))}, x=ROWS)
    report = compare(noisy, noisy)
    assert report.same
    assert {each.old: each.same for each in report.differences} == {"y": True, "noise": None}
    report = compare(noisy, noisy, select="noise")
    assert not report.same and "Every output is random" in report.notes[0]
    assert not compare(noisy, saved(lambda x: {"y": x, "noise": x}, x=ROWS)).same


def test_the_command_exits_as_diff_does():
    old, new = scaled(1), scaled(1.01)
    np.save("x.npy", np.float32([[1, 2, 100]]))
    assert "same, in 2 calls with made-up inputs" in invoke("compare", old, old, *QUICK).stdout
    report = as_json("compare", old, new, "x.npy", *QUICK, status=1)
    assert (report["same"], report["differences"][0]["absolute"]) == (False, 1)
    invoke("compare", old, new, "x=[[1, 2, 3]]", "--tolerance", "0.02", *QUICK)
    for wrong in (["absent"], [new, "x=[[1]]"], [new, "--tolerance", "-1"], [new, "-s", "none"]):
        failure = invoke("compare", old, *wrong, status=2).stderr
        assert failure.startswith("Error: ") and "unexpected" not in failure


def test_the_command_reads_tables_and_images():
    old, new = scaled(1), scaled([1, 1, 2])
    write("rows.csv", "x_0,x_1,x_2\n1,0,0\n3,0,2\nbad,0,0\n")
    assert as_json("compare", old, new, "rows.csv", "--rows", 1, *QUICK)["same"]
    (y,) = as_json("compare", old, new, "rows.csv", "--rows", 2, *QUICK, status=1)["differences"]
    assert (y["absolute"], y["top_class_agreement"], y["rows"]) == (2, 0.5, 2)
    assert "rows.csv, row 4" in invoke("compare", old, new, "rows.csv", status=2).stderr

    pixels = tb.Spec(tb.Float32, [None, 2, 2, 3])
    old, new = (saved(lambda x, by=by: {"y": x + by}, x=pixels) for by in (0.0, 0.5))
    Image.new("RGB", (5, 4), "white").save(write("photos/a.png", b""))
    report = as_json("compare", old, new, "photos", "--image-scale", "0..1", *QUICK, status=1)
    assert report["differences"][0]["relative"] == 0.5


@pytest.mark.parametrize("name", ["rows.csv", "photo.JPG", "photos/"])
def test_a_mistyped_file_is_no_sample(name):
    words = saved(lambda x: {"y": x + "!"}, x=tb.Spec(tb.String, [None]))
    assert f"{name} does not exist" in invoke("compare", words, words, name, status=2).stderr
    assert as_json("compare", words, words, f"x={name}", *QUICK)["same"]
    assert f"{name} does not exist" in invoke("run", scaled(1), name, status=1).stderr
