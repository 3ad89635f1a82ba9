import pickle

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import nn, train
from tests.formats.keras import files
from tests.loading.keras.cases_core import RATE, TARGETS
from tests.loading.keras.replay import saved


def tunable(library="keras", file="model.keras", **options):
    folder = saved("core", "tunable", library)
    features, loss, after = pickle.loads((folder / "step.pickle").read_bytes())
    net = nn.Pretrained(folder / file, **options)
    return net, dict(zip(["image", "ids"], features, strict=True)), loss, after


def values_of(net):
    return {path: each.numpy().copy() for path, each in net.named_variables.items()}


def fit(net, features, targets=TARGETS, epochs=1, **options):
    optimizer = train.optimizers.SGD(RATE)
    return train.fit(
        net, features, targets, optimizer=optimizer, loss="mse", epochs=epochs, **options
    )


@pytest.mark.parametrize(("library", "file"), [("keras", "model.keras"), ("tf_keras", "model.h5")])
def test_a_step_is_that_of_keras(library, file):
    net, features, loss, after = tunable(library, file)
    history = fit(net, features)
    assert history["loss"][0] == pytest.approx(loss, rel=1e-4)
    found = {path.replace(".depthwise_", "."): value for path, value in values_of(net).items()}
    assert len(found) == len(after)
    for (layer, role), expected in after.items():
        role = role.removeprefix("depthwise_")
        (value,) = [
            v for p, v in found.items() if p.startswith(f"{layer}.") and p.endswith(f".{role}")
        ]
        np.testing.assert_allclose(value, expected, 1e-4, 1e-5, err_msg=f"{layer}.{role}")


def test_frozen_batch_norm_stays_in_inference_mode_and_all_can_be_thawed():
    net, features, _, _ = tunable()
    before = values_of(net)
    net.trainable = False
    np.testing.assert_array_equal(net(features, training=True)["y"], net(features)["y"])
    np.testing.assert_equal(values_of(net), before)

    net.trainable = True
    assert not net.named_variables["base.held.moving_mean"].trainable
    fit(net, features)
    same = {path for path, value in values_of(net).items() if np.array_equal(value, before[path])}
    assert {"fixed.moving_mean", "fixed.moving_variance"} <= same
    assert not {"base.early.kernel", "base.held.moving_mean"} & same


def test_inspect_calls_trainable_what_training_changes(tmp_path):
    inner = files.sequential(files.dense("held", 3, batch_input_shape=[None, 3]), name="base")
    inner["config"]["trainable"] = False
    features = files.layer("RandomFourierFeatures", "features", output_dim=2)
    weights = {
        "base": files.dense_weights("held", 3, 3),
        "features": {
            "features/kernel_scale:0": files.values(1),
            "features/unscaled_kernel:0": files.values(3, 2),
            "features/bias:0": files.values(2),
        },
    }
    path = files.write_h5(tmp_path / "model.h5", files.sequential(inner, features), weights)
    (graph,) = tb.inspect(path).meta_graphs
    shown = {name: each.trainable for name, each in graph.variables.items()}
    assert shown == {k: each.trainable for k, each in nn.Pretrained(path).named_variables.items()}
    assert not shown["base.held.kernel"] and not shown["features.unscaled_kernel"]


def test_the_saved_model_has_the_tuned_values_and_the_order(tmp_path):
    net, features, _, _ = tunable()
    fit(net, features)
    net.save(tmp_path / "tuned")
    with tb.load(tmp_path / "tuned") as model:
        assert list(model.signature().inputs) == ["image", "ids"]
        assert set(model.variables) == set(net.named_variables)
        np.testing.assert_allclose(model(features)["y"], net(features)["y"], 1e-4, 1e-5)
    with pytest.raises(tb.errors.AlreadyExistsError):
        net.save(tmp_path / "tuned")


def test_a_new_head_on_a_cut_trains_and_exports(tmp_path):
    base, features, _, _ = tunable(outputs=["features"])
    net = nn.Sequential([base, lambda outputs: outputs["features"], nn.Dense(3)])
    losses = fit(net, features["image"], epochs=4)["loss"]
    assert losses[-1] < losses[0]
    net.export(tmp_path / "headed", {"image": tb.Spec(tb.Float32, [None, 8, 8, 2])})
    with tb.load(tmp_path / "headed") as model:
        np.testing.assert_allclose(model(features["image"])[0], net(features["image"]), 1e-4, 1e-5)


