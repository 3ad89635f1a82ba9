"""Checking names, and making them unique."""

import re
from collections.abc import Iterable
from typing import TypeGuard


def is_name(value: object) -> TypeGuard[str]:
    """Whether it is text that a message can hold, which a lone surrogate is not."""
    return isinstance(value, str) and bool(value) and not re.search("[\ud800-\udfff]", value)


class Names:
    """Hands out names, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._counts = dict.fromkeys(taken, 0)

    def take(self, wanted: str, ending: str = "") -> str:
        """`wanted`, or else that with a number, and then `ending`."""
        first = name = wanted + ending
        while name in self._counts:
            self._counts[first] += 1
            name = f"{wanted}_{self._counts[first]}{ending}"
        self._counts[name] = 0
        return name

    def node(self, wanted: str) -> str:
        """The same, changed to be fit for a node of a graph."""
        return self.take(re.sub(r"[^A-Za-z0-9_.\-/]", "_", wanted).lstrip("_-/") or "node")
