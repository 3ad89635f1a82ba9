"""`files`: columns of paths."""

import csv
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tensorbind as tb
from tensorbind import data, ops
from tensorbind.batch import Predictor, RowError, _fed_rows, _named_files, predict
from tests.batch.support import echo, saved, scored, write
from tests.formats.remote.conftest import cache, start  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_empty_folder")

TEXTS = tb.Spec(tb.String, [None])
PIXELS = tb.Spec(tb.UInt8, [None, 2, 2, 3])


def png(level):
    return ops.image.encode_png(np.full((2, 2, 3), level, np.uint8)).item()


def table(name, **columns):
    Path(name).parent.mkdir(exist_ok=True)
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def test_ids_stay_beside_the_scores_of_their_images():
    model = saved(lambda image: {"y": image[:, 0, 0, 0]}, image=PIXELS)
    write("a/pics/1.png", png(1)), write("b/pics/1.png", png(2)), write("b/cut.png", png(3)[:30])
    table("a/t.csv", id=["007"], Photo=["pics/1.png"])
    table("b/t.csv", id=["x", "y", "z", "w"], Photo=["cut.png", "", "pics/1.png", "gone.png"])
    predictor = Predictor(model, files="photo", keep=["id", "photo"])
    assert scored(predictor, "*/t.csv", on_error="skip") == {
        "id": ["007", "z"],
        "Photo": ["pics/1.png"] * 2,
        "y": [1, 2],
    }
    _, *rejects = csv.reader(Path("out.rejects.csv").read_text().splitlines())
    assert [(row[1], row[2], row[4]) for row in rejects] == [
        ("2", "Photo", "x"),
        ("3", "Photo", "y"),
        ("5", "Photo", "w"),
    ]
    assert rejects[0][3].startswith("'cut.png': not a whole")
    assert "blank" in rejects[1][3]
    assert "b/gone.png: it cannot be read: No such file" in rejects[2][3]
    with pytest.raises(RowError, match=r"t\.csv, row 2, column 'Photo': 'cut\.png'"):
        scored(predictor, "b/t.csv")
    for options in ({}, {"map": {"image": "photo"}}):
        with pytest.raises(ValueError, match="--files COLUMN"):
            scored(Predictor(model, **options), "a/t.csv")


