"""Frozen graphs and TF1 checkpoints, against the answers of the programs that saved them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import proto
from tensorbind.formats import model_source, shape_from
from tensorbind.formats.graphdef import TensorTypes, by_name, read_meta_graph, typed_node
from tensorbind.formats.tf1 import candidates, graph_files, graph_folder, is_graph
from tests.support import made_by_official, run_official, run_python


@pytest.fixture(scope="module")
def made():
    return made_by_official(Path(__file__).with_name("make_graphs.py"))


@pytest.fixture(scope="module")
def x(made):
    return np.load(made / "x.npy")


@pytest.fixture
def copy(made, tmp_path):
    return lambda name: Path(shutil.copytree(made / name, tmp_path / name))


def answers(folder):
    with np.load(folder / "answers.npz") as file:
        return dict(file)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def logits(path, x, **options):
    with tb.load(path, **options) as model:
        return model(x=x, keep_prob=1.0)["last/BiasAdd"]


@pytest.mark.parametrize(
    ("path", "inputs", "output", "key"),
    [
        ("regression/whole", ["x"], "last/BiasAdd", "out"),
        ("regression/renamed.meta", ["x"], "last/BiasAdd", "out"),
        ("regression/old.ckpt", ["x"], "last/BiasAdd", "out"),
        ("regression/old.ckpt.meta", ["x"], "last/BiasAdd", "out"),
        ("pipeline", ["IteratorGetNext"], "probabilities", "probabilities"),
        ("recurrent", ["x"], "head/BiasAdd", "logits"),
        ("recurrent/.meta", ["x"], "head/BiasAdd", "logits"),
        ("autoencoder", ["x"], "Sigmoid_1", "out"),
        ("thresholded", ["x"], "scores", "scores"),
    ],
)
def test_the_prediction_is_inferred(made, x, path, inputs, output, key):
    expected = answers(made / Path(path).parts[0])[key]
    with tb.load(made / path) as model:
        signature = model.signature()
        assert (list(signature.inputs), list(signature.outputs)) == (inputs, [output])
        assert signature.inputs[inputs[0]].shape == (None, 4)
        assert signature.outputs[output].shape == (None, expected.shape[1])
        assert_close(model(x)[output], expected)


@pytest.mark.parametrize("loss", ["sigmoid", "l2", "norm", "cosine", "likelihood"])
def test_no_step_of_a_loss_is_taken_for_the_prediction(made, loss):
    found = candidates(model_source(made / f"{loss}_loss"))
    chosen = [each.name for each in (*found.inputs, *found.outputs) if each.is_chosen]
    assert chosen == ["x:0", "Sigmoid:0" if loss == "likelihood" else "head/BiasAdd:0"]


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("", 200),
        ("model.ckpt-10.meta", 10),
        ("model.ckpt-200", 200),
        ("model.ckpt-200.index", 200),
        ("model.ckpt-10.data-00000-of-00001", 10),
    ],
)
def test_any_of_a_checkpoints_paths_opens_it(made, x, name, step):
    folder = made / "classifier"
    assert_close(logits(folder / name, x), answers(folder)[f"logits_{step}"])


def test_the_checkpoint_is_chosen_by_the_state_file_or_by_weights(copy, made, x):
    folder = copy("classifier")
    expected = answers(folder)
    (folder / "checkpoint").write_text('model_checkpoint_path: "C:\\\\runs\\\\model.ckpt-10"\n')
    assert_close(logits(folder, x), expected["logits_10"])
    assert_close(logits(folder / "checkpoint", x), expected["logits_10"])
    assert_close(logits(folder, x, weights=folder / "model.ckpt-200"), expected["logits_200"])
    assert_close(logits(made / "text.meta", x, weights=folder), expected["logits_10"])

    (folder / "model.ckpt-10.meta").rename(folder / "model-of-monday.meta")
    assert_close(logits(folder / "model-of-monday.meta", x), expected["logits_10"])
    (folder / "model-of-monday.meta").unlink()
    assert not is_graph(folder)
    shutil.copy(made / "graph.pbtxt", folder)
    assert_close(logits(folder, x), expected["logits_10"])


def test_training_leaves_only_the_prediction_and_its_inputs(made):
    found = candidates(model_source(made / "classifier"))
    inputs = {each.name: each.is_chosen for each in found.inputs}
    assert [name for name in inputs if inputs[name]] == ["x:0", "keep_prob:0"]
    assert inputs["y:0"] is inputs["scale:0"] is False
    (chosen,) = (each for each in found.outputs if each.is_chosen)
    assert (chosen.name, chosen.dtype, chosen.shape) == ("last/BiasAdd:0", "float32", (None, 3))


def test_the_session_can_train_and_saving_leaves_the_checkpoint_alone(copy, x, tmp_path):
    folder = copy("classifier")
    before = {each: each.read_bytes() for each in folder.iterdir()}
    with tb.load(folder) as model:
        assert model.variables["first/kernel/Adam"].shape == (4, 6)
        feeds = {"x": x, "y": [0, 1, 2, 0, 1], "keep_prob": 1.0, "rate": 0.1}
        model.session.run([], feeds, targets=["train"])
        assert model.variables["global_step"] == 1
        trained = model(x=x, keep_prob=1.0)["last/BiasAdd"]
        tb.save(tmp_path / "saved", model)
    assert not np.allclose(trained, answers(folder)["logits_200"])
    assert_close(logits(tmp_path / "saved", x), trained)
    assert {each: each.read_bytes() for each in folder.iterdir()} == before
    assert not any(each.is_symlink() for each in (tmp_path / "saved").rglob("*"))


def test_tensors_and_scopes_are_chosen_in_order(made, x):
    expected = answers(made / "classifier")
    outputs = {"z": "last", "a": "hidden"}
    with tb.load(made / "classifier", inputs=["x:0", "keep_prob"], outputs=outputs) as model:
        assert list(model.signature().inputs) == ["x:0", "keep_prob"]
        assert list(model.signature().outputs) == ["z", "a"]
        result = model({"x:0": x, "keep_prob": 1.0})
    assert_close(result["a"], expected["hidden"])
    assert_close(result["z"], expected["logits_200"])
    with tb.load(made / "classifier", inputs={"h": "hidden/Relu", "k": "keep_prob"}) as model:
        assert model.signature().inputs["h"].shape == (None, 6)
        assert_close(model(h=expected["hidden"], k=1.0)["last/BiasAdd"], expected["logits_200"])


def test_tables_are_filled_from_files_beside_the_graph_and_from_the_checkpoint(copy, tmp_path):
    folder = copy("tables")
    assert folder / "words.txt" in graph_files(model_source(folder))
    with tb.load(folder) as model:
        tb.save(tmp_path / "saved", model)
    expected = answers(folder)["out"]
    (folder / "words.txt").unlink()
    with tb.load(tmp_path / "saved") as model:
        assert_close(model(["b", "z", "a"])["out"], expected)
    with pytest.raises(FileNotFoundError, match=r"words\.txt.*put it in"):
        tb.load(folder)


@pytest.mark.parametrize("name", ["", "model.pb", "model.pbtxt"])
def test_a_frozen_graph_gives_its_ends(made, name):
    expected = answers(made / "frozen")
    with tb.load(made / "frozen" / name) as model:
        assert list(model.signature().outputs) == ["scores", "classes"]
        assert model.signature().outputs["classes"].dtype == "int64"
        assert_close(model(expected["image"])["scores"], expected["scores"])


def test_shapes_are_inferred_as_tensorflow_recorded_them(made):
    meta_graph = read_meta_graph(made / "frozen/model.pb")
    recorded = {}
    for node in meta_graph.graph_def.node:
        for at, shape in enumerate(node.attr["_output_shapes"].list.shape):
            recorded[f"{node.name}:{at}"] = shape_from(shape)
        del node.attr["_output_shapes"]
    types = TensorTypes(by_name(meta_graph.graph_def.node), meta_graph)
    assert len(recorded) > 50
    assert {name: types.shape(name) for name in recorded} == recorded


@pytest.fixture
def edited(made, tmp_path):
    """Stale records of shapes, and an op that no runtime has before the first layer's result."""
    graph = read_meta_graph(made / "frozen/model.pb").graph_def
    nodes = by_name(graph.node)
    nodes["conv1/Conv2D"].op = "ContribConvolution"
    nodes["head/MatMul"].attr["_output_shapes"].list.shape[0].dim[1].size = 77
    (tmp_path / "edited.bin").write_bytes(graph.SerializeToString())
    return tmp_path / "edited.bin"


