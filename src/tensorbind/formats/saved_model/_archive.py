"""Unpack a model's archive: plain files only, inside one folder, within limits."""

import errno
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Self

from tensorbind._base.messages import short_repr, short_str
from tensorbind.errors import (
    DataLossError,
    InvalidArgumentError,
    ResourceExhaustedError,
    TensorbindError,
)
from tensorbind.formats.saved_model import _wrong_kind
from tensorbind.formats.saved_model._files import COPY_AGAIN

MAX_BYTES = 32 * 2**30
MAX_MEMBERS = 20_000
MAX_DEPTH = 64
_MAX_HEADER_BYTES = 2**20
_CHUNK = 2**20
_BY_HAND = "unpack it yourself and pass the folder"


class _Destination:
    """Decides where each member goes, and keeps count against the limits."""

    def __init__(self, archive: Path, folder: Path) -> None:
        self._label = f"the archive {short_str(archive)}"
        self._folder = folder
        self._free = shutil.disk_usage(folder).free
        self._bytes = 0
        self._members = 0

    def admit(self, name: str, size: int, *, plain: bool) -> Path | None:
        """The member's place on disk, or None for what archivers add of their own accord."""
        self._members += 1
        self._bytes += max(size, 0)
        if self._members > MAX_MEMBERS:
            raise self._over(f"has more than {MAX_MEMBERS:,} members")
        if self._bytes > MAX_BYTES:
            raise self._over(f"unpacks to more than {MAX_BYTES / 2**30:g} GiB")
        if self._bytes > self._free:
            raise _no_room(self._label)
        # Some Windows archivers write backslashes.
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if len(parts) > MAX_DEPTH:
            raise self._over(f"nests folders more than {MAX_DEPTH} deep")
        if ".." in parts or name.startswith(("/", "\\")):
            raise InvalidArgumentError(
                f"{self._label} was refused: {short_repr(name, 100)} points outside it; "
                f"if you trust it, {_BY_HAND}"
            )
        if not parts or "__MACOSX" in parts or parts[-1].startswith(("._", ".DS_Store")):
            return None
        if not plain:
            raise InvalidArgumentError(
                f"{self._label} was refused: {short_repr(name, 100)} is a link or a device, and "
                f"only plain files are unpacked; if you trust it, {_BY_HAND}"
            )
        return self._folder.joinpath(*parts)

    def _over(self, what: str) -> TensorbindError:
        return ResourceExhaustedError(f"{self._label} {what}, which is the limit; {_BY_HAND}")


class _BoundedTarInfo(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        info = super().frombuf(buf, encoding, errors)
        # tarfile reads an extended header into memory whole, before we get to see the member.
        if info.size < 0 or (not info.isreg() and info.size > _MAX_HEADER_BYTES):
            raise ValueError("a header has an impossible size")
        return info


def unpack_tar(archive: Path, folder: Path) -> None:
    destination = _Destination(archive, folder)
    with _unpacking(archive), tarfile.open(archive, tarinfo=_BoundedTarInfo) as tar:
        for member in tar:
            plain = member.isreg() or member.isdir()
            target = destination.admit(member.name, member.size, plain=plain)
            if target and (source := tar.extractfile(member)):
                _write(source, target)
        # tarfile stops quietly at a cut or damaged header, and before gzip's closing checksum.
        assert tar.fileobj is not None
        if not tar.fileobj.read(_CHUNK).startswith(bytes(tarfile.BLOCKSIZE)):
            raise EOFError("it has no end marker")


def unpack_zip(archive: Path, folder: Path) -> None:
    destination = _Destination(archive, folder)
    with _unpacking(archive), zipfile.ZipFile(archive) as zipped:
        if error := _wrong_kind.of_zip(zipped.namelist(), short_str(archive)):
            raise error
        # A zip lists its members up front, so all are judged before any is written.
        targets = []
        for member in zipped.infolist():
            if member.flag_bits & 1:
                raise InvalidArgumentError(
                    f"the archive {short_str(archive)} is encrypted; {_BY_HAND}"
                )
            plain = stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFDIR)
            targets.append(destination.admit(member.filename, member.file_size, plain=plain))
        for member, target in zip(zipped.infolist(), targets, strict=True):
            if target and not member.filename.endswith(("/", "\\")):
                _write(zipped.open(member), target)


def _write(source: IO[bytes], target: Path) -> None:
    with source:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            shutil.copyfileobj(source, file, _CHUNK)


def _no_room(label: str) -> TensorbindError:
    return ResourceExhaustedError(
        f"{label} does not fit in the temporary folder; set TMPDIR to a larger disk, or {_BY_HAND}"
    )


@contextmanager
def _unpacking(archive: Path) -> Iterator[None]:
    label = f"the archive {short_str(archive)}"
    try:
        yield
    except TensorbindError:
        raise
    except NotImplementedError as error:
        raise InvalidArgumentError(
            f"{label} cannot be unpacked here ({error}); {_BY_HAND}"
        ) from None
    except (
        EOFError,
        IndexError,
        OSError,
        OverflowError,
        RecursionError,
        ValueError,
        lzma.LZMAError,
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise _no_room(label) from None
        reason = short_str(str(error).partition("\n")[0].rstrip(":"), 120)
        raise DataLossError(
            f"{label} is truncated or damaged, or is no tar or zip file ({reason}); {COPY_AGAIN}"
        ) from None
