"""Serving models by TensorFlow Serving's protocols. It needs the `serve` extra."""

import importlib.util as _util

from tensorbind._base.discovery import is_packed as _is_packed
from tensorbind._base.exports import offer as _offer
from tensorbind.errors import UnavailableError as _UnavailableError

_NEEDED = ("grpc_health", "orjson", "prometheus_client", "simdjson", "uvicorn")
if not all(map(_util.find_spec, _NEEDED)):
    raise _UnavailableError(
        "this deployment was packed without the server; pack the model again with --serve"
        if _is_packed()
        else "serving needs more packages; install tensorbind's `serve` extra, as in "
        "pip install 'tensorbind[serve]'"
    )

_OFFERED = {
    "_app": "App app",
    "_config_files": "read_batching read_metrics_path read_tls",
    "_server": "serve",
    "_settings": "MAX_SECONDS Batching Listening ModelConfig Plan Settings",
}
__getattr__ = _offer(__name__, _OFFERED)
__all__ = ["App", "app"]


def __dir__() -> list[str]:
    return __all__
