import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tensorbind as tb
from tensorbind.core.dispatch._dispatch import apply
from tensorbind.errors import ClosedError, InvalidArgumentError
from tests.support import REPOSITORY, run_python

TWO = tb.proto.ConfigProto(device_count={"CPU": 2})


def test_a_context_has_its_own_config():
    with tb.EagerContext(TWO, threads=1) as context:
        assert sum(device.type == "CPU" for device in context.devices) == 2
    with pytest.raises(tb.TensorbindError, match="'silent'"):
        tb.EagerContext(placement="loud")


@pytest.mark.parametrize("placement", ["explicit", "warn", "silent", "silent_for_int32"])
def test_placement_policies(placement):
    with tb.EagerContext(TWO, placement=placement), tb.device("cpu:0"):
        x = -tb.Float32(1)
        with tb.device("cpu:1"):
            if placement in ("warn", "silent"):
                assert (-x).item() == 1
            else:
                with pytest.raises(InvalidArgumentError, match="device"):
                    apply("Neg", [x])


@pytest.mark.parametrize("reveal", ["wait", "read"])
def test_an_asynchronous_failure_shows_once(reveal):
    with tb.EagerContext(asynchronous=True) as context:
        x = tb.Int32([1])
        for _ in range(100):
            x = x + 1
        assert x.tolist() == [101]
        bad = apply("FloorDiv", [x, 0])
        with pytest.raises(InvalidArgumentError, match="zero"):
            context.wait() if reveal == "wait" else bad.numpy()
        assert (x + 1).tolist() == [102]
        with pytest.raises(InvalidArgumentError, match="zero"):
            (bad + 1).numpy()
        assert (x + 2).tolist() == [103]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_tensors_outlive_and_cross_contexts(asynchronous):
    with tb.EagerContext(TWO, asynchronous=asynchronous) as context, tb.device("cpu:1"):
        x, text = tb.Float32([1]) + 1, tb.String("a") + "b"
    assert (x + x).tolist() == [4]
    with tb.EagerContext():
        assert ((x * x).tolist(), (text + "c").item()) == ([4], b"abc")
    for use in (context.as_default, context.wait, lambda: context.devices):
        with pytest.raises(ClosedError):
            use()


def test_closing_inside_the_block_stops_ops():
    with tb.EagerContext() as context:
        context.close()
        with pytest.raises(ClosedError):
            tb.Int32(1) + 1


def test_resources_stay_in_their_context():
    with tb.EagerContext():
        handle = apply("VarHandleOp", [], {"dtype": tb.Int32, "shape": []})
    with pytest.raises(InvalidArgumentError, match="EagerContext that made it"):
        apply("VarIsInitializedOp", [handle])


@pytest.mark.parametrize("asynchronous", [False, True])
def test_collection_in_any_order(asynchronous):
    for order in itertools.permutations(["context", "tensor", "array"]):
        held = {"context": tb.EagerContext(asynchronous=asynchronous)}
        with held["context"].as_default():
            held["tensor"] = tb.Float32([1]) + 1
        held["array"], free = held["tensor"].numpy(), held["context"]._native.handle._free
        for name in order:
            assert all(held[each].tolist() == [2] for each in held if each != "context")
            del held[name]
            gc.collect(0)
        assert not free.alive


@pytest.mark.parametrize("asynchronous", [False, True])
def test_threads_share_a_context(asynchronous):
    context = tb.EagerContext(asynchronous=asynchronous)

    def count(step):
        with context.as_default():
            total = tb.Int32(0)
            for _ in range(300):
                total = total + step
            return total

    with ThreadPoolExecutor(4) as pool:
        assert [each.item() for each in pool.map(count, range(8))] == list(range(0, 2400, 300))


def test_a_block_is_local_to_its_thread():
    with tb.Graph().as_default(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: tb.Int32(1) + 1).result().graph is None


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow():
    program = """
        import tensorbind as tb
        tb.configure(eager_context=tb.EagerContext(threads=1))
        def pages(rounds):
            x = tb.Float32([1] * 64)
            for n in range(rounds):
                y = x + x + x + x + x + x + x + x + x
                y.numpy() if n % 2 else x * float(n)
                x * 2.0
            return int(open("/proc/self/statm").read().split()[1])
        print(-pages(3000) + pages(9000))
    """
    assert int(run_python(program).stdout) < 250  # pages: 11 bytes for each op


def test_running_a_model_imports_no_computing():
    program = """
        import sys, numpy as np, tensorbind as tb
        tb.load(sys.argv[1] + "/model")(np.load(sys.argv[1] + "/images.npy"))
        print(*sys.modules)
    """
    modules = set(run_python(program, REPOSITORY / "examples/digits").stdout.split())
    unwanted = ["ops", "tracing", "core.dispatch._dispatch", "core.tensor._tensor", "_native.eager"]
    assert "tensorbind.core.session._session" in modules
    assert not modules & {f"tensorbind.{name}" for name in unwanted}
