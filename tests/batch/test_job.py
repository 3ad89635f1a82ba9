import csv
import gzip
import io
import json
import pickle
import shutil
import threading
import warnings
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorbind as tb
from tensorbind import data as tb_data
from tensorbind import errors
from tensorbind.batch import Predictor, RowError, Summary, predict
from tensorbind.batch._jobs import _job, _task
from tensorbind.batch._jobs._work_folder import DiskWorkFolder
from tests.batch.support import saved
from tests.support import made_by_official


@pytest.fixture(scope="module")
def model():
    return made_by_official(Path(__file__).with_name("make_job_models.py"))


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).write_bytes(text.encode())
    return name


def read(name):
    data = Path(name).read_bytes()
    return (gzip.decompress(data) if name.endswith(".gz") else data).decode()


def cells(name, delimiter=","):
    return list(csv.reader(io.StringIO(read(name), newline=""), delimiter=delimiter))


def objects(name):
    return [json.loads(line, parse_constant=pytest.fail) for line in read(name).split("\n")[:-1]]


def listed():
    return sorted(each.name for each in Path().iterdir())


def several(count=6, rows=5):
    starts = range(0, count * rows, rows)
    texts = ("id,x\n" + "".join(f"{i:04},{i}\n" for i in range(s, s + rows)) for s in starts)
    return [write(f"in{at}.csv", text) for at, text in enumerate(texts)]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl", "jsonl.gz", "parquet"])
def test_every_format_holds_the_rows_in_order(model, suffix):
    inputs, name = several(3, 9000), f"out.{suffix}"
    summary = predict(Predictor(model, keep="id"), inputs, name)
    if suffix == "parquet":
        rows = pq.read_table(name).to_pylist()
    elif "jsonl" in suffix:
        rows = objects(name)
    else:
        header, *lines = cells(name, "\t" if suffix == "tsv" else ",")
        assert header == ["id", "y"]
        rows = [{"id": key, "y": float(y)} for key, y in lines]
    assert rows == [{"id": f"{i:04}", "y": 2 * i} for i in range(27000)]
    assert (summary.rows, summary.rejected, summary.notes, summary.rejects) == (27000, 0, (), None)
    assert listed() == [*inputs, name]


def test_vectors_and_matrices_spread_with_short_floats(model):
    predictor = Predictor(model, signature="shapes", select=["vector", "matrix"])
    predict(predictor, write("in.csv", "x\n1\n"), "out.csv")
    header, row = cells("out.csv")
    assert dict(zip(header, row, strict=True)) == {
        "vector_0": "1",
        "vector_1": "-0.1",
        "matrix_0_0": "1",
        "matrix_0_1": "2",
        "matrix_1_0": "-0.1",
        "matrix_1_1": "-0.2",
    }


def test_a_spread_name_does_not_repeat_a_kept_one(model):
    predictor = Predictor(model, signature="shapes", select="vector", keep="vector_1")
    predict(predictor, write("in.csv", "x,vector_1\n1,a\n"), "out.csv")
    assert cells("out.csv")[0] == ["vector_1", "vector_predicted_0", "vector_predicted_1"]


def test_an_undeclared_size_spreads_only_if_all_rows_agree(model):
    predictor = Predictor(model, signature="undeclared")
    two, three = write("a.csv", "x\n2\n"), write("b.csv", "x\n3\n")
    predict(predictor, [two, two], "same.csv")
    predict(predictor, [two, three], "mixed.csv")
    assert read("same.csv") == "steps_0,steps_1\n2,3\n2,3\n"
    assert cells("mixed.csv") == [["steps"], ["[2,3]"], ["[3,4,5]"]]


FORMULAS = [
    "\uff1d1",
    "\n=1",
    "=1+1",
    "+A1",
    "-1+A1",
    "@SUM(A1)",
    "\t=1",
    " =1",
    '=HYPERLINK("a","b")',
    "=\n1",
]
HARMLESS = ["-5", "-1.5e-3", "-1,5", "000123", "a=b", "-", 'a "b", c', "a\r\nb", "é", " x "]


