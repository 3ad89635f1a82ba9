"""Where the output and the rejects go, and whether they may be written there."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, TypeAlias

from tensorbind._base.files import PathLike, as_path, atomic_write, file_errors
from tensorbind._base.messages import short_str
from tensorbind.batch._jobs._work_folder import DiskWorkFolder, WorkFolder
from tensorbind.batch._jobs._writing import Sink
from tensorbind.batch._reading import as_object
from tensorbind.errors import AlreadyExistsError, InvalidArgumentError
from tensorbind.formats import remote

if TYPE_CHECKING:
    from tensorbind.formats.remote import ObjectPath

Place: TypeAlias = "Path | ObjectPath"


def named_place(path: PathLike) -> Place:
    return as_object(path) or as_path(path)


def real_place(path: PathLike) -> Place:
    """A symbolic link stays, and the file that it points to is written."""
    place = named_place(path)
    if isinstance(place, Path):
        return Path(os.path.realpath(place))
    if {"", ".", ".."} & set(place.key.split("/")):
        raise InvalidArgumentError(
            f"expected the URL of a file to write, but got {short_str(place)}; end it in a file's "
            "name, and leave out any '//', './' or '../' after the bucket"
        )
    return place


def rejects_place(
    target: "Place | None", rejects: PathLike | None, on_error: str
) -> "Place | None":
    if on_error == "stop":
        if rejects is not None:
            raise InvalidArgumentError('--rejects needs --on-error skip (on_error="skip")')
        return None
    if rejects is None and target:
        name = PurePath(target.name)
        stem = PurePath(name.stem if name.suffix.lower() == ".gz" else name).stem
        return target.with_name(f"{stem}.rejects.csv")
    if rejects is None:
        raise InvalidArgumentError("with the output -, name a file for bad rows with --rejects")
    place = real_place(rejects)
    has_folder = not isinstance(place, Path) or place.parent.is_dir()
    if place == target or PurePath(place.name).suffix.lower() != ".csv" or not has_folder:
        raise InvalidArgumentError(
            "expected the rejects to be a .csv file other than the output, in a folder that "
            f"exists, but got {short_str(place)}"
        )
    return place


def check_free(place: "Place | None", inputs: Sequence[str], overwrite: bool) -> None:
    if place is None:
        return
    name = short_str(place)
    if isinstance(place, Path):
        is_file = os.path.isfile(place)
        is_other = os.path.exists(place) and not is_file
        with file_errors("read", place):
            is_input = is_file and any(map(place.samefile, filter(os.path.exists, inputs)))
    else:
        is_other, is_file = place.is_dir(), place.listed() is not None
        is_input = str(place) in inputs
    if is_other:
        raise AlreadyExistsError(f"{name} exists and is not a regular file; choose another name")
    if is_input:
        raise InvalidArgumentError(f"{name} is an input; choose another name to write to")
    if is_file and not overwrite:
        raise AlreadyExistsError(f"{name} exists; replace it with --overwrite (overwrite=True)")


@contextlib.contextmanager
def created(place: Place) -> Iterator[Sink]:
    """The file appears, or is replaced, only if the block succeeds."""
    if isinstance(place, Path):
        with atomic_write(place) as file, file.open("wb") as sink:
            yield sink
    else:
        with place.create() as upload:
            yield upload
            upload.commit()


def delete(place: Place) -> None:
    if isinstance(place, Path):
        with file_errors("write", place):
            place.unlink(missing_ok=True)
    elif place.listed():
        remote.delete_objects([place])


@contextlib.contextmanager
def work_folder(target: "Place | None") -> Iterator[WorkFolder]:
    if target is None:
        with tempfile.TemporaryDirectory(prefix="tensorbind-", ignore_cleanup_errors=True) as name:
            yield DiskWorkFolder(Path(name, "work"))
        return
    # Hidden, so that a glob or folder of inputs does not take it in.
    folder = target.with_name(f".{target.name}.work")
    if isinstance(folder, Path):
        yield DiskWorkFolder(folder)
    else:
        from tensorbind.batch._jobs._bucket_work import BucketWorkFolder

        yield BucketWorkFolder(folder)
