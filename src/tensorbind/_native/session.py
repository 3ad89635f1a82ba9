"""TF_Session, and runs whose feeds and fetches are bound ahead of time."""

from collections.abc import Sequence
from typing import NamedTuple

from tensorbind._native import runtime
from tensorbind._native.arrays import Data, take_array, to_tensor
from tensorbind._native.dtypes import Array
from tensorbind._native.graph import NativeGraph, Output
from tensorbind._native.handle import Handle
from tensorbind._native.runtime import Pointer, api, ffi, text
from tensorbind._native.status import Buffer, call, error_from, new_status, take_buffer

_NULL = ffi.NULL


class NativeSession:
    def __init__(self, graph: NativeGraph, config: bytes, intra_op_threads: int) -> None:
        lib = api()
        options = ffi.gc(lib.TF_NewSessionOptions(), lib.TF_DeleteSessionOptions)
        call(lib.TF_SetConfig, options, config, len(config))
        with graph.handle as pointer, runtime.starting_threads(intra_op_threads):
            # The runtime keeps a deleted graph, and so its operations, until its sessions end.
            self.handle = Handle(call(lib.TF_NewSession, pointer, options), _delete, "session")

    def close(self) -> None:
        self.handle.close(_cancel)

    def devices(self) -> list[tuple[str, str, int]]:
        """The name, type and memory limit of each device."""
        lib = api()
        with self.handle as session:
            found = ffi.gc(call(lib.TF_SessionListDevices, session), lib.TF_DeleteDeviceList)
        return [
            (
                text(call(lib.TF_DeviceListName, found, index)),
                text(call(lib.TF_DeviceListType, found, index)),
                call(lib.TF_DeviceListMemoryBytes, found, index),
            )
            for index in range(lib.TF_DeviceListCount(found))
        ]


class _Scratch(NamedTuple):
    """What one run writes to. Reused, since allocating it costs as much as a small kernel."""

    status: Pointer
    fed: Pointer
    fetched: Pointer


class BoundRun:
    """One TF_SessionRun with everything but the fed values prepared. Safe for many threads."""

    def __init__(
        self,
        session: NativeSession,
        feeds: Sequence[Output],
        feed_dtypes: Sequence[int],
        fetches: Sequence[Output],
        targets: Sequence[Pointer],
        options: bytes,
        wants_metadata: bool,
    ) -> None:
        self._lib = api()
        self._handle = session.handle
        self._feeds = ffi.new("TF_Output[]", list(feeds))
        self._dtypes = list(feed_dtypes)
        self._fetches = ffi.new("TF_Output[]", list(fetches))
        self._targets = ffi.new("TF_Operation*[]", list(targets))
        self._counts = len(feeds), len(fetches), len(targets)
        self._options = Buffer(options)
        self._wants_metadata = wants_metadata
        self._spare: list[_Scratch] = []

    def __call__(self, values: Sequence[Data], may_lend: bool) -> tuple[list[Array], bytes | None]:
        """The fetched arrays and the serialized RunMetadata.

        `may_lend` promises that no op of the run keeps or overwrites what is fed.
        """
        lib = self._lib
        feed_count, fetch_count, target_count = self._counts
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = _Scratch(
                new_status(),
                ffi.new("TF_Tensor*[]", feed_count),
                ffi.new("TF_Tensor*[]", fetch_count),
            )
        status, fed, fetched = scratch
        lender: list[object] | None = [] if may_lend else None
        metadata = lib.TF_NewBuffer() if self._wants_metadata else _NULL
        made = 0
        try:
            try:
                for dtype in self._dtypes:
                    fed[made] = to_tensor(values[made], dtype, lender)
                    made += 1
                with self._handle as session:
                    lib.TF_SessionRun(
                        session, self._options.pointer,
                        self._feeds, fed, feed_count,
                        self._fetches, fetched, fetch_count,
                        self._targets, target_count,
                        metadata, status,
                    )  # fmt: skip
            finally:
                # First, so that an output which shares a fed buffer is its only holder.
                for index in range(made):
                    lib.TF_DeleteTensor(fed[index])
                report = take_buffer(metadata) if self._wants_metadata else None
            if lib.TF_GetCode(status):
                self._handle.check_open()
                raise error_from(status)
            arrays = []
            for index in range(fetch_count):
                tensor, fetched[index] = fetched[index], _NULL
                arrays.append(take_array(tensor))
        except BaseException:
            for tensor in fetched:
                lib.TF_DeleteTensor(tensor)
            raise
        self._spare.append(scratch)
        return arrays, report


def _cancel(session: Pointer) -> None:
    api().TF_CloseSession(session, new_status())


def _delete(session: Pointer) -> None:
    _cancel(session)
    api().TF_DeleteSession(session, new_status())
    runtime.release_memory()
