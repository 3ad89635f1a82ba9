"""A mapping whose error for an unknown name lists the known ones."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

from tensorbind._base.messages import unknown_name

V = TypeVar("V")


class ByName(Mapping[str, V]):
    """Makes each value when it is first asked for. `make` gives None for an unknown name."""

    def __init__(self, what: str, names: Collection[str], make: Callable[[str], V | None]) -> None:
        self._what, self._names, self._make = what, names, make
        self._made: dict[str, V] = {}

    def __getitem__(self, name: str) -> V:
        if not isinstance(name, str) or name not in self._made:
            value = self._make(name) if isinstance(name, str) else None
            if value is None:
                raise unknown_name(self._what, name, self._names)
            self._made.setdefault(name, value)
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self._names or super().__contains__(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<{self._what}s {list(self)}>"
