"""The models here that have file ops are only scanned or refused."""

import re

import pytest

import tensorbind as tb
from tensorbind import errors
from tensorbind.formats.graphdef._op_packages import builtin_ops
from tensorbind.inspection import _effects
from tensorbind.inspection._scan import scan
from tests.cli.support import as_json, error, invoke, models
from tests.models.sketches import function, node, sketch, text, written
from tests.support import run_python, skip_unless_newest_runtime


def found(folder, *graphs, **options):
    return [each.name for each in scan(written(folder, *graphs), **options).findings]


def with_saver(*more, suffix="_temp/part", save="done", restore="restore", **options):
    nodes = [
        text("file", "model"),
        text("suffix", suffix),
        node("joined", "StringJoin", "file", "suffix"),
        node("save", "SaveV2", "joined"),
        node("done", "Identity", "file", "^save"),
        node("restore", "RestoreV2", "file"),
    ]
    graph = sketch([*nodes, *more], **options)
    saver = graph.saver_def
    saver.filename_tensor_name, saver.save_tensor_name = "file:0", f"{save}:0"
    saver.restore_op_name = restore
    return graph


def test_the_lists_agree_with_the_runtime():
    skip_unless_newest_runtime()
    # In a new process, since other tests leave op libraries loaded in this one.
    listed = run_python("from tensorbind._native import registry; print(registry.all_ops().hex())")
    ops = {op.name: op for op in tb.proto.OpList.FromString(bytes.fromhex(listed.stdout)).op}
    assert ops.keys() <= builtin_ops(), "review the new ops; run tools/builtin_ops.py"
    assert _effects.KINDS.keys() | set(_effects.OPAQUE) <= builtin_ops()
    place = re.compile(r"(^|_)(file|filenames?|path|logdir|dir|directory|address|urls|uri)$")
    for name, op in ops.items():
        if any(place.search(each.name) for each in (*op.input_arg, *op.attr)):
            assert name in _effects.KINDS
    for name, positions in (_effects.SAVING | _effects.RESTORING | _effects.ASSET_READERS).items():
        assert name in _effects.KINDS
        assert all(re.search("file|prefix", ops[name].input_arg[i].name) for i in positions)


def test_official_savers_and_assets_are_not_findings():
    folders = [each.parent for each in models().glob("*/saved_model.pb")]
    assert any(scan(each, deny_ops="SaveV2").findings for each in folders)
    for folder in folders:
        assert {each.op for each in scan(folder).findings} <= {"ReadFile"}, folder


def test_every_listed_op_is_found_in_a_function_of_any_meta_graph(tmp_path):
    ops = _effects.KINDS.keys() - _effects.OPTIONAL_TARGETS.keys()
    body = function("f", ["a"], [node(op, op, "a", "a") for op in ops], "a")
    graph = sketch([node("y", "MapDataset", f="f")], outputs=["y"], functions=[body], tags=["b"])
    assert found(tmp_path, sketch([]), graph) == sorted(ops)
    assert found(tmp_path, sketch([]), graph, tags="serve") == []
    assert found(tmp_path, graph, deny_ops="print,Abort") == ["Abort", "Print", "PrintV2"]


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (with_saver(), []),
        (with_saver(node("leftover", "SaveV2", "suffix")), []),
        (with_saver(outputs=["done"]), ["save"]),
        (with_saver(init="done"), ["save"]),
        (with_saver(restore="done"), ["save"]),
        (with_saver(suffix="/../other"), ["save"]),
        (with_saver(node("other", "SaveV2", "suffix"), save="other"), ["other"]),
        (with_saver(node("other", "RestoreV2", "suffix"), restore="other"), ["other"]),
        (with_saver(node("other", "WriteFile", "file"), save="other"), ["other"]),
    ],
)
def test_only_a_real_saver_is_left_out(tmp_path, graph, expected):
    assert found(tmp_path, graph) == expected


