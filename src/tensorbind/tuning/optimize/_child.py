"""A process that works with the runtime for `optimize`, and may crash or hang without harm."""

import contextlib
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from tensorbind import errors
from tensorbind.formats.saved_model import OPT_OUT


class Failure(Exception):
    """A task gave no result. `error` is set if it raised one of ours."""

    error: errors.TensorbindError | None = None


class OutOfTime(Failure):
    def __init__(self) -> None:
        super().__init__("it did not finish in the time allowed")


class Child:
    """Runs methods of `_worker.Worker`, which is made from the job file in `scratch`."""

    def __init__(self, scratch: Path) -> None:
        environment = {name: value for name, value in os.environ.items() if name != OPT_OUT}
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tensorbind.tuning.optimize._worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd=scratch,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the parent, which then ends its children
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, task: str, until: float, **arguments: object) -> Any:
        """The task's result. If the monotonic clock passes `until` first, the child is ended."""
        reply = json.loads(self._exchange(json.dumps([task, arguments]).encode(), until))
        if "error" not in reply:
            return reply["result"]
        cls = getattr(errors, reply["error"], None)
        failure = Failure(reply["message"] if cls else f"{reply['error']}: {reply['message']}")
        failure.error = cls and cls(reply["message"])
        raise failure

    def _exchange(self, request: bytes, until: float) -> bytes:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        if requests.closed:
            raise Failure("its process had ended")
        with contextlib.suppress(BrokenPipeError):  # the missing reply reports it
            requests.write(request + b"\n")
        waiting = select.poll()
        waiting.register(replies, select.POLLIN)
        line = b""
        while not line.endswith(b"\n"):
            left = until - time.monotonic()
            if left <= 0:
                self.close()
                raise OutOfTime
            if waiting.poll(min(left, 60) * 1000):
                if not (more := replies.read(1 << 16)):
                    self.close()
                    raise Failure(f"its process crashed (status {self._process.returncode})")
                line += more
        return line

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            if pipe is not None:
                pipe.close()
