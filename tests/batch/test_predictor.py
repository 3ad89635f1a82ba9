import base64
import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorbind as tb
from tensorbind import data, ops, proto
from tensorbind.batch import Predictor, Reject, RowError
from tensorbind.batch._columns._cells import read_cells
from tensorbind.batch._columns._example_columns import encode_columns

TEXTS = tb.Spec(tb.String, [None])
FEATURES = {
    "Age": data.Feature(tb.Float32),
    "count": data.Feature(tb.Int64),
    "city": data.Feature(tb.String, default="nowhere"),
    "pair": data.Feature(tb.Float32, [2], default=[0, 0]),
}


@pytest.fixture
def saved(tmp_path):
    def save(function, **specs):
        path = tmp_path / f"model{len(list(tmp_path.iterdir()))}"
        tb.save(path, tb.function(function).trace(**specs))
        return path

    return save


@pytest.fixture
def examples(saved):
    return saved(lambda examples: data.parse_example(examples, FEATURES), examples=TEXTS)


@pytest.fixture
def summed(saved):
    return saved(lambda x: {"sum": ops.reduce_sum(x, 1)}, x=tb.Spec(tb.Float32, [None, 3]))


def scored(predictor, **columns):
    return predictor(pa.record_batch(columns)).to_pydict()


def png(color, size=(6, 4)):
    return ops.image.encode_png(np.full((*size, 3), color, np.uint8)).item()


def test_columns_meet_features_loosely_and_text_is_parsed(examples):
    table = pa.table(
        {"ID": ["007", "=1"], " age ": ["12", " 1e1 "], "COUNT": ["+3", "4.0"]}
        | {"city": ["Oslo", None], "pair": ["[1, 2]", None]}
    )
    assert Predictor(examples, keep="id")(table).to_pydict() == {
        "ID": ["007", "=1"],
        "Age": [12, 10],
        "city": ["Oslo", "nowhere"],
        "count": [3, 4],
        "pair": [[1, 2], [0, 0]],
    }


def test_missing_features_are_listed_at_once_and_optional_ones_reported(examples):
    with pytest.raises(ValueError, match="no column for 'Age', 'count'"):
        scored(Predictor(examples), city=["a"])
    predictor = Predictor(
        examples, map={"age": "years"}, set={"count": "7"}, select=["age", "count"]
    )
    with pytest.warns(tb.TensorbindWarning, match="optional features 'city', 'pair'"):
        assert scored(predictor, years=[3]) == {"Age": [3], "count": [7]}
    with pytest.raises(ValueError, match="could be any column of 'age', 'AGE'"):
        scored(Predictor(examples), age=[1], AGE=[2], count=[1])


def test_serialized_examples_pass_through(examples):
    record = proto.Example()
    record.features.feature["Age"].float_list.value.append(5)
    record.features.feature["count"].int64_list.value.append(6)
    assert scored(Predictor(examples), record=[record.SerializeToString()])["count"] == [6]


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3),
            st.lists(st.floats(width=32, allow_nan=False), max_size=40),
            st.none() | st.lists(st.binary(max_size=200), max_size=3),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_examples_built_by_column_parse_as_their_rows(rows):
    kinds = {"int64": pa.int64(), "float32": pa.float32(), "string": pa.binary()}
    columns = {
        f"é {name}": (name, read_cells(pa.array(cells, pa.list_(kind)), name))
        for (name, kind), cells in zip(kinds.items(), zip(*rows, strict=True), strict=True)
    }
    for record, row in zip(encode_columns(columns, len(rows)), rows, strict=True):
        found = proto.Example.FromString(record).features.feature
        lists = (
            found["é int64"].int64_list,
            found["é float32"].float_list,
            found["é string"].bytes_list,
        )
        assert [list(each.value) for each in lists] == [cell or [] for cell in row]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"x": [[1, 2, 3]]}, {}),
        ({"x": ["[1, 2, 3]"]}, {}),
        ({"x_1": ["2"], "X_0": [1], "x_2": [3.0], "other": [9]}, {}),
        ({"a": [1], "b": [2], "c": [3], "d": [4]}, {"map": {"x": ["a", "B", "c"]}}),
        ({"id": [9], "name": ["n"], "a": ["1"], "b": [2], "c": [3]}, {"keep": "id"}),
    ],
)
@pytest.mark.filterwarnings("ignore:input 'x' is fed from")
def test_ways_to_fill_a_matrix(summed, columns, options):
    assert scored(Predictor(summed, **options), **columns)["sum"] == [6]


