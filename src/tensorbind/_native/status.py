"""Statuses to exceptions, and byte buffers in and out."""

import re
from collections.abc import Callable
from typing import Any

from tensorbind import errors
from tensorbind._native.runtime import Pointer, api, ffi, text

_BY_CODE = {cls.code: cls for cls in errors.TensorbindError.__subclasses__()}
_MESSAGE_LIMIT = 560
_NOISE = re.compile(r"\{\{function_node [^}]*\}\} ?|\s*\[\[[^\n]*\]\]|\s*\[Op:[^\]]*\]")
_NODE = re.compile(r"\{\{node ([^}]*)\}\}")


def new_status() -> Pointer:
    lib = api()
    return ffi.gc(lib.TF_NewStatus(), lib.TF_DeleteStatus)


def error_from(status: Pointer) -> errors.TensorbindError:
    """The exception for a failed status. The unabridged text is its `native_message`."""
    lib = api()
    full = text(lib.TF_Message(status))
    cls = _BY_CODE.get(lib.TF_GetCode(status), errors.UnknownError)
    if cls is errors.NotFoundError and "No such file or directory" in full:
        cls = errors.PathNotFoundError
    message = _NODE.sub(r"\1", _NOISE.sub("", full)).strip()
    if len(message) > _MESSAGE_LIMIT - 100:
        message = message[: _MESSAGE_LIMIT - 100] + "..."
    node = _NODE.search(full)
    if node and node[1] not in message:
        message += f" (at node {node[1][-80:]})"
    error = cls(message)
    error.native_message = full
    return error


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a C function whose last parameter is a status, and raise if it fails."""
    lib = api()
    status = lib.TF_NewStatus()
    try:
        result = function(*arguments, status)
        if lib.TF_GetCode(status):
            raise error_from(status)
        return result
    finally:
        lib.TF_DeleteStatus(status)


class Buffer:
    """A TF_Buffer that lends the runtime some bytes for as long as this object lives."""

    def __init__(self, data: bytes) -> None:
        self._data = ffi.from_buffer(data)
        self.pointer = ffi.new("TF_Buffer*", (self._data, len(data), ffi.NULL))


def buffer_bytes(buffer: Pointer) -> bytes:
    return bytes(ffi.buffer(buffer.data, buffer.length)) if buffer.length else b""


def take_buffer(buffer: Pointer) -> bytes:
    """The contents of a buffer that the caller owns, which is then deleted."""
    try:
        return buffer_bytes(buffer)
    finally:
        api().TF_DeleteBuffer(buffer)


def call_for_bytes(function: Callable[..., Any], *arguments: Any) -> bytes:
    """Call a C function whose last two parameters are an output buffer and a status."""
    lib = api()
    buffer = lib.TF_NewBuffer()
    try:
        call(function, *arguments, buffer)
        return buffer_bytes(buffer)
    finally:
        lib.TF_DeleteBuffer(buffer)


def c_string(name: str) -> bytes:
    """A name as C takes it. A NUL would silently cut it short."""
    if not isinstance(name, str):
        raise errors.InvalidTypeError(f"expected a name as a str, but got {type(name).__name__}")
    if "\0" in name:
        raise errors.InvalidArgumentError(f"a name cannot contain NUL, but got {name[:80]!r}")
    return name.encode("utf-8", "backslashreplace")
