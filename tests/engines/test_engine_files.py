"""When a lowered model's files are used, set aside, kept or refused."""

import json
import shutil
import sys

import numpy as np
import onnx
import pytest

import tensorbind as tb
from tensorbind import errors, proto
from tensorbind.engines import installed_engines
from tensorbind.formats.saved_model import ENGINE_FOLDER
from tensorbind.formats.saved_model._engine_manifest import (
    MANIFEST,
    Stage,
    checksum,
    read_manifest,
    write_manifest,
)
from tensorbind.loading import _lowered
from tensorbind.model import engine_of
from tests.engines.lowering_by_hand import WEIGHTS, X, Y, save_small

TENSORFLOW = ("tensorflow",)
PORTABLE = "serving_default.onnx"


@pytest.fixture
def copy(lowered, tmp_path):
    return shutil.copytree(lowered, tmp_path / "copy")


def engines_of(folder, expected=Y, **options):
    with tb.load(folder, **options) as model:
        np.testing.assert_allclose(model(X)["y"], expected, atol=1e-5)
        return model.signature().engines


def change_manifest(folder, **fields):
    write_manifest(folder, read_manifest(folder, ["serve"])._replace(**fields))


def change_portable(folder, change):
    """As whoever made the model could, with checksums that match."""
    path = folder / ENGINE_FOLDER / PORTABLE
    model = onnx.load(path, load_external_data=False)
    change(model.graph)
    path.write_bytes(model.SerializeToString())
    change_manifest(
        folder, files=read_manifest(folder, ["serve"]).files | {PORTABLE: checksum(path)}
    )


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def compiled_files(folder, name=PORTABLE):
    return [
        folder / ENGINE_FOLDER / each
        for each in read_manifest(folder, ["serve"]).parts[name].compiled
    ]


def test_the_portable_files_are_standard_and_share_their_weights(lowered):
    assert (lowered / ENGINE_FOLDER / "weights.bin").stat().st_size == WEIGHTS.nbytes
    for name in read_manifest(lowered, ["serve"]).parts:
        onnx.checker.check_model(lowered / ENGINE_FOLDER / name)
    assert read_manifest(lowered, ["train"]) is None


def test_the_compiled_form_needs_no_portable_one(copy, engine, tmp_path):
    (copy / ENGINE_FOLDER / "weights.bin").unlink()
    assert engines_of(shutil.make_archive(tmp_path / "model", "zip", copy)) == (engine,)


@pytest.mark.parametrize("field", ["processor", "engine_version"])
def test_elsewhere_the_portable_form_runs(copy, engine, field):
    for path in compiled_files(copy):
        path.unlink()
    change_manifest(copy, **{field: "another"})
    assert engines_of(copy) == (engine,)


def test_a_choice_made_without_a_gpu_is_set_aside_where_there_is_one(copy, engine, monkeypatch):
    change_manifest(copy, gpu=False)
    monkeypatch.setattr(_lowered, "_tensorflow_has_gpu", lambda: True)
    assert engines_of(copy) == TENSORFLOW
    assert engines_of(copy, engine=engine) == (engine,)
    change_manifest(copy, gpu=True)
    assert engines_of(copy) == (engine,)


def test_choosing_an_engine(lowered, small, engine, monkeypatch):
    for options in ({"config": proto.ConfigProto()}, {"run_options": b""}, {"tuned": False}):
        assert engines_of(lowered, **options) == TENSORFLOW
    for name in installed_engines():
        assert engines_of(lowered, engine=name) == (name,)
    with pytest.raises(errors.FailedPreconditionError, match="has not been lowered"):
        tb.load(small, engine=engine)
    for wrong in ({"engine": "tpu"}, {"threads": 0}, {"engine": engine, "config": b""}):
        with pytest.raises(errors.InvalidArgumentError):
            tb.load(lowered, **wrong)
    with pytest.raises(errors.UnknownNameError, match="no MetaGraph"):
        tb.load(lowered, "train")
    monkeypatch.setenv("TENSORBIND_TUNED", "0")
    assert engines_of(lowered) == TENSORFLOW


def test_a_missing_engine_leaves_the_model_to_tensorflow(lowered, engine, monkeypatch):
    monkeypatch.setitem(sys.modules, engine, None)
    assert engine not in installed_engines()
    with pytest.warns(tb.TensorbindWarning, match="pip install"):
        assert engines_of(lowered) == TENSORFLOW


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('"version": 1', '"version": 2', "later tensorbind"),
        ('"routes"', "routes", "damaged"),
        ('"threads": null', '"threads": "2"', "damaged"),
        ('"threads": null', '"threads": 100000', "more threads"),
        ('"ids"', '"idz"', "checksum"),
        ('"weights.bin"', '"../../saved_model.pb"', "not the name of a file"),
    ],
)
def test_a_manifest_of_no_use_is_set_aside(copy, old, new, why):
    path = copy / ENGINE_FOLDER / MANIFEST
    path.write_text(path.read_text().replace(old, new))
    with pytest.warns(tb.TensorbindWarning, match=why):
        assert engines_of(copy) == TENSORFLOW


