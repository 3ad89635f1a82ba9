import shutil

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors, proto
from tests import graphs
from tests.models.zoo import X, assert_refused, tf1, tf2

WORDS = ["two", "other", "zero"]
TABLES = ["init_signature", "saved_model_main_op", "legacy_init_op", "table_initializer"]
VARIABLES = [
    pattern.format(kind)
    for pattern in ("{}", "hub_{}", "parts_{}", "hub_parts_{}_0", "hub_parts_{}_1")
    for kind in ("ref", "resource")
]
ODD = ["sharded", "gpu", "ps", "misdeclared", "several", "colocated", "trainable", "control_flow"]


def assert_official(folder, value):
    expected = np.load(f"{folder}.npy")
    with tb.load(folder) as model:
        np.testing.assert_allclose(model(value)[0], expected, rtol=1e-5, atol=1e-6)
        assert all(name in model.variables for name in dict(model.variables))
        assert model.meta_graph_def.graph_def.node[-1].name in model.graph
        np.testing.assert_allclose(model(value)[0], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", VARIABLES + ODD)
def test_tf1_models_give_official_answers(name):
    assert_official(tf1(name), X)


@pytest.mark.parametrize("name", [*TABLES, "hub_table"])
def test_tables_are_initialised_by_every_convention(name):
    assert_official(tf1(name), WORDS)


@pytest.mark.parametrize("name", ["keras_saved", "keras_exported", "compiled", "custom_saveable"])
def test_tf2_models_give_official_answers(name):
    assert_official(tf2(name), X)


@pytest.mark.parametrize("form", ["folder", "zip", "gztar"])
def test_assets_are_found_wherever_the_model_is(form, tmp_path):
    def moved(folder):
        target = tmp_path / f"é {folder.name}"
        if form == "folder":
            return shutil.copytree(folder, target)
        return shutil.make_archive(target, form, folder)

    with tb.load(moved(tf1("legacy_init_op"))) as model:
        assert model(WORDS)[0].tolist() == [12, 9, 10]
    with tb.load(moved(tf2("module"))) as model:
        assert model.signatures["index"](WORDS)[0].tolist() == [2, -1, 0]
        assert model.functions["read"]().item() == b"zero\none\ntwo\n"


@pytest.mark.parametrize("files", ["deleted after loading", "from a training checkpoint"])
def test_objects_are_found_whatever_became_of_the_checkpoint(files, tmp_path):
    folder = shutil.copytree(tf2("corners"), tmp_path / "m")
    if files == "from a training checkpoint":  # which numbers the objects differently
        shutil.rmtree(folder / "variables")
        shutil.copytree(tf2("corners_checkpoint"), folder / "variables")
    with tb.load(folder) as model:
        if files == "deleted after loading":
            shutil.rmtree(folder)
        assert dict(model.variables) == {
            "named.a/b": 0,
            "named.a.Sb": 1,
            "named.a": 2,
            "optimizer.momentum.named.a": 7,
        }
        np.testing.assert_array_equal(model.functions["unsized"](X, [0, 1])[1], X + 2)


def test_tags_choose_a_meta_graph():
    assert tb.load(tf1("several")).tags == ("serve",)
    assert tb.load(tf1("several"), "train").tags == ("train",)
    assert set(tb.load(tf1("several"), ["gpu", "serve"]).tags) == {"serve", "gpu"}
    assert tb.load(tf1("hub_ref")).tags == ()
    assert_refused(lambda: tb.load(tf1("several"), "eval"), "eval", "serve", "train")


def test_the_graph_corrects_a_misdeclared_signature():
    signature = tb.load(tf1("misdeclared")).signature()
    assert str(signature.inputs["x"]) == "float32[?, 3]"
    assert str(signature.outputs["y"]) == "float32[?, 5]"


@pytest.mark.parametrize(
    ("made", "name"), [(tf1, "ref"), (tf1, "hub_ref"), (tf2, "compiled"), (tf2, "module")]
)
def test_missing_variables_are_named_at_load(made, name, tmp_path):
    folder = shutil.copytree(made(name), tmp_path / "m", ignore=shutil.ignore_patterns("variables"))
    assert_refused(lambda: tb.load(folder), "variables")


@pytest.mark.parametrize(
    ("model", "donor"),
    [
        ((tf1, "ref"), (tf1, "other_shape")),
        ((tf1, "resource"), (tf1, "other_shape")),
        ((tf1, "sharded"), (tf1, "other_shape")),
        ((tf1, "parts_ref"), (tf1, "other_shape")),
        ((tf1, "ref"), (tf2, "compiled")),
        ((tf1, "hub_ref"), (tf1, "other_shape")),
        ((tf1, "hub_ref"), (tf2, "compiled")),
        ((tf2, "keras_exported"), (tf2, "compiled")),
        ((tf2, "custom_saveable"), (tf2, "compiled")),
    ],
    ids=lambda pair: pair[1],
)
def test_variables_of_another_model_are_refused(model, donor, tmp_path):
    folder = shutil.copytree(model[0](model[1]), tmp_path / "m")
    shutil.rmtree(folder / "variables")
    shutil.copytree(donor[0](donor[1]) / "variables", folder / "variables")
    assert_refused(lambda: tb.load(folder), "another model")


def test_run_options_of_load_do_not_reach_calls():
    options = tb.proto.RunOptions(trace_level=tb.proto.RunOptions.FULL_TRACE)
    with pytest.warns(errors.TensorbindWarning, match="with_options"):
        model = tb.load(tf1("ref"), run_options=options.SerializeToString())
    assert model(X).metadata is None
    assert_refused(lambda: tb.load(tf1("ref"), run_options="fast"), "RunOptions", "str")


def test_tuned_must_be_a_bool():
    assert_refused(lambda: tb.load(tf1("ref"), tuned="no"), "True or False for tuned")


def test_the_session_shares_state_with_earlier_calls():
    with tb.load(tf1("odd")) as model:
        model.signatures["count"]()
        result = model.session.run(["count:0", "inner:0"], {"x:0": X})
        assert result[0] == 1
        np.testing.assert_array_equal(result[1], X + 1)
        assert model.signatures["count"]()[0] == 2


def test_the_session_can_train_a_model():
    with tb.load(tf1("trainable")) as model:
        before = model(X)[0].sum()
        model.session.run(feeds={"x:0": X}, targets=["Adam"])
        assert model(X)[0].sum() < before


def test_a_node_whose_name_is_the_scope_of_a_signatures_node(tmp_path):
    nodes = [graphs.constant("scope", 1), graphs.constant("scope/inner", 2)]
    saved = tb.proto.SavedModel()
    meta_graph = saved.meta_graphs.add(graph_def=graphs.graph_def(*nodes))
    meta_graph.signature_def["only"].outputs["y"].name = "scope/inner:0"
    (tmp_path / "saved_model.pb").write_bytes(saved.SerializeToString())
    with tb.load(tmp_path) as model:
        assert (model()["y"], model.session.run("scope")[0]) == (2, 1)


def test_a_restore_function_that_reads_an_endless_index_is_refused(tmp_path):
    factor = tb.Variable(2.0)
    tb.save(tmp_path / "model", tb.function(lambda x: x * factor).trace(tb.Spec(tb.Float32, [])))
    file = tmp_path / "model/saved_model.pb"
    saved = proto.SavedModel.FromString(file.read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            if node.op == "AssignVariableOp":
                node.input[1] = "RestoreV2:tensors:" + "9" * 5000
    file.write_bytes(saved.SerializeToString())
    with pytest.raises(tb.TensorbindError):
        tb.load(tmp_path / "model")
