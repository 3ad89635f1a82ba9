"""The input files that a URL names, by the rules for a disk, but from few listings."""

import fnmatch
import re
from collections.abc import Iterator, Mapping, Sequence

from tensorbind._base.messages import short_repr, short_str
from tensorbind.batch._reading._ignored_files import (
    DELTA_LOG,
    check_delta_log,
    is_bookkeeping,
    is_clutter,
)
from tensorbind.batch._reading._storage import ListedUrl
from tensorbind.errors import PathNotFoundError
from tensorbind.formats.remote import Listed, ObjectPath

_WILDCARD = re.compile(r"[*?\[]")


def bucket_files(path: ObjectPath) -> list[ListedUrl]:
    """As on a disk, a name that exists is not taken for a pattern."""
    own = path.listed()
    # Some tools mark a folder with an empty object of its name.
    if own and (own.size or not path.is_dir()):
        return [ListedUrl.of(path, own)]
    folder, pattern, objects = path, list[str](), path.below()
    if not objects and _WILDCARD.search(path.key):
        folder = _pattern_root(path)
        pattern = path.key.removeprefix(folder.key).split("/")
        objects = _candidates(folder, pattern)
    found = [
        ListedUrl.of(folder / name, objects[name]) for name in _taken(folder, objects, pattern)
    ]
    if found:
        return found
    if objects and not pattern:
        raise PathNotFoundError(f"expected input files, but the folder {short_str(path)} has none")
    raise PathNotFoundError(f"no file matches {short_repr(str(path), 300)}")


def bucket_root(path: ObjectPath) -> ObjectPath:
    """The deepest folder that an input spells out. A file's own name does as well, since no file
    lies below it."""
    return _pattern_root(path) if _WILDCARD.search(path.key) and not path.is_dir() else path


def _pattern_root(path: ObjectPath) -> ObjectPath:
    return ObjectPath(path.scheme, path.bucket, _WILDCARD.split(path.key)[0]).with_name("")


def _candidates(folder: ObjectPath, pattern: Sequence[str]) -> dict[str, Listed]:
    """Subfolders that cannot match are not listed, since they may hold most of the bucket."""
    if pattern[0] == "**":
        return folder.below()
    start = _WILDCARD.split(pattern[0])[0]
    objects, folders = folder.children(start)
    chosen = [name for name in folders if _fits(name, pattern[0])]
    if len(chosen) > 1 and all(name in chosen or is_clutter(name) for name in folders):
        return folder.below(start)
    for name in chosen:
        objects |= folder.below(f"{name}/")
    return objects


def _taken(
    folder: ObjectPath, objects: Mapping[str, Listed], pattern: Sequence[str]
) -> Iterator[str]:
    folders = {name[:at] for name in objects for at in _slashes(name)}
    spelled, steps = set(pattern), list(filter(None, pattern))

    def is_within_match(parts: Sequence[str], is_folder: bool) -> bool:
        for depth in _depths(parts, steps):
            match, rest = parts[:depth], parts[depth:]
            if (
                (rest or is_folder or not pattern or pattern[-1])
                and not any(map(is_clutter, [*match[-1:], *rest]))
                and not any(is_bookkeeping(name) and name not in spelled for name in match)
            ):
                return True
        return False

    for log in sorted(name for name in folders if name.rpartition("/")[2] == DELTA_LOG):
        if is_within_match(log.split("/")[:-1], True):
            names = [x.removeprefix(f"{log}/") for x in objects if x.startswith(f"{log}/")]
            check_delta_log(folder / log, names)
    for name, listed in objects.items():
        if (listed.size or name not in folders) and is_within_match(name.split("/"), False):
            yield name


def _slashes(name: str) -> Iterator[int]:
    return (match.start() for match in re.finditer("/", name))


def _depths(parts: Sequence[str], pattern: Sequence[str]) -> set[int]:
    """How many of a path's first parts the pattern can stand for."""
    depths = {0}
    for step in pattern:
        if step != "**":
            depths = {at + 1 for at in depths if at < len(parts) and _fits(parts[at], step)}
            continue
        for at, name in enumerate(parts):
            if at in depths and not name.startswith("."):
                depths.add(at + 1)
    return depths


def _fits(name: str, step: str) -> bool:
    return fnmatch.fnmatchcase(name, step) and (step.startswith(".") or not name.startswith("."))