def test_what_lies_before_an_input_does_not_matter(made, edited):
    expected = answers(made / "frozen")
    with pytest.raises(tb.errors.MissingOpError, match="ContribConvolution"):
        tb.load(edited)
    with tb.load(edited, inputs=["conv1"], outputs=["scores"]) as model:
        assert model.signature().outputs["scores"].shape == (None, 3)
        assert_close(model(expected["features"])["scores"], expected["scores"])


def test_official_tensorflow_calls_the_folders(made, edited, x):
    frozen, words = answers(made / "frozen"), ["b", "z", "a"]
    chosen = {"inputs": ["x:0", "keep_prob:0"], "outputs": ["last/BiasAdd:0"]}
    cases = [
        ("classifier", {}, {"x": x, "keep_prob": 1.0}, "logits_200"),
        ("classifier", chosen, {"x:0": x, "keep_prob:0": 1.0}, "logits_200"),
        ("regression/whole", {}, {"x": x}, "out"),
        ("regression/old.ckpt", {}, {"x": x}, "out"),
        ("pipeline", {}, {"IteratorGetNext": x}, "probabilities"),
        ("recurrent", {}, {"x": x}, "logits"),
        ("tables", {}, {"words": words}, "out"),
        (edited, {"inputs": ["conv1"], "outputs": ["scores"]}, {"conv1": frozen["features"]}, ""),
    ]
    folders = [graph_folder(model_source(made / path, **options)) for path, options, *_ in cases]
    calls = [
        (str(folder.path), {key: np.asarray(value).tolist() for key, value in case[2].items()})
        for folder, case in zip(folders, cases, strict=True)
    ]
    program = """
        import json, sys
        import tensorflow as tf
        for path, inputs in json.loads(sys.argv[1]):
            model = tf.saved_model.load(path)
            given = {key: tf.constant(value) for key, value in inputs.items()}
            (result,) = model.signatures["serving_default"](**given).values()
            print(json.dumps(result.numpy().tolist()))
    """
    lines = run_official(program, json.dumps(calls)).splitlines()
    for line, (path, _, _, key) in zip(lines, cases, strict=True):
        expected = answers(made / Path(path).parts[0])[key] if key else frozen["scores"]
        assert_close(json.loads(line), expected)


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("unfrozen.pb", {}, "is not frozen: it needs the values of 5 variables.*weights="),
        ("regression/some", {}, "does not fit the graph.*lacks 'first/bias'"),
        ("classifier", {"weights": "regression/whole"}, "'last/kernel' should be float32.6, 3"),
        ("classifier", {"weights": "nowhere"}, "no TensorFlow checkpoint at"),
        ("frozen/model.pb", {"weights": "classifier"}, "takes no checkpoint"),
        ("classifier", {"inputs": ["x"]}, "also depend on 'keep_prob'"),
        ("classifier", {"inputs": ["x", "x:0"]}, "the same tensor"),
        ("classifier", {"inputs": ["first/kernel"]}, "is a variable"),
        ("classifier", {"inputs": ["rate"]}, "no likely outputs were found after these inputs"),
        ("classifier", {"outputs": ["last/BiasAd"]}, "Did you mean 'last/BiasAdd'"),
        ("classifier", {"outputs": ["last/BiasAdd:1"]}, "has 1 output"),
        ("classifier", {"outputs": ["save/restore_all"]}, "has 0 outputs"),
        ("recurrent", {"outputs": ["rnn/while/Tanh"]}, "inside a loop"),
    ],
)
def test_what_cannot_be_opened_is_explained(made, path, options, message):
    if "weights" in options:
        options = {"weights": made / options["weights"]}
    with pytest.raises(tb.TensorbindError, match=message):
        tb.load(made / path, **options)


