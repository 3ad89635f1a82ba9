"""`labels` and `top`: the files that name classes, and the columns that scores become."""

import itertools
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorbind as tb
from tensorbind import ops
from tensorbind.batch import Predictor, predict
from tensorbind.batch._label_files import read_labels
from tests.batch.support import echo, saved, scored, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")

PETS = ["cat", "dog, small", "3 toed sloth"]
NAN = float("nan")


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "model"
    tb.save(path, tb.function(lambda x: {"y": x}).trace(x=tb.Spec(tb.Float32, [None, 3])))
    return path


def answers(model, cells, **options):
    return Predictor(model, **options)(pa.table({"x": cells})).to_pydict()


def lines(form, first=0):
    return "".join(form.format(at, name) for at, name in enumerate(PETS, first))


FORMS = ["{} {}\n", "{}: {}\n", "{}:{}\r\n", "{},{}\n", '{},"{}"\n', "{}\t{}\n", "{};{}\r"]
FORMS += [" {}  {} \n\n", "{}. {}\n", "{}) {}\n", "[{}] {}\n", "{} - {}\n", "{}={}\n", "{:03} {}\n"]
FORMS += ["{1},{0}\n", "{1}\t{0}\n", "{1}: {0}\n", '"{}","{}"\n', "{},{},\n", "{}.0,{}\n"]
FORMS += [
    "item {{\n  id: {}\n  name: '{}'\n}}\n\n",
    '# {0}\r\nitem: {{ name: "{1}", id: {0} }}\r\n',
]
FORMS += ['item {{ name: "/m/0" id: {} display_name: "{}" keypoints {{ id: 7 label: "paw" }} }}\n']


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("form", FORMS)
def test_numbered_lines(form, first):
    assert read_labels(write("l.txt", lines(form, first))) == dict(enumerate(PETS, first))


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(PETS),
        "\ufeff" + lines("{1}\r\n") + "\r\n \r\n",
        "# the classes\n" + lines('"{1}"\n'),
        'cat, "dog, small", 3 toed sloth\n',
        "2 3 toed sloth\n0 cat\n1 dog, small\n",
        lines("n0144076{} {}\n"),
        lines("{0} n0144076{0} {1}\n"),
        "id,name\n" + lines('{},"{}"\n') + ",\n",
        "Name;ID\n" + lines("{1};{0}\n"),
        "index,mid,display_name\n" + lines('{0},/m/{0},"{1}"\n'),
        ",label\n" + lines('{},"{}"\n'),
        "sep=,\nid,name\n" + lines('{},"{}"\n'),
        "Our pets\nnumber pet\n" + lines("{} {}\n"),
        json.dumps(PETS, indent=1),
        repr(PETS),
        repr(dict(enumerate(PETS))).replace(", 1", ",\n 1"),
        json.dumps(dict(enumerate(PETS))),
        json.dumps({at: [f"n0{at}", name] for at, name in enumerate(PETS)}),
        json.dumps({"hidden_size": 8, "id2label": dict(enumerate(PETS)), "label2id": {}}),
        json.dumps({name: PETS.index(name) for name in sorted(PETS)}),
        json.dumps({"classes": PETS}),
        json.dumps([{"name": name, "id": PETS.index(name)} for name in sorted(PETS)]),
    ],
)
def test_other_forms_of_the_same_labels(text):
    assert read_labels(write("l.txt", text)) == dict(enumerate(PETS))


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2"],
        ["1", "10", "2"],
        ["1 star", "2 stars", "3 stars"],
        ["1 cent", "1 euro", "2 euros"],
        ["1 cent", "5 dollars", "10 pesos"],
        ["20 km/h", "30 km/h"],
        ["0-10", "11-20"],
        ["0.5 l", "1.5 l"],
        ["0 or none", "some"],
        ["studio", "1 bedroom", "2 bedrooms"],
        ["class 0", "class 1"],
        ["[PAD]", "[UNK]"],
        ["#", "crane", "crane", "'tis", "ñandú"],
    ],
)
def test_names_that_only_look_like_something_else(names):
    assert read_labels(write("l.txt", "\n".join(names))) == dict(enumerate(names))


