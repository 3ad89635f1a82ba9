"""What holds for a whole process, so most tests start one."""

import re
import shutil
import subprocess
import sys

import pytest

import tensorbind as tb
from tensorbind import errors
from tensorbind._native import discovery, runtime, status
from tests.support import REPOSITORY, run_official, run_python

MODEL = next((REPOSITORY / "examples").rglob("saved_model.pb")).parent
PRELUDE = f"""
import os, sys, numpy as np, tensorbind as tb
def load(**options):
    return tb.load({str(MODEL)!r}, **options)
def call(model):
    (info,) = model.signature().inputs.values()
    return model(np.ones([size or 1 for size in info.shape]))[0]
def threads():
    return len(os.listdir("/proc/self/task"))
"""


def run(program, **options):
    return run_python(PRELUDE + program, **options)


def test_import_and_inspect_do_not_open_the_runtime():
    run(f"tb.inspect({str(MODEL)!r}); assert 'libtensorflow' not in open('/proc/self/maps').read()")


@pytest.mark.parametrize("env", [{}, {"TF_CPP_MIN_LOG_LEVEL": "0"}])
def test_running_is_silent_and_leaves_no_trace(env):
    done = run(
        """
call(load())
assert "tensorflow" not in sys.modules
os.system("env | grep ^TF_")
""",
        env=env,
    )
    assert done.stderr == ""
    assert "THREADPOOL" not in done.stdout
    assert "LEVEL=3" not in done.stdout


def test_one_switch_shows_native_logs():
    assert "cpu_feature_guard" in run("load()", env={"TENSORBIND_LOG": "info"}).stderr


def test_exit_is_clean_without_a_session():
    assert run("print(tb.runtime_version())").stdout.startswith("2.")


def test_first_use_from_many_threads():
    run("""
from concurrent.futures import ThreadPoolExecutor
results = list(ThreadPoolExecutor(6).map(lambda _: call(load()), range(6)))
assert all(np.array_equal(result, results[0]) for result in results)
""")


def test_thread_counts_take_effect_for_each_model():
    run("""
call(first := load())
def added(**options):
    before = threads()
    with load(**options) as model:
        call(model)
        return threads() - before
def config(intra, inter):
    return tb.proto.ConfigProto(
        intra_op_parallelism_threads=intra, inter_op_parallelism_threads=inter
    )
counts = added(threads=1), added(threads=5), added(config=config(7, 4).SerializeToString())
assert counts == (2, 10, 11), counts
""")


def test_beside_the_tensorflow_package():
    after = """
expected = call(model := load())
import tensorflow as tf
assert tf.add(1, 2).numpy() == 3
config = tf.compat.v1.ConfigProto(device_count={"CPU": 3})
assert len(tb.list_devices(config)) == 3
assert np.array_equal(call(model), expected) and np.array_equal(call(load(config=config)), expected)
"""
    before = """
import tensorflow as tf, warnings
assert tf.add(1, 2).numpy() == 3
with warnings.catch_warnings(record=True) as caught:
    assert np.isfinite(call(load(threads=3))).all()
assert "cannot take effect" in str(caught[0].message)
"""
    run_official(PRELUDE + after)
    run_official(PRELUDE + before)


def test_a_forked_child_works_or_raises():
    run(
        """
def in_child(action):
    if not (pid := os.fork()):
        try:
            action()
        except tb.TensorbindError as error:
            os._exit(7 if "spawn" in str(error) else 1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
tb.runtime_version()
assert in_child(lambda: call(load())) == 0
call(model := load())
assert in_child(lambda: call(model)) == in_child(load) == 7
assert in_child(model.close) == 0
call(model)
""",
        timeout=60,
    )


def test_the_runtime_folder_can_be_named(tmp_path):
    def version():
        env = {"TENSORBIND_RUNTIME": str(tmp_path)}
        return run("print(tb.runtime_version())", env=env, check=False)

    assert "correct or unset TENSORBIND_RUNTIME" in version().stderr
    libraries = discovery.find_libraries()
    for library in libraries:
        (tmp_path / library.name).write_bytes(b"not a library")
    assert "RuntimeUnavailableError: cannot open" in version().stderr
    for library in libraries:
        (tmp_path / library.name).unlink()
        (tmp_path / library.name).symlink_to(library)
    assert version().stdout.strip() == runtime.version()


def test_a_missing_runtime_says_what_to_install(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(errors.RuntimeUnavailableError, match="pip install"):
        discovery.find_libraries()


def test_windows_is_pointed_to_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(errors.RuntimeUnavailableError, match="WSL"):
        discovery.find_libraries()


def test_every_status_code_has_its_class():
    header = discovery.find_libraries()[0].parent / "include/xla/tsl/c/tsl_status.h"
    codes = re.findall(r"TSL_(\w+) = ([1-9]\d*)", header.read_text())
    assert len(codes) == 16
    for name, number in codes:
        cls = status._BY_CODE[int(number)]
        assert cls.__name__ == name.title().replace("_", "") + "Error"
        assert cls.__bases__[0] is tb.TensorbindError
        assert cls.__bases__[1].__module__ == "builtins"


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_a_library_loads_after_an_earlier_ones_file_is_gone(tmp_path):
    for name in "ab":
        command = ["g++", "-shared", "-xc++", "-o", tmp_path / f"{name}.so", "-"]
        subprocess.run(command, input=f"int {name};", text=True, check=True)
    program = """
        import os, sys, tensorbind as tb
        for path in sys.argv[1:]:
            print(tb.load_library(path).path.name)
            os.remove(path)
    """
    done = run_python(program, tmp_path / "a.so", tmp_path / "b.so")
    assert done.stdout.split() == ["a.so", "b.so"]
