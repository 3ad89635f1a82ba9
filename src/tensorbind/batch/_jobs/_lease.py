"""A lock on object storage, where nothing releases that of a process that is killed.

Its holder rewrites an object every few seconds. Another run watches the object, and takes it over
if it stays the same, so no two clocks need agree. A holder that was only held up finds that out
before it deletes anything or publishes its output.
"""

import contextlib
import itertools
import os
import threading
import time

from tensorbind.errors import PathNotFoundError, TensorbindError
from tensorbind.formats.remote import ObjectPath, delete_objects

RENEWAL_SECONDS = 2.0  # Cloud Storage takes one write of an object in a second
PATIENCE_SECONDS = 8.0


class Lease:
    def __init__(self, path: ObjectPath) -> None:
        self._path, self._token = path, os.urandom(8).hex().encode()
        self._renewals = itertools.count()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep, daemon=True)
        self.is_lost = False

    def acquire(self) -> bool:
        seen = now = self._read()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while now and now == seen and time.monotonic() < deadline:
            time.sleep(RENEWAL_SECONDS / 4)
            now = self._read()
        if now and now != seen:
            return False
        self._write()
        self._renewer.start()
        return True

    def is_held(self) -> bool:
        """It asks the server."""
        if not self.is_lost and not self._read().startswith(self._token):
            self.is_lost = True
        return not self.is_lost

    def release(self) -> None:
        self._released.set()
        # A server that keeps a renewal waiting is not waited for again. The lease then lapses.
        self._renewer.join(PATIENCE_SECONDS)
        if not self._renewer.is_alive() and self.is_held():
            delete_objects([self._path])

    def _keep(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS) and not self.is_lost:
            with contextlib.suppress(TensorbindError):  # the run's own requests will report it
                if self.is_held():
                    self._write()

    def _read(self) -> bytes:
        try:
            return self._path.read_bytes()
        except PathNotFoundError:
            return b""

    def _write(self) -> None:
        self._path.write_bytes(b"%s %d" % (self._token, next(self._renewals)))