@pytest.mark.parametrize("escapes", [True, False])
def test_formulas_stay_text_and_other_cells_stay_as_typed(model, escapes):
    texts = FORMULAS + HARMLESS
    pq.write_table(pa.table({"=name": texts, "x": [-1] * len(texts)}), "in.parquet")
    predictor = Predictor(model, keep="=name")
    summary = predict(predictor, "in.parquet", "out.csv", escape_formulas=escapes)
    assert summary.escaped == (1 + len(FORMULAS)) * escapes
    mark = "'" * escapes
    assert cells("out.csv") == [
        [mark + "=name", "y"],
        *([mark + text, "-2"] for text in FORMULAS),
        *([text, "-2"] for text in HARMLESS),
    ]


@pytest.mark.parametrize("signature", [None, "undeclared"])
@pytest.mark.parametrize(("name", "count"), [("o.tsv.gz", 2), ("o.jsonl", 0), ("o.parquet", 0)])
def test_the_summary_counts_the_cells_that_gained_a_quote(model, signature, name, count):
    inputs = [write("a.csv", "id,x\n-a7Qx,2\n-5,2\n'=own,2\n"), write("b.csv", "id,x\n@b,2\n")]
    summary = predict(Predictor(model, signature=signature, keep="id"), inputs, name)
    assert summary.escaped == pickle.loads(pickle.dumps(summary)).escaped == count
    assert ("--no-escape-formulas" in repr(summary)) == bool(count)


def test_a_summary_is_still_a_tuple_of_five():
    rows, _, _, _, rejects = summary = Summary(1, 0, 0.5, (), None)
    assert (rows, rejects, summary.escaped) == (1, None, 0)


@pytest.mark.parametrize("was_counted", [True, False])
def test_cells_that_gained_a_quote_before_a_resume_are_counted(model, monkeypatch, was_counted):
    inputs = [write("a.csv", "id,x\n-a,1\n\"=b,'=c\",2\n'd,3\n"), write("b.csv", "id,x\n+e,4\n")]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(_job._Job, "finish", lambda *_: 1 / 0)
        patch.setattr(_job, "_after_failure", lambda *_: None)
        predict(Predictor(model, keep="id"), inputs, "out.csv.gz")
    for file in [] if was_counted else Path().glob(".*.work/*/*/record.json"):
        fields = json.loads(file.read_text())
        del fields["escaped"]
        file.write_text(json.dumps(fields))
    monkeypatch.delattr(_task.Task, "_fill")
    assert predict(Predictor(model, keep="id"), inputs, "out.csv.gz", resume=True).escaped == 3


def test_a_subclass_scores_in_its_own_way(model):
    class Counting(Predictor):
        def __call__(self, table):
            return super().__call__(table.set_column(0, "x", pa.array(range(len(table)))))

    predict(Counting(model), write("in.csv", "x\na\nb\n"), "out.csv")
    assert read("out.csv") == "y\n0\n2\n"


def test_json_lines_are_valid_whatever_the_cells(model):
    columns = {
        "text": ['a"\\\n\0é', None, ""],
        "data": [b"\xff", b"ok", None],
        "nested": [{"a": [1, None]}, None, {"a": None}],
        "day": pa.array([0, 1, None], pa.date32()),
        "kind": pa.array(["u", None, "u"]).dictionary_encode(),
        "nothing": pa.nulls(3),
    }
    x = [float("nan"), float("inf"), -float("inf")]
    pq.write_table(pa.table({**columns, "x": x}), "in.parquet")
    predictor = Predictor(model, keep=list(columns))
    predict(predictor, "in.parquet", "out.jsonl")
    assert [list(row.values()) for row in objects("out.jsonl")] == [
        ['a"\\\n\0é', {"b64": "/w=="}, {"a": [1, None]}, "1970-01-01", "u", None, "NaN"],
        [None, "ok", None, "1970-01-02", None, None, "Infinity"],
        ["", None, {"a": None}, None, "u", None, "-Infinity"],
    ]
    predict(predictor, "in.parquet", "out.csv")
    assert [row[1:] for row in cells("out.csv")[1:3]] == [
        ['{"b64":"/w=="}', '{"a":[1,null]}', "1970-01-01", "u", "", "nan"],
        ["ok", "", "1970-01-02", "", "", "inf"],
    ]


