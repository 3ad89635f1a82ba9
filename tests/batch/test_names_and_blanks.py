"""Which column a name meets, and which cells are missing."""

import pandas as pd
import pyarrow as pa
import pytest

import tensorbind as tb
from tensorbind import data
from tensorbind.batch import Predictor, RowError
from tensorbind.batch._column_names import find
from tests.batch.support import echo, saved, scored, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")

NUMBERS = tb.Spec(tb.Int32, [None])
FEATURES = {
    "payment_type": data.Feature(tb.String, default="none"),
    "trip_miles": data.Feature(tb.Float32, default=-1),
}


@pytest.fixture(scope="module")
def taxi(tmp_path_factory):
    path = tmp_path_factory.mktemp("taxi") / "model"
    parse = tb.function(lambda x: data.parse_example(x, FEATURES))
    tb.save(path, parse.trace(x=tb.Spec(tb.String, [None])))
    return path


def answers(predictor, columns):
    return predictor(pa.table(columns)).to_pydict()


@pytest.mark.parametrize(
    "column", ["Payment Type", "payment-type", "paymentType", "PAYMENT.TYPE", "Payment\xa0(type)"]
)
def test_spellings_of_one_name(taxi, column):
    predictor = Predictor(taxi, keep="payment_type", set={"Trip Miles": 2}, select="Trip miles")
    assert answers(predictor, {column: ["cash"]}) == {column: ["cash"], "trip_miles": [2]}
    assert answers(Predictor(taxi), {column: ["cash"], "Trip Miles": [1]}) == {
        "payment_type": ["cash"],
        "trip_miles": [1],
    }


@pytest.mark.parametrize(
    ("name", "other"), [("x_10", "x_1_0"), ("c", "C++"), ("price_%", "Price $"), ("-", "_")]
)
def test_names_that_differ(name, other):
    assert find(name, [other]) is None


def test_closer_names_win_and_no_column_feeds_two_inputs():
    model = saved(lambda a_b, ab: {"y": a_b, "z": ab}, a_b=NUMBERS, ab=NUMBERS)
    predictor = Predictor(model)
    assert answers(predictor, {"A B": [1], "A_B": [2], "ab": [3]}) == {"y": [2], "z": [3]}
    assert answers(predictor, {"A B": [1], "ab": [3]}) == {"y": [1], "z": [3]}
    for columns, message in [
        (["ab"], "no column for 'a_b'"),
        (["A B"], "no column for 'a_b' .*, 'ab'"),
        (["ab", "A B", "a-b"], "'a_b' could be any of 'A B', 'a-b'.*--map"),
    ]:
        with pytest.raises(ValueError, match=message):
            answers(predictor, {name: [1] for name in columns})


def test_an_optional_feature_with_two_likely_columns_gets_neither(taxi):
    columns = {"Payment Type": ["a"], "payment-type": ["b"], "trip_miles": [1]}
    with pytest.warns(tb.TensorbindWarning, match="could be any of 'Payment Type', 'payment-"):
        assert answers(Predictor(taxi), columns)["payment_type"] == ["none"]


def test_columns_that_fill_a_vector_are_still_stacked():
    model = saved(lambda input_1: {"y": input_1}, input_1=tb.Spec(tb.Int32, [None, 2]))
    with pytest.warns(tb.TensorbindWarning, match="fed from 'Input 1', 'Input 2'"):
        assert answers(Predictor(model), {"Input 1": [1], "Input 2": [2]}) == {"y": [[1, 2]]}


def test_only_blank_cells_are_missing_by_default(taxi):
    assert scored(taxi, write("t.csv", "payment_type,trip_miles\nNA,\n,1\n")) == {
        "payment_type": ["NA", "none"],
        "trip_miles": [-1, 1],
    }
    with pytest.raises(RowError, match="got 'NA'"):
        scored(taxi, write("t.csv", "payment_type,trip_miles\na,NA\n"))


def test_named_values_are_missing_but_are_kept_as_typed(taxi):
    write("t.csv", "payment_type;trip_miles\nNA; NA \nna;-999,0\n;2,5\n?;0,25\n")
    predictor = Predictor(taxi, keep="trip_miles", na_values=["NA", "?", -999])
    assert scored(predictor, "t.csv") == {
        "trip_miles": [" NA ", "-999,0", "2,5", "0,25"],
        "payment_type": ["none", "na", "none", "none"],
        "trip_miles_predicted": [-1, -1, 2.5, 0.25],
    }


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_missing_values_in_typed_columns(taxi, dtype):
    frame = pd.DataFrame({"payment_type": pd.Categorical(["NA", "b"]), "trip_miles": [-999, 3]})
    predictor = Predictor(taxi, na_values=["NA", "-999.0", "nan", "1e400", "99999"])
    found = predictor(frame.astype({"trip_miles": dtype})).to_dict("list")
    assert found == {"payment_type": ["none", "b"], "trip_miles": [-1, 3]}
    nan = {"payment_type": ["a"], "trip_miles": [float("nan")]}
    assert answers(predictor, nan)["trip_miles"] == [-1]


def test_a_missing_value_that_the_model_needs_is_a_bad_row():
    predictor = Predictor(echo(tb.Float32), na_values="NA")
    _, rejects = predictor.score(pa.table({"x": ["1", "NA", None]}))
    assert [reject.reason.partition(",")[0] for reject in rejects] == [
        "'NA' is missing",
        "it is blank",
    ]
    with pytest.raises(TypeError, match="na_values"):
        Predictor("model", na_values=[None])
