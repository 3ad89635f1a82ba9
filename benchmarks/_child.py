"""The child's side of `harness.Worker`. It imports little, because its start is being timed."""

import importlib
import json
import os
import sys
import time


def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def time_calls(call, seconds):
    call()  # Another process has had the caches since the last round.
    times = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    times.sort()
    return times[len(times) // 2]


def save(result, path):
    import numpy as np

    np.savez(path, *result)


def main(target, arguments):
    # Whatever an engine prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    module, function = target.split(":")
    call = getattr(importlib.import_module(module), function)(**json.loads(arguments))
    first = call()
    print("null", file=replies, flush=True)

    commands = {
        "time": lambda seconds: time_calls(call, seconds),
        "save": lambda path: save(first, path),
        "memory": resident_megabytes,
    }
    for line in sys.stdin:
        name, *values = json.loads(line)
        print(json.dumps(commands[name](*values)), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