def test_an_empty_text_alone_on_its_line_is_still_a_row(model):
    pq.write_table(pa.table({"text": ["", "YQ"]}), "in.parquet")
    predict(Predictor(model, signature="decode"), "in.parquet", "out.csv")
    assert read("out.csv") == 'decoded\n""\na\n'


def test_parquet_reconciles_the_types_of_its_parts(model):
    for at, (key, text) in enumerate([(None, "YQ"), (7, "_w"), ("b", "YQ")]):
        pq.write_table(pa.table({"id": [key], "text": [text]}), f"in{at}.parquet")
    predictor = Predictor(model, signature="decode", keep="id")
    predict(predictor, "in*.parquet", "out.parquet")
    expected = {"id": [None, "7", "b"], "decoded": [b"a", b"\xff", b"a"]}
    assert pq.read_table("out.parquet").to_pydict() == expected
    pq.write_table(pa.table({"id": [[1]], "text": ["YQ"]}), "in3.parquet")
    with pytest.raises(errors.InvalidTypeError, match=r"column 'id' holds .* write JSON Lines"):
        predict(predictor, "in*.parquet", "out.parquet", overwrite=True)
    assert pq.read_table("out.parquet").to_pydict() == expected


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_a_kept_name_is_spelled_as_in_the_first_file(model, name):
    inputs = [write("a.csv", "ID,x\na,1\n"), write("b.csv", "x,id\n2,b\n")]
    predict(Predictor(model, keep="id"), inputs, name)
    assert objects(name) == [{"ID": "a", "y": 2}, {"ID": "b", "y": 4}]


def test_inputs_without_rows_give_a_header(model):
    predictor = Predictor(model, signature="shapes", select="vector", keep="id")
    for name in ("out.csv", "out.parquet", "out.jsonl.gz"):
        with pytest.warns(errors.TensorbindWarning, match="no rows"):
            assert predict(predictor, write("in.csv", "id,x\n"), name).rows == 0
    assert read("out.csv") == "id,vector_0,vector_1\n"
    assert pq.read_table("out.parquet").column_names == ["id", "vector"]
    assert read("out.jsonl.gz") == ""


def test_the_first_bad_row_stops_the_run_and_leaves_nothing(model):
    inputs = several()
    write(inputs[2], "id,x\na,1\nb,oops\nc,1,2\nd,4\n")
    write(inputs[3], "id,x\na,later\n")
    with pytest.raises(RowError, match=r"in2\.csv, row 3, column 'x': .*'oops'.*skip") as caught:
        predict(Predictor(model), inputs, "out.csv")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert listed() == inputs


def test_skipped_rows_are_listed_with_their_kept_values(model):
    source = write("in.csv", "id,x\na,1\nb,1,2\n=c,oops\nd,\ne,5\n")
    summary = predict(Predictor(model, keep="id"), source, "out.csv.gz", on_error="skip")
    assert (summary.rows, summary.rejected, summary.rejects.name) == (2, 3, "out.rejects.csv")
    assert read("out.csv.gz") == "id,y\na,2\ne,10\n"
    header, *rows = cells("out.rejects.csv")
    assert header == ["file", "row", "column", "reason", "id"]
    assert [(Path(file).name, row, column, key) for file, row, column, _, key in rows] == [
        ("in.csv", "3", "", ""),
        ("in.csv", "4", "x", "'=c"),
        ("in.csv", "5", "x", "d"),
    ]
    assert "'oops'" in rows[1][3]
    write(source, "id,x\na,1\n")
    predict(Predictor(model), source, "out.csv.gz", on_error="skip", overwrite=True)
    assert listed() == ["in.csv", "out.csv.gz"]


def test_a_file_that_is_one_row_is_named_without_a_number(model):
    Path("files").mkdir()
    write("files/a.b64", "YQ"), write("files/b.b64", "YQ")
    Path("files/c.b64").symlink_to("nowhere")
    with pytest.raises(RowError, match=r"^files/c\.b64: it cannot be read"):
        predict(Predictor(model, signature="decode"), "files", "out.csv")
    summary = predict(Predictor(model, signature="decode"), "files", "out.csv", on_error="skip")
    assert (summary.rows, cells("out.rejects.csv")[1][:2]) == (2, ["files/c.b64", ""])


