"""Exports, read by tensorbind and by official TensorFlow after their folder has moved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import ops
from tensorbind._base.sparse_and_ragged import unchecked
from tensorbind.core.graph._graph_function import _PROCESS
from tensorbind.export._save import save
from tensorbind.loading import import_model
from tensorbind.tracing._resource import Asset
from tensorbind.tracing._tables import LookupTable, MutableLookupTable
from tests.support import run_official

X = [[1.0, 2.0, 3.0]]
PAIR = np.array([1, 2], "f")
VECTOR, WORDS = tb.Spec(tb.Float32, [None]), tb.Spec(tb.String, [None])
LOOKED_UP = {"first": [1, -1, -1], "second": [0, 1, -1], "seen": [7, 0, 9], "note": "hello"}


def save_serve(path):
    w = tb.Variable(np.ones((3, 2), "f"), name="w")

    @tb.function
    def serve(x: tb.Float32) -> dict[str, tb.Float32]:
        y = ops.nn.relu(x[:, ::-1] @ w - 4.0)
        _, y = tb.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2.0), (tb.Int32(0), y))
        return {"y": y}

    save(path, {"serving_default": serve.trace(x=tb.Spec(tb.Float32, [None, 3]))})


def save_counter(path):
    count = tb.Variable(10, name="count", trainable=False)

    @tb.function
    def add(amount):
        count.assign_add(amount)
        return count

    get = tb.function(lambda: count.read()).trace()
    save(path, {"add": add.trace(tb.Spec(tb.Int32, [])), "get": get}, tags=["serve", "gpu"])


def save_tables(path, sources):
    for name, text in (("one/v.txt", "a\nb\n"), ("two/v.txt", "b\nz\n"), ("notes/n.txt", "hello")):
        (sources / name).parent.mkdir(parents=True)
        (sources / name).write_text(text)
    first, second = (LookupTable.from_file(sources / each / "v.txt") for each in ("one", "two"))
    notes, seen = Asset(sources / "notes"), MutableLookupTable(tb.String, tb.Int64, 0)
    seen.insert(["b"], [7])

    @tb.function
    def look(words):
        note = ops.io.read_file(ops.strings.join([notes, "/n.txt"]))
        return {"first": first[words], "second": second[words], "seen": seen[words], "note": note}

    @tb.function
    def learn(word):
        seen.insert(word, [9])
        return seen.size()

    signatures = {"look": look.trace(WORDS), "learn": learn.trace(tb.Spec(tb.String, [1]))}
    save(path, signatures, objects={"seen": seen})
    recall = tb.function(lambda words: {"first": first[words], "seen": seen[words]})
    save(path.with_name("memory"), {"look": recall.trace(WORDS)})


def save_functions(path):
    w, unused = tb.Variable(2.0, name="w"), tb.Variable([5, 6], name="w")

    @tb.function
    def scale(x, negate=False):
        return x * 7 if isinstance(x, tb.Int32) else -x * w if negate else x * w

    @tb.function
    def power(x):
        def step(i, y):
            _, same = tb.while_loop(lambda j, z: j < 2, lambda j, z: (j + 1, -z), (0, y))
            return i + 1, same * w

        return tb.while_loop(lambda i, y: i < 3, step, (0, x))[1]

    branch = tb.function(lambda x: tb.cond(x[0] > 0.0, lambda: x * x * w, lambda: -x))
    mix = tb.function(lambda x, *, z, a: (x + z, {"difference": z - a}))
    compiled = tb.function(lambda x: x * w + 1.0, xla=True)
    scale.trace(VECTOR), scale.trace(VECTOR, True), scale(tb.Int32(1))
    branch.trace(VECTOR), power.trace(VECTOR), compiled.trace(VECTOR)
    objects = {"scale": scale, "power": power, "branch": branch, "compiled": compiled}
    objects |= {"parts": {"mix": mix.trace(VECTOR, z=VECTOR, a=VECTOR)}, "weights": [w, unused]}
    save(path, {"power": power, "compiled": compiled}, objects=objects)


def save_composites(path):
    @tb.function
    def double(rows, cells):
        return {
            "rows": unchecked(tb.Ragged, **vars(rows) | {"values": rows.values * 2.0}),
            "cells": unchecked(tb.Sparse, **vars(cells) | {"values": cells.values * 2.0}),
        }

    splits, indices, size = (tb.Spec(tb.Int64, shape) for shape in ([None], [None, 2], [2]))
    rows = unchecked(tb.Ragged, values=VECTOR, row_splits=splits)
    cells = unchecked(tb.Sparse, indices=indices, values=VECTOR, dense_shape=size)
    save(path, double.trace(rows, cells), objects={"double": double})


def save_names(path):
    one = tb.Spec(tb.Float32, [])
    function = tb.function(lambda pair, rest: (rest["a/b"] - rest["1st"], None, pair[0] / pair[1]))
    save(path, {"odd key": function.trace([one, one], {"a/b": one, "1st": one})})


def save_wrapped(path, inner):
    bonus = tb.Variable(np.int64(100), name="bonus")

    @tb.function
    def serve(text):
        return {"id": inner.signatures["look"](words=ops.strings.lower(text))["first"] + bonus}

    save(path, serve.trace(WORDS))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    made = root / "made"
    for each in (save_serve, save_counter, save_functions, save_composites, save_names):
        each(made / each.__name__.removeprefix("save_"))
    save_tables(made / "tables", root / "sources")
    shutil.rmtree(root / "sources")
    (made / "tables/assets.extra").mkdir()
    (made / "tables/assets.extra/warmup").write_text("requests")
    for name in ("tables", "functions"):
        save(made / f"{name}_again", import_model(made / name))
    save_wrapped(made / "wrapped", import_model(made / "tables"))
    return made.rename(root / "moved")


@pytest.fixture(scope="module")
def official(models):
    printed = run_official(Path(__file__).with_name("read_exports.py"), models)
    report = json.loads(printed.splitlines()[-1])

    def found(name):
        assert "error" not in report[name], report[name]["error"]
        return report[name]["value"]

    return found


@pytest.fixture(params=[tb.load, import_model])
def opened(request, models):
    return lambda name: request.param(models / name)


def plain(result):
    values = {name: np.asarray(value).tolist() for name, value in result.items()}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}


def test_tensorflow_runs_a_signature(official):
    result = {"y": [[16, 16]]}
    assert official("serve") == [result, result, [[1, 1]] * 3, [None, 2]]
    assert official("serve_session") == [result]


def test_saved_model_cli_shows_and_runs(official):
    for text in ("signature_def['power']", "shape: (-1)", "Function Name: 'scale'", "[[16. 16.]]"):
        assert text in official("command_line")


def test_tensorflow_shares_a_variable_between_signatures(official):
    twelve = {"output_0": 12}
    assert official("counter") == [twelve, twelve, False, [twelve, twelve]]


def test_tensorflow_fills_tables_and_finds_assets(official):
    assert official("tables") == [LOOKED_UP] * 4
    assert official("saved_by_tensorflow") == {"first": [1, -1, -1], "seen": [7, 0, 0]}


def test_tensorflow_calls_saved_functions(official):
    mixed = [[11, 22], {"difference": [-90, -180]}]
    assert official("functions") == [
        [[2, 4], [-2, -4], 21, mix, [3, 5], {"output_0": [3, 5]}, [5, 6]] for mix in (mixed, None)
    ]


def test_tensorflow_differentiates_through_loops_and_branches(official):
    assert official("gradients") == [[[2, 2], 3], [[8, 8], 36], [[4, 8], 5], [[8, 8], 36]] * 2


def test_tensorflow_passes_sparse_and_ragged_values(official):
    assert official("composites") == [[[[2], [4, 6]], [[0, 8]]]] * 2


def test_tensorflow_takes_odd_names_and_a_wrapped_model(official):
    assert official("odd_names") == [{"output_0": 2, "output_1": 0.5}] * 2
    assert official("wrapped") == [{"id": [101]}] * 2


def test_signatures_and_variables(opened):
    model = opened("serve")
    assert plain(model(x=X)) == {"y": [[16, 16]]}
    assert plain(model.variables) == {"w": [[1, 1]] * 3}
    counter = opened("counter")
    counter.signatures["add"](amount=2)
    assert plain(counter.signatures["get"]()) == {"output_0": 12}
    assert plain(opened("wrapped")(text=["B"])) == {"id": [101]}


@pytest.mark.parametrize("name", ["tables", "tables_again"])
def test_tables_and_assets(opened, models, name):
    model = opened(name)
    model.signatures["learn"](word=["new"])
    assert plain(model.signatures["look"](words=["b", "z", "new"])) == LOOKED_UP
    assert {p.name for p in (models / name / "assets").iterdir()} == {"v.txt", "v_1.txt", "notes"}
    assert (models / name / "assets.extra/warmup").read_text() == "requests"


@pytest.mark.parametrize("name", ["functions", "functions_again"])
def test_saved_functions(opened, name):
    model = opened(name)
    functions = model.functions
    assert set(functions) == {"scale", "power", "branch", "compiled", "parts.mix"}
    assert plain(model.variables) == {"weights.0": 2, "weights.1": [5, 6]}
    np.testing.assert_array_equal(functions["scale"](PAIR, negate=True), [-2, -4])
    np.testing.assert_array_equal(functions["power"](PAIR), [8, 16])
    np.testing.assert_array_equal(functions["compiled"](PAIR), [3, 5])
    _, rest = functions["parts.mix"](PAIR, z=PAIR * 10, a=PAIR * 100)
    assert plain(rest) == {"difference": [-90, -180]}


def test_sparse_and_ragged_values(opened):
    model = opened("composites")
    rows, cells = tb.Ragged(PAIR, [0, 0, 2]), tb.Sparse([[0, 1]], PAIR[:1], [1, 2])
    for result in (model(rows=rows, cells=cells), model.functions["double"](rows, cells)):
        assert plain(vars(result["rows"])) == {"values": [2, 4], "row_splits": [0, 0, 2]}
        assert np.asarray(result["cells"].values).tolist() == [2]


def test_the_saver_writes_what_it_restores(models, tmp_path):
    with tb.load(models / "tables") as model:
        model.signatures["learn"](word=["new"])
        save(tmp_path / "tables", model)
    with tb.load(tmp_path / "tables") as model:
        assert plain(model.signatures["look"](words=["b", "z", "new"])) == LOOKED_UP


def test_a_model_keeps_its_tags_unless_given_others(opened, tmp_path):
    model = opened("counter")
    save(tmp_path / "same", model)
    save(tmp_path / "other", model, tags=["serve"])
    for name, tags in (("same", ["gpu", "serve"]), ("other", ["serve"])):
        with tb.load(tmp_path / name) as model:
            assert model.meta_graph_def.meta_info_def.tags == tags


def test_equal_models_give_equal_files(models, tmp_path):
    save_serve(tmp_path / "serve")
    written = (tmp_path / "serve/saved_model.pb").read_bytes()
    assert written == (models / "serve/saved_model.pb").read_bytes()
    assert _PROCESS.encode() not in (models / "tables_again/saved_model.pb").read_bytes()


def test_an_imported_model_replaces_its_own_folder_only_when_told(models, tmp_path):
    folder = shutil.copytree(models / "tables", tmp_path / "model")
    model = import_model(folder)
    model.signatures["learn"](word=["new"])
    with pytest.raises(tb.TensorbindError, match="overwrite=True"):
        save(folder, model)
    save(folder, model, overwrite=True)
    assert list(tmp_path.iterdir()) == [folder]
    assert plain(tb.load(folder).signatures["look"](words=["b", "z", "new"])) == LOOKED_UP


def test_captured_variables_with_one_name_stay_apart(tmp_path):
    a, b, c = (tb.Variable(value, name="dense/w") for value in (1.0, 2.0, 4.0))
    function = tb.function(lambda: a + b * c).trace()
    save(tmp_path / "model", {}, objects={"dense_w": c, "f": function})
    with tb.load(tmp_path / "model") as model:
        assert sorted(plain(model.variables).values()) == [1, 2, 4]
        assert model.variables["dense_w"] == 4
        assert model.functions["f"]() == 9


def traced(body, *args):
    return tb.function(body).trace(*args)


def over_a_graph():
    outside = tb.Graph().placeholder(tb.Float32, [])
    return traced(lambda: outside + 1.0)


def over_a_dataset():
    types = {"output_types": [tb.Int64], "output_shapes": [[]]}
    dataset = ops.data.range_dataset(0, 3, 1, **types)
    return traced(lambda: ops.data.dataset_cardinality(dataset))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (dict, {}, "there is neither"),
        (lambda: {1: traced(lambda: 1)}, {}, "signature key"),
        (lambda: len, {}, "expected a traced function"),
        (lambda: tb.function(lambda x: x), {}, r"has 0; pass f\.trace"),
        (lambda: traced(lambda: None), {}, "returns no tensor"),
        (lambda: traced(lambda: {1: 1.0}), {}, "strings"),
        (lambda: traced(lambda a, a_0: a_0, [VECTOR], VECTOR), {}, "2 inputs named"),
        (over_a_graph, {}, "belongs to a Graph"),
        (over_a_dataset, {}, "dataset"),
        (lambda: traced(lambda: 1), {"tags": []}, "expected tags"),
        (dict, {"objects": [1]}, "dict by name"),
        (dict, {"objects": {2: None}}, "strings"),
        (dict, {"objects": {"\udc80": None}}, "strings"),
        (dict, {"objects": {"signatures": {}}}, "is taken"),
        (dict, {"objects": {"f": len}}, "wrap it"),
        (dict, {"objects": {"f": tb.function(lambda x: x)}}, "no trace"),
    ],
)
def test_nothing_is_written_for_what_cannot_be_saved(tmp_path, model, options, message):
    given = model()
    with pytest.raises(tb.TensorbindError, match=message):
        save(tmp_path / "new/model", given, **options)
    assert not list(tmp_path.iterdir())


def test_a_name_that_promises_another_format_gives_a_warning(tmp_path):
    negate = tb.function(lambda x: -x).trace(tb.Spec(tb.Float32, []))
    with pytest.warns(tb.errors.TensorbindWarning, match=r"not a \.h5 file") as caught:
        save(tmp_path / "tuned.h5", negate)
    assert caught[0].filename == __file__
    assert (tmp_path / "tuned.h5/saved_model.pb").is_file()
