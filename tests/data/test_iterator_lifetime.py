import concurrent.futures
import sys

import pytest

from tensorbind.data import Dataset
from tests.support import run_python


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("count", [100, pytest.param(1000, marks=pytest.mark.long)])
def test_dropped_iterators_leave_no_threads_or_memory(count):
    program = """
        import gc, os, sys, time
        import numpy as np
        from tensorbind.data import Dataset

        gc.disable()
        rows = Dataset.from_arrays(np.ones((16, 10_000), "f")).map(lambda x: x + 1.0, parallel=2)

        def after(count):
            for _ in range(count):
                next(iter(rows.cache().shuffle(8).repeat().batch(2).prefetch(2)))
            time.sleep(0.2)
            pages = int(open("/proc/self/statm").read().split()[1])
            return len(os.listdir("/proc/self/task")), pages * os.sysconf("SC_PAGE_SIZE") >> 20

        print(*after(50), *after(int(sys.argv[1])))
    """
    done = run_python(program, count)
    threads, megabytes, later_threads, later_megabytes = map(int, done.stdout.split())
    assert later_threads <= threads
    assert later_megabytes - megabytes < 16  # each leaked buffer would add 0.3
    assert done.stderr == ""


def test_exit_with_live_iterators_is_quiet():
    program = """
        import threading
        from tensorbind.data import Dataset

        endless = Dataset.range(10**6).cache().repeat().map(lambda x: x * 2, parallel=4)
        live = [iter(endless.prefetch(10**6)) for _ in range(3)]
        print(*[next(each).item() for each in live])
        threading.Thread(target=lambda: all(1 for _ in live[0]), daemon=True).start()
    """
    done = run_python(program, timeout=60)
    assert (done.stdout, done.stderr) == ("0 0 0\n", "")


def test_threads_share_an_iterator():
    iterator = iter(Dataset.range(2000).prefetch(4))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda _: [int(each) for each in iterator], range(4))
    assert sorted(each for part in parts for each in part) == list(range(2000))
