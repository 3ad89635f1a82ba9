"""What `load` does with stored run settings."""

import json

import pytest

import tensorbind as tb
from tensorbind.formats.saved_model import _run_settings
from tensorbind.formats.saved_model._run_settings import Settings


def saved(folder, settings=None, **changes):
    tb.save(folder, tb.function(lambda x: x + 1.0).trace(x=tb.Spec(tb.Float32, [])))
    if settings is not None:
        _run_settings.write_settings(folder, settings, ["serve"])
        stored = json.loads((folder / _run_settings.FILE).read_text())
        (folder / _run_settings.FILE).write_text(json.dumps(stored | changes))
    return folder


def in_effect(folder, **arguments):
    """Whether grappler is off, the threads of an op, and whether calls stay in the caller."""
    with tb.load(folder, **arguments) as model:
        assert model(1.0)[0] == 2
        config, in_caller = model.session._settings
    off = config.graph_options.rewrite_options.disable_meta_optimizer
    return off, config.intra_op_parallelism_threads, in_caller


TUNED, DEFAULTS = Settings("off", threads=1, pool=1), (False, 0, True)


def test_settings_apply_and_arguments_win(tmp_path, monkeypatch):
    folder = saved(tmp_path, TUNED)
    assert in_effect(folder) == (True, 1, False)
    assert in_effect(folder, threads=3) == (True, 3, True)
    config = tb.proto.ConfigProto(intra_op_parallelism_threads=2)
    config.graph_options.infer_shapes = True
    assert in_effect(folder, config=config) == (False, 2, True)
    assert in_effect(folder, tuned=False) == DEFAULTS
    monkeypatch.setenv("TENSORBIND_TUNED", "0")
    assert in_effect(folder) == DEFAULTS


@pytest.mark.parametrize("key", ["processor", "cores", "runtime_bytes"])
def test_elsewhere_only_grappler_carries_over(tmp_path, monkeypatch, key):
    here = _run_settings.this_machine() | {"gpu": False}
    folder = saved(tmp_path, TUNED._replace(onednn=True), machine=here | {key: 999})
    monkeypatch.setattr(_run_settings, "this_machine", lambda: here)
    assert _run_settings.stored_settings(folder, ["serve"]) == Settings("off")
    assert _run_settings.stored_settings(folder, ["train"]) == Settings()
    here["gpu"] = True
    assert _run_settings.stored_settings(folder, ["serve"]) == Settings()


@pytest.mark.parametrize(
    "damage",
    [
        b"",
        b"\xff\xfe{",
        b"[" * 50_000,
        b"[]",
        {"version": 2},
        {"machine": None},
        {"settings": {"threads": 10**6}},
        {"settings": {"pool": -1}},
        {"settings": {"threads": True}},
        {"settings": {"grappler": ["off"]}},
        {"settings": {"onednn": "yes"}},
    ],
    ids=lambda damage: str(damage)[:40],
)
def test_a_damaged_file_gives_a_warning_and_defaults(tmp_path, damage):
    folder = saved(tmp_path, TUNED)
    if isinstance(damage, dict):
        damage = json.dumps(json.loads((folder / _run_settings.FILE).read_text()) | damage).encode()
    (folder / _run_settings.FILE).write_bytes(damage)
    with pytest.warns(tb.TensorbindWarning, match="ignoring the run settings"):
        assert in_effect(folder) == DEFAULTS


def test_saving_a_loaded_model_keeps_its_settings(tmp_path):
    with tb.load(saved(tmp_path / "a", TUNED)) as model:
        tb.save(tmp_path / "b", model)
    assert in_effect(tmp_path / "b") == (True, 1, False)


@pytest.mark.parametrize("has_gpu", [False, True])
def test_the_optimizers_for_gpus_are_skipped_only_without_one(monkeypatch, has_gpu):
    monkeypatch.setattr(_run_settings, "has_gpu_device", lambda: has_gpu)
    config = tb.proto.ConfigProto()
    _run_settings.configure(config, Settings(), None)
    rewriting = config.graph_options.rewrite_options
    assert (rewriting.layout_optimizer == rewriting.OFF) != has_gpu
    assert (rewriting.memory_optimization == rewriting.NO_MEM_OPT) != has_gpu
