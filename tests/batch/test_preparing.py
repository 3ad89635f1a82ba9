"""`prepare`, `map_batches`, and what the newer options add to a job's identity."""

import collections
import functools
import pickle
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tensorbind as tb
from tensorbind import ops
from tensorbind.batch import Predictor, RowError, predict
from tensorbind.batch._jobs._job import _writer
from tensorbind.batch._jobs._job_identity import identity
from tensorbind.batch._reading import ReadOptions
from tests.batch.support import echo, saved, scored, write
from tests.batch.test_cluster import running

pytestmark = pytest.mark.usefixtures("in_empty_folder")

ROWS = pa.table({"id": ["007", "008"], "text": ["a bb", "ccc"]})
EXPECTED = {"id": ["007", "008"], "text": ["a bb", "ccc"], "y": [21, 3]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    def weighed(input_ids):
        return {"y": ops.reduce_sum(input_ids * 10 ** ops.range(ops.shape(input_ids)[1]), 1)}

    path = tmp_path_factory.mktemp("prepared") / "model"
    tb.save(path, tb.function(weighed).trace(input_ids=tb.Spec(tb.Int32, [None, None])))
    return path


def tokens(table):
    return [text and [len(word) for word in text.split()] for text in table["text"].to_pylist()]


def padded(table):
    return np.array([[*row, 0][:2] for row in tokens(table)])


def tokenize(table):
    return {"input_ids": tokens(table)}


@pytest.mark.parametrize(
    "prepare",
    [
        tokenize,
        lambda t: collections.UserDict(input_ids=padded(t), unused=padded(t) > 0),
        lambda t: {"Input IDs": ops.identity(padded(t))},
        lambda t: {"any name": list(padded(t))},
        lambda t: {"input_ids": pd.Series(tokens(t)), "text": ["replaced"] * len(t)},
        lambda t: t.append_column("input_ids", pa.array(tokens(t))),
        lambda t: pa.record_batch(tokenize(t)),
        lambda t: t.to_pandas().assign(input_ids=tokens(t)).drop(columns="id"),
    ],
)
def test_what_it_may_return(model, prepare):
    predictor = Predictor(model, keep=["id", "text"], prepare=prepare)
    assert predictor(ROWS).to_pydict() == EXPECTED
    assert predictor(ROWS[:0]).schema == predictor(ROWS).schema


def test_frames_pickling_and_files_with_bad_rows(model):
    predictor = pickle.loads(pickle.dumps(Predictor(model, keep=["id", "text"], prepare=tokenize)))
    assert predictor(ROWS.to_pandas()).to_dict("list") == EXPECTED
    write("in.csv", "id,text\n007,a bb\n009,\n008,ccc\n")
    assert scored(predictor, "in.csv", on_error="skip") == EXPECTED
    assert "in.csv,3,input_ids," in Path("out.rejects.csv").read_text()


def test_other_columns_feed_the_model_only_by_name():
    specs = {"v": tb.Spec(tb.Float32, [None, 2, 1]), "k": tb.Spec(tb.Float32, [None])}
    model = saved(lambda v, k: {"y": v[:, 1, 0] * k}, **specs)
    write("in.csv", "a;b;k\n1;2;0,5\n")
    prepare = lambda t: pd.DataFrame({"made": [np.array([[3], [4]])]})  # noqa: E731
    assert scored(Predictor(model, prepare=prepare), "in.csv") == {"y": [2]}
    with pytest.raises(ValueError, match="no column for 'v'"):
        scored(Predictor(model, prepare=lambda t: {}), "in.csv")


def test_it_gets_the_bytes_of_files_and_may_name_files():
    write("t/a.bin", "\1\2"), write("t/t.csv", "id,p\na,a.bin\nb,b.bin\n")

    def decode(table):
        return {"grid": [np.frombuffer(x, np.uint8)[None] for x in table["p"].to_pylist()]}

    def name(table):
        return {"q": pc.binary_join_element_wise(table["id"], "bin", ".")}

    decodes = Predictor(echo(tb.UInt8, 1, 2), keep="p", files="p", prepare=decode)
    assert scored(decodes, "t/t.csv", on_error="skip") == {"p": ["a.bin"], "y": [[[1, 2]]]}
    names = Predictor(echo(tb.String), files="q", prepare=name)
    assert scored(names, "t/t.csv", on_error="skip") == {"y": ["\1\2"]}


def test_it_gets_one_batch_at_a_time(model):
    sizes, busy = [], threading.Lock()

    def prepare(table):
        assert busy.acquire(blocking=False)
        sizes.append(len(table))
        time.sleep(0.002)
        busy.release()
        return tokenize(table)

    files = [write(f"{at}.csv", "text\n" + "a\n" * 5) for at in range(4)]
    scored(Predictor(model, prepare=prepare, batch_size=3, threads=4), files)
    assert sorted(sizes) == [2] * 4 + [3] * 4


@pytest.mark.parametrize(
    "error", [KeyError("k"), FileNotFoundError(2, "no vocabulary"), StopIteration()]
)
def test_its_exceptions_pass_through(model, error):
    def fail(table):
        raise error

    predictor, rows = Predictor(model, prepare=fail), write("in.csv", "text\na\n")
    for call in (
        lambda: predictor(ROWS),
        lambda: predictor.score(ROWS),
        lambda: predict(predictor, rows, "out.csv", on_error="skip"),
    ):
        with pytest.raises(type(error)) as caught:
            call()
        assert caught.value is error
    assert "fail" in [entry.name for entry in caught.traceback]


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        ("tokenize", "expected a function"),
        (lambda t: None, "to return a dict .* got NoneType"),
        (padded, "to return a dict .* got ndarray"),
        (lambda t: {"input_ids": [[1]]}, "given 2 rows, but returned 1 in 'input_ids'"),
        (lambda t: {"input_ids": 3}, "an item for each row"),
        (lambda t: {"input_ids": "ab"}, "an item for each row"),
        (lambda t: {"input_ids": [object(), 1]}, "an item for each row"),
        (lambda t: t.to_pandas()[::-1], "sort_index"),
    ],
)
def test_wrong_results_are_named(model, prepare, message):
    with pytest.raises(tb.TensorbindError, match=message):
        Predictor(model, prepare=prepare)(ROWS)


