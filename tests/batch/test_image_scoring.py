"""Images that a lowered model scores side by side, against the same model on TensorFlow."""

import numpy as np
import pyarrow as pa
import pytest

import tensorbind as tb
from tensorbind import ops
from tensorbind.batch import Predictor, RowError
from tensorbind.batch._jobs import SideBySideScorer
from tests.batch.support import saved, scored, write
from tests.batch.test_pillow_images import encoded, picture
from tests.engines.lowering_by_hand import add_engine_files

pytestmark = pytest.mark.usefixtures("in_empty_folder")

FILES = [encoded(picture("RGB", 10 + at, 30), "PNG") for at in range(40)]


def plain_and_lowered(rows, engine="onnxruntime"):
    def means(x):
        return {"y": ops.reduce_mean(x, [1, 2]), "largest": ops.reduce_max(x, [1, 2, 3])}

    models = [saved(means, x=tb.Spec(tb.Float32, [rows, 128, 128, 3])) for _ in range(2)]
    add_engine_files(models[1], engine, ["serving_default"])
    return models


@pytest.mark.parametrize(("rows", "threads"), [(None, 2), (None, 1), (1, 3), (4, 2)])
def test_rows_keep_their_order_and_their_errors(rows, threads):
    files = [*FILES[:5], b"text", *FILES[5:35], None, *FILES[35:]]
    table = pa.table({"id": range(len(files)), "x": files})
    options = {"keep": "id", "select": "y", "image_scale": "0..1", "resize": "pad"}
    plain, lowered = plain_and_lowered(rows)
    expected = Predictor(plain, **options).score(table).batch
    predictor = Predictor(lowered, threads=threads, **options)
    found, rejects = predictor.score(table)
    ((_, scorer),) = predictor._scorers.values()
    assert isinstance(scorer, SideBySideScorer) == (rows != 4)
    assert found.schema == expected.schema and found["id"] == expected["id"]
    np.testing.assert_allclose(found["y"].to_pylist(), expected["y"].to_pylist(), atol=1e-4)
    assert [(each.row, each.column) for each in rejects] == [(5, "x"), (36, "x")]
    assert predictor(table[:1])["y"][0] == found["y"][0]
    with pytest.raises(RowError, match="row 5, column 'x'"):
        predictor(table)


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_a_folder_gets_the_same_scores_on_any_count_of_threads(engine):
    pytest.importorskip(engine)
    for at, file in enumerate(FILES):
        write(f"photos/{at}.png", file)
    _, lowered = plain_and_lowered(None, engine)
    one, several = (
        scored(Predictor(lowered, keep="path", image_scale="0..1", threads=threads), "photos")
        for threads in (1, 4)
    )
    np.testing.assert_allclose(one["y"], several["y"], rtol=1e-5)
    assert several["path"] == [f"photos/{at}.png" for at in range(len(FILES))]
