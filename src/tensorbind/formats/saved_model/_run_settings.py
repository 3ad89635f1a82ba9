"""The run settings that `optimize` stores beside a model, and applying them when it is loaded."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import tensorbind.proto as proto
from tensorbind._base import discovery
from tensorbind._base.messages import warn
from tensorbind.formats.saved_model._machine import cores, has_gpu_device, processor_name

FILE = Path("assets.extra", "tensorbind.json")
VERSION = 1
OPT_OUT = "TENSORBIND_TUNED"
_MAX_BYTES = 1 << 16


class Settings(NamedTuple):
    """Each default is what `load` does for a model that has no settings."""

    grappler: str = "default"  # or "off", or "remapper"
    threads: int | None = None  # for one op
    pool: int | None = None  # threads that run ops side by side, in place of the calling thread
    onednn: bool | None = None


def this_machine() -> dict[str, object]:
    """What measurements depend on. It is needed before the runtime opens, so asks it nothing."""
    return {
        "processor": processor_name(),
        "cores": cores(),
        "gpu": has_gpu_device(),
        "runtime_bytes": discovery.find_libraries()[1].stat().st_size,
    }


def write_settings(folder: Path, settings: Settings, tags: Iterable[str]) -> None:
    import json

    stored = {
        "version": VERSION,
        "tags": sorted(tags),
        "machine": this_machine(),
        "settings": settings._asdict(),
    }
    (folder / FILE).parent.mkdir(exist_ok=True)
    (folder / FILE).write_text(json.dumps(stored, indent=2) + "\n")


def stored_settings(folder: Path, tags: Iterable[str]) -> Settings:
    """As much of a model's settings as holds on this machine."""
    if not os.path.isfile(folder / FILE) or os.environ.get(OPT_OUT) == "0":
        return Settings()
    try:
        stored = _read(folder / FILE)
        settings = _checked(stored["settings"])
        machine, here = stored["machine"], this_machine()
        if stored["tags"] != sorted(tags):
            return Settings()
        if machine == here:
            if max(settings.threads or 1, settings.pool or 1) > cores():
                raise ValueError("it asks for more threads than there are cores")
            return settings
    except (OSError, ValueError, RecursionError) as error:
        warn(
            f"ignoring the run settings in {folder / FILE}: {error!s:.200}; "
            "optimize the model again, or delete the file",
            stacklevel=4,
        )
        return Settings()
    # A GPU depends on grappler for its data layout, which was not measured there.
    return Settings() if here["gpu"] else Settings(settings.grappler)


def _read(path: Path) -> dict[str, Any]:
    import json

    with path.open("rb") as file:
        stored = json.loads(file.read(_MAX_BYTES))
    version = stored.get("version") if isinstance(stored, dict) else None
    if version != VERSION:
        raise ValueError(f"expected version {VERSION}, but got {version!r:.40}")
    for key, kind in (("tags", list), ("machine", dict), ("settings", dict)):
        if not isinstance(stored.get(key), kind):
            raise ValueError(f"expected a {kind.__name__} as {key!r}")
    return dict(stored)


def _checked(fields: dict[str, Any]) -> Settings:
    settings = Settings(**{key: fields[key] for key in Settings._fields if key in fields})
    valid = {
        "grappler": settings.grappler in ("default", "off", "remapper"),
        "threads": _is_count(settings.threads),
        "pool": _is_count(settings.pool),
        "onednn": isinstance(settings.onednn, bool | None),
    }
    for key in valid:
        if not valid[key]:
            raise ValueError(f"{key} cannot be {fields[key]!r:.40}")
    return settings


def _is_count(value: object) -> bool:
    return value is None or (type(value) is int and value >= 1)


def configure(config: proto.ConfigProto, settings: Settings, threads: int | None) -> int | None:
    """Fill in what the caller's `config` and `threads` leave open. Returns the threads to use."""
    if not config.HasField("graph_options"):
        # A second round of grappler, and the older optimizer that runs after it, take a third of
        # the first call and leave later ones no faster.
        rewriting = config.graph_options.rewrite_options
        rewriting.meta_optimizer_iterations = proto.RewriterConfig.ONE
        config.graph_options.optimizer_options.opt_level = proto.OptimizerOptions.L0
        # This only tidies functions that are about to be inlined, by a slow trip through MLIR.
        rewriting.disable_tfg_optimizer = True
        if not has_gpu_device():  # these two study the whole graph, and then find nothing to do
            rewriting.memory_optimization = proto.RewriterConfig.NO_MEM_OPT
            rewriting.layout_optimizer = proto.RewriterConfig.OFF
        rewriting.disable_meta_optimizer = settings.grappler == "off"
        if settings.grappler == "remapper":
            rewriting.optimizers.append("remap")
    # The counts were measured together, so a caller who chooses one gets neither.
    if (
        threads is not None
        or config.intra_op_parallelism_threads
        or config.inter_op_parallelism_threads
        or config.session_inter_op_thread_pool
        or config.use_per_session_threads
        or any(f"TF_NUM_{kind}OP_THREADS" in os.environ for kind in ("INTRA", "INTER"))
        or "tensorflow" in sys.modules  # it may have fixed the pools
    ):
        return threads
    config.inter_op_parallelism_threads = settings.pool or 0
    return settings.threads
