import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import nn, ops, train
from tests.support import made_by_official, run_official

NAMES = ["mlp", "convolutional", "attention", "lstm", "masked_gru", "plain_save", "module"]

ANSWER_OFFICIALLY = """
import copy
import json, sys, numpy as np, tensorflow as tf
answers = {}
for name in sys.argv[3:]:
    model = tf.saved_model.load(f"{sys.argv[1]}/{name}")
    x = tf.constant(np.load(f"{sys.argv[2]}/{name}.npz")["x"])
    outputs = model.signatures["serving_default"](x)
    answers[name] = {k: v.numpy().tolist() for k, v in outputs.items()}
print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def folder():
    return made_by_official(Path(__file__).with_name("make_pretrained_models.py"))


def sample(folder, name):
    return np.load(folder / f"{name}.npz")["x"]


def gradients_of(net, x):
    with tb.GradientTape() as tape:
        (y,) = net(x).values()
        loss = ops.reduce_sum(y * y)
    return tape.gradient(loss, net.trainable_variables)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_gradients_equal_official_tensorflows(folder, name, traced):
    net, expected = nn.Pretrained(folder / name), dict(np.load(folder / f"{name}.npz"))
    x = tb.Tensor(expected.pop("x"))
    step = lambda x: gradients_of(net, x)  # noqa: E731
    if traced:
        step = tb.function(step).trace(tb.Spec(x.dtype, [None, *x.shape[1:]]))
    gradients = dict(zip([v.name for v in net.trainable_variables], step(x), strict=True))
    assert gradients.keys() == expected.keys()
    for key, gradient in gradients.items():
        np.testing.assert_allclose(gradient, expected[key], rtol=1e-3, atol=1e-5, err_msg=key)


def test_official_tensorflow_gives_our_answers_after_tuning(folder, tmp_path):
    ours = {}
    for name in NAMES:
        net, x = nn.Pretrained(folder / name), sample(folder, name)
        before = net(x)
        train.optimizers.Adam(0.05).apply(gradients_of(net, x), net.trainable_variables)
        net.save(tmp_path / name)
        ours[name] = net(x)
        with tb.load(tmp_path / name) as tuned, tb.load(folder / name) as original:
            assert tuned.meta_graph_def.signature_def == original.meta_graph_def.signature_def
            for key, value in tuned(x).items():
                np.testing.assert_allclose(value, ours[name][key], rtol=1e-4, atol=1e-6)
                assert not np.allclose(value, before[key])
    for name, answers in json.loads(
        run_official(ANSWER_OFFICIALLY, tmp_path, folder, *NAMES)
    ).items():
        for key, value in answers.items():
            np.testing.assert_allclose(value, ours[name][key], rtol=1e-4, atol=1e-6)


def test_freezing_and_a_new_head(folder, tmp_path):
    base, x = nn.Pretrained(folder / "convolutional"), sample(folder, "convolutional")
    count = len(base.trainable_variables)
    assert 0 < count < len(base.variables)
    base.trainable = False
    net = nn.Sequential([base, lambda outputs: outputs["output_0"], nn.Dense(1)])
    history = train.fit(
        net, x, np.ones((3, 1), "f"), epochs=20, progress=False,
        loss=train.losses.mean_squared_error, optimizer=train.optimizers.Adam(0.1),
    )  # fmt: skip
    assert history["loss"][-1] < history["loss"][0]
    assert len(net.trainable_variables) == 2
    np.testing.assert_allclose(base(x)["output_0"], tb.load(folder / "convolutional")(x)[0], 1e-5)
    net.export(tmp_path / "headed", tb.Spec(tb.Float32, [None, 8, 8, 2]))
    np.testing.assert_allclose(tb.load(tmp_path / "headed")(x)[0], net(x), rtol=1e-4, atol=1e-6)
    base.trainable = True
    assert len(base.trainable_variables) == count


def test_variables_frozen_one_by_one_thaw_with_the_layer(folder):
    net = nn.Pretrained(folder / "mlp")
    weights = net.trainable_variables
    weights[0].trainable = False
    net.trainable = True
    assert len(net.trainable_variables) == len(weights)
    with pytest.raises(tb.TensorbindError, match="cannot be copied"):
        copy.deepcopy(net)


def test_variables_by_path_and_other_signatures(folder):
    net = nn.Pretrained(folder / "module", signature="reversed")
    assert list(net.named_variables) == ["scores", "scale"]
    assert [v.name for v in net.trainable_variables] == ["scores"]
    assert net(factor=2.0)["total"].item() == 12
    with pytest.warns(tb.TensorbindWarning, match="custom_gradient"):
        gradients_of(net, 1.0)
    with pytest.raises(KeyError, match="serving_default"):
        nn.Pretrained(folder / "module", signature="serve")


def test_saving_over_the_source_and_without_it(folder, tmp_path):
    shutil.copytree(folder / "mlp", tmp_path / "model")
    net, x = nn.Pretrained(tmp_path / "model"), sample(folder, "mlp")
    net.trainable_variables[0].assign_add(1)
    with pytest.raises(FileExistsError):
        net.save(tmp_path / "model")
    net.save(tmp_path / "model", overwrite=True)
    np.testing.assert_allclose(tb.load(tmp_path / "model")(x)[0], net(x)["output_0"], 1e-5)
    shutil.rmtree(tmp_path / "model")
    net.save(tmp_path / "again")
    np.testing.assert_allclose(tb.load(tmp_path / "again")(x)[0], net(x)["output_0"], 1e-5)
