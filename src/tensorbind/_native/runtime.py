"""Opening the runtime, once, and the settings that it fixes for the whole process."""

import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorbind._native import _ffi, discovery
from tensorbind.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    RuntimeUnavailableError,
    TensorbindWarning,
)

Pointer = Any
ffi: Any = _ffi.ffi

LOG_VARIABLE = "TENSORBIND_LOG"
LOG_LEVELS = {"info": "0", "1": "0", "warning": "1", "error": "2", "off": "3", "0": "3", "": "3"}
# The runtime's own variables, behind `configure`.
ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
GPU_GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"
LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
FORK_MESSAGE = (
    "this process was forked after TensorFlow's threads had started, and they do not survive "
    "a fork; use multiprocessing's 'spawn' or 'forkserver', or load models only after forking"
)


class _Process:
    lock = threading.RLock()
    library: Any = None
    path: Path
    opening = False
    threads_started = False
    forked = False
    shares_intra_op_pool = False
    environment: dict[str, str] = {}  # noqa: RUF012


def api() -> Any:
    """The C API, opened on first use."""
    if _Process.library is None:
        with _Process.lock:
            refuse_if_forked()
            if _Process.library is None:
                _Process.opening = True
                try:
                    _Process.library = _open()
                finally:
                    _Process.opening = False
    return _Process.library


def is_open() -> bool:
    return _Process.library is not None


def version() -> str:
    return text(api().TF_Version())


def path() -> Path:
    api()
    return _Process.path


def text(pointer: Pointer) -> str:
    return str(ffi.string(pointer), "utf-8", "replace")


def refuse_if_forked() -> None:
    if _Process.forked:
        raise FailedPreconditionError(FORK_MESSAGE)


@contextlib.contextmanager
def starting_threads(intra_op_threads: int) -> Iterator[None]:
    """Wraps the creation of a session or eager context; the first one reads the environment."""
    refuse_if_forked()
    with _Process.lock:
        if _Process.threads_started:
            yield
        else:
            _Process.threads_started = True
            _Process.shares_intra_op_pool = _official_context_exists()
            with _startup_environment():
                yield
    if intra_op_threads > 0 and _Process.shares_intra_op_pool:
        warnings.warn(
            f"{intra_op_threads} intra-op threads cannot take effect: the tensorflow package ran "
            "first and fixed that pool for the process; load the model before using it",
            TensorbindWarning,
            stacklevel=2,
        )


def fix_setting(name: str, variable: str, value: str) -> None:
    """Set an environment variable that the runtime reads once, or warn that it is too late."""
    with _Process.lock:
        if not has_read_settings():
            _Process.environment[variable] = value
        elif setting(variable) != value:
            warnings.warn(
                f"{name} cannot take effect: the runtime read it on first use; configure it at "
                "the start of the program",
                TensorbindWarning,
                stacklevel=3,
            )


def has_read_settings() -> bool:
    return is_open() or "tensorflow" in sys.modules


def setting(variable: str) -> str | None:
    return _Process.environment.get(variable, os.environ.get(variable))


def release_memory() -> None:
    """Hand freed heap pages back to the system, which glibc otherwise keeps."""
    if trim := getattr(ffi.dlopen(None), "malloc_trim", None):
        trim(0)


def _official_context_exists() -> bool:
    context = getattr(sys.modules.get("tensorflow.python.eager.context"), "_context", None)
    return bool(getattr(context, "_initialized", False))


@contextlib.contextmanager
def _startup_environment() -> Iterator[None]:
    """Variables that the runtime reads once. They are taken back, so children do not get them."""
    level = os.environ.get(LOG_VARIABLE, "")
    if level.lower() not in LOG_LEVELS:
        raise InvalidArgumentError(
            f"{LOG_VARIABLE} must be info, warning, error or off, but is {level[:40]!r}"
        )
    settings = {
        LOG_LEVEL: LOG_LEVELS[level.lower()],
        # Gives each session its own intra-op pool. Otherwise the first one sizes it for all.
        "TF_OVERRIDE_GLOBAL_THREADPOOL": "1",
        **_Process.environment,
    }
    _Process.environment = settings
    for name, value in settings.items():
        os.putenv(name, value)
    try:
        yield
    finally:
        for name in settings:
            if name in os.environ:
                os.putenv(name, os.environ[name])
            else:
                os.unsetenv(name)


def _open() -> Any:
    framework, main = discovery.find_libraries()
    # Without NODELETE the library is unmapped at exit, before its own exit handlers run.
    flags = os.RTLD_LAZY | os.RTLD_LOCAL | os.RTLD_NODELETE
    try:
        with _startup_environment():
            ffi.dlopen(str(framework), flags)
            library = ffi.dlopen(str(main), flags)
        found = text(library.TF_Version())
    except (OSError, ffi.error, AttributeError) as error:
        raise RuntimeUnavailableError(
            f"cannot open TensorFlow's runtime: {str(error)[-300:]}; {discovery.REMEDY}"
        ) from None
    is_old = discovery.check_version(found, main.parent, discovery.REMEDY) < (2, 21)
    if is_old and "tensorflow" not in sys.modules:
        _set_abseil_log_level(framework, int(_Process.environment[LOG_LEVEL]))
    _Process.path = main
    _keep_activations_in_the_heap()
    return library


def _set_abseil_log_level(framework: Path, level: int) -> None:
    """Before 2.21 the variable does not reach what TensorFlow logs through Abseil."""
    import ctypes

    library = ctypes.CDLL(str(framework), os.RTLD_LAZY)
    for release in ("20250127", "20250512"):  # of the 2.20 wheel, and of conda-forge's 2.19
        symbol = f"_ZN4absl12lts_{release}14SetMinLogLevelENS0_18LogSeverityAtLeastE"
        if hasattr(library, symbol):
            library[symbol](level)


def _keep_activations_in_the_heap() -> None:
    """glibc hands blocks back to the system until it has seen larger ones freed, so each call of a
    model would fault its activations in again. One untouched block, near the most that glibc
    adapts to, ends that."""
    bytes(31 << 20)


def _after_fork() -> None:
    _Process.lock = threading.RLock()
    _Process.forked = _Process.forked or _Process.threads_started or _Process.opening


if hasattr(os, "register_at_fork"):  # absent on Windows, which must reach its own message
    os.register_at_fork(after_in_child=_after_fork)
