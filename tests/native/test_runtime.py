"""What holds for a whole process, so most tests start one."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import tensorbind as tb
from tensorbind import errors
from tensorbind._base import discovery
from tensorbind._native import heap, logs, runtime, status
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


@pytest.mark.parametrize("env", [{}, {"TF_CPP_MIN_LOG_LEVEL": "0"}, {"TF_ENABLE_ONEDNN_OPTS": "1"}])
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
    assert "ALLOCATOR" not in done.stdout


def test_only_the_runtimes_notices_are_held_back(capfd):
    with logs.without_notices():
        os.write(2, b"I0000 00:00:1.2 3 port.cc:153] oneDNN is on\nanother thread's line\n")
    os.write(2, b"later\n")
    assert capfd.readouterr().err == "another thread's line\nlater\n"


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_processor_does_not_turn_onednn_on(tmp_path):
    """The preloaded library answers for the processor, as one with AVX-512 VNNI would."""
    source = "namespace tensorflow { bool DefaultOneDnnPolicy() { return true; } }"
    command = ["g++", "-shared", "-fPIC", "-xc++", "-o", tmp_path / "vnni.so", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    env = {"LD_PRELOAD": str(tmp_path / "vnni.so"), "TF_ENABLE_ONEDNN_OPTS": ""}
    bare = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1]); os._exit(0)"
    if "oneDNN" not in run_python(bare, discovery.find_libraries()[0], env=env).stderr:
        pytest.skip("this build cannot be told what the processor is")
    program = """
from tensorbind import ops
images, window = np.zeros((0, 8, 8, 1), "f"), np.ones((3, 3, 1, 4), "f")
print(ops.nn.conv2d(images, window, strides=[1] * 4, padding="VALID").shape)
"""
    done = run(program, env=env)
    assert (done.stdout, done.stderr) == ("(0, 6, 6, 4)\n", "")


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


def test_the_tensorflow_package_may_be_imported_later():
    program = """
expected = call(model := load())
import tensorflow as tf
assert tf.add(1, 2).numpy() == 3
config = tf.compat.v1.ConfigProto(device_count={"CPU": 3})
assert len(tb.list_devices(config)) == 3
assert np.array_equal(call(model), expected) and np.array_equal(call(load(config=config)), expected)
"""
    run_official(PRELUDE + program)


IN_CHILD = """
import os
def in_child(action):
    if not (pid := os.fork()):
        try:
            action()
        except Exception as error:
            os._exit(7 if "spawn" in str(error) else 1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""


def test_a_forked_child_works_or_raises():
    run(
        IN_CHILD
        + """
graph = tb.Graph()
doubled = graph.placeholder(tb.Float32, [], "x") * 2.0
def run_the_graph():
    assert tb.Session(graph).run(doubled, {"x": 2})[0] == 4
assert in_child(run_the_graph) == 0
tb.runtime_version()
assert in_child(lambda: call(load())) == 0
call(model := load())
assert in_child(lambda: call(model)) == in_child(load) == 7
assert in_child(model.close) == 0
call(model)
""",
        timeout=60,
    )


def test_once_the_tensorflow_package_has_computed_forks_raise_and_threads_are_fixed():
    forks = """
import tensorflow as tf, warnings
def add():
    import tensorbind as tb
    assert tb.Float32(1) + 1 == 2
def eagerly():
    assert tf.add(1, 2).numpy() == 3
def in_a_session():
    tf.compat.v1.Session(graph=tf.Graph()).list_devices()
def fork_after(compute):
    assert in_child(lambda: (compute(), add())) == 0
    compute()
    assert in_child(add) == 7  # tensorbind is imported only in the child
    import tensorbind
    tensorbind.runtime_version()
    assert in_child(add) == 7
    add()
assert in_child(lambda: fork_after(in_a_session)) == 0
fork_after(eagerly)
"""
    threads = """
with warnings.catch_warnings(record=True) as caught:
    assert np.isfinite(call(load(threads=3))).all()
assert "cannot take effect" in str(caught[0].message)
"""
    run_official(IN_CHILD + forks + PRELUDE + threads, timeout=200)


def test_a_function_that_the_c_library_lacks_is_none():
    assert heap.c_function("abs")(-3) == 3
    assert heap.c_function("malloc_trim_of_another_system") is None


@pytest.mark.skipif(not heap.c_function("malloc_trim"), reason="needs glibc")
@pytest.mark.parametrize("allowed", [True, False])
def test_only_a_model_that_needs_it_makes_the_heap_keep_memory(allowed):
    run(f"""
def kept_megabytes():
    def resident():
        return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) // 1024
    before = resident()
    arrays = [np.ones(10 << 20, np.uint8) for _ in range(16)]
    del arrays[:-1]
    return resident() - before
tb.configure(retain_heap={allowed})
model = load()
for _ in range(12):
    call(model)
graph = tb.Graph()
with graph.as_default():
    size = graph.placeholder(tb.Int32, [1])
    parts = [tb.ops.fill(size, float(n)) for n in range(8)]
    total = tb.ops.reduce_sum(tb.ops.math.add_n([tb.ops.math.tanh(part) for part in parts]))
from tensorbind._native.heap import Retention
assert not Retention.is_on
session = tb.Session(graph)
for _ in range(12):
    session.run(total, {{size: [1 << 19]}})
assert Retention.is_on == {allowed}
assert (kept_megabytes() > 100) == {allowed}
""")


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
