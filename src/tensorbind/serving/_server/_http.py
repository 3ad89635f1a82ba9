"""uvicorn, with bounds on what comes before a request's body, and without its signal handlers."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tensorbind.serving._protocols import RestApi

_MAX_HEAD_BYTES = 1 << 20
_HEAD_SECONDS = 30
# Longer than load balancers keep an idle connection, or they would send on one that is closing.
_IDLE_SECONDS = 650


class _Bounded(HttpToolsProtocol):
    _head_bytes: int | None = None  # while a request's line and headers are arriving
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._close_if_left_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        # A timer would keep the last request in memory. After a reset, uvicorn leaves its own.
        self._unset_keepalive_if_required()
        self._end_head()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.transport.is_closing():
            return
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self.send_400_response("The request's headers are too large.")
            elif self._head_timer is None:
                self._head_timer = self.loop.call_later(_HEAD_SECONDS, self.transport.close)
        elif self.cycle is None or self.cycle.response_complete:
            self._close_if_left_idle()  # it was a blank line, or the rest of a refused body

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._end_head()
        super().on_headers_complete()

    def _close_if_left_idle(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(
            _IDLE_SECONDS, self.timeout_keep_alive_handler
        )

    def _end_head(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
        self._head_bytes = self._head_timer = None


class HttpServer(uvicorn.Server):
    def __init__(self, api: RestApi, drain_seconds: int) -> None:
        config = uvicorn.Config(
            api,
            http=_Bounded,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=drain_seconds,
        )
        super().__init__(config)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