def test_columns_that_do_not_fit_are_not_guessed(summed):
    with pytest.raises(ValueError, match=r"no column for 'x' \(float32\[\?, 3\]\).*--map"):
        scored(Predictor(summed), a=[1], b=[2], c=[3], d=[4])


@pytest.mark.parametrize(
    ("dtype", "decimal", "good", "bad"),
    [
        (
            tb.Float32,
            ".",
            {"1.5": 1.5, " -2 ": -2, "inf": np.inf},
            ["1,5", "1_0", "x", "1e99", None],
        ),
        (tb.Float32, ",", {"1,5": 1.5, "2": 2}, ["1.234", "1.234,5", " "]),
        (
            tb.Int64,
            ".",
            {"9007199254740993": 2**53 + 1, "12.0": 12},
            ["1.5", "0x10", "nan", "9" * 30],
        ),
        (tb.Bool, ".", {"TRUE": True, "0": False}, ["2", "maybe"]),
    ],
)
def test_the_models_type_decides_parsing(saved, dtype, decimal, good, bad):
    predictor = Predictor(saved(lambda v: {"y": v}, v=tb.Spec(dtype, [None])), keep="v")
    for cells in ([*good, *bad], *([*good, each] for each in bad)):
        batch, rejects = predictor.score(
            pa.record_batch({"v": cells}, metadata={"decimal": decimal})
        )
        assert dict(zip(*batch.to_pydict().values(), strict=True)) == good
        assert [(each.row, each.column) for each in rejects] == [
            (n, "v") for n in range(len(good), len(cells))
        ]


def test_the_row_that_fails_inside_the_model_is_found(saved):
    path = saved(lambda t: {"y": ops.strings.to_number(t)}, t=TEXTS)
    predictor = Predictor(path, batch_size=4)
    batch = pa.record_batch({"t": ["0", "1", "2", "3", "4", "bad", "6", "worse", "8"]})
    with pytest.raises(RowError, match=r"row 5, column 't': .*bad") as caught:
        predictor(batch)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)).reject, Reject)
    found = predictor.score(batch)
    assert found.batch["y"].to_pylist() == [0, 1, 2, 3, 4, 6, 8]
    assert [each.row for each in found.rejects] == [5, 7]


def test_answers_that_depend_on_the_batch_warn_once(saved):
    centered = saved(lambda x: x - ops.reduce_mean(x), x=tb.Spec(tb.Float32, [None]))
    predictor = Predictor(centered)
    with pytest.warns(tb.TensorbindWarning, match="depend on the batch") as caught:
        scored(predictor, x=[1, 2]), scored(predictor, x=[3, 5])
    assert len(caught) == 1
    later = Predictor(centered)
    scored(later, x=[1, 1])
    with pytest.warns(tb.TensorbindWarning, match="depend on the batch"):
        later.score(pa.record_batch({"x": ["1", "?", "3"]}))


@pytest.mark.parametrize("odd", [ops.reduce_sum, lambda x: ops.reduce_sum(x, 0)])
def test_an_output_without_rows_is_refused(saved, odd):
    path = saved(lambda x: {"each": x, "all": odd(x)}, x=tb.Spec(tb.Float32, [None, 2]))
    with pytest.raises(NotImplementedError, match=r"'all'.*--select"):
        scored(Predictor(path), x=[[1, 2], [3, 4]])
    assert scored(Predictor(path, select="each"), x=[[1, 2]]) == {"each": [[1, 2]]}


