"""Device plugins, and placement beside a device that lacks most kernels. No GPU is needed."""

import json
import shutil
from pathlib import Path

import pytest

from tensorbind._base import discovery
from tensorbind._native import plugins
from tests.deploy.test_doctor import doctor
from tests.gpu.libraries import compile_c
from tests.support import run_python

pytestmark = pytest.mark.slow

TYPES = "import tensorbind as tb; print(*sorted(each.type for each in tb.list_devices()))"
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    wheel = discovery.find_libraries()[0].parent
    folder = tmp_path_factory.mktemp("plugin") / "site-packages/tensorflow-plugins"
    source = Path(__file__).with_name("host_device.c").read_text()
    # An empty library of the runtime's name records the same dependency, and links far sooner.
    empty = compile_c("", folder.parents[1] / "libtensorflow_framework.so.2")
    flags = [f"-I{wheel}/include", "-Wl,--no-as-needed", f"-L{empty.parent}", f"-l:{empty.name}"]
    return compile_c(source, folder / "libhost.so", *flags)


def installed(plugin):
    return {"PYTHONPATH": str(plugin.parents[1]), **NO_GPU}


def test_a_plugin_is_found_by_the_variable_and_loaded_once(plugin, tmp_path):
    (tmp_path / "link.so").symlink_to(plugin)
    for env in (
        {plugins.VARIABLE: str(plugin), **NO_GPU},
        {plugins.VARIABLE: str(tmp_path), **installed(plugin)},
    ):
        done = run_python(TYPES, env=env)
        assert (done.stdout, done.stderr) == ("CPU XPU\n", "")


@pytest.mark.parametrize("program", [f"import tensorflow; {TYPES}", f"{TYPES}; import tensorflow"])
def test_beside_the_tensorflow_package(plugin, program):
    program += "; print(len(tensorflow.config.list_physical_devices('XPU')))"
    assert run_python(program, env=installed(plugin)).stdout == "CPU XPU\n1\n"


def test_broken_plugins_are_left_out_and_named(plugin, tmp_path):
    folder = shutil.copytree(plugin.parent, tmp_path / "site-packages/tensorflow-plugins")
    (folder / "damaged.so").write_text("not a library")
    (folder / "notes.txt").write_text("not a plugin")
    compile_c("void SE_InitPlugin(void* params, void* status) {}", folder / "incomplete.so")
    compile_c("void SE_InitPlugin() { *(volatile int*)0 = 1; }", folder / "crashing.so.1")
    done = doctor("--json", **installed(folder / "libhost.so"))
    report = json.loads(done.stdout)
    assert sorted(each["type"] for each in report["devices"]) == ["CPU", "XPU"]
    names = ["crashing.so.1", "damaged.so", "incomplete.so"]
    for name, problem in zip(names, report["problems"], strict=True):
        assert f"{name} is left out" in problem


def test_a_plugin_that_is_not_there_gives_a_warning(tmp_path):
    done = run_python(TYPES, env={plugins.VARIABLE: str(tmp_path / "gone.so"), **NO_GPU})
    assert done.stdout == "CPU\n"
    assert "TensorbindWarning" in done.stderr and "No such file" in done.stderr


def test_ops_without_a_kernel_run_on_the_cpu(plugin):
    program = """
        import pytest, tensorbind as tb
        from tensorbind import ops

        with tb.device("xpu:0"):
            x = ops.identity(tb.Float32([1, 2]))
            y = x * x
            w = tb.Variable([3.0, 4.0])
        assert "XPU" in x.device and "CPU" in y.device and y.tolist() == [1, 4]

        @tb.function
        def scaled(x):
            with tb.device("xpu:0"):
                return x * w

        assert scaled(x).tolist() == [3, 8]
        with tb.GradientTape() as tape:
            z = scaled(x)
        assert tape.gradient(z, w).tolist() == [1, 2]
        for options in ({"placement": "explicit"}, {"config": tb.proto.ConfigProto()}):
            with tb.EagerContext(**options), tb.device("xpu:0"):
                with pytest.raises(tb.TensorbindError, match="XPU"):
                    -tb.Float32(1)
    """
    run_python(program, env=installed(plugin))