def test_what_follows_an_inner_loop_is_still_inside_the_outer_one(tmp_path):
    steps = {"outer": "Enter", "inner": "Enter", "left": "Exit", "between": "Tanh", "end": "Exit"}
    nodes = [typed_node("x", "Placeholder", (), dtype=proto.DT_FLOAT)]
    for name, op in steps.items():
        nodes.append(typed_node(name, op, [nodes[-1].name], T=proto.DT_FLOAT))
    (tmp_path / "loops.pb").write_bytes(proto.GraphDef(node=nodes).SerializeToString())
    assert tb.inspect(tmp_path / "loops.pb", outputs=["end"]).meta_graphs[0].signatures
    with pytest.raises(tb.errors.InvalidArgumentError, match="inside a loop"):
        tb.load(tmp_path / "loops.pb", outputs=["between"])


def test_a_folder_of_several_models_lists_them(copy):
    folder = copy("regression")
    (folder / "checkpoint").unlink()
    with pytest.raises(tb.errors.InvalidArgumentError, match=r"holds \d checkpoints.*'whole'"):
        tb.load(folder)


def test_too_many_ends_are_refused_but_can_be_described(tmp_path):
    nodes = [typed_node("x", "Placeholder", (), dtype=proto.DT_FLOAT)]
    nodes += [typed_node(f"end_{at}", "Neg", ["x"], T=proto.DT_FLOAT) for at in range(40)]
    path = tmp_path / "graph.pb"
    path.write_bytes(proto.GraphDef(node=nodes).SerializeToString())
    with pytest.raises(tb.errors.InvalidArgumentError, match=r"40 tensors could be.*outputs="):
        tb.load(path)
    found = candidates(model_source(path))
    assert len(found.outputs) == 40
    assert "40 tensors" in found.problem
    with graph_folder(model_source(path), strict=False) as folder:
        assert (folder.path / "saved_model.pb").exists()
    with tb.load(path, outputs=["end_7"]) as model:
        assert model(2.0)["end_7"] == -2


