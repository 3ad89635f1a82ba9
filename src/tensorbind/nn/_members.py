"""Finding the layers and variables that an object holds, at any depth of lists and mappings."""

from collections.abc import Iterator, Mapping
from typing import Any

_PLAIN = frozenset((str, bytes, int, float, bool, type(None)))


def held(value: Any, kinds: tuple[type, ...], inside: tuple[int, ...] = ()) -> Any:
    """`value` with only its objects of those kinds, as dicts by name. None if it has none."""
    if isinstance(value, kinds):
        return value
    if id(value) in inside or not isinstance(value, Mapping | list | tuple):
        return None
    items = value.items() if isinstance(value, Mapping) else enumerate(value)
    found: dict[str, Any] = {}
    for key, item in items:
        if (
            type(item) not in _PLAIN
            and (kept := held(item, kinds, (*inside, id(value)))) is not None
        ):
            found[unused(str(key), found)] = kept
    return found or None


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The objects in what `held` gave, with their dotted paths."""
    for name, value in tree.items():
        if type(value) is dict:
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def unused(name: str, taken: Mapping[str, Any]) -> str:
    while not name or name in taken:
        name += "_"
    return name
