"""A model whose signatures follow the routes of a manifest, and run on TensorFlow otherwise."""

import threading
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from tensorbind._base.messages import warn
from tensorbind.engines._threaded import ThreadedEngine
from tensorbind.engines.lowered._calls import RouteCall
from tensorbind.engines.lowered._parts import Parts
from tensorbind.engines.lowered._routes import (
    checked_routes,
    differs_in_defaults,
    tensors,
    unfed_inputs,
)
from tensorbind.errors import DataLossError, RuntimeUnavailableError
from tensorbind.formats.saved_model import Route, SignatureSpec, StoredModel, ignoring
from tensorbind.model import Call, Request

if TYPE_CHECKING:
    import tensorbind.proto as proto
    from tensorbind.engines.tensorflow import TensorFlowEngine


class LoweredEngine(ThreadedEngine):
    """`start_tensorflow` is called when TensorFlow is first needed, which may be never."""

    def __init__(
        self,
        stored: StoredModel,
        specs: Mapping[str, SignatureSpec],
        parts: Parts,
        start_tensorflow: Callable[[], "TensorFlowEngine"],
    ) -> None:
        super().__init__()
        self.stored, self.specs, self.parts = stored, specs, parts
        self.tensorflow: TensorFlowEngine | None = None
        self._routes = checked_routes(parts.manifest, specs)
        self._start_tensorflow = start_tensorflow
        self._lock = threading.Lock()

    def prepare(self, key: str | None) -> None:
        """Load a signature's files now, rather than on its first call."""
        for stage in self._routes[key].stages if key in self._routes else ():
            if stage.file is not None:
                self.parts.get(stage)

    def profiled(self) -> "LoweredEngine":
        """The same model, on back ends that time their nodes. Close only its `parts`."""
        old = self.parts
        tuning = old.tuning._replace(is_profiled=True)
        parts = Parts(old.folder, old.manifest, old.engine, tuning, old.uses_compiled)
        return LoweredEngine(self.stored, self.specs, parts, self.on_tensorflow)

    def engines(self, key: str, options: "proto.RunOptions | None") -> tuple[str, ...]:
        route = self._route(key, options)
        if route is None:
            return ("tensorflow",)
        return (self.parts.engine,) if route.is_whole else ("tensorflow", self.parts.engine)

    def missing_inputs(self, key: str, spec: SignatureSpec, given: Collection[str]) -> list[str]:
        self.check_open()
        route, fed = self._route(key, None), tensors(spec.inputs[name] for name in given)
        if route is None or differs_in_defaults(route, fed, self.parts.manifest):
            return self.on_tensorflow().missing_inputs(key, spec, given)
        return unfed_inputs(route, spec, given)

    def bind(self, request: Request) -> Call:
        self.check_open()
        route = self._route(request.key, request.options)
        if route is not None and not differs_in_defaults(route, request.feeds, self.parts.manifest):
            try:
                return RouteCall(self, route, request).chosen()
            except DataLossError as error:
                self.on_tensorflow(f"the engine's files cannot be used ({error})")
                self._routes.pop(request.key, None)
                warn(ignoring(self.stored.folder.path, error), stacklevel=5)
        return self.on_tensorflow("this call runs on TensorFlow").bind(request)

    def on_tensorflow(self, why: str = "this use of the model needs it") -> "TensorFlowEngine":
        self.check_open()  # before the lock, which another thread may have held at a fork
        with self._lock:
            if self.tensorflow is None:
                self.stored.check_unchanged()
                try:
                    self.tensorflow = self._start_tensorflow()
                except RuntimeUnavailableError as error:
                    raise RuntimeUnavailableError(f"{why}, and {error}") from None
            if self.is_closed:
                self.tensorflow.close()
            return self.tensorflow

    def close(self) -> None:
        self.is_closed = True
        if not self.is_inherited:
            self.parts.close()
        if self.tensorflow is not None:
            self.tensorflow.close()
        self.stored.folder.close()

    def _route(self, key: str, options: "proto.RunOptions | None") -> Route | None:
        """Of all run options, the other engines can honour only a timeout."""
        if self.tensorflow is not None and self.tensorflow.is_exposed:
            return None
        if options and any(field.name != "timeout_in_ms" for field, _ in options.ListFields()):
            return None
        return self._routes.get(key)