def test_a_mask_goes_on_to_a_new_head():
    base, features, _, _ = tunable(outputs=["norm"])
    head = nn.LSTM(2)
    ids = features["ids"][:1]
    steps = base(ids)["norm"]
    np.testing.assert_allclose(head(steps), head(steps.numpy()[:, :2]), 1e-5, 1e-6)


def test_noise_in_training():
    net = nn.Pretrained(saved("core", "noise", "keras") / "model.keras")
    x = np.ones((64, 6, 8, 4), "f")
    y = {name: value.numpy() for name, value in net(x, training=True).items()}
    assert np.unique(y["plain"]).tolist() == pytest.approx([0, 1 / 0.75])
    for name in ("plain", "shared", "last", "first", "scaled", "added"):
        assert y[name].mean() == pytest.approx(1, abs=0.3), name
    for name, axes in {"shared": (1, 2), "last": (1, 2), "first": (2, 3)}.items():
        assert not np.ptp(y[name], axes).any()
        assert y[name].std() == pytest.approx(1, abs=0.1)
    assert (y["scaled"].std(), y["added"].std()) == pytest.approx((0.5, 0.3), abs=0.03)
    assert (y["never"] == 1).all() and (y["penalty"] == 1).all()
    normal = np.random.default_rng(0).normal(size=x.shape)
    alpha = net(normal, training=True)["alpha"].numpy()
    assert (alpha.mean(), alpha.std()) == pytest.approx((0, 1), abs=0.05)
    assert np.corrcoef(alpha.ravel(), normal.ravel())[0, 1] < 0.9


def test_a_checkpoint_continues_the_noise(tmp_path):
    path, x = saved("core", "noise", "keras") / "model.keras", np.ones((2, 6, 8, 4), "f")
    first, second = nn.Pretrained(path), nn.Pretrained(path)
    earlier = first(x, training=True)
    tb.save_checkpoint(tmp_path / "state", first)
    tb.restore_checkpoint(tmp_path / "state", second)
    expected = first(x, training=True)
    assert not np.array_equal(expected["added"], earlier["added"])
    for name, value in second(x, training=True).items():
        np.testing.assert_array_equal(value, expected[name])


@pytest.mark.parametrize(
    ("name", "library", "value"),
    [
        ("sparse", "keras", tb.Sparse([[0, 1], [1, 4]], [2.0, 3.0], [2, 5])),
        ("ragged", "tf_keras", [[1, 2], [], [4]]),
    ],
)
def test_gradients_flow_from_sparse_and_ragged_inputs(name, library, value):
    net = nn.Pretrained(saved("core", name, library) / "model.keras")
    with tb.GradientTape() as tape:
        (y,) = net(value).values()
        y = getattr(y, "values", y)
    assert all(each is not None for each in tape.gradient(y, net.trainable_variables))


def test_wrong_calls_are_explained():
    net, features, _, _ = tunable()
    for given, message in [
        ({"image": features["image"]}, "also needs 'ids'"),
        (features | {"idz": 1}, "Did you mean 'ids'"),
        (features | {"image": np.ones((6, 7))}, r"input 'image' expects Float32\[\?, 8, 8, 2\]"),
    ]:
        with pytest.raises(tb.errors.TensorbindError, match=message):
            net(given)
    with pytest.raises(tb.errors.InvalidTypeError, match="pass inputs by name"):
        net(features["image"])
    with pytest.raises(tb.errors.UnknownNameError, match=r"Did you mean 'y\.kernel'"):
        net.named_variables["y/kernel"]
    with pytest.raises(tb.errors.UnknownNameError, match="no signature 'other'"):
        tunable(signature="other")


def test_fit_resumes_as_if_it_had_not_stopped(tmp_path):
    path = saved("core", "digits", "tf_keras") / "model.h5"
    images, targets = np.ones((4, 8, 8), "f"), np.eye(4, 10, dtype="f")

    def tuned(epochs, **options):
        nn.set_seed(0)
        net = nn.Pretrained(path)
        fit(net, images, targets, epochs, shuffle=False, **options)
        return values_of(net)

    tuned(1, checkpoint_dir=tmp_path)
    resumed = tuned(3, checkpoint_dir=tmp_path)
    assert resumed["dropout.noise"][1] == 3
    np.testing.assert_equal(resumed, tuned(3))