def test_paths_as_people_write_them(monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    whole = Path(write("t/sub dir/é.bin", "x")).absolute()
    paths = ["sub dir/é.bin", " ./sub dir/é.bin ", "sub dir\\é.bin", "..\\t\\sub dir\\é.bin"]
    paths += [str(whole), whole.as_uri(), "~/t/sub dir/é.bin", "a\\b ", "7"]
    write("t/a\\b ", "y"), write("t/7", "z")
    predictor = Predictor(echo(tb.String), files="p")
    assert scored(predictor, table("t/t.csv", p=paths))["y"] == [*"xxxxxxxyz"]
    assert scored(predictor, write("t/t.jsonl", '{"p": 7}'))["y"] == ["z"]
    frame = pd.DataFrame({"p": [Path("t/7"), whole]}, index=[5, 3])
    assert predictor(frame).to_dict() == {"y": {5: "z", 3: "x"}}
    assert predictor(frame[:0]).shape == (0, 1)


@pytest.mark.parametrize("folder", [None, "/data", "s3://ours/tables"])
@pytest.mark.parametrize(
    "url",
    ["s3://ours2/a", "gs://ours/a", "S3:\\\\other\\a", "http://127.0.0.1:9/a?key=secret", "a/://b"],
)
def test_a_table_cannot_choose_what_is_contacted(folder, url):
    refusal = _named_files._place(url, folder)
    assert "the table's own bucket" in refusal.reason
    assert "secret" not in refusal.reason


def test_a_table_in_a_bucket_names_objects_of_that_bucket(start):  # noqa: F811
    server = start("s3")
    paths = ["a b", "../pics/b", "..\\pics\\b", server.url("pics/b"), "gone", "s3://other/pics/b"]
    rows = Path(table("t.csv", p=paths)).read_bytes()
    server.files.update({"tables/t.csv": rows, "tables/a b": b"1", "pics/b": b"2"})
    predictor = Predictor(echo(tb.String), files="p")
    assert scored(predictor, server.url("tables/t.csv"), on_error="skip") == {"y": [*"1222"]}
    _, absent, foreign = Path("out.rejects.csv").read_text().splitlines()
    assert "No such object" in absent
    assert "own bucket" in foreign


def test_what_is_no_file_is_a_bad_row():
    os.mkfifo("pipe"), write("here", "x"), Path("t").mkdir()
    cases = {
        "../pipe": "pipe or device",
        "/dev/null": "pipe or device",
        ".": "directory",
        "a\0b": "such a name",
        "a" * 5000: "too long",
        " ": "blank",
        "C:\\pics\\a.jpg": "Windows",
        "here": "the table's folder",
        "file://elsewhere/a": "is a URL",
    }
    predictor = Predictor(echo(tb.String), files="p")
    batch = pa.record_batch({"p": [*cases, "../here"]})
    found = predictor._score(batch, True, os.path.abspath("t/t.csv"))
    assert found.batch.to_pydict() == {"y": ["x"]}
    for row, (reject, why) in enumerate(zip(found.rejects, cases.values(), strict=True)):
        assert (reject.row, reject.column) == (row, "p")
        assert why in reject.reason
        assert len(reject.reason) < 400


def test_several_columns():
    model = saved(lambda left, right: {"a": left, "b": right}, left=TEXTS, right=TEXTS)
    write("1", "one"), write("2", "two")
    rows = pa.table({"left": ["1", "2", "3"], "other": ["2", "3", "3"]})
    for options in ({}, {"map": {"right": "other"}}):
        batch, rejects = Predictor(model, files=["left", "other"], **options).score(rows)
        assert batch.to_pydict() == {"a": ["one"], "b": ["two"]}
        assert [reject[:2] for reject in rejects] == [(1, "other"), (2, "left")]
    with pytest.raises(ValueError, match=r"no column for 'left'.*--map"):
        Predictor(model, files=["p", "q"])(rows.rename_columns(["p", "q"]))


def test_files_beside_other_inputs():
    def model(image, numbers):
        return {"y": ops.cast(image[:, 0, 0, 0], tb.Float32) + ops.reduce_sum(numbers, 1)}

    path = saved(model, image=PIXELS, numbers=tb.Spec(tb.Float32, [None, 2]))
    rows = table("t.csv", file=[write("a.png", png(100))], u=["1,5"], v=["2"])
    with pytest.warns(tb.TensorbindWarning, match="'numbers' is fed from 'u', 'v'"):
        assert scored(Predictor(path, files="file"), rows) == {"y": [103.5]}


@pytest.mark.filterwarnings("ignore:no column for the optional")
def test_a_bytes_feature_of_an_example():
    features = {
        "image/encoded": data.Feature(tb.String, default="none"),
        "image/format": data.Feature(tb.String, default="jpg"),
    }
    model = saved(lambda x: data.parse_example(x, features), x=TEXTS)
    rows = pa.table({"p": [write("a", "bytes"), None]})
    assert Predictor(model, files="p")(rows).to_pydict() == {
        "image/encoded": ["bytes", "none"],
        "image/format": ["jpg", "jpg"],
    }
    chosen = Predictor(model, files="p", map={"image/format": "p"})
    assert chosen(rows)["image/format"].to_pylist() == ["bytes", "jpg"]


def test_files_that_cannot_feed_the_model_are_refused():
    rows = pa.table({"x": ["1"], "p": [write("a", "1")], "blob": [b"1"]})
    reads = saved(lambda x: {"y": ops.io.read_file(x)}, x=tb.Spec(tb.String, []))
    texts = echo(tb.String)
    for model, files, message in [
        (texts, "p", "column 'p' feed none of 'x'; choose one with --map"),
        (texts, "blob", "expected paths in column 'blob'"),
        (texts, "q", "no column 'q'"),
        (echo(tb.Float32, 4), "x", r"gives bytes or pixels, but input 'x' takes float32"),
        (reads, "x", "reads the files itself"),
    ]:
        with pytest.raises(tb.TensorbindError, match=message):
            Predictor(model, files=files)(rows.set_column(0, "x", rows["p"]))


def test_few_files_go_in_a_call_and_rows_keep_their_order(monkeypatch):
    model = saved(lambda x: {"y": x, "rows": ops.fill(ops.shape(x), ops.size(x))}, x=TEXTS)
    numbers = [f"{at:03}" for at in range(600)]
    rows = table("t.csv", p=[write(f"f/{number}", number) for number in numbers])
    with pytest.warns(tb.TensorbindWarning, match="depend on the batch"):
        found = scored(Predictor(model, files="p"), rows)
        monkeypatch.setattr(_fed_rows, "BYTES_AT_ONCE", 15)
        small = scored(Predictor(model, files="p"), rows)
    assert found["y"] == small["y"] == numbers
    assert (max(found["rows"]), max(small["rows"])) == (32, 5)


def test_large_images_go_fewer_at_a_time():
    model = echo(tb.UInt8, None, None, 3)
    batch = pa.record_batch({"x": [png(0)]})
    for size, rows in [(224, 32), (1024, 4), (4096, 1)]:
        predictor = Predictor(model, image_size=size)
        assert predictor._rows_for(predictor._scorer_for(batch)[0]) == rows


def test_the_first_bad_row_is_the_one_that_stops_a_run():
    model = saved(lambda x: {"y": ops.strings.to_number(x)}, x=TEXTS)
    write("good", "1"), write("bad", "?")
    for prepare in (None, lambda rows: {"x": rows["p"]}):
        predictor = Predictor(model, files="p", batch_size=2, prepare=prepare)
        for paths in (["bad", "gone"], ["gone", "bad"]):
            with pytest.raises(RowError, match=f"row 4, column .*{'' if prepare else paths[0]}"):
                predict(predictor, table("t.csv", p=["good", "good", *paths, "good"]), "o.csv")
