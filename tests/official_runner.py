"""Imports official TensorFlow once, and runs each program that it is sent in a forked child.

That import takes longer than most of the programs do. A request is a line of JSON on standard
input, and the answer is the child's exit status.
"""

import gc
import json
import os
import runpy
import signal
import sys
import traceback

# Python's default has it walk TensorFlow's million objects again and again.
gc.set_threshold(100_000)
runpy.run_path(f"{os.path.dirname(__file__)}/../benchmarks/plain_install/sitecustomize.py")
import tensorflow  # noqa: E402, F401

gc.freeze()


def run(program, is_file, arguments, folder, environment, stdout, stderr, seconds):
    signal.alarm(seconds)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate([os.devnull, stdout, stderr]):
        os.dup2(os.open(path, os.O_RDWR), number)
    sys.argv = [program if is_file else "-c", *arguments]
    sys.path[0] = os.path.dirname(program) if is_file else ""
    if is_file:
        runpy.run_path(program, run_name="__main__")
    else:
        exec(program, {"__name__": "__main__"})


for line in sys.stdin:
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    status = 0
    try:
        run(**json.loads(line))
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            status = 1
            traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
