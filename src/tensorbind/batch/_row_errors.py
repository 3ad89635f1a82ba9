"""Rows that cannot be scored."""

from collections.abc import Mapping
from typing import NamedTuple

from tensorbind._base.messages import short_repr, short_str
from tensorbind.errors import InvalidArgumentError

BLANK = "it is blank, but the model needs a value"


class Reject(NamedTuple):
    """A row that was not scored. `row` counts from 0 within the table, and `column` is None if the
    model did not say."""

    row: int
    column: str | None
    reason: str


def described(file: str | None, row: int | None, column: str | None, reason: str) -> str:
    """The reason, after as much of the place as is known."""
    place = [] if file is None else [short_str(file)]
    place += [] if row is None else [f"row {row}"]
    place += [] if column is None else [f"column {short_repr(column)}"]
    return f"{', '.join(place)}: {reason}"


class RowError(InvalidArgumentError):
    """A row cannot be scored. `reject` says which and why."""

    def __init__(self, reject: Reject) -> None:
        super().__init__(reject)
        self.reject = reject

    def __str__(self) -> str:
        return described(None, *self.reject)


class BadCells(Exception):
    """Carries all the bad rows of one column, so that they are set aside together."""

    def __init__(self, reasons: Mapping[int, str], column: str | None = None) -> None:
        self.reasons = reasons
        self.column = column


class PrepareFailed(Exception):
    """Carries an exception of the user's `prepare` past the handlers that would reword it."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


class own_errors:
    """A block that raises what a PrepareFailed carries. A generator could not raise them all."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, failure: object, traceback: object) -> None:
        if isinstance(failure, PrepareFailed):
            raise failure.error from failure.error.__cause__
