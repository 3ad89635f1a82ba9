import json
import shutil

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors, proto
from tests.cli.support import invoke
from tests.formats.remote.fetching import DIGITS, copies, fetched, names, refusal
from tests.support import MODEL_SCRIPTS, made_by_official

IMAGES = np.load(DIGITS / "images.npy")[:3]
INDEX = (DIGITS / "model/variables/variables.index").read_bytes()
DATA = "data-00000-of-00001"
WHOLE = [
    "fingerprint.pb",
    "saved_model.pb",
    f"variables/variables.{DATA}",
    "variables/variables.index",
]


def answer(path):
    with tb.load(path) as model:
        return model(IMAGES)[0]


def with_assets(*filenames):
    graph = proto.SavedModel.FromString((DIGITS / "model/saved_model.pb").read_bytes())
    for name in filenames:
        graph.meta_graphs[0].asset_file_def.add(filename=name)
    return graph.SerializeToString()


def test_folders_and_archives_answer_as_they_do_on_disk(server, tmp_path):
    server.put_folder("a/digits", DIGITS / "model")
    server.files["a/digits/logs/large"] = server.files["a/digits2/saved_model.pb"] = b"1"
    archive = shutil.make_archive(tmp_path / "digits", "gztar", DIGITS / "model")
    server.files["digits.tar.gz"] = (tmp_path / archive).read_bytes()
    expected = answer(DIGITS / "model")
    for name in ("a/digits", "a/digits/", "a/digits/saved_model.pb", "digits.tar.gz"):
        np.testing.assert_array_equal(answer(server.url(name)), expected)
    assert names(server.url("a/digits")) == WHOLE


def test_only_the_version_that_is_used_is_fetched(bucket):
    for version in ("9", "10"):
        bucket.put_folder(f"m/{version}", DIGITS / "model")
    bucket.files["m/11/variables/variables.index"] = bucket.files["m/12"] = b"1"
    with tb.load(bucket.url("m")) as model:
        assert f"{bucket.url('m/10')}: " in repr(model)
    assert sorted(bucket.downloads) == [f"m/10/{name}" for name in WHOLE]


def test_a_folder_stands_for_its_only_model_file(bucket):
    bucket.files |= dict.fromkeys(("m/a.keras", "m/a.weights.h5", "m/notes.txt"), b"1")
    assert names(bucket.url("m")) == ["a.keras"]
    bucket.files["m/b.tflite"] = b"1"
    assert "a model inside it" in refusal(bucket.url("m"), errors.PathNotFoundError)


def test_a_model_may_fill_a_bucket_and_have_markers_for_folders(bucket):
    bucket.files = {name: (DIGITS / "model" / name).read_bytes() for name in WHOLE}
    assert names(bucket.url("")) == WHOLE
    bucket.put_folder("m", DIGITS / "model")
    bucket.files |= dict.fromkeys(("m", "m/", "m/assets/", "m/variables", "m/variables/"), b"")
    assert names(bucket.url("m")) == WHOLE


def test_a_folder_that_cannot_be_listed_is_fetched_by_name(server):
    server.put_folder("m", DIGITS / "model")
    server.files |= {"m/saved_model.pb": with_assets("a b.txt"), "m/assets/a b.txt": b"1"}
    server.is_listable = False
    assert names(server.url("m")) == ["assets/a b.txt", *WHOLE]
    server.downloads.clear()
    fetched(server.url("m"))
    assert not server.downloads


def test_a_web_folder_shares_its_query_and_needs_its_version(web):
    web.put_folder("m/1", DIGITS / "model")
    web.refusal = lambda request: request.query != {"sig": "x"} and 403
    assert names(web.url("m/1?sig=x")) == WHOLE
    assert "version's number" in refusal(web.url("m?sig=x"), errors.PathNotFoundError)


