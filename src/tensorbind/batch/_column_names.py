"""Which columns feed which inputs."""

import re
from collections.abc import Collection, Iterable

from tensorbind._base.messages import short_repr, short_reprs, unknown_name
from tensorbind.errors import InvalidArgumentError

# Between two digits a separator counts, or x_1_0 would be x_10.
_SEPARATORS = re.compile(r"(?<=\d)(?P<between>[\s_./()\[\]-]+)(?=\d)|[\s_./()\[\]-]+")


def find(
    name: str, choices: Collection[str], what: str = "column", loosely: bool = True
) -> str | None:
    """The choice of that name, or else the one that differs only in case and outer spaces, or
    else, if it looks `loosely`, the one that has the same `letters`."""
    found = [each for each in choices if each == name] or [
        each for each in choices if plain_name(each) == plain_name(name)
    ]
    if loosely and not found:
        wanted = letters(name)
        found = [each for each in choices if letters(each) == wanted]
    if len(found) > 1:
        raise InvalidArgumentError(
            f"{short_repr(name)} could be any {what} of {short_reprs(found)}; rename all but one"
        )
    return found[0] if found else None


def require(name: str, choices: Collection[str], what: str = "column") -> str:
    found = find(name, choices, what)
    if found is None:
        raise unknown_name(what, name, choices)
    return found


def numbered(name: str, columns: Iterable[str]) -> list[str]:
    """The columns name_0, name_1 and so on, which is how a vector is written to a CSV file."""
    pattern = re.compile(rf"{re.escape(plain_name(name))}_(\d{{1,6}})")
    found = {int(m[1]): each for each in columns if (m := pattern.fullmatch(plain_name(each)))}
    return [found[at] for at in range(len(found))] if set(found) == set(range(len(found))) else []


def plain_name(name: str) -> str:
    return name.strip().casefold()


def letters(name: str) -> str:
    """What Payment Type, payment_type and paymentType have in common."""
    plain = plain_name(name)
    return _SEPARATORS.sub(lambda match: "_" if match["between"] else "", plain) or plain
