"""Cutting SavedModels, against what their layers compute in Keras."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import nn, ops, proto
from tensorbind.formats import model_source
from tensorbind.formats.cutting import cut_folder
from tests.support import made_by_official, run_official

KERAS = ["keras2", "nested", "keras3"]


@pytest.fixture(scope="module")
def made():
    return made_by_official(Path(__file__).with_name("make_models.py"))


def layers_of(made, name):
    with np.load(made / f"{name}.npz") as file:
        return dict(file)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", KERAS)
def test_a_layer_is_its_last_tensor_and_takes_only_the_inputs_it_needs(made, name):
    values, layers = layers_of(made, name), ["rnn", "norm", "dense_1", "dense"]
    with tb.load(made / name, outputs=layers) as model:
        assert list(model.signatures) == ["serving_default"]
        assert list(model.signature().inputs) == ["x"]
        assert list(model.signature().outputs) == layers
        result = model(values["x"])
        for layer in layers:
            assert_close(result[layer], values[layer])
            assert model.signature().outputs[layer].shape == (None, *values[layer].shape[1:])


@pytest.mark.parametrize("name", KERAS)
def test_a_layers_result_can_be_an_input(made, name):
    values = layers_of(made, name)
    with tb.load(made / name, inputs={"state": "rnn", "more": "extra"}) as model:
        assert model.signature().inputs["state"].shape == (None, 3)
        (result,) = model(state=values["rnn"], more=values["extra"]).values()
    assert_close(result, values["dense_2"])
    with pytest.raises(tb.errors.InvalidArgumentError, match="also depend on 'extra'"):
        tb.load(made / name, inputs=["rnn"])


@pytest.mark.parametrize("name", KERAS)
def test_a_cut_model_is_trained_under_a_new_head(made, name):
    values = layers_of(made, name)
    base, head = nn.Pretrained(made / name, outputs={"h": "dense_1"}), nn.Dense(1)
    with tb.GradientTape() as tape:
        features = base(values["x"])["h"]
        loss = ops.math.square(head(features))
    assert_close(features.numpy(), values["dense_1"])
    gradients = tape.gradient(loss, base.trainable_variables)
    assert len(gradients) == 6
    assert all(np.abs(each.numpy()).max() > 0 for each in gradients)


def test_tables_constants_and_other_signatures_are_reached(made):
    with tb.load(made / "module", outputs=["found", "sparse"]) as model:
        result = model(["b", "z", "a"])
    assert result["found"].tolist() == [10, 0, 2]
    assert result["sparse"].values.tolist() == [10, 2]
    with tb.load(made / "module", outputs=["halved"]) as model:
        assert model(z=3.0)["halved"] == 1.5
    with tb.load(made / "module", outputs=["in_xla"]) as model:
        assert model(x=[3.0])["in_xla"].tolist() == [-3]


def test_assertions_and_updates_stay_with_an_output(made):
    with tb.load(made / "module", outputs=["twice"]) as model:
        assert model(x=[1.0])["twice"].tolist() == [3]
        assert model.variables["calls"] == 1
        with pytest.raises(tb.errors.InvalidArgumentError, match="x is negative"):
            model(x=[-1.0])


def test_an_ambiguous_name_gets_names_that_work(made):
    with pytest.raises(tb.errors.InvalidArgumentError, match="could mean 2 tensors") as caught:
        tb.load(made / "module", outputs=["step"])
    names = str(caught.value).split("'")[3::2]
    with tb.load(made / "module", outputs=names) as model:
        assert sorted(each.item() for each in model(x=[1.0]).values()) == [2, 3]


@pytest.mark.parametrize(
    ("name", "output", "message"),
    [
        ("module", "in_branch", "inside a branch"),
        ("keras2", "simple_rnn_cell", "inside a loop"),
        ("keras3", "simple_rnn_cell", "inside a loop"),
        ("keras3", "nrom", "no tensor or layer 'nrom'.*Did you mean 'norm'"),
        ("keras2", "dense/Relu:3", "has 1 output"),
        ("keras2", "dense/kernel", "is a handle"),
    ],
)
def test_a_name_that_cannot_be_cut_at_is_explained(made, name, output, message):
    with pytest.raises(tb.TensorbindError, match=message):
        tb.load(made / name, outputs=[output])


def test_a_tf1_model_is_cut_in_the_meta_graphs_that_have_the_names(made):
    x = [[1.0, -3.0]]
    with tb.load(made / "tf1", outputs=["layer"]) as model:
        assert model({"in": x})["layer"].tolist() == [[2, 3]]
    with tb.load(made / "tf1", outputs=["total"]) as model:
        assert (model.tags, model(x)["total"]) == (("train",), 5)
    with tb.load(made / "tf1", inputs=["x:0", "keep_prob:0"]) as model:
        assert model({"x:0": x, "keep_prob:0": 2.0})["y"].tolist() == [[4, 6]]
    with tb.load(made / "tf1", inputs={"h": "layer", "k": "keep_prob"}) as model:
        assert model(h=x, k=2.0)["y"].tolist() == [[2, -6]]


def test_an_archive_is_cut_without_its_stale_files(made, tmp_path):
    folder = Path(shutil.copytree(made / "keras2", tmp_path / "model"))
    (folder / "assets.extra").mkdir()
    for name in ("tensorbind.json", "tf_serving_warmup_requests", "notes.txt"):
        (folder / "assets.extra" / name).write_text("{}")
    values = layers_of(made, "keras2")
    with tb.load(shutil.make_archive(folder, "zip", folder), outputs=["norm"]) as model:
        tb.save(tmp_path / "saved", model)
    assert [each.name for each in (tmp_path / "saved/assets.extra").iterdir()] == ["notes.txt"]
    with tb.load(tmp_path / "saved", outputs=["dense"]) as model:
        assert_close(model(values["x"])["dense"], values["dense"])


def test_the_links_to_a_cut_models_assets_are_not_denied(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")
    table = tb.LookupTable.from_file(tmp_path / "words.txt")
    serve = tb.function(lambda words: {"id": table.lookup(words), "same": words})
    tb.save(tmp_path / "model", serve.trace(tb.Spec(tb.String, [None])))
    with tb.load(tmp_path / "model", outputs=["id"], deny_ops="default") as model:
        assert model(["b"])["id"].tolist() == [1]
    (tmp_path / "model/assets/words.txt").unlink()
    (tmp_path / "model/assets/words.txt").symlink_to(tmp_path / "words.txt")
    with pytest.raises(tb.errors.PermissionDeniedError, match="through a link"):
        tb.load(tmp_path / "model", outputs=["id"], deny_ops="default")


def test_our_own_exports_are_cut(tmp_path):
    kernel = tb.Variable(np.full((2, 3), 2, "float32"))

    @tb.function
    def serve(x):
        with tb.name_scope("first"):
            hidden = ops.nn.relu(x @ kernel)
        return {"y": hidden + 1}

    tb.save(tmp_path / "model", {"serving_default": serve.trace(tb.Spec(tb.Float32, [None, 2]))})
    with tb.load(tmp_path / "model", outputs=["first"]) as model:
        assert model.signature().outputs["first"].shape == (None, 3)
        assert model([[1.0, 2.0]])["first"].tolist() == [[6, 6, 6]]


def test_official_tensorflow_calls_the_folders(made):
    cases = [(name, "dense", "dense_1") for name in KERAS]
    cases.append(("keras2", "dense/Relu:0", "rnn"))
    folders = [cut_folder(model_source(made / n, None, [i], [o])) for n, i, o in cases]
    calls = [
        (str(folder.path), {start: layers_of(made, name)["dense"].tolist()})
        for folder, (name, start, _) in zip(folders, cases, strict=True)
    ]
    folders.append(cut_folder(model_source(made / "module", outputs=["found", "sparse"])))
    folders.append(cut_folder(model_source(made / "tf1", None, ["layer", "keep_prob"], ["y"])))
    calls += [(str(folders[-2].path), {"words": ["b"]})]
    calls += [(str(folders[-1].path), {"layer": [[1.0, 2.0]], "keep_prob": 2.0})]
    program = """
        import json, sys
        import tensorflow as tf
        for path, inputs in json.loads(sys.argv[1]):
            model = tf.saved_model.load(path, "serve")
            given = {key: tf.constant(value) for key, value in inputs.items()}
            result = model.signatures["serving_default"](**given)
            print(json.dumps(result[min(result)].numpy().tolist()))
    """
    *layers, found, y = map(json.loads, run_official(program, json.dumps(calls)).splitlines())
    for actual, (name, _, end) in zip(layers, cases, strict=True):
        assert_close(actual, layers_of(made, name)[end])
    assert (found, y) == ([10], [[2, 4]])


def test_damaged_functions_raise_only_our_errors(made, tmp_path):
    original, random = (made / "module/saved_model.pb").read_bytes(), np.random.default_rng(0)
    for _ in range(40):
        saved = proto.SavedModel.FromString(original)
        graph = saved.meta_graphs[0].graph_def
        nodes = [*graph.node, *(n for each in graph.library.function for n in each.node_def)]
        for at, other in random.integers(len(nodes), size=(3, 2)).tolist():
            if other % 3 == 0:
                nodes[at].op = nodes[other].op
            elif other % 3 == 1:
                nodes[at].input[:] = list(nodes[other].input)
            else:
                nodes[at].name = nodes[at - 1].name
        (tmp_path / "saved_model.pb").write_bytes(saved.SerializeToString())
        for options in ({"outputs": ["found", "sum"]}, {"inputs": ["found", "words", "x"]}):
            with contextlib.suppress(tb.TensorbindError):
                cut_folder(model_source(tmp_path, **options)).close()