@pytest.mark.long
def test_on_a_cluster(model, tmp_path):
    rows = write("t/in.csv", "id,p\n007,a\n008,b\n")
    write("t/a", "12"), write("t/b", "3")
    lock = threading.Lock()

    def spread(prepare):
        predictor = Predictor(model, keep="id", files="p", prepare=prepare)
        return scored(predictor, rows, scheduler=cluster.address)

    def digits(table):
        return {"input_ids": [list(x.decode()) for x in table["p"].to_pylist()]}

    (tmp_path / "dask").mkdir()
    with running(tmp_path / "dask") as cluster:
        cluster.add_workers(1)
        assert spread(digits) == {"id": ["007", "008"], "y": [21, 3]}
        with pytest.raises(ZeroDivisionError):
            spread(lambda table: 1 // 0)
        with pytest.raises(tb.TensorbindError, match="prepare"):
            spread(lambda table: lock)


def test_map_batches_scores_each_batch_as_it_is_asked_for(model):
    predictor = Predictor(model, keep="id", prepare=tokenize)
    blank = pa.record_batch({"id": ["009"], "text": pa.array([None], pa.string())})
    batches = iter([ROWS.to_batches()[0], ROWS[:0], ROWS[1:].to_pandas(), blank])
    results = pickle.loads(pickle.dumps(predictor.map_batches))(batches)
    first, empty, frame = next(results), next(results), next(results)
    assert first == pa.record_batch({"id": ["007", "008"], "y": pa.array([21, 3], pa.int32())})
    assert (type(empty), len(empty), empty.schema) == (pa.Table, 0, first.schema)
    assert frame.to_dict("list") == {"id": ["008"], "y": [3]}
    with pytest.raises(RowError, match="row 0"):
        next(results)
    assert list(predictor.map_batches([])) == []


def test_a_run_is_resumed_only_with_the_same_options():
    model = echo(tb.Float32, 2)

    def digest(**options):
        predictor = Predictor(model, **options)
        writer = _writer(predictor, "csv", False, True)
        return identity(predictor, [], ReadOptions(), writer)["options"]

    choices = [{}, {"files": "p"}, {"na_values": "NA"}, {"resize": "pad"}, {"top": 1}]
    choices += [{"labels": ["a", "b"]}, {"labels": ["b", "a"]}]
    functions = [tokenize, lambda t: t[:1], lambda t: t[:2]]
    functions += [functools.partial(max, default=n) for n in (1, 2)]
    choices += [{"prepare": function} for function in functions]
    assert len({digest(**options) for options in choices}) == len(choices)
    assert digest(prepare=lambda t: t[:1]) == digest(prepare=functions[1])
    assert digest(labels=write("l.txt", "0 a\n1 b")) == digest(labels=["a", "b"])
    assert digest(files=(), na_values=[""], labels=None) == digest()
