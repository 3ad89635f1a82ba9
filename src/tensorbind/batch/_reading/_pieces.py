"""What every format's reader takes and gives."""

import contextlib
import dataclasses
import gzip
import hashlib
import numbers
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorbind._base.files import file_errors
from tensorbind._base.messages import short_repr, short_str
from tensorbind.batch._reading._storage import ListedUrl, openable
from tensorbind.errors import (
    DataLossError,
    InvalidArgumentError,
    InvalidTypeError,
    ResourceExhaustedError,
)

CHUNK_ROWS = 8192
CHUNK_BYTES = 4 << 20
MAX_COLUMNS = 100_000
_QUOTINGS = (None, "standard", "none")

Unreadable = tuple[str, int | None, str]


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """`raw_examples` leaves a TFRecord's records whole, beside the features named in `wanted`."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    header: bool = True
    raw_examples: bool = False
    wanted: tuple[str, ...] = ()
    quoting: str | None = None

    def __post_init__(self) -> None:
        for name, value in (("format", self.format), ("delimiter", self.delimiter)):
            if not isinstance(value, str | None):
                raise InvalidTypeError(f"expected a str as the {name}, but got {short_repr(value)}")
        try:
            "a".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InvalidArgumentError(
                "expected an encoding such as cp1252 or utf-16, but got "
                f"{short_repr(self.encoding)}"
            ) from None
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (
            len(self.delimiter.encode(errors="ignore")) != 1 or self.delimiter in '"\r\n\0'
        ):
            raise InvalidArgumentError(
                "expected one ASCII character or 'tab' as the delimiter, but got "
                + short_repr(self.delimiter)
            )
        if not isinstance(self.decimal, str | None) or self.decimal not in (None, ".", ","):
            raise InvalidArgumentError(
                f"expected '.' or ',' as the decimal mark, but got {short_repr(self.decimal)}"
            )
        if not isinstance(self.quoting, str | None) or self.quoting not in _QUOTINGS:
            raise InvalidArgumentError(
                f"expected 'standard' or 'none' as the quoting, but got {short_repr(self.quoting)}"
            )
        skipped = 0 if self.skip_rows is None else self.skip_rows
        if not isinstance(skipped, numbers.Integral) or skipped < 0:
            raise InvalidArgumentError(
                f"expected 0 or more rows to skip, but got {short_repr(skipped)}"
            )


@dataclasses.dataclass
class Chunk:
    """`bytes_read` is this chunk's share of its partition's size, not a running total."""

    batch: Any
    bytes_read: int
    file: str | Sequence[str]  # several where each row is a file
    rows: Any = None
    unreadable: list[Unreadable] = dataclasses.field(default_factory=list)

    def place(self, row: int) -> tuple[str, int | None]:
        if isinstance(self.file, str):
            return self.file, int(self.rows[row])
        return self.file[row], None

    def slices(self, step: int) -> Iterable["Chunk"]:
        """Of at most `step` rows, if it is of a table."""
        if not isinstance(self.file, str):
            return [self]
        return chunks(self.batch, self.file, self.rows, self.bytes_read, self.unreadable, step)


@dataclasses.dataclass(frozen=True)
class Partition:
    """`size` is its bytes on disk, and `fingerprint` changes if they may have. It
    `keeps_long_numbers` if a column is text because floats would round them."""

    size: int
    fingerprint: str
    read: Callable[[], Iterator[Chunk]] = dataclasses.field(repr=False, compare=False)
    keeps_long_numbers: bool = False


def share(size: int, part: range, total: int) -> int:
    """The bytes that fall to some of `total` rows. The shares of all rows add up to `size`."""
    return size * part.stop // total - size * part.start // total if total else size


def spans(total: int, step: int) -> list[range]:
    """Runs of `step` rows. No rows make one empty run, which still has columns to give."""
    return [range(start, min(start + step, total)) for start in range(0, total or 1, step)]


def chunk_rows(rows: int, size: int) -> int:
    """How many go in a chunk, where `rows` take `size` bytes in memory."""
    return max(1, min(CHUNK_ROWS, CHUNK_BYTES * rows // (size or 1)))


def fingerprint(paths: Iterable[str], *piece: object) -> str:
    digest = hashlib.sha256(repr(piece).encode())
    for path in paths:
        if isinstance(path, ListedUrl):
            digest.update(repr((path, *path.listed)).encode())
            continue
        try:
            status = os.stat(path)
            digest.update(repr((path, status.st_size, status.st_mtime_ns)).encode())
        except OSError:  # reported when it is read
            digest.update(repr(path).encode())
    return digest.hexdigest()[:32]


def chunks(
    batch: Any,
    path: str,
    rows: Any,
    size: int,
    unreadable: Sequence[Unreadable] = (),
    step: int = CHUNK_ROWS,
) -> Iterator[Chunk]:
    """A batch in slices of at most `step` rows, each with the unreadable rows that lie in it."""
    parts = spans(batch.num_rows, step)
    bad: list[list[Unreadable]] = [[] for _ in parts]
    starts = np.asarray(rows[step::step])
    for each in sorted(unreadable, key=lambda each: each[1] or 0):
        bad[np.searchsorted(starts, each[1] or 0)].append(each)
    for part, within in zip(parts, bad, strict=True):
        cut = slice(part.start, part.stop)
        yield Chunk(batch[cut], share(size, part, batch.num_rows), path, rows[cut], within)


def check_width(path: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise ResourceExhaustedError(
            f"expected at most {MAX_COLUMNS:,} columns, but {short_str(path)} has {count:,}; store "
            "a long vector as one list column"
        )


def damaged(path: str, cause: object) -> DataLossError:
    return DataLossError(f"{short_str(path)} is damaged or cut short: {str(cause)[:200]}")


def is_gzip(path: str) -> bool:
    with opened(path, False) as (file, _):
        return bool(file.read(3) == b"\x1f\x8b\x08")


@contextlib.contextmanager
def opened(path: str, compressed: bool) -> Iterator[tuple[Any, Any]]:
    """The contents, and the file on disk, whose position tells the progress."""
    with file_errors("read", path), openable(path).open("rb") as file:
        try:
            yield (gzip.GzipFile(fileobj=file) if compressed else file), file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise damaged(path, error) from None
