"""Reading a pipeline's elements."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from tensorbind.core._dispatch import _wrapped, execute
from tensorbind.core._eager import current_context
from tensorbind.core._op_spec import op_spec
from tensorbind.core._plans import planned
from tensorbind.core._scope import CURRENT, changed
from tensorbind.data._stage import Pass, Stage
from tensorbind.errors import FailedPreconditionError, InvalidArgumentError, OutOfRangeError
from tensorbind.tracing import _nest

_HOST = "/device:CPU:0"
_DEVICE = _HOST.encode()


def on_host() -> contextlib.AbstractContextManager[None]:
    """Run ops at once, on the CPU, and unseen by tapes."""
    return changed(graph=None, device=_HOST, control_inputs=(), recorders=())


class DatasetIterator(Iterator[Any]):
    """One pass. Its buffers and threads are freed when it ends or is dropped, and at exit."""

    def __init__(self, stage: Stage, run: Pass) -> None:
        if CURRENT.get().graph is not None:
            raise FailedPreconditionError(
                "a dataset cannot be iterated in a graph or a traced function; loop over it "
                "outside, and pass each element in"
            )
        with on_host():
            dataset = stage.build(run)
            iterator = execute("AnonymousIteratorV3", (), stage.form)[0]
            execute("MakeIterator", [dataset, iterator])
            self._attrs = planned(op_spec("IteratorGetNext"), [iterator], stage.form)[0].encoded
        context = current_context()
        self._native = context._native
        self._layout, self._width, self._checks = stage.layout, len(stage.specs), stage.checks
        self._owes_element = stage.is_endless or bool(stage.count)
        self._handles = [iterator._value]
        # The finalizer holds the stages, so their functions stay registered until its threads end.
        self._free = weakref.finalize(self, _free, self._handles, stage, run, context)

    def __next__(self) -> Any:
        handles = self._handles[:]  # another thread may reach the end meanwhile
        if not handles:
            raise StopIteration
        try:
            results = self._native.execute(
                b"IteratorGetNext", handles, self._attrs, self._width, _DEVICE
            )
        except OutOfRangeError as error:
            if "End of sequence" not in (error.native_message or ""):
                raise
        else:
            self._owes_element = False
            tensors = _wrapped(self._native, results)
            return tensors[0] if self._layout is None else _nest.unflatten(self._layout, tensors)
        del handles
        self._free()
        for check in self._checks:
            check()
        if self._owes_element:
            raise InvalidArgumentError(
                "expected elements to repeat for ever, but got none; check the files and filters"
            )
        raise StopIteration


def _free(handles: list[Any], *_needed: object) -> None:
    handles.clear()