def test_rejecting_every_row_fails(model):
    with pytest.raises(errors.InvalidArgumentError, match=r"all 2 row.*row 2, column 'x'"):
        predict(Predictor(model), write("in.csv", "x\na\nb\n"), "out.csv", on_error="skip")
    assert listed() == ["in.csv"]


def test_a_warning_is_shown_once_for_each_run(model):
    predictor = Predictor(model, signature="examples")
    for _ in range(2):
        with warnings.catch_warnings(record=True) as shown:
            warnings.simplefilter("always")
            summary = predict(predictor, several(), "out.csv", overwrite=True)
        assert [str(each.message) for each in shown] == list(summary.notes)
        assert summary.notes == ("no column for the optional features 'bonus'",)


@pytest.fixture
def interrupted(model, monkeypatch):
    """A run of a copy of the model that got Ctrl-C after three of its six parts."""
    shutil.copytree(model, "model")
    inputs, fill = several(), _task.Task._fill
    write(inputs[1], "id,x\nbad,oops\ngood,1\n")

    def fill_some(task, *arguments):
        if int(task.part.name) >= 3:
            raise KeyboardInterrupt
        return fill(task, *arguments)

    def run(output="out.csv", keep="id", on_error="skip", **options):
        return predict(Predictor("model", keep=keep), inputs, output, on_error=on_error, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_task.Task, "_fill", fill_some)
        run()
    assert listed() == [".out.csv.work", *inputs, "model"]
    return run


def test_resuming_scores_only_what_is_missing_or_damaged(interrupted, monkeypatch):
    whole = interrupted("whole.csv")
    next(Path().glob(".out.csv.work/*/000000/rows")).write_text("cut")
    filled, fill = [], _task.Task._fill
    monkeypatch.setattr(
        _task.Task, "_fill", lambda task, *a: filled.append(int(task.part.name)) or fill(task, *a)
    )
    assert interrupted(resume=True)[:2] == whole[:2] == (26, 1)
    assert sorted(filled) == [0, 3, 4, 5]
    assert read("out.csv") == read("whole.csv")
    assert read("out.rejects.csv") == read("whole.rejects.csv")
    assert not Path(".out.csv.work").exists()


def test_parts_of_the_last_reading_are_scored_again_only_if_a_column_now_matches(monkeypatch):
    features = {"x": tb_data.Feature(tb.Float32), "top_up": tb_data.Feature(tb.Float32, default=0)}
    parses = saved(lambda x: tb_data.parse_example(x, features), x=tb.Spec(tb.String, [None]))
    inputs = [write("a.csv", "x,top_up\n1.5,1\n"), write("b.csv", "x,Top Up\n2,2\n")]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tensorbind.batch._jobs._work_folder._READING", 2)
        patch.setattr(_job._Job, "finish", mock.Mock(side_effect=KeyboardInterrupt))
        predict(Predictor(parses), inputs, "out.csv")
    with pytest.warns(errors.TensorbindWarning, match="1 of 2 finished part"):
        assert predict(Predictor(parses), inputs, "out.csv", resume=True).rows == 2


def test_leftover_work_is_explained(interrupted):
    with pytest.raises(errors.AlreadyExistsError, match=r"\.out\.csv\.work.*--resume.*--overwrite"):
        interrupted()
    assert interrupted(overwrite=True, keep="x").rows == 26
    assert read("out.csv").startswith("x,y\n0,0\n")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda: write("in5.csv", "id,x\nz,1\n"), {}, "the inputs changed"),
        (lambda: Path("model/saved_model.pb").touch(), {}, "the model changed"),
        (lambda: write(".out.csv.work/manifest.json", '{"version": 0}'), {}, "another version"),
        (lambda: write(".out.csv.work/manifest.json", "[1"), {}, "damaged"),
        (list, {"keep": "x"}, "options changed"),
        (list, {"escape_formulas": False}, "options changed"),
        (list, {"on_error": "stop"}, "began with --on-error skip"),
    ],
)
def test_resuming_another_job_is_refused_and_loses_nothing(interrupted, change, options, message):
    change()
    with pytest.raises(errors.FailedPreconditionError, match=message), warnings.catch_warnings():
        warnings.simplefilter("ignore", errors.TensorbindWarning)
        interrupted(resume=True, **options)
    assert len(list(Path().glob(".out.csv.work/*/*/rows"))) == 3


