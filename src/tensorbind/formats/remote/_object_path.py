"""The name of an object or a folder in a bucket, and what can be done with it."""

import contextlib
import dataclasses
import functools
import io
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Literal

from tensorbind._base.messages import short_str
from tensorbind.errors import PathNotFoundError
from tensorbind.formats.remote._bucket_client import BucketClient, client_of
from tensorbind.formats.remote._object_requests import Listed, Page
from tensorbind.formats.remote._object_streams import (
    LONGEST_READ,
    ObjectReader,
    ObjectWriter,
    read_start,
)
from tensorbind.formats.remote._url import parse_bucket_url


@dataclasses.dataclass(frozen=True)
class ObjectPath:
    """It holds no secret and no connection, so it can be printed, and sent to another machine.

    With a `version`, reading fails if the object has been replaced since.
    """

    scheme: str
    bucket: str
    key: str
    version: str | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def parse(cls, text: str) -> "ObjectPath":
        url = parse_bucket_url(text)
        return cls(url.scheme, url.host, url.path.removeprefix("/"))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> "ObjectPath":
        return ObjectPath(self.scheme, self.bucket, self._prefix + name)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> "ObjectPath":
        return ObjectPath(self.scheme, self.bucket, self.key.rpartition("/")[0])

    def with_name(self, name: str) -> "ObjectPath":
        return ObjectPath(self.scheme, self.bucket, self.key.removesuffix(self.name) + name)

    def listed(self) -> Listed | None:
        """None if no object has this name."""
        if self.name:
            with contextlib.suppress(PathNotFoundError):
                return self._client.ask(self.key, lambda requests: requests.stat(self.key))
        return None

    def is_dir(self) -> bool:
        page = next(self._pages("", False))
        return bool(page.objects or page.folders)

    def below(self, start: str = "") -> dict[str, Listed]:
        """The objects in the folder and its subfolders, by their paths from it, which begin with
        `start`. It takes a request for each thousand."""
        return self._names(self._pages(start, True))[0]

    def children(self, start: str = "") -> tuple[dict[str, Listed], list[str]]:
        """The folder's own objects, and its subfolders."""
        return self._names(self._pages(start, False))

    def open(self, mode: Literal["rb"] = "rb") -> io.BufferedReader:
        return io.BufferedReader(ObjectReader.of(self._client, self.key, self.version))

    def create(self) -> ObjectWriter:
        return ObjectWriter(self._client, self.key)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write_bytes(self, data: bytes) -> None:
        self._client.ask(self.key, lambda requests: requests.write(self.key, data), len(data))

    @property
    def _client(self) -> BucketClient:
        return client_of(self.scheme, self.bucket)

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.name else self.key

    def _pages(self, start: str, is_deep: bool) -> Iterator[Page]:
        token = None
        while True:
            request = operator.methodcaller("page", self._prefix + start, is_deep, token)
            try:
                page: Page = self._client.ask(self.key, request)
            except PathNotFoundError:
                raise PathNotFoundError(
                    f"the bucket {self.scheme}://{short_str(self.bucket)} does not exist; check "
                    "its name and the endpoint, or create it"
                ) from None
            yield page
            if not (token := page.token):
                return

    def _names(self, pages: Iterable[Page]) -> tuple[dict[str, Listed], list[str]]:
        """Some tools mark a folder with an empty object whose name ends in a slash."""
        objects, folders, cut = dict[str, Listed](), list[str](), len(self._prefix)
        for page in pages:
            objects |= {key[cut:]: x for key, x in page.objects.items() if not key.endswith("/")}
            folders += [prefix[cut:-1] for prefix in page.folders]
        return objects, folders


def read_objects(paths: Iterable[ObjectPath], limit: int) -> Iterator[bytes | int | None]:
    """Each one's bytes, or its size if that is over the limit, or None if it does not exist."""
    for client, group in _by_bucket(paths):
        asked = ((x.key, functools.partial(read_start, x.key, LONGEST_READ, None)) for x in group)
        for path, start in zip(group, client.ask_each(asked), strict=True):
            if isinstance(start, PathNotFoundError):
                yield None
            elif start.whole.size > limit:
                yield start.whole.size
            elif start.whole.size == len(start.data):
                yield start.data
            else:
                with io.BufferedReader(ObjectReader(client, path.key, start)) as file:
                    yield file.read(start.whole.size)


def delete_objects(paths: Iterable[ObjectPath]) -> None:
    """Those that do not exist are passed over."""
    for client, group in _by_bucket(paths):
        list(client.ask_each((x.key, operator.methodcaller("delete", x.key)) for x in group))


def _by_bucket(paths: Iterable[ObjectPath]) -> Iterator[tuple[BucketClient, list[ObjectPath]]]:
    for bucket, group in itertools.groupby(paths, lambda path: (path.scheme, path.bucket)):
        yield client_of(*bucket), list(group)
