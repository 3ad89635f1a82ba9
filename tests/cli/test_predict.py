import os
import pty
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import ops
from tests.batch.support import echo, example_echo, saved, write
from tests.cli.support import as_json, error, invoke, start
from tests.support import REPOSITORY, made_by_official, run_python


@pytest.fixture(scope="module")
def model():
    return made_by_official(REPOSITORY / "tests/batch/make_job_models.py")


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("id,name,x\n007,=a,1.5\n008,b,-2\n")


def test_rows_go_to_standard_output_and_the_summary_does_not(model):
    result = invoke("predict", model, "in.csv", "-o", "-", "--keep", "id,name")
    assert result.stdout == "id,name,y\n007,'=a,3\n008,b,-4\n"
    assert result.stderr.startswith("Scored 2 rows in ")
    assert result.stderr.count("\n") == 1


def test_the_summary_counts_cells_that_gained_a_quote(model):
    Path("in.csv").write_text("id,x\n-a7Qx,1\n-5,2\n+b,3\n")
    arguments = ("predict", model, "in.csv", "--keep", "id", "--overwrite", "-o")
    for output in ("-", "out.csv"):
        assert re.search("2 cells gained .*--no-escape-formulas", invoke(*arguments, output).stderr)
    summary = as_json(*arguments, "out.csv")
    assert (summary["escaped"], "--no-escape-formulas" in summary["notes"][0]) == (2, True)
    assert "gained" not in invoke(*arguments, "out.jsonl").stderr
    assert "gained" not in invoke(*arguments, "-", "--no-escape-formulas").stderr


def test_from_a_table_of_paths_to_class_names():
    model = saved(lambda image: image[:, 0, 0], image=tb.Spec(tb.UInt8, [None, 2, 2, 3]))
    write("set/wide.png", ops.image.encode_png(np.full((1, 8, 3), [5, 9, 7], np.uint8)).item())
    write("set/t.csv", "Item ID,File Name\n007,wide.png\n008,NA\n")
    write("names.txt", "0 red\n1 green\n2 blue\n")
    options = (
        "-o - --files file_name --keep item_id --labels names.txt --top 2 --resize nearest,crop "
        "--na-values NA,? --on-error skip --rejects bad.csv"
    )
    result = invoke("predict", model, "set/t.csv", *options.split())
    assert result.stdout == "Item ID,label_1,score_1,label_2,score_2\n007,green,9,blue,7\n"
    assert "'NA' is missing" in Path("bad.csv").read_text()


def test_options_reach_the_reader_the_model_and_the_writer(model):
    Path("in.txt").write_bytes("title\nné|größe\n=é|1,5\nb|x\n".encode("cp1252"))
    options = (
        "-o out.csv --format csv --encoding cp1252 --delimiter | --decimal , --skip-rows 1 "
        "-s examples --map x=größe --set bonus=10 --keep né --select y --batch-size 1 --threads 1 "
        "--tags serve --no-escape-formulas --on-error skip --rejects bad.csv"
    )
    result = invoke("predict", model, "in.txt", *options.split())
    assert Path("out.csv").read_text() == "né,y\n=é,11.5\n"
    assert f"to out.csv; rejected 1 row, listed in {Path('bad.csv').resolve()}" in result.stderr


def test_quotes_may_be_plain_text(model):
    Path("in.tsv").write_text('id\tx\n"a\t1\nb"\t2\n')
    result = invoke("predict", model, "in.tsv", "-o", "-", "--keep", "id", "--quoting", "none")
    assert result.stdout == 'id,y\n"""a",2\n"b""",4\n'


@pytest.mark.filterwarnings("default:no column for the optional")
def test_the_summary_as_json(model):
    options = ("-o", "out.csv", "-s", "examples", "--on-error", "skip")
    summary = as_json("predict", "--dir", model, "in.csv", *options)
    assert summary.pop("seconds") > 0
    assert "'bonus'" in summary.pop("notes")[0]
    assert summary == {"rows": 2, "rejected": 0, "rejects": None, "escaped": 0}
    assert "--json" in invoke("predict", model, "in.csv", "-o", "-", "--json", status=2).stderr
    assert "INPUT" in invoke("predict", model, "-o", "-", status=2).stderr


