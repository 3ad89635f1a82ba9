import pytest

from tests.engines.lowering_by_hand import add_engine_files, save_small
from tests.robustness.form_names import ENGINES
from tests.support import run_python

pytestmark = pytest.mark.slow


@pytest.mark.timeout(1000)
@pytest.mark.parametrize(
    ("count", "forms"),
    [(1, ENGINES[:4]), pytest.param(8, [*ENGINES, "keras", "checkpoint"], marks=pytest.mark.long)],
)
def test_eight_threads_call_load_and_close_at_once(run, count, forms):
    found = run("lifetimes", "threads", count, *forms, timeout=900)
    print(found)
    for outcomes in found.values():
        assert outcomes["right"] > 0
        assert outcomes.keys() <= {"right", "ClosedError"}


@pytest.mark.parametrize("count", [10, pytest.param(100, marks=pytest.mark.long)])
def test_objects_are_closed_and_collected_in_any_order(run, count):
    assert run("lifetimes", "collection", count).keys() == {"right", "ClosedError"}


def test_exit_with_work_in_flight(run):
    assert run("lifetimes", "exit_in_flight", 3) == {"started": 4}


@pytest.mark.parametrize(
    "form", ["tflite", "onnxruntime", "openvino", pytest.param("keras", marks=pytest.mark.long)]
)
def test_exit_while_daemon_threads_call_and_load(run, form):
    assert run("lifetimes", "exit_during_calls", 3, form, is_tidy=False) == {"started": 3}


def test_a_forked_child_is_refused_the_parents_models(run):
    """For each: calling the parent's model, closing it, and loading it anew."""
    refused = "FailedPreconditionError"
    assert run("forks", "tflite", "onnxruntime", "openvino", "split_onnxruntime") == {
        "tflite": [refused, "right", "right"],
        "onnxruntime": [refused, "right", "right"],
        "openvino": [refused, "right", "right"],  # on TensorFlow, with a warning
        "split_onnxruntime": [refused, "right", refused],
    }


def test_a_graph_is_read_while_it_grows(run):
    assert run("lifetimes", "growing_graph", 1500) == {"consumers": 1500, "of the op": 1500}


def test_calls_after_an_op_that_cannot_be_placed_was_added(run):
    outcomes = run("lifetimes", "spoiled_graph", 20)
    assert outcomes == {"right": 20, "InvalidArgumentError": 20}


def test_pools_of_processes(run):
    assert run("pools") == {
        "fork before use": ["right"],
        "fork": ["FailedPreconditionError"],
        "spawn": ["right"],
        "forkserver": ["right"],
    }


ENDLESS_CALL = """
    import sys, threading, time
    import tensorbind as tb

    count = tb.load(sys.argv[1]).signatures["count"]
    count(1)
    threading.Thread(target=count, args=(2**31 - 1,), daemon=True).start()
    time.sleep(0.2)
"""


@pytest.mark.long
@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_exit_during_a_daemon_threads_endless_call(tmp_path, engine):
    save_small(tmp_path)
    add_engine_files(tmp_path, engine, ["count"])
    assert not run_python(ENDLESS_CALL, tmp_path).stderr