def test_only_reads_of_assets_are_left_out(tmp_path):
    body = function("f", ["p"], [node("read", "ReadFile", "p")], "read:contents:0")

    def reads(source, *more, **options):
        nodes = [text("a", "a.txt"), node("y", "PartitionedCall", source, f="f"), *more]
        options |= {"outputs": ["y"], "functions": [body], "assets": {"a": "a.txt"}}
        return found(tmp_path, with_saver(*nodes, **options))

    assert reads("a") == []
    assert reads("suffix") == reads("a", inputs=["a"]) == ["read"]
    assert reads("j", node("j", "StringJoin", "a", "suffix")) == ["read"]
    assert reads("loop", node("loop", "Identity", "loop")) == ["read"]
    held = [node("v", "VarHandleOp"), node("r", "ReadVariableOp", "v")]
    held.append(node("set", "AssignVariableOp", "v", "a"))
    assert reads("r", *held) == []
    assert reads("r", *held, node("reset", "AssignVariableOp", "v", "suffix")) == ["read"]


def test_an_uncalled_function_may_keep_only_a_saver_and_table_initializers(tmp_path):
    ops = ["SaveV2", "RestoreV2", "InitializeTableFromTextFileV2", "WriteFile"]
    graph = sketch(
        [], functions=[function("f", ["a"], [node(op, op, "a", "a") for op in ops], "a")]
    )
    assert found(tmp_path, graph) == ["WriteFile"]
    graph.object_graph_def.nodes.add().function.concrete_functions.append("f")
    assert found(tmp_path, graph) == sorted(ops)


def test_assets_that_leave_the_folder(tmp_path):
    assets = tmp_path / "model" / "assets"
    (assets / "folder").mkdir(parents=True)
    (assets / "link").symlink_to(tmp_path / "outside")
    (assets / "folder" / "link").symlink_to(tmp_path)
    (assets / "inner").symlink_to("plain")
    leaving = [str(tmp_path / "outside"), "../../outside", "folder", "link"]
    graph = sketch([], assets=enumerate([*leaving, "inner", "plain"]))
    assert found(assets.parent, graph) == sorted(leaving)


def test_the_command(tmp_path):
    written(tmp_path, with_saver(node("odd", "Homemade")))
    assert "'Homemade'" in invoke("scan", tmp_path).stdout
    old = ["scan", "--dir", tmp_path, "--tag_set", "serve"]
    report = as_json(*old, "--op_denylist=SaveV2,Homemade", status=1)
    assert [each["op"] for each in report["findings"]] == ["SaveV2", "Homemade"]
    assert "spelling" in invoke(*old, "--op_denylist", "WriteFiel").stdout
    assert "'default'" in invoke(*old, "--deny-ops", "defualt", status=2).stderr
    assert invoke("scan", tmp_path / "absent", status=2).stderr.startswith("Error: ")


def test_a_refusal_comes_before_the_runtime_and_libraries(tmp_path):
    written(tmp_path, sketch([node("w", "WriteFile")]))
    program = """
        import sys
        import tensorbind as tb
        from tensorbind.errors import PermissionDeniedError
        try:
            tb.load(sys.argv[1], deny_ops="default", op_libraries="absent.so")
        except PermissionDeniedError as error:
            print(error, "libtensorflow" in open("/proc/self/maps").read())
    """
    assert re.search("WriteFile 'w'.* False", run_python(program, tmp_path).stdout)
    assert "WriteFile" in error("run", tmp_path, "--deny-ops", "write")
    with pytest.raises(errors.InvalidTypeError):
        tb.load(tmp_path, deny_ops=True)


def test_a_model_without_findings_loads(tmp_path):
    written(tmp_path, sketch([text("y", "hello")], outputs=["y"]))
    with pytest.warns(errors.TensorbindWarning, match="Cnost"):
        model = tb.load(tmp_path, deny_ops=["default", "Cnost"])
    with model:
        assert "hello" in str(model()["y"])