def test_labels_from_python():
    assert read_labels({"0": 0, "10": 1, "2": 2}) == {0: "0", 1: "10", 2: "2"}
    assert read_labels(np.array(["a", "b"])) == read_labels({1: "b", 0: "a"}) == {0: "a", 1: "b"}
    for wrong in (3, {"a", "b"}, [], [None], {-1: "a"}, {"a": "b"}, np.array(1), itertools.count()):
        with pytest.raises(tb.TensorbindError, match="labels"):
            read_labels(wrong)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.txt", "\n\n", "there are none"),
        ("l.txt", "0 a\n1 b\n1 c\n", "two names have the number 1"),
        ("l.txt", "café\nthé".encode("cp1252"), "save it as UTF-8"),
        ("l.txt", "a\nb".encode("utf-16"), "save it as UTF-8"),
        ("l.json", '["a",\n"b"', "not a valid JSON"),
        pytest.param("l.json", "[" * 100_000, "not a valid JSON", id="deep"),
        ("l.json", '{"0": {"a": 1}}', "a name for class 0"),
        ("l.pbtxt", "item {\n id: 1\n name: 'a'", "label map is not valid"),
        ("l.pbtxt", "item { name: 'a' }", "a class's number"),
        ("l.pbtxt", "item { id: 1 }", "a name for class 1"),
        pytest.param("l.pbtxt", "item {" * 100_000, "label map is not valid", id="deep map"),
    ],
)
def test_unusable_files_are_named(name, content, message):
    with pytest.raises(ValueError, match=f"labels in {name}: .*{message}"):
        read_labels(write(name, content))


def test_a_pipe_or_no_file_is_refused_at_once():
    os.mkfifo("pipe")
    with pytest.raises(ValueError, match="a pipe"):
        read_labels("pipe")
    with pytest.raises(FileNotFoundError, match="absent"):
        read_labels("absent")


def test_each_option_alone_and_both(three):
    rows = [[1, 3, 2], [5, 4, 6]]
    assert answers(three, rows, labels=PETS) == {"label": [PETS[1], PETS[2]], "score": [3, 6]}
    assert answers(three, rows, top=1) == {"label": [1, 2], "score": [3, 6]}
    assert answers(three, rows, labels=write("l.txt", "1 a\n2 b\n3 c"), top=2) == {
        "label_1": ["b", "c"],
        "score_1": [3, 6],
        "label_2": ["c", "a"],
        "score_2": [2, 5],
    }
    assert answers(three, rows, labels={0: "a", 2: "c"})["label"] == ["1", "c"]
    assert list(answers(three, rows, top=10**9))[-1] == "score_3"


def test_ties_go_to_the_lower_class_and_nan_to_none(three):
    rows = [[1, 2, 2], [NAN, -np.inf, 1], [NAN] * 3]
    found = answers(three, rows, top=3)
    assert [found[f"label_{n}"] for n in "123"] == [[1, 2, None], [2, 1, None], [0, None, None]]
    assert answers(three, rows, labels=["a", "b", "c"])["label"] == ["b", "c", None]
    assert answers(three, rows[:1], top=1)["label"] == [1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "b"], "has 3 scores for each row, but got 2 labels; .* add 'background'"),
        ({1: "a", 2: "b"}, "add '0 background'"),
        (["name", "a", "b", "c"], "if the first, 'name', is a background or a heading"),
        ({0: "a", 1: "b", 10**8: "c"}, "3 labels, numbered from 0 to 100000000"),
    ],
)
def test_a_wrong_count_is_refused_before_any_row(three, labels, message):
    with pytest.raises(ValueError, match=message):
        predict(Predictor(three, labels=labels), write("in.csv", "x\n"), "out.csv")


