import gc
import io
import os
import random
import stat
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from tensorbind import errors
from tensorbind.formats.saved_model import _archive
from tensorbind.formats.saved_model._locate import locate
from tensorbind.loading import model_folder
from tests.models.op_fixtures import model_of
from tests.support import run_python

MODEL = model_of(serving_default="Neg")
GRAPH = MODEL.SerializeToString()
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def pack(path, files):
    if path.suffix in (".zip", ".keras"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def refusal(path, kind=errors.TensorbindError):
    with pytest.raises(kind) as caught:
        (model_folder if str(path).endswith((".zip", ".tgz", ".tar")) else locate)(path)
    assert len(str(caught.value)) < 600
    assert not str(caught.value)[0].isupper() and not str(caught.value).endswith(".")
    return str(caught.value)


@pytest.mark.parametrize("name", ["saved_model.pb", "saved_model.pbtxt", "tfhub_module.pb"])
def test_a_folder_or_its_graph_file_is_found_and_never_deleted(tmp_path, name):
    fill(tmp_path, {name: GRAPH})
    for given in (tmp_path, f"{tmp_path}/", tmp_path / name):
        with locate(given) as model:
            assert model.path == tmp_path
    assert (tmp_path / name).exists()


def test_relative_and_home_paths_become_absolute(tmp_path, monkeypatch):
    fill(tmp_path, {"my modèle/saved_model.pb": GRAPH})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert locate("my modèle").path == locate("~/my modèle").path == tmp_path / "my modèle"


def test_the_highest_version_that_holds_a_model_wins(tmp_path):
    names = ["9/saved_model.pb", "0010/saved_model.pb", "11/x", "12", "temp-13/saved_model.pb"]
    assert locate(fill(tmp_path, dict.fromkeys(names, GRAPH))).path == tmp_path / "0010"


@pytest.mark.parametrize("name", ["m.tar.gz", "m.tgz", "m.tar", "m.zip", "download"])
@pytest.mark.parametrize("inside", ["", "./", "model/", "2/", "export/Servo/2/", "model\\"])
def test_an_archive_is_unpacked_until_closed(tmp_path, scratch, name, inside):
    files = {
        f"{inside}saved_model.pb": GRAPH,
        f"{inside}assets/vocab.txt": b"a",
        f"{inside}assets/._vocab.txt": b"junk",
        "__MACOSX/model/saved_model.pb": b"junk",
        "README.md": b"hello",
    }
    if "2/" in inside:
        files[inside.replace("2/", "1/saved_model.pb")] = b"older"
    with model_folder(pack(tmp_path / name, files)) as model:
        assert (model.path / "saved_model.pb").read_bytes() == GRAPH
        assert os.listdir(model.path / "assets") == ["vocab.txt"]
    assert not os.listdir(scratch)
    model.close()


def test_a_forgotten_archive_is_deleted_on_collection(tmp_path, scratch):
    model = model_folder(pack(tmp_path / "m.zip", {"saved_model.pb": GRAPH}))
    assert os.listdir(scratch)
    del model
    gc.collect()
    assert not os.listdir(scratch)


def test_an_archive_outlives_a_forked_child_but_not_its_process(tmp_path):
    program = """
        import os, sys
        from tensorbind.loading import model_folder
        model = model_folder(sys.argv[1])
        if os.fork() == 0:
            model.close()
            os._exit(0)
        os.wait()
        assert model.path.exists()
        print(model.path)
    """
    done = run_python(program, pack(tmp_path / "m.zip", {"saved_model.pb": GRAPH}))
    assert not Path(done.stdout.strip()).exists()


@pytest.mark.parametrize("name", ["m.tgz", "m.zip"])
def test_members_that_point_outside_are_refused(tmp_path, scratch, name):
    for member in (f"../{scratch.name}/out", f"{scratch}/out"):
        archive = pack(tmp_path / name, {"saved_model.pb": GRAPH, member: b"x"})
        assert "points outside" in refusal(archive)
        assert not os.listdir(scratch)


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_tar_links_and_devices_are_refused(tmp_path, kind):
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        member = tarfile.TarInfo("assets")
        member.type, member.linkname = kind, str(tmp_path)
        archive.addfile(member)
    assert "link or a device" in refusal(tmp_path / "m.tar")


def test_zip_links_are_refused(tmp_path):
    member = zipfile.ZipInfo("assets")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert "link or a device" in refusal(pack(tmp_path / "m.zip", {member: b"elsewhere"}))


def test_an_oversized_member_is_refused_from_its_header(tmp_path):
    member = tarfile.TarInfo("saved_model.pb")
    member.size = _archive.MAX_BYTES + 1
    (tmp_path / "m.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    assert "32 GiB" in refusal(tmp_path / "m.tar", errors.ResourceExhaustedError)


@pytest.mark.parametrize("name", ["m.tgz", "m.zip"])
def test_too_many_or_too_deep_members_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(_archive, "MAX_MEMBERS", 3)
    assert "3 members" in refusal(pack(tmp_path / name, dict.fromkeys("abcd", b"")))
    assert "64 deep" in refusal(pack(tmp_path / name, {"a/" * 70 + "b": b""}))


@pytest.mark.parametrize("name", ["m.tgz", "m.zip", "m.tar"])
def test_a_cut_archive_is_called_truncated(tmp_path, scratch, name):
    files = {"saved_model.pb": GRAPH, "variables/data": random.Random(0).randbytes(5000)}
    whole = pack(tmp_path / name, files).read_bytes()
    for size in (300, 1024, 3000, min(len(whole) - 4, 6000)):
        (tmp_path / name).write_bytes(whole[:size])
        assert "truncated" in refusal(tmp_path / name, errors.DataLossError)
    assert not os.listdir(scratch)


@pytest.mark.parametrize("name", ["m.tgz", "m.zip"])
def test_a_flipped_bit_gives_the_right_file_or_our_error(tmp_path, name):
    whole = pack(tmp_path / name, {"m/saved_model.pb": GRAPH}).read_bytes()
    bits = random.Random(1)
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << bits.randrange(8)
        (tmp_path / name).write_bytes(damaged)
        try:
            with model_folder(tmp_path / name) as model:
                assert (model.path / "saved_model.pb").read_bytes() == GRAPH
        except errors.TensorbindError:
            continue


def test_several_models_are_listed(tmp_path):
    files = {"a/saved_model.pb": GRAPH, "b/1/saved_model.pb": GRAPH}
    assert "'a', 'b/1'" in refusal(pack(tmp_path / "m.zip", files))
    assert "'a', 'b/1'" in refusal(fill(tmp_path, files))


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("m.h5", b"\x89HDF\r\n\x1a\n", ["HDF5", "pass that file"]),
        ("model", b"\x89HDF\r\n\x1a\n", ["HDF5", "pass that file"]),
        ("m.weights.h5", b"\x89HDF\r\n\x1a\n", ["weights file", "pass it as `weights`"]),
        ("m.bin", b"\x1c\0\0\0TFL3", ["TensorFlow Lite", "pass that file"]),
        ("m.onnx", b"\x08\x07", ["ONNX Runtime"]),
        ("m.index", b"x", ["checkpoint", "tf.saved_model.save"]),
        ("checkpoint", b"model_checkpoint_path", ["checkpoint"]),
        (
            "frozen.pb",
            MODEL.meta_graphs[0].graph_def.SerializeToString(),
            ["frozen graph", "pass that file"],
        ),
        ("model.json", b'{"weightsManifest": []}', ["TensorFlow.js"]),
        ("saved_model (1).pb", GRAPH, ["name it saved_model.pb"]),
    ],
)
def test_other_kinds_are_named_as_a_file_or_in_a_folder(tmp_path, name, data, words):
    fill(tmp_path, {name: data})
    opens_itself = "pass that file" in words
    for given in [tmp_path] if opens_itself else [tmp_path / name, tmp_path]:
        message = refusal(given, errors.InvalidArgumentError).replace(str(tmp_path), "")
        assert all(word in message for word in words), message


