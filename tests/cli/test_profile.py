import json

from tests.cli.support import as_json, error, invoke
from tests.tuning.profile_models import model_path


def command(name, *arguments):
    return "profile", model_path(name), "--seconds", "0.01", *arguments


def test_tables_and_a_trace(tmp_path):
    result = invoke(*command("loops", "--top", 2, "--trace", tmp_path / "trace.json"))
    heading, *sections = result.stdout.strip().split("\n\n")
    assert "Inputs (made up): x: float32[1, 8]" in heading
    assert [section.split()[0] for section in sections] == ["Load", "Latency", "Time", "Time"]
    for section in sections[2:]:
        _title, _header, _first, _second, rest = section.splitlines()
        assert " more " in rest
    assert "trace.json" in result.stderr
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_json_with_inputs_as_run_takes_them():
    records = 'x=[{"age":[1,2],"city":"Oslo"},{"age":[3,4],"city":"Lima"}]'
    report = as_json(*command("kinds", "-s", "examples", records, "--batch-sizes", "5,1"))
    assert report["inputs"] == {"x": "string[2]"}
    assert [each["batch"] for each in report["latencies"]] == [1, 5]
    assert "ParseExampleV2" in {each["op"] for each in report["ops"]}


def test_names_from_the_model_are_printable():
    text = invoke(*command("tf1", "-s", "aliases")).stdout
    assert r"b\x1b[31m" in text and "\x1b" not in text


def test_mistakes():
    assert "choose among its signatures" in error(*command("kinds"))
    assert "give sample inputs" in error(*command("kinds", "-s", "path"))
    assert "batch size" in error(*command("loops", "--batch-sizes", "0"))
    assert "such as 1,8,32" in invoke(*command("loops", "--batch-sizes", "a"), status=2).stderr