def test_no_field_of_a_manifest_can_be_missing(copy):
    path = copy / ENGINE_FOLDER / MANIFEST
    stored = json.loads(path.read_text())
    for key in stored:
        path.write_text(json.dumps({name: stored[name] for name in stored if name != key}))
        with pytest.warns(tb.TensorbindWarning, match="damaged"):
            assert read_manifest(copy, ["serve"]) is None


def test_damaged_files_are_set_aside(copy, engine, monkeypatch):
    flip_a_bit(compiled_files(copy, "add.onnx")[0])
    with tb.load(copy) as model:
        with pytest.warns(tb.TensorbindWarning, match="damaged"):
            assert model.signatures["add"](a=[1], b=[2])["y"] == 3
        assert model.signatures["add"].engines == TENSORFLOW
        assert model.signature().engines == (engine,)
    flip_a_bit(compiled_files(copy)[-1])
    with pytest.warns(tb.TensorbindWarning, match="damaged"):
        assert engines_of(copy) == TENSORFLOW
    with pytest.raises(errors.DataLossError):
        tb.load(copy, engine=engine)
    monkeypatch.setenv("TENSORBIND_RUNTIME", str(copy))
    with pytest.raises(errors.DataLossError, match=r"damaged.*not installed"):
        tb.load(copy)


def test_other_weights_outdate_the_files(copy, tmp_path):
    save_small(tmp_path / "other", 0 * WEIGHTS)
    with tb.load(copy) as earlier:
        shutil.copytree(tmp_path / "other/variables", copy / "variables", dirs_exist_ok=True)
        np.testing.assert_allclose(earlier(X)["y"], Y, atol=1e-5)
        with pytest.raises(errors.FailedPreconditionError, match="has changed"):
            earlier.variables  # noqa: B018
    with pytest.warns(tb.TensorbindWarning, match="have changed"):
        assert engines_of(copy, 0 * Y) == TENSORFLOW


@pytest.mark.parametrize("deny_ops", [None, "write"])
def test_each_file_may_be_a_link_into_a_cache(copy, engine, tmp_path, deny_ops):
    for number, path in enumerate([path for path in copy.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(tmp_path / f"blob{number}"))
    assert engines_of(copy, deny_ops=deny_ops) == (engine,)


def test_saving_keeps_the_files_only_while_they_hold(lowered, engine, tmp_path):
    with tb.load(lowered) as model:
        tb.save(tmp_path / "same", model, tags=["other"])
        assert engines_of(tmp_path / "same", tags="other") == (engine,)
        model.variables.assign({"weights": 0 * WEIGHTS})
        assert not model(X)["y"].any()
        tb.save(tmp_path / "changed", model)
    assert engines_of(tmp_path / "changed", 0 * Y) == TENSORFLOW
    tb.save(tmp_path / "imported", tb.import_model(lowered))
    assert engines_of(tmp_path / "imported") == TENSORFLOW


def test_with_deny_ops_only_what_was_scanned_runs(lowered, engine):
    report = tb.scan(lowered)
    assert not report.findings and "compiled files were not checked" in report.notes[0]
    with tb.load(lowered, deny_ops="default") as model:
        assert model.signature().engines == (engine,)
        assert not engine_of(model).parts.uses_compiled
    assert [each.name for each in tb.scan(lowered, deny_ops="Loop").findings] == ["count.onnx"]


def test_an_onnx_file_may_read_no_other_file(copy):
    def point_outside(graph):
        graph.initializer[-1].external_data[0].value = "../../saved_model.pb"

    change_portable(copy, point_outside)
    change_manifest(copy, processor="another")
    assert "../../saved_model.pb" in str(tb.scan(copy).findings[0])
    with pytest.warns(tb.TensorbindWarning, match="not one of its files"):
        assert engines_of(copy) == TENSORFLOW


def test_a_custom_domain_is_denied(copy):
    change_portable(copy, lambda graph: setattr(graph.node[0], "domain", "elsewhere"))
    with pytest.raises(errors.PermissionDeniedError, match="custom domain 'elsewhere'"):
        tb.load(copy, deny_ops="default")


def test_a_stage_cannot_hide_behind_the_models_own_saver(copy):
    with tb.load(copy) as model:
        saver = model.meta_graph_def.saver_def.save_tensor_name
    routes = dict(read_manifest(copy, ["serve"]).routes)
    routes["add"] = routes["add"]._replace(stages=[*routes["add"].stages, Stage([], [saver])])
    change_manifest(copy, routes=routes)
    with pytest.raises(errors.PermissionDeniedError, match="writes files in a stage"):
        tb.load(copy, deny_ops="default")


def test_show_says_what_runs_where(lowered, engine):
    info = tb.inspect(lowered)
    signatures = info.to_dict()["meta_graphs"][0]["signatures"]
    assert signatures["pair"]["engines"] == [engine]
    assert signatures["unrouted"]["engines"] == ["tensorflow"]
    assert f"Runs on {engine} in float32" in str(info)
