"""Settings that hold for the whole process."""

from typing import TYPE_CHECKING, Literal

from tensorbind._native import runtime
from tensorbind.core._settings import flag
from tensorbind.core._wording import unknown_name
from tensorbind.errors import InvalidTypeError

if TYPE_CHECKING:
    from tensorbind.core._eager import EagerContext


def configure(
    *,
    onednn: bool | None = None,
    gpu_memory_growth: bool | None = None,
    log: Literal["off", "error", "warning", "info"] | None = None,
    eager_context: "EagerContext | None" = None,
) -> None:
    """Choose process-wide settings. The runtime reads the first three once, on its first use:
    a different value after that gives a TensorbindWarning and has no effect.

    onednn: use oneDNN's kernels. By default the runtime decides by the processor.
    gpu_memory_growth: take GPU memory as it is needed, rather than nearly all at the start.
    log: which native logs reach stderr, in place of TENSORBIND_LOG.
    eager_context: the context for eager ops outside any `with`, in every thread.
    """
    if onednn is not None:
        runtime.fix_setting("onednn", runtime.ONEDNN, "1" if flag("onednn", onednn) else "0")
    if gpu_memory_growth is not None:
        value = "true" if flag("gpu_memory_growth", gpu_memory_growth) else "false"
        runtime.fix_setting("gpu_memory_growth", runtime.GPU_GROWTH, value)
    if log is not None:
        if not isinstance(log, str) or log not in runtime.LOG_LEVELS:
            raise unknown_name("log level", log, ["off", "error", "warning", "info"])
        runtime.fix_setting("log", runtime.LOG_LEVEL, runtime.LOG_LEVELS[log])
    if eager_context is not None:
        from tensorbind.core._eager import Default, EagerContext

        if not isinstance(eager_context, EagerContext):
            raise InvalidTypeError(
                f"expected an EagerContext, but got {type(eager_context).__name__}"
            )
        Default.context = eager_context
