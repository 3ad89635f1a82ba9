"""Text files as blocks of whole rows in UTF-8, and as byte ranges of such blocks."""

import codecs
import dataclasses
import functools
import io
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

from tensorbind._base.messages import short_str
from tensorbind.batch._reading._pieces import Chunk, Partition, fingerprint, is_gzip, opened
from tensorbind.batch._reading._storage import file_size
from tensorbind.errors import InvalidArgumentError, ResourceExhaustedError

BLOCK_BYTES = 1 << 20
MAX_ROW_BYTES = 64 << 20

# Given text, the number of its first row and whether the file ends there: the length of the
# whole rows that it starts with, and their count.
Cutter = Callable[[bytes, int, bool], tuple[int, int]]


class Block(NamedTuple):
    text: bytes  # lines end in LF
    row: int
    size: int  # on disk


@dataclasses.dataclass(frozen=True)
class TextRange:
    path: str
    encoding: str
    compressed: bool
    start: int = 0
    stop: int | None = None
    row: int = 1

    @classmethod
    def whole(cls, path: str, encoding: str) -> "TextRange":
        name = codecs.lookup(encoding).name
        return cls(path, "utf-8" if name == "utf-8-sig" else name, is_gzip(path))

    @property
    def can_split(self) -> bool:
        return self.encoding == "utf-8" and not self.compressed

    def blocks(self, cut: Cutter, block_bytes: int = BLOCK_BYTES) -> Generator[Block, None, None]:
        pending, row, position = b"", self.row, self.start
        is_first = self.start == 0
        with opened(self.path, self.compressed) as (file, disk):
            disk.seek(self.start)
            is_utf8 = self.encoding == "utf-8"
            decoded = None if is_utf8 else io.TextIOWrapper(file, self.encoding, newline="")
            while True:
                wanted = min(max(block_bytes, len(pending)), MAX_ROW_BYTES + 2 - len(pending))
                if self.stop is not None:
                    wanted = min(wanted, self.stop - disk.tell())
                try:
                    more = decoded.read(wanted).encode() if decoded else file.read(wanted)
                except UnicodeError:
                    raise self._wrong_encoding("") from None
                pending += more
                # A CR at the end may be half of a CRLF.
                text = pending.removesuffix(b"\r") if more else pending
                mark = len(codecs.BOM_UTF8) if is_first and text.startswith(codecs.BOM_UTF8) else 0
                end, count = cut(text[mark:], row, not more)
                if end:
                    text, pending = text[mark : mark + end], pending[mark + end :]
                    self._check(text, row)
                    reached = disk.tell() - (len(pending) if self.can_split else 0)
                    yield Block(with_lf(text), row, reached - position)
                    row, position, is_first = row + count, reached, False
                if not more:
                    return
                if len(pending) > MAX_ROW_BYTES:
                    raise ResourceExhaustedError(
                        f"expected rows of at most {MAX_ROW_BYTES >> 20} MiB, but row {row} of "
                        f"{short_str(self.path)} is longer; look for a quote that is never closed, "
                        "and see --quoting"
                    )

    def _check(self, text: bytes, row: int) -> None:
        try:
            if not text.isascii():
                text.decode()
        except UnicodeDecodeError as error:
            line = row + count_lines(text[: error.start])
            raise self._wrong_encoding(f" near row {line}") from None
        if row == 1 and b"\0" in text[:4]:
            raise self._wrong_encoding("")

    def _wrong_encoding(self, where: str) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"expected {self.encoding} text, but {short_str(self.path)} has something else{where}; "
            "name its encoding with --encoding, such as cp1252 or utf-16"
        )


def with_lf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


def cut_lines(text: bytes, row: int, is_last: bool) -> tuple[int, int]:
    end = len(text) if is_last else max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    return end, count_lines(text[:end])


def ranges(whole: TextRange, blocks: Iterable[Block], target_bytes: int) -> list[TextRange]:
    """Runs of the blocks, which are not read at all if the file cannot be split."""
    if not whole.can_split:
        return [whole]
    found, position = [whole], 0
    for block in blocks:
        if position - found[-1].start >= target_bytes:
            found[-1] = dataclasses.replace(found[-1], stop=position)
            found.append(dataclasses.replace(whole, start=position, row=block.row))
        position += block.size
    return found


def partition(piece: TextRange, read: Callable[[TextRange], Iterator[Chunk]]) -> Partition:
    size = (piece.stop or file_size(piece.path)) - piece.start
    mark = fingerprint([piece.path], piece.start, piece.stop)
    return Partition(size, mark, functools.partial(read, piece))