def test_a_long_run_that_met_a_bad_row_continues_by_skipping(model, monkeypatch):
    monkeypatch.setattr(_job, "_SECONDS_WORTH_KEEPING", 0)
    inputs = [*several(2), write("last.csv", "id,x\na,oops\n")]
    with pytest.raises(RowError), pytest.warns(errors.TensorbindWarning, match="--resume"):
        predict(Predictor(model), inputs, "out.csv")
    assert predict(Predictor(model), inputs, "out.csv", on_error="skip", resume=True)[:2] == (10, 1)


def test_a_run_of_an_archived_model_resumes_with_other_threads(model, monkeypatch):
    monkeypatch.setattr(_job, "_SECONDS_WORTH_KEEPING", 0)
    archive = shutil.make_archive("model", "zip", model)
    inputs = [*several(2), write("last.csv", "id,x\na,oops\n")]
    with pytest.raises(RowError), pytest.warns(errors.TensorbindWarning, match="--resume"):
        predict(Predictor(archive, threads=1), inputs, "out.csv")
    again = Predictor(archive, threads=2)
    assert predict(again, inputs, "out.csv", on_error="skip", resume=True)[:2] == (10, 1)


def test_options_for_text_say_so_when_there_is_none(model):
    pq.write_table(pa.table({"x": [1]}), "in.parquet")
    with pytest.warns(errors.TensorbindWarning, match="--skip-rows has no effect") as shown:
        summary = predict(Predictor(model), "in.parquet", "out.csv", skip_rows=1)
    assert summary.notes == (str(shown[0].message),)


def test_tasks_pickle_and_may_run_twice_at_once(model, monkeypatch):
    def run_tasks(address, tasks, on_done):
        for index, task in reversed(list(enumerate(tasks))):
            twin = threading.Thread(target=pickle.loads(pickle.dumps(task)))
            twin.start()
            on_done(index, pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(task))())))
            twin.join()

    monkeypatch.setattr("tensorbind.batch._jobs._cluster.run_tasks", run_tasks)
    predict(Predictor(model, keep="id"), several(), "out.csv", scheduler="unused")
    assert cells("out.csv")[1:] == [[f"{i:04}", str(2 * i)] for i in range(30)]


def test_a_second_run_on_one_output_is_refused(model):
    refused = pytest.raises(errors.FailedPreconditionError, match="another run")
    with DiskWorkFolder(Path(".out.csv.work")).locked(), refused:
        predict(Predictor(model), several(), "out.csv", overwrite=True)


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("in.csv", {"overwrite": True}, "is an input"),
        ("link.csv", {"overwrite": True}, "is an input"),
        ("out.csv", {"overwrite": True, "on_error": "skip", "rejects": "in.csv"}, "is an input"),
        ("old.csv", {}, "--overwrite"),
        ("out.csv", {"on_error": "skip", "rejects": "old.csv"}, "--overwrite"),
        ("out.csv", {"on_error": "skip", "rejects": "out.csv"}, "other than the output"),
        ("out.csv", {"rejects": "bad.csv"}, "--on-error skip"),
        ("out.csv", {"on_error": "ignore"}, '"stop" or "skip"'),
        ("out.csv", {"skip_rows": 1.5}, "rows to skip"),
        ("out.csv", {"delimiter": 9}, "delimiter"),
        ("out.csv", {"encoding": None}, "encoding"),
        ("out.xlsx", {}, r"ends in \.csv"),
        ("in.csv/out.csv", {}, "cannot write"),
        ("-", {"resume": True}, "need an output file"),
        ("-", {"on_error": "skip"}, "--rejects"),
    ],
)
def test_unsafe_or_senseless_outputs_are_refused(model, output, options, message):
    write("in.csv", "x\n1\n"), write("old.csv", "old")
    Path("link.csv").symlink_to("in.csv")
    with pytest.raises(errors.TensorbindError, match=message):
        predict(Predictor(model), "in.csv", output, **options)
    assert listed() == ["in.csv", "link.csv", "old.csv"]
    assert (read("in.csv"), read("old.csv")) == ("x\n1\n", "old")
