import pytest


def test_eight_threads_call_load_and_close_at_once(run):
    outcomes = run("lifetimes", "threads", 6)
    assert outcomes["right"] > 0
    assert outcomes.keys() <= {"right", "ClosedError"}


def test_objects_are_closed_and_collected_in_any_order(run):
    outcomes = run("lifetimes", "collection", 10)
    assert outcomes.keys() == {"right", "ClosedError"}


@pytest.mark.long
@pytest.mark.parametrize("case", ["threads", "collection"])
def test_many_more_orders(run, case):
    assert run("lifetimes", case, 100).keys() == {"right", "ClosedError"}


def test_exit_with_work_in_flight(run):
    assert run("lifetimes", "exit_in_flight", 3) == {"started": 4}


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
