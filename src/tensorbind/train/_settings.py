"""Checking the numbers and options that losses, metrics, optimizers and schedules are given."""

import math
import numbers
from typing import Any

from tensorbind.core._wording import listing, quoted
from tensorbind.errors import InvalidArgumentError, InvalidTypeError


def number(
    name: str, value: Any, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """A finite number in an interval, whose `ends` are closed or open as brackets show."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidTypeError(f"expected a number for {name}, but got {quoted(value)}")
    given = float(value)
    above = given >= low if ends[0] == "[" else given > low
    below = given <= high if ends[1] == "]" else given < high
    if not (above and below and math.isfinite(given)):
        raise InvalidArgumentError(
            f"expected {name} in {ends[0]}{low:g}, {high:g}{ends[1]}, but got {given:g}"
        )
    return given


def positive(name: str, value: Any) -> float:
    return number(name, value, ends="()")


def fraction(name: str, value: Any) -> float:
    return number(name, value, high=1, ends="[]")


def integer(name: str, value: Any, low: int = 1, high: int = 2**53) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InvalidTypeError(f"expected an integer for {name}, but got {quoted(value)}")
    if not low <= int(value) <= high:
        raise InvalidArgumentError(f"expected {name} from {low} to {high:,}, but got {value}")
    return int(value)


def choice(name: str, value: str, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidArgumentError(
            f"expected {name} to be one of {listing(choices)}, but got {quoted(value)}"
        )
    return value