def test_models_with_a_fixed_batch_or_none_and_values_for_the_whole_batch(saved):
    pairs = saved(lambda x, k: x * k, x=tb.Spec(tb.Int32, [2]), k=tb.Spec(tb.Int32, []))
    assert scored(Predictor(pairs, set={"k": "10"}), x=[1, 2, 3]) == {"output_0": [10, 20, 30]}
    single = saved(lambda t: {"t": ops.strings.length(t)}, t=tb.Spec(tb.String, []))
    assert scored(Predictor(single, keep="t"), t=["ab", None]) == {
        "t": ["ab", None],
        "t_predicted": [2, 0],
    }


def test_rows_of_different_lengths(saved):
    path = saved(lambda ids: ops.reduce_sum(ids, 1), ids=tb.Spec(tb.Int64, [None, None]))
    assert scored(Predictor(path), ids=[[1], [1, 2], [3, 4], [5]]) == {"output_0": [1, 3, 7, 5]}


def test_images_become_what_the_model_takes(saved):
    def mean(image):
        return {"y": ops.reduce_mean(ops.cast(image, tb.Float32), [1, 2])}

    files = pa.record_batch({"path": ["a", "b"], "bytes": [png([255, 0, 51]), png(9)[:30]]})
    floats = saved(mean, image=tb.Spec(tb.Float32, [None, 3, 5, 3]))
    with pytest.raises(ValueError, match="--image-scale"):
        Predictor(floats)(files)
    for scale, expected in [("0..1", [1, 0, 0.2]), ("-1..1", [1, -1, -0.6])]:
        batch, rejects = Predictor(floats, image_scale=scale, keep="path").score(files)
        np.testing.assert_allclose(batch["y"].to_pylist(), [expected], atol=1e-6)
        assert [(each.row, each.column) for each in rejects] == [(1, "bytes")]
    with pytest.raises(ValueError, match="does not take images of 4x4"):
        Predictor(floats, image_size=4, image_scale="0..1")(files)
    free = saved(mean, image=tb.Spec(tb.UInt8, [None, None, None, 3]))
    with pytest.raises(ValueError, match="--image-size"):
        Predictor(free)(files)
    assert Predictor(free, image_size=(2, 2))(files[:1])["y"].to_pylist() == [[255, 0, 51]]

    encoded = saved(lambda t: {"n": ops.strings.length(ops.io.decode_base64(t))}, t=TEXTS)
    text = base64.urlsafe_b64encode(b"12345").decode()
    assert (
        scored(Predictor(encoded), bytes=[b"12345"])
        == scored(Predictor(encoded), t=[text])
        == {"n": [5]}
    )