def test_errors_are_messages(model):
    assert "in.csv, row 2, column 'name'" in error(
        "predict", model, "in.csv", "-o", "out.csv", "--map", "x=name"
    )
    assert "no column 'key'" in error("predict", model, "in.csv", "-o", "-", "--keep", "key")
    assert "no file matches" in error("predict", model, "absent.csv", "-o", "out.csv")
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize(
    "option", ["--map x", "--set =1", "--set a=1 --set a=2", "--image-size 0x5"]
)
def test_malformed_options_are_usage_errors(model, option):
    result = invoke("predict", model, "in.csv", "-o", "-", *option.split(), status=2)
    assert option.split()[0] in result.stderr


def test_without_pyarrow_it_names_the_extra(model):
    program = "import sys; sys.modules['pyarrow'] = None; from tensorbind.cli import main; main()"
    done = run_python(program, "predict", model, "in.csv", "-o", "-", check=False)
    assert (done.returncode, "`batch` extra" in done.stderr) == (1, True)


def test_it_imports_neither_pandas_nor_tensorflow(model):
    program = """
        import sys
        from tensorbind.cli import main
        main(standalone_mode=False)
        print(sorted({"pandas", "tensorflow", "distributed"} & set(sys.modules)))
    """
    assert run_python(program, "predict", model, "in.csv", "-o", "out.parquet").stdout == "[]\n"


def test_a_terminal_gets_a_progress_bar_and_each_warning_once(model):
    terminal, other_end = pty.openpty()
    arguments = ("predict", model, "in.csv", "in.csv", "-o", "out.csv", "-s", "examples")
    with start(*arguments, stderr=other_end, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(other_end)
        shown = b""
        while b"Scored" not in shown:
            shown += os.read(terminal, 4096)
        assert process.wait(60) == 0
    os.close(terminal)
    assert b"100%" in shown
    assert shown.count(b"'bonus'") == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_to_the_same_output(model, how):
    Path("rows").mkdir()
    for at in range(40):
        Path(f"rows/{at}.csv").write_text("id,x\n" + "".join(f"{at}/{i},{i}\n" for i in range(60)))
    arguments = (model, "rows", "--keep", "id", "--batch-size", "1", "-o")
    with start("predict", *arguments, "out.csv.gz") as process:
        while not any(Path().glob(".out.csv.gz.work/*/000001")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(how)
        assert ("--resume" in process.communicate(timeout=30)[1]) == (how == signal.SIGINT)
    assert process.returncode == -how
    assert not Path("out.csv.gz").exists()
    assert "--resume" in error("predict", *arguments, "out.csv.gz")
    assert "Scored 2,400 rows" in invoke("predict", *arguments, "out.csv.gz", "--resume").stderr
    invoke("predict", *arguments, "whole.csv.gz")
    assert Path("out.csv.gz").read_bytes() == Path("whole.csv.gz").read_bytes()
    assert sorted(os.listdir()) == ["in.csv", "out.csv.gz", "rows", "whole.csv.gz"]


@pytest.mark.parametrize(
    "text", ["9007199254740993.5", "4503599627370496.5", "1.00000000000000001"]
)
def test_run_rounds_no_fraction_into_an_integer(text):
    assert f"cannot hold {text}" in error("run", echo(tb.Int64), f"x=[{text}]")
    assert as_json("run", echo(tb.Float64), f"x=[{text}]") == {"y": [float(text)]}
    record = f'x=[{{"f": {text}}}]'
    assert text in error("run", example_echo(f=tb.Int64), record)
    assert invoke("run", example_echo(f=tb.Float32), record).exit_code == 0


def test_run_and_predict_agree_on_a_long_number():
    Path("in.jsonl").write_text('{"x": 9007199254740993.0}\n')
    whole = echo(tb.Int64)
    assert invoke("predict", whole, "in.jsonl", "-o", "-").stdout == "y\n9007199254740993\n"
    assert "9007199254740993" in invoke("run", whole, "in.jsonl", "--json").stdout
    features = example_echo(f=tb.Float32)
    assert "9007199" in invoke("run", features, 'x=[{"f": 9007199254740993.0}]', "--json").stdout