@pytest.mark.parametrize("name", ["m.h5", "m.keras", "m.tflite"])
def test_a_file_whose_content_belies_its_name_is_damaged(tmp_path, name):
    assert "damaged" in refusal(fill(tmp_path, {name: b"\0" * 99}) / name, errors.DataLossError)


@pytest.mark.parametrize(
    ("data", "words"), [(LFS, "git lfs pull"), (b"", "is empty"), (b"<!DOCTYPE html>", "web page")]
)
def test_failed_downloads_are_named(tmp_path, data, words):
    assert words in refusal(fill(tmp_path, {"m.zip": data}) / "m.zip", errors.DataLossError)


def test_paths_that_are_not_models(tmp_path):
    fill(tmp_path, {"m/saved_model.pb": GRAPH, "m/variables/variables.index": b"x"})
    os.mkfifo(tmp_path / "pipe")
    assert refusal(tmp_path / "m/variables").endswith(f"pass {tmp_path}/m")
    assert "TensorFlow checkpoint" in refusal(tmp_path / "m/variables/variables")
    assert "does not exist" in refusal(tmp_path / "absent", FileNotFoundError)
    assert "regular file" in refusal(tmp_path / "pipe")
    assert "URL" in refusal("gs://bucket/model")
    assert "URL" in refusal(Path("s3://bucket/model"))
    assert "got NoneType" in refusal(None, TypeError)
    assert "\x1b" not in refusal("\x1b[2J")
    for odd in ("", "a\0b", "x" * 10_000, b"bytes", 3):
        refusal(odd)


def test_finding_a_model_imports_nothing_slow(tmp_path):
    program = """
        import sys
        before = set(sys.modules)
        from tensorbind.formats.checkpoint import _index
        from tensorbind.formats.saved_model import _locate, _read
        from tensorbind.formats.graphdef import _op_packages
        _read.read_saved_model(_locate.locate(sys.argv[1]).path)
        print(*set(sys.modules) - before)
    """
    imported = run_python(program, fill(tmp_path, {"saved_model.pb": GRAPH})).stdout.split()
    assert not {"numpy", "tarfile", "zipfile", "tempfile"} & set(imported)
