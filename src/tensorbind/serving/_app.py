"""`app`: the REST API as an ASGI application."""

import weakref
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from tensorbind._base.arguments import (
    MAX_THREADS,
    flag,
    integer,
    one_or_many,
    optional_integer,
    seconds,
)
from tensorbind._base.closing import Closing
from tensorbind._base.files import PathLike, as_path
from tensorbind._base.messages import short_repr, unknown_name
from tensorbind.errors import InvalidTypeError
from tensorbind.formats import model_source
from tensorbind.formats.saved_model import tag_set
from tensorbind.serving._metrics import Metrics
from tensorbind.serving._models import Repository
from tensorbind.serving._protocols import Message, Receive, RestApi, Send, Workload, warm_up
from tensorbind.serving._settings import MAX_SECONDS, Batching, ModelConfig, Settings


class App(Closing):
    """What `app` returns: an ASGI application, to run or to mount in another."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._api = RestApi(repository, Workload(repository.settings.max_held_bytes))
        # The threads that look for versions would otherwise keep the models for ever.
        weakref.finalize(self, repository.close).atexit = False

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._api(scope, receive, send)
        elif scope["type"] == "lifespan":
            while (await receive())["type"] == "lifespan.startup":
                await send({"type": "lifespan.startup.complete"})
            self.close()
            await send({"type": "lifespan.shutdown.complete"})
        else:
            await send({"type": "websocket.close"})

    def close(self) -> None:
        """Stop looking for versions, and free each model after its last request."""
        self._repository.close()


def app(
    models: Mapping[str, PathLike],
    *,
    tags: str | Iterable[str] | None = None,
    threads: int | None = None,
    op_libraries: PathLike | Iterable[PathLike] = (),
    batching: bool = False,
    force_batching: str | Iterable[str] = (),
    poll: float | None = Settings.poll_seconds,
    timeout: float = Settings.timeout,
    max_request_bytes: int = Settings.max_request_bytes,
    max_queue: int = Settings.max_queue,
) -> App:
    """Load models, and return an ASGI application that has TensorFlow Serving's REST API.

    models: each one's path by its name. A folder of numbered versions serves the newest.
    tags, threads, op_libraries: as for `load`.
    batching: join requests that wait at the same time, where a signature allows it.
    force_batching: the names of models to batch even if they keep state or their rows interact.
    poll: the seconds between looks for new versions, or None to look only once.
    timeout: the seconds within which a request is answered or refused.
    max_request_bytes, max_queue: limits on a body, and on the requests that wait for a signature.
    """
    if not isinstance(models, Mapping) or not models:
        raise InvalidTypeError(
            "expected paths by name, such as {'ranker': 'models/ranker'}, but got "
            + short_repr(models)
        )
    configs = [ModelConfig(name, model_source(path)) for name, path in models.items()]
    forced = one_or_many(force_batching)
    for name in forced:
        if not isinstance(name, str) or name not in models:
            raise unknown_name("model", name, models)
    settings = Settings(
        tags=None if tags is None else tuple(tag_set(tags)),
        threads=optional_integer("threads", threads, 1, MAX_THREADS),
        op_libraries=tuple(str(as_path(each)) for each in one_or_many(op_libraries)),
        batching=Batching() if flag("batching", batching) else None,
        forced=frozenset(forced),
        poll_seconds=0 if poll is None else min(seconds("poll", poll), MAX_SECONDS),
        rest_timeout=min(seconds("timeout", timeout), MAX_SECONDS),
        max_request_bytes=integer("max_request_bytes", max_request_bytes),
        max_queue=integer("max_queue", max_queue),
    )
    repository = Repository(settings, Metrics(access_log=False), warm_up)
    # Warming up runs an event loop of its own, and the caller may be inside one.
    with ThreadPoolExecutor(1) as thread:
        problems = thread.submit(repository.configure, configs).result()
    if problems:
        repository.close()
        raise next(iter(problems.values()))
    return App(repository)
