"""Where a model's files are, and what its user says about reading them."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tensorbind._base.arguments import one_or_many
from tensorbind._base.files import PathLike, as_path
from tensorbind._base.messages import short_repr
from tensorbind.errors import InvalidArgumentError, InvalidTypeError

if TYPE_CHECKING:
    from tensorbind.formats.remote import Copy, Url
    from tensorbind.formats.saved_model import ModelFolder

# Tensors or layers: by the keys that the signature gives them, or listed to be their own keys.
Endpoints: TypeAlias = str | Iterable[str] | Mapping[str, str]
CustomObjects: TypeAlias = Mapping[str, Callable[..., Any]]

_URL = re.compile(r"(\w+::)*[A-Za-z][A-Za-z0-9+.-]+:/")


@dataclasses.dataclass(frozen=True)
class ModelSource:
    """It can stand wherever a model's path is taken, so the options travel with the path.

    `inputs` and `outputs` are pairs of a key and a name. They are empty if none were chosen.
    For a URL, `location` and `weights` leave out its password and query, so they can be printed.
    `unpacked` holds the files of an archive, among which `location` then is.
    """

    location: str
    weights: str | None = None
    inputs: tuple[tuple[str, str], ...] = ()
    outputs: tuple[tuple[str, str], ...] = ()
    custom_objects: CustomObjects = dataclasses.field(default_factory=dict, compare=False)
    url: "Url | None" = None
    weights_url: "Url | None" = None
    copies: tuple["Copy", ...] = dataclasses.field(default=(), compare=False, repr=False)
    unpacked: "ModelFolder | None" = dataclasses.field(default=None, compare=False, repr=False)

    def __fspath__(self) -> str:
        return self.location

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def label(self) -> str:
        """What messages call the model: its URL or its archive, and never a copy of that."""
        return self.as_given(str(self.unpacked.path) if self.unpacked else self.location)

    @property
    def is_cut(self) -> bool:
        return bool(self.inputs or self.outputs)

    def local(self) -> "ModelSource":
        """The same source on this machine's disk, where it stays while that is referred to."""
        if self.url is None and self.weights_url is None:
            return self
        from tensorbind.formats.remote import fetch

        model, weights = (
            None if url is None else fetch(url) for url in (self.url, self.weights_url)
        )
        return dataclasses.replace(
            self,
            location=str(model.path) if model else self.location,
            weights=str(weights.path) if weights else self.weights,
            url=None,
            weights_url=None,
            copies=tuple(filter(None, (model, weights))),
        )

    def adopted(self, folder: "ModelFolder") -> "ModelFolder":
        """The folder, named for its URL or archive, and keeping their files until it is closed."""
        folder.held, folder.unpacked = self.copies, self.unpacked
        if self.unpacked:
            folder.source = self.unpacked.source
        if self.copies:
            folder.source = self.as_given(str(folder.source))
        return folder

    def as_given(self, text: str) -> str:
        """The text with archives and URLs in place of the folders that hold their files."""
        if self.unpacked:
            text = text.replace(str(self.unpacked.path), str(self.unpacked.source))
        for copy in self.copies:
            text = copy.with_urls(text)
        return text


def model_source(
    path: PathLike,
    weights: PathLike | None = None,
    inputs: Endpoints | None = None,
    outputs: Endpoints | None = None,
    custom_objects: CustomObjects | None = None,
) -> ModelSource:
    """Check a public function's arguments. A path that is a source already has them in it."""
    if isinstance(path, ModelSource):
        return path
    url, weights_url = _url(path), _url(weights)
    return ModelSource(
        str(url or as_path(path)),
        None if weights is None else str(weights_url or as_path(weights)),
        _endpoints("inputs", inputs),
        _endpoints("outputs", outputs),
        _custom_objects({} if custom_objects is None else custom_objects),
        url,
        weights_url,
    )


def _url(path: object) -> "Url | None":
    text = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
    if not _URL.match(text) or os.path.lexists(text):
        return None
    from tensorbind.formats.remote import parse_url

    return parse_url(text)


def _endpoints(what: str, given: Endpoints | None) -> tuple[tuple[str, str], ...]:
    if given is None:
        return ()
    pairs = given.items() if isinstance(given, Mapping) else [(n, n) for n in one_or_many(given)]
    if not all(isinstance(text, str) and text for pair in pairs for text in pair):
        raise InvalidTypeError(
            f"expected the names of tensors or layers as {what}, in a list or in a dict by key, "
            f"but got {short_repr(given)}"
        )
    if not pairs:
        raise InvalidArgumentError(f"expected one or more {what}, or None for the model's own")
    return tuple(dict(pairs).items())


def _custom_objects(given: object) -> CustomObjects:
    if isinstance(given, Mapping) and all(type(k) is str and callable(v) for k, v in given.items()):
        return dict(given)
    raise InvalidTypeError(
        f"expected custom_objects as a dict of functions by name, but got {short_repr(given)}"
    )