def test_every_format_has_the_same_columns(three):
    write("in.csv", 'label,x\n007,"[1, 2, 0.5]"\n')
    predictor = Predictor(three, keep="label", labels=write("l.txt", "=a\nb, c\nd"), top=2)
    Path("l.txt").unlink()
    predictor = pickle.loads(pickle.dumps(predictor))
    row = {"label": "007", "label_1": "b, c", "score_1": 2, "label_2": "=a", "score_2": 1}
    assert scored(predictor, "in.csv") == {name: [cell] for name, cell in row.items()}
    predict(predictor, "in.csv", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == [row]
    predict(predictor, "in.csv", "out.csv")
    header = "label,label_1,score_1,label_2,score_2\n"
    assert Path("out.csv").read_text() == header + '007,"b, c",2,\'=a,1\n'
    with pytest.warns(tb.TensorbindWarning, match="no rows"):
        predict(predictor, write("none.csv", "label,x\n"), "none.out.csv")
    assert Path("none.out.csv").read_text() == header
    table = pa.table({"label": ["a"], "x": [[1, 2, 3]]})
    best = Predictor(three, keep="label", top=1)
    assert best(table).schema.names == ["label", "label_predicted", "score"]
    assert best(table[:0]).schema == best(table).schema


def test_several_outputs():
    def heads(x):
        return {"best": ops.math.argmax(x, 1), "logits": x, "pair": x[:, :2], "soft": -x[:, None]}

    model = saved(heads, x=tb.Spec(tb.Float32, [None, 3]))
    assert answers(model, [[1, 3, 2]], labels=PETS) == {
        "best": [1],
        "logits_label": [PETS[1]],
        "logits_score": [3],
        "pair": [[1, 3]],
        "soft_label": ["cat"],
        "soft_score": [-1],
    }
    assert answers(model, [[1, 3, 2]], top=1, select="pair") == {"label": [1], "score": [3]}
    with pytest.raises(ValueError, match=r"each of the 4 labels.*'logits \[3\]'.*--select"):
        answers(model, [[1, 3, 2]], labels=[*PETS, "d"])
    with pytest.raises(ValueError, match="has 3 scores"):
        answers(model, [[1, 3, 2]], labels=["a", "b"], select=["best", "logits"])


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_single_score_is_the_probability_of_the_second_class(shape):
    model = echo(tb.Float32, *shape)
    assert answers(model, [0.25, 0.5, 1], labels=["no", "yes"]) == {
        "label": ["no", "no", "yes"],
        "score": [0.75, 0.5, 1],
    }
    assert list(answers(model, [0.75], top=5).values()) == [[1], [0.75], [0], [0.25]]
    assert answers(model, [0.25], labels=["spam"]) == {"label": ["spam"], "score": [0.25]}
    with pytest.raises(ValueError, match=r"probability .* gave -2"):
        answers(model, [0.5, -2], labels=["no", "yes"])
    with pytest.raises(ValueError, match="takes two labels"):
        answers(model, [0.5], labels=PETS)


def test_class_numbers_get_their_names():
    model, labels = echo(tb.Int64), {1: "a", 2: "b", 7: "g"}
    assert answers(model, [7, 1, -1], labels=labels) == {"y": [7, 1, -1], "label": ["g", "a", None]}
    with pytest.raises(ValueError, match=r"class 0, .* numbered from 1 to 7"):
        answers(model, [0], labels=labels)
    with pytest.raises(ValueError, match="leave --top out"):
        answers(model, [1], labels=labels, top=2)
    pairs = Predictor(echo(tb.Int32, 2), labels=labels)
    predict(pairs, write("in.csv", "x_0,x_1\n2,1\n"), "out.csv")
    assert Path("out.csv").read_text() == "y_0,y_1,label_0,label_1\n2,1,b,a\n"


def test_quantized_scores():
    found = answers(echo(tb.UInt8, 3), [[0, 255, 7]], labels=PETS, top=2)
    assert list(found.values()) == [[PETS[1]], [255], [PETS[2]], [7]]


def test_scores_whose_number_is_not_declared():
    model = echo(tb.Float32, None)
    assert answers(model, [[1, 3, 2]], labels=PETS) == {"label": [PETS[1]], "score": [3]}
    assert list(answers(model, [[1, 3]], top=3).values()) == [[1], [3], [0], [1], [None], [None]]
    with pytest.raises(ValueError, match="has 2 scores"):
        answers(model, [[1, 3]], labels=PETS)
    with pytest.raises(ValueError, match="varies in size"):
        answers(model, [[1, 3], [1, 2, 3]], top=1)
    with pytest.raises(ValueError, match="at most 1,000"):
        answers(model, [[1, 3]], top=10**9)
