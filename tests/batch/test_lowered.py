"""Jobs on a lowered model. tests/deploy has them where TensorFlow is not installed."""

import shutil

import pytest

import tensorbind as tb
from tensorbind.batch import Predictor, _predictor
from tensorbind.batch._jobs._job import _writer
from tensorbind.batch._jobs._job_identity import identity
from tensorbind.batch._reading import ReadOptions
from tensorbind.formats.saved_model import ENGINE_FOLDER
from tests.batch.support import saved
from tests.engines.lowering_by_hand import add_engine_files

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def test_a_job_is_not_resumed_on_other_engine_files(monkeypatch):
    model = saved(lambda x: {"y": x + x}, x=tb.Spec(tb.Float32, [None]))

    def digest():
        _predictor._loaded.cache_clear()  # as in a new process
        predictor = Predictor(model)
        writer = _writer(predictor, "csv", False, True)
        return identity(predictor, [], ReadOptions(), writer)["model"]

    plain = digest()
    add_engine_files(model, "onnxruntime", ["serving_default"])
    lowered = digest()
    assert digest() == lowered != plain
    with monkeypatch.context() as patch:
        patch.setenv("TENSORBIND_TUNED", "0")
        assert digest() == plain
    shutil.rmtree(model / ENGINE_FOLDER)
    add_engine_files(model, "onnxruntime", ["serving_default"])
    assert digest() not in (plain, lowered)
