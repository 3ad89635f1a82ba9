"""The life of an engine whose library has threads, which a forked child does not inherit."""

import os
import weakref

from tensorbind.errors import ClosedError, FailedPreconditionError


class ThreadedEngine:
    """While it `is_inherited`, closing it must free nothing that the library holds."""

    def __init__(self) -> None:
        self.is_closed = self.is_inherited = False
        _LIVE.add(self)

    def check_open(self) -> None:
        if self.is_inherited:
            raise FailedPreconditionError(
                "cannot use the model: it was loaded before this process was forked, and its "
                'threads are gone; load it after the fork, or use the "spawn" start method'
            ) from None
        if self.is_closed:
            raise ClosedError("the model is closed; make or load a new one") from None


_LIVE: weakref.WeakSet[ThreadedEngine] = weakref.WeakSet()


def _disown_all() -> None:
    """In a forked child, both using and freeing a model would wait for threads that are gone."""
    for engine in _LIVE:
        if not engine.is_closed:
            import ctypes

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
            engine.is_closed = engine.is_inherited = True


os.register_at_fork(after_in_child=_disown_all)