def test_other_files_are_not_taken_for_graphs(made, tmp_path):
    meta_graph = read_meta_graph(made / "frozen/model.pb")
    for version in (0, 1):
        saved = proto.SavedModel(saved_model_schema_version=version, meta_graphs=[meta_graph])
        (tmp_path / f"renamed_{version}.pb").write_bytes(saved.SerializeToString())
    (tmp_path / "renamed.pbtxt").write_text(str(saved))
    (tmp_path / "labels.pbtxt").write_text('\nitem {\n  name: "cat"\n}\n')
    (tmp_path / "pipeline.pbtxt").write_text('node {\n  calculator: "Flow"\n}\n')
    (tmp_path / "image.png.meta").write_text("fileFormatVersion: 2\n")
    (tmp_path / "empty.pb").touch()
    assert not any(map(is_graph, [tmp_path, tmp_path / "absent", *tmp_path.iterdir()]))


@pytest.mark.parametrize("name", ["whole.meta", "whole.index", "old.ckpt"])
def test_a_truncated_file_is_named(copy, name):
    file = copy("regression") / name
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(tb.TensorbindError, match=name):
        tb.load(file.with_name(f"{name}.meta") if name == "old.ckpt" else file)


def test_damaged_graphs_raise_only_our_errors(made, copy):
    folder, random = copy("tables"), np.random.default_rng(0)
    shutil.copy(made / "frozen/model.pb", folder)
    for name in ("model.meta", "model.pb"):
        original = read_meta_graph(folder / name)
        for _ in range(30):
            damaged = proto.MetaGraphDef.FromString(original.SerializeToString())
            nodes = damaged.graph_def.node
            for at, other in random.integers(len(nodes), size=(4, 2)).tolist():
                if other % 3 == 0:
                    nodes[at].op = nodes[other].op
                else:
                    nodes[at].input[:] = [[f"{nodes[other].name}:{at % 2}"], ["gone"]][
                        other % 3 - 1
                    ]
            (folder / "damaged.meta").write_bytes(damaged.SerializeToString())
            try:
                graph_folder(model_source(folder / "damaged.meta"), strict=False).close()
                graph_folder(model_source(folder / "damaged.meta", folder)).close()
            except tb.TensorbindError as error:
                assert len(str(error)) < 600


def test_no_runtime_is_opened(made):
    program = """
        import sys
        from tensorbind.formats import model_source
        from tensorbind.formats.tf1 import graph_folder
        graph_folder(model_source(sys.argv[1]))
        print("tensorbind._native" in sys.modules)
    """
    assert run_python(program, made / "classifier").stdout == "False\n"
