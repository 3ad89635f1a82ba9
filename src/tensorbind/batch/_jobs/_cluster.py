"""Running the tasks of a job on the workers of a Dask scheduler."""

import contextlib
import importlib
import logging
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from tensorbind._base.messages import short_repr, warn
from tensorbind.batch._row_errors import PrepareFailed
from tensorbind.errors import (
    AbortedError,
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidTypeError,
    PathNotFoundError,
    PermissionDeniedError,
    TensorbindError,
    UnauthenticatedError,
    UnavailableError,
    UnknownError,
)

R = TypeVar("R")

CONNECT_SECONDS = 10.0
WORKER_SECONDS = 60.0
_GLANCE_SECONDS = 0.05
_CENSUS_SECONDS = 1.0
_INSTALL = "pip install 'tensorbind[cluster]'"
_OF_ONE_MACHINE = (
    DeadlineExceededError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnavailableError,
)


def run_tasks(
    address: str, tasks: Sequence[Callable[[], R]], on_done: Callable[[int, R], None]
) -> None:
    """Run each task on some worker, and call `on_done(index, result)` here, once for each.

    Those of a lost worker run again, so tasks must be idempotent. Any error, or Ctrl-C, cancels
    the tasks that have not started.
    """
    try:
        import distributed
    except ImportError:
        raise FailedPreconditionError(
            f"running on a scheduler needs Dask; install the cluster extra: {_INSTALL}"
        ) from None
    # As bytes, so that the scheduler needs no tensorbind, and a worker can say that it has none.
    try:
        with _quiet():
            payloads = [distributed.protocol.pickle.dumps(task) for task in tasks]
    except Exception as error:
        raise InvalidTypeError(
            f"cannot send the predictor to the workers ({error!s:.150}); its `prepare` function "
            "must be one that can be pickled, so let it open files and make locks when it is called"
        ) from None
    job = uuid.uuid4().hex
    keys = [(f"tensorbind-{job}", index) for index in range(len(tasks))]
    # Closing the client makes the scheduler drop whatever is left.
    with _quiet(), contextlib.closing(_connect(distributed, address)) as client:
        pending = dict(enumerate(client.map(_envelope(), payloads, key=keys)))
        census = _Census(client, address)
        while pending:
            for index in [index for index, future in pending.items() if future.done()]:
                try:
                    outcome = pending[index].result(CONNECT_SECONDS)
                except TimeoutError:  # its worker went before handing it over, so it runs again
                    break
                except distributed.KilledWorker as error:
                    raise AbortedError(
                        f"{error.allowed_failures + 1} workers died while running part {index + 1} "
                        f"of {len(tasks)}; see their logs, and if memory ran out, lower the batch "
                        "size or raise their --memory-limit"
                    ) from None
                except (CancelledError, OSError):
                    raise _lost(address) from None
                except Exception as error:
                    raise UnknownError(
                        f"Dask could not run a task: {error!r:.200}; check that the scheduler and "
                        "workers have this machine's versions of Python and Dask"
                    ) from None
                on_done(index, _opened(*outcome))
                pending.pop(index).release()
            if pending:
                census.check()
                time.sleep(_GLANCE_SECONDS)


def _connect(distributed: Any, address: str) -> Any:
    wrong = InvalidArgumentError(
        f"expected a scheduler's address such as tcp://host:8786, but got {short_repr(address)}"
    )
    # Given no address, Dask would start a cluster of its own.
    if not isinstance(address, str) or not address.strip():
        raise wrong
    try:
        host, port = distributed.comm.get_address_host_port(address)
        if not host or not 0 < port < 1 << 16:
            raise wrong
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError, NotImplementedError):
        raise wrong from None
    except (OSError, RuntimeError):
        raise UnavailableError(
            f"no Dask scheduler answered at {short_repr(address)} within {CONNECT_SECONDS:g} s; "
            "give the address that `dask scheduler` prints"
        ) from None


class _Census:
    """Dask would wait for workers for ever, and in silence."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._asked = time.monotonic()
        self._deadline: float | None = None

    def check(self) -> None:
        now = time.monotonic()
        if now < self._asked + _CENSUS_SECONDS:
            return
        self._asked = now
        client = self._client
        if client.status != "running":
            raise _lost(self._address)
        try:
            workers = client.sync(client.scheduler.ncores, callback_timeout=WORKER_SECONDS)
        except (OSError, AttributeError):  # the client drops its scheduler when it disconnects
            raise _lost(self._address) from None
        if workers:
            self._deadline = None
        elif self._deadline is None:
            self._deadline = now + WORKER_SECONDS
            warn(
                f"the scheduler has no workers; waiting up to {WORKER_SECONDS:g} s for one",
                stacklevel=3,
            )
        elif now > self._deadline:
            raise UnavailableError(
                f"the scheduler at {short_repr(self._address)} had no workers for "
                f"{WORKER_SECONDS:g} s; start some with `dask worker ADDRESS`"
            )


def _envelope() -> Callable[[bytes], tuple[str, str, Any]]:
    """What a worker runs. Being nested, it travels as code: it must use no global of this module.

    The check is made with every task, since workers may join at any time.
    """
    wanted = importlib.import_module("tensorbind").__version__

    def run(payload: bytes) -> tuple[str, str, Any]:
        import importlib
        import pickle

        from distributed import get_worker

        worker = get_worker().address
        try:
            found = getattr(importlib.import_module("tensorbind"), "__version__", None)
        except ImportError:
            found = None
        if found != wanted:
            has = f"version {found}" if found else "none"
            return worker, "unfit", f"expected tensorbind {wanted}, but it has {has}"
        try:
            return worker, "result", pickle.loads(payload)()
        except ImportError as error:
            return worker, "unfit", str(error)
        except Exception as error:
            return worker, "error", error

    return run


def _opened(worker: str, kind: str, value: Any) -> Any:
    if kind == "result":
        return value
    if kind == "unfit":
        raise FailedPreconditionError(
            f"worker {worker} cannot run the job: {value:.200}; install the same version on "
            f"every machine with {_INSTALL}"
        )
    if isinstance(value, FileNotFoundError):
        raise PathNotFoundError(
            f"on worker {worker}: {value!s:.300}; every worker must see the model, the input and "
            "the output's folder, on object storage or at the same paths on shared storage"
        )
    if isinstance(value, _OF_ONE_MACHINE):
        raise type(value)(f"on worker {worker}, which has its own settings: {value}")
    if isinstance(value, TensorbindError | PrepareFailed):
        raise value
    raise UnknownError(f"a task failed on worker {worker}: {value!r:.300}") from value


def _lost(address: str) -> UnavailableError:
    return UnavailableError(
        f"the scheduler at {short_repr(address)} went away or dropped the job; once it is back, "
        "continue with --resume"
    )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks of what is reported here, and warns of any difference in versions."""
    logger = logging.getLogger("distributed")
    loggers = {each: each.level for each in (logger, logger.getChild("client"))}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(distributed|dask)\b")
        for each in loggers:
            each.setLevel(logging.CRITICAL + 1)
        try:
            yield
        finally:
            for each, level in loggers.items():
                each.setLevel(level)