def test_frames_empty_tables_and_pickling(summed):
    predictor = Predictor(summed, map={"x": ["a", "a", "b"]}, keep="b")
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}, index=[7, 9])
    expected = pd.DataFrame({"b": [0.5, 1.5], "sum": np.float32([2.5, 5.5])}, index=[7, 9])
    pd.testing.assert_frame_equal(predictor(frame), expected)
    copy = pickle.loads(pickle.dumps(predictor))
    with warnings.catch_warnings(action="error"):
        pd.testing.assert_frame_equal(copy(frame), expected)
    assert copy._signature._engine is predictor._signature._engine
    assert predictor(pa.Table.from_pandas(frame[:0])).schema.names == ["b", "sum"]
    with pytest.raises(TypeError, match="DataFrame"):
        predictor({"a": [1]})


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("shape", "cell", "outcome"),
    [
        ([2, 3], [1, 2, 3, 4, 5, 6], [[1, 2, 3], [4, 5, 6]]),
        ([6], [[1, 2, 3], [4, 5, 6]], [1, 2, 3, 4, 5, 6]),
        ([None, None], [[1, 2], [3, 4]], [[1, 2], [3, 4]]),
        ([None, None, 1], [[1, 2], [3, 4]], [[[1], [2]], [[3], [4]]]),
        ([2, 3], [[1, 2], [3, 4], [5, 6]], r"shape \[2, 3\], but got \[3, 2\]"),
        ([None, 3], [[1, 2], [3, 4], [5, 6]], r"but got \[3, 2\]"),
        ([None, 3], [1, 2, 3, 4], r"but got \[4\]"),
        ([None, None], [1, 2, 3, 4], r"but got \[4\]"),
        ([2, 3], [[1, 2], [3, 4, 5, 6]], "list"),
        ([2], [1, None], "empty item"),
    ],
)
def test_a_matrix_is_never_scrambled_to_fit(saved, shape, cell, outcome, as_text):
    predictor = Predictor(saved(lambda x: {"y": x}, x=tb.Spec(tb.Int32, [None, *shape])))
    cells = [json.dumps(cell) if as_text else cell]
    if isinstance(outcome, str):
        with pytest.raises(RowError, match=outcome):
            scored(predictor, x=cells)
    else:
        assert scored(predictor, x=cells) == {"y": [outcome]}


def test_rows_of_one_size_keep_their_own_shapes(saved):
    path = saved(lambda x: {"y": x}, x=tb.Spec(tb.Int32, [None, None, None]))
    cells = [[[1, 2], [3, 4], [5, 6]], [[1, 2, 3], [4, 5, 6]]]
    assert scored(Predictor(path), x=cells) == {"y": cells}


def test_a_bare_rows_list_of_one_is_still_a_list(saved):
    predictor = Predictor(saved(lambda n: {"y": ops.range(n)}, n=tb.Spec(tb.Int32, [])))
    table = pa.table({"n": [1, 2, 0]})
    assert predictor(table).to_pydict() == {"y": [[0], [0, 1], []]}
    assert predictor(table[:0]).schema == predictor(table).schema


def test_a_missing_column_is_not_replaced_by_a_stranger(saved):
    path = saved(lambda age, city: {"y": age, "z": city}, age=tb.Spec(tb.Int32, [None]), city=TEXTS)
    with pytest.raises(ValueError, match="no column for 'city'"):
        scored(Predictor(path), age=[39], joined=["2024-01-15"])


def test_unused_columns_may_share_a_name(summed):
    batch = pa.record_batch([["a"], ["b"], [[1, 2, 3]]], ["note", "note", "values"])
    with pytest.warns(tb.TensorbindWarning, match="fed from 'values'"):
        assert Predictor(summed)(batch).to_pydict() == {"sum": [6]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": 3}, "names in keep"),
        ({"tags": [3]}, "names in tags"),
        ({"map": ["x"]}, "dict"),
        ({"map": {"x": []}}, "a column for 'x'"),
        ({"set": {"x": object()}}, "to set"),
        ({"set": {"x": 1}, "map": {"x": "x"}}, "both"),
        ({"threads": [1]}, "thread"),
        ({"batch_size": 0}, "batch_size"),
        ({"image_scale": "0-1"}, "'0..1'"),
        ({"image_size": "224x224"}, "image_size"),
        ({"op_libraries": "absent.so"}, r"absent\.so"),
    ],
)
def test_wrong_arguments_are_named(summed, options, message):
    with pytest.raises(tb.TensorbindError, match=message):
        scored(Predictor(summed, **options), x=[[1, 2, 3]])


def test_image_options_that_cannot_take_effect_say_so(summed):
    with pytest.warns(tb.TensorbindWarning, match="--image-scale have no effect"):
        scored(Predictor(summed, image_scale="0..1"), x=[[1, 2, 3]])
    with pytest.warns(tb.TensorbindWarning, match="--resize has no effect"):
        scored(Predictor(summed, resize="pad"), x=[[1, 2, 3]])
