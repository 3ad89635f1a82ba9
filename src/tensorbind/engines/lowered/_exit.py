"""Keeping daemon threads out of the engines while Python exits.

Python ends such a thread as it takes the GIL back, by unwinding its stack. If ONNX Runtime or
OpenVINO is on that stack, the process aborts.
"""

import atexit
import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_MAX_WAIT_SECONDS = 5
_under_way: list[Any] = []  # a back end for each call
_exiting_thread: int | None = None


def finished_before_exit(method: F) -> F:
    """For a back end's methods, which must not call each other.

    Exit stops the calls that are under way and waits for them, and their threads then halt.
    """

    @functools.wraps(method)
    def counted(*arguments: Any) -> Any:
        _under_way.append(arguments[0])
        try:
            if _exiting_thread is None or _exiting_thread == threading.get_ident():
                return method(*arguments)
        finally:
            _under_way.remove(arguments[0])
            if _exiting_thread is not None and _exiting_thread != threading.get_ident():
                threading.Event().wait()  # an exception would free its model, within the engine

    return cast(F, counted)


class _AfterExitHandlers:
    """A program's own exit handlers may need its threads to go on calling models. So the work is
    done as this object is freed, which `atexit` does once it has run them all."""

    is_exiting = False

    def note_exit(self) -> None:
        self.is_exiting = True

    def __del__(self) -> None:
        global _exiting_thread
        if self.is_exiting:
            _exiting_thread, end = threading.get_ident(), time.monotonic() + _MAX_WAIT_SECONDS
            while _under_way and time.monotonic() < end:
                for backend in list(_under_way):
                    with contextlib.suppress(AttributeError):  # it is still being made
                        backend.close()
                time.sleep(0.001)


atexit.register(_AfterExitHandlers().note_exit)
os.register_at_fork(after_in_child=_under_way.clear)
