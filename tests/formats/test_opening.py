"""Folders and archives that hold one model of another format than a SavedModel."""

import gc
import os
import shutil
import tempfile

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors, nn
from tensorbind.formats import model_source, source_files
from tests.engines.litert.lite_files import lite
from tests.formats.keras import files
from tests.models.op_fixtures import model_of

X = np.array([[1, 2, 3]], "float32")
FROZEN = model_of(y="Neg").meta_graphs[0].graph_def.SerializeToString()
WRITERS = {
    "keras_model.h5": lambda path: files.write_h5(path, files.SMALL, files.SMALL_WEIGHTS),
    "Model.KERAS": lambda path: files.write_archive(path, files.SMALL, files.SMALL_ARRAYS),
    "frozen.pb": lambda path: path.write_bytes(FROZEN),
    "1.tflite": lambda path: shutil.copy(lite("dense"), path),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def holding(tmp_path, *names):
    folder = tmp_path / "download"
    folder.mkdir()
    (folder / "labels.txt").write_text("0 cat\n1 dog\n")
    (folder / f"._{names[0]}").write_text("from macOS")
    for name in names:
        WRITERS[name](folder / name)
    return folder


def answers(path):
    with tb.load(path) as model:
        inputs = model.signature().inputs.items()
        given = {k: np.ones([n or 1 for n in i.shape or [3]], i.dtype) for k, i in inputs}
        return dict(model(given))


@pytest.mark.parametrize("name", WRITERS)
def test_a_folder_or_an_archive_opens_as_its_only_model(tmp_path, scratch, name):
    folder = holding(tmp_path, name)
    zipped = shutil.make_archive(tmp_path / "flat", "zip", folder)
    wrapped = shutil.make_archive(tmp_path / "wrapped", "gztar", tmp_path, folder.name)
    expected, described = answers(folder / name), tb.inspect(folder / name)
    for path in (folder, zipped, wrapped):
        np.testing.assert_equal(answers(path), expected)
        info = tb.inspect(path)
        assert (info.format, info.meta_graphs) == (described.format, described.meta_graphs)
    assert info.path == wrapped
    assert source_files(model_source(folder)) == [folder / name]
    gc.collect()
    assert not os.listdir(scratch)


def test_an_archived_keras_file_is_converted_scanned_and_fine_tuned(tmp_path):
    archive = shutil.make_archive(tmp_path / "model", "zip", holding(tmp_path, "keras_model.h5"))
    expected = X @ files.values(3, 2) + files.values(2)
    tb.convert(archive, tmp_path / "converted")
    files.assert_close(files.answer(tmp_path / "converted", X), expected)
    files.assert_close(nn.Pretrained(archive)(X)["a"].numpy(), expected)
    assert (tb.scan(archive).path, tb.scan(archive).format) == (archive, "Keras model")


def test_errors_name_the_archive_and_leave_no_files(tmp_path, scratch):
    folder = holding(tmp_path, "keras_model.h5")
    files.write_h5(folder / "keras_model.h5", None, files.SMALL_WEIGHTS)
    archive = shutil.make_archive(tmp_path / "model", "zip", folder)
    with pytest.raises(errors.InvalidArgumentError) as caught:
        tb.load(archive)
    assert str(caught.value).startswith(f"{archive}/keras_model.h5 holds only weights")
    assert not os.listdir(scratch)


def test_no_choice_is_made_among_several_models(tmp_path):
    folder = holding(tmp_path, "keras_model.h5", "Model.KERAS")
    with pytest.raises(errors.InvalidArgumentError, match="pass that file"):
        tb.load(folder)


def test_numbered_versions_come_before_a_file_beside_them(tmp_path):
    folder = holding(tmp_path, "keras_model.h5")
    (folder / "1").mkdir()
    (folder / "1/saved_model.pb").write_bytes(model_of(y="Neg").SerializeToString())
    assert tb.inspect(folder).path == str(folder / "1")
