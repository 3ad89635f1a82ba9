"""What a user asked of the columns, checked before any model is loaded."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from tensorbind._base.arguments import integer, one_or_many
from tensorbind._base.messages import short_repr, short_reprs, unknown_name
from tensorbind.batch._columns._images import SCALES
from tensorbind.batch._columns._missing_values import as_markers
from tensorbind.batch._columns._resize_option import Resize, parsed_resize
from tensorbind.errors import InvalidArgumentError, InvalidTypeError


@dataclasses.dataclass(frozen=True)
class ColumnOptions:
    keep: tuple[str, ...]
    map: Mapping[str, tuple[str, ...]]
    set: Mapping[str, Any]
    image_size: tuple[int, ...] | None
    image_scale: str | None
    resize: Resize | None = None
    files: tuple[str, ...] = ()
    na_values: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls,
        keep: Any,
        map: Any,
        set: Any,
        image_size: Any,
        image_scale: Any,
        resize: Any,
        files: Any,
        na_values: Any,
    ) -> "ColumnOptions":
        """From the arguments of `Predictor`."""
        columns = {name: as_names(each, "map") for name, each in _by_name(map, "map").items()}
        if empty := [name for name in columns if not columns[name]]:
            raise InvalidArgumentError(f"expected a column for {short_reprs(empty)}, but got none")
        if not isinstance(image_scale, str | None) or image_scale not in (None, *SCALES):
            raise unknown_name("image scale", image_scale, SCALES)
        if image_size is not None:
            sides = (
                one_or_many(image_size) if isinstance(image_size, Iterable) else [image_size] * 2
            )
            image_size = tuple(integer("a side of image_size", side) for side in sides)
        return cls(
            tuple(dict.fromkeys(as_names(keep, "keep"))),
            columns,
            _by_name(set, "set"),
            image_size,
            image_scale,
            parsed_resize(resize),
            tuple(dict.fromkeys(as_names(files, "files"))),
            as_markers(na_values),
        )

    @property
    def named_columns(self) -> tuple[str, ...]:
        return (*self.keep, *(name for each in self.map.values() for name in each), *self.files)


def as_names(given: object, argument: str) -> tuple[str, ...]:
    if given is None:
        return ()
    names = tuple(one_or_many(given))
    if not all(isinstance(name, str) for name in names):
        raise InvalidTypeError(
            f"expected one or more names in {argument}, but got {short_repr(given)}"
        )
    return names


def _by_name(given: object, argument: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InvalidTypeError(
            f"expected a dict by name as {argument}, but got {short_repr(given)}"
        )
    return dict(given)
