"""The exceptions that tensorbind raises.

There is one class for each status code of the runtime. Each also derives from the built-in
exception that Python code would catch in the same situation.
"""

from typing import ClassVar

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "ClosedError",
    "DataLossError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "InvalidTypeError",
    "MissingOpError",
    "NotFoundError",
    "OutOfRangeError",
    "PathNotFoundError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "RuntimeUnavailableError",
    "TensorbindError",
    "TensorbindWarning",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "UnknownNameError",
]


class TensorbindError(Exception):
    """The base of every error.

    `code` is the runtime's status code. Where the runtime raised the error, `native_message` is
    its text in full.
    """

    code: ClassVar[int] = 2
    native_message: str | None = None

    def __str__(self) -> str:
        # KeyError would print the message in quotes, with its line breaks escaped.
        return Exception.__str__(self)


class TensorbindWarning(UserWarning):
    """Something was asked for that cannot take effect, and work went on without it."""


class CancelledError(TensorbindError, RuntimeError):
    """The call was stopped, usually because its session was closed."""

    code = 1


class UnknownError(TensorbindError, RuntimeError):
    """The runtime gave no more specific cause."""

    code = 2


class InvalidArgumentError(TensorbindError, ValueError):
    """A value has the wrong shape, range or content."""

    code = 3


class DeadlineExceededError(TensorbindError, TimeoutError):
    """A call ran past its timeout."""

    code = 4


class NotFoundError(TensorbindError, LookupError):
    """Something that was referred to does not exist."""

    code = 5


class AlreadyExistsError(TensorbindError, FileExistsError):
    """A file or resource to be created is there already."""

    code = 6


class PermissionDeniedError(TensorbindError, PermissionError):
    """The operation is not allowed."""

    code = 7


class ResourceExhaustedError(TensorbindError, MemoryError):
    """Memory or disk space ran out, or an input is past a stated limit."""

    code = 8


class FailedPreconditionError(TensorbindError, RuntimeError):
    """The state is wrong for the call, as with an uninitialised variable."""

    code = 9


class AbortedError(TensorbindError, RuntimeError):
    """The runtime gave up on the call."""

    code = 10


class OutOfRangeError(TensorbindError, IndexError):
    """A position is past the end."""

    code = 11


class UnimplementedError(TensorbindError, NotImplementedError):
    """The runtime or the binding does not support this."""

    code = 12


class InternalError(TensorbindError, RuntimeError):
    """An invariant of the runtime was broken."""

    code = 13


class UnavailableError(TensorbindError, RuntimeError):
    """A service or device cannot be reached."""

    code = 14


class DataLossError(TensorbindError, ValueError):
    """A file is damaged or incomplete."""

    code = 15


class UnauthenticatedError(TensorbindError, PermissionError):
    """Credentials are missing."""

    code = 16


class InvalidTypeError(InvalidArgumentError, TypeError):
    """A value has the wrong type or dtype."""


class UnknownNameError(NotFoundError, KeyError):
    """There is no input, output, signature, tag or operation of that name."""


class PathNotFoundError(NotFoundError, FileNotFoundError):
    """There is no such file or folder."""


class MissingOpError(NotFoundError):
    """A graph needs an op, kernel or attribute that this runtime lacks."""


class ClosedError(FailedPreconditionError, ValueError):
    """The object was used after it was closed."""


class RuntimeUnavailableError(UnavailableError):
    """TensorFlow's native libraries are missing or unsupported."""
