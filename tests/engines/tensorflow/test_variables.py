import numpy as np
import pytest

import tensorbind as tb
from tests.models.zoo import X, assert_refused, tf1, tf2


def test_values_by_path():
    with tb.load(tf2("module")) as model:
        values = {name: value.tolist() for name, value in model.variables.items()}
        assert values["label"] == "café".encode()
        assert values["growing"] == [1, 2]
        paths = ["first", "items.0", "items.1", "named.a.b"]
        assert [values[f"{path}.factor"] for path in paths] == [2, 3, 4, 5]
        assert model.variables["text:0"] == model.variables["label"]
        assert model.variables["items/0/factor"] == 3
        assert_refused(lambda: model.variables["same"], "same")


@pytest.mark.parametrize(("made", "name", "key"), [(tf1, "odd", "count"), (tf2, "module", "tick")])
def test_values_are_live_and_are_copies(made, name, key):
    with tb.load(made(name)) as model:
        before = model.variables["count"]
        model.signatures[key]()
        model.variables["count"][...] = 50
        assert (before, model.variables["count"]) == (0, 1)


@pytest.mark.parametrize("name", ["ref", "resource", "hub_ref", "ps"])
def test_tf1_values_by_node_name(name):
    with tb.load(tf1(name)) as model:
        assert list(model.variables) == ["w"]
        np.testing.assert_allclose(X @ model.variables["w:0"], model(X)[0], atol=1e-5)


@pytest.mark.parametrize("name", ["keras_saved", "keras_exported"])
def test_keras_weights(name):
    kernel = np.load(tf2("kernel.npy"))
    with tb.load(tf2(name)) as model:
        paths = [path for path, value in model.variables.items() if np.array_equal(value, kernel)]
    assert paths
    assert not paths[0].startswith("optimizer")


@pytest.mark.parametrize("name", ["ref", "resource"])
def test_assigning_checks_names_and_shapes(name):
    with tb.load(tf1(name)) as model:
        weights, before = model.variables["w"], model(X)[0]
        for factor in (3, 2):
            model.variables.assign({"w:0": factor * weights})
        assert_refused(lambda: model.variables.assign({"w": weights, "v": weights}), "'v'")
        assert_refused(lambda: model.variables.assign({"w": weights[:1]}), "variable 'w' expects")
        assert_refused(lambda: model.variables.assign([weights]), "by name")
        np.testing.assert_allclose(model(X)[0], 2 * before, atol=1e-5)


def test_a_variable_beside_a_custom_saver():
    with tb.load(tf2("custom_saveable")) as model:
        assert dict(model.variables) == {"factor": 5}