def test_a_checkpoint_brings_its_other_files(server):
    for step in (9, 10):
        parts = {"meta": b"1", "index": INDEX, DATA: b"1"}
        server.files |= {f"run/model-{step}.{suffix}": data for suffix, data in parts.items()}
    server.files["run/checkpoint"] = b'model_checkpoint_path: "/elsewhere/model-9"\n'
    expected = [f"model-9.{DATA}", "model-9.index", "model-9.meta"]
    for name in ("model-9", *expected):
        assert names(server.url(f"run/{name}")) == expected
    assert names(server.url("run/checkpoint")) == ["checkpoint", *expected]
    server.files["run/model.meta"] = server.files.pop("run/model-9.meta")
    assert names(server.url("run/model.meta")) == ["checkpoint", *expected[:2], "model.meta"]


def test_a_folder_of_another_format_is_fetched_from_a_bucket(bucket):
    keras = ["config.json", "metadata.json", "model.weights.h5"]
    bucket.files = {f"keras/{name}": b"1" for name in (*keras, "notes.txt")}
    bucket.files |= {"run/m.meta": b"1", "run/m-9.index": INDEX, "run/m-10.index": INDEX}
    bucket.files |= {f"run/m-10.{DATA}": b"1", "frozen/graph.pb": b"1", "other/a.pt": b"1"}
    assert names(bucket.url("keras")) == keras
    assert names(bucket.url("run")) == [f"m-10.{DATA}", "m-10.index", "m.meta"]
    assert names(bucket.url("frozen")) == ["graph.pb"]
    assert "It holds 'a.pt'" in refusal(bucket.url("other"), errors.PathNotFoundError)


@pytest.mark.parametrize("name", ["../../../../../escaped", "x" * 300, "a/" * 70 + "b"], ids=len)
def test_names_cannot_leave_the_cache(server, name, tmp_path):
    server.files = {"m/saved_model.pb": with_assets(name), f"m/assets/{name}": b"1"}
    assert "was refused" in refusal(server.url("m"), errors.InvalidArgumentError)
    assert not list(tmp_path.rglob("escaped"))


def test_the_last_part_of_a_url_cannot_leave_the_cache(web, cache):
    web.files["../../../escaped"] = b"1"
    path = fetched(web.url("..%2F..%2F..%2Fescaped")).path
    assert path.resolve().parent.parent == copies(cache)[0]


def test_sizes_and_counts_are_limited(server, monkeypatch):
    server.put_folder("m", DIGITS / "model")
    server.files["large"] = bytes(2000)
    monkeypatch.setattr("tensorbind.formats.remote._downloads.MAX_FILES", 3)
    assert "more than 3 files" in refusal(server.url("m"), errors.ResourceExhaustedError)
    monkeypatch.setattr("tensorbind.formats.remote._downloads.MAX_BYTES", 1000)
    server.has_lengths = server.scheme != "http"
    assert "larger than the limit" in refusal(server.url("large"), errors.ResourceExhaustedError)


def test_an_open_model_keeps_its_files_until_it_is_closed(web, cache, tmp_path):
    web.put_folder("m", DIGITS / "model")
    with tb.load(web.url("m")) as model:
        del web.files["m/fingerprint.pb"]
        fetched(web.url("m"))
        assert (model.path / "fingerprint.pb").exists()
        tb.save(tmp_path / "saved", model)
    fetched(web.url("m"))
    assert len(copies(cache)) == 1


def test_messages_and_commands_name_the_url(web, cache, tmp_path):
    web.put_folder("m", DIGITS / "model")
    lite = made_by_official(MODEL_SCRIPTS / "tflite_models.py") / "dense.tflite"
    web.files |= {"bad.zip": b"PK", "dense.tflite": lite.read_bytes()}
    for function in (tb.load, tb.inspect, tb.import_model):
        with pytest.raises(errors.DataLossError, match=f"archive {web.url('bad.zip')} is"):
            function(web.url("bad.zip?sig=SECRET"))
    for name in ("m", "dense.tflite"):
        url = web.url(f"{name}?sig=SECRET")
        assert json.loads(invoke("show", url, "--json").stdout)["path"] == web.url(name)
        with tb.load(url) as model:
            assert f" {web.url(name)}: " in repr(model)
        assert "SECRET" not in invoke("compare", url, url, "--seconds", 0).output
    invoke("convert", web.url("m"), "-o", tmp_path / "out")
    np.testing.assert_array_equal(answer(tmp_path / "out"), answer(web.url("m")))
