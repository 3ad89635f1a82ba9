"""The names of a model's classes, from the kinds of file that people keep them in."""

import ast
import contextlib
import csv
import itertools
import json
import numbers
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from google.protobuf import text_format

from tensorbind._base.arguments import MAX_LISTED
from tensorbind._base.files import as_path, file_errors
from tensorbind._base.messages import short_repr, short_str
from tensorbind._base.schemas import message_class
from tensorbind.errors import InvalidArgumentError, InvalidTypeError, ResourceExhaustedError

# Each class's name, by its number. Names that came without numbers count from 0.
Labels = dict[int, str]

MAX_FILE_BYTES = 16 << 20
_MAX_PRINTED = 2 << 20  # Python's parser needs hundreds of bytes for each that it reads
_NUMBER = re.compile(r"[0-9]{1,9}")
_NUMBERED = re.compile(
    r'["\[]?([0-9]{1,9})(?:\.0(?=[,;\t]))?"?(\s*[:,;=|\t]\s*|[.)\]]:?\s+|\s+-\s+|\s+)(\S.*)'
)
_SYNSET = re.compile(r"^n[0-9]{8}[\s,:]+(?=\S)")
_LABEL_MAP = re.compile(r"^[ \t]*item\s*(:\s*)?\{", re.MULTILINE)
_LABEL_MAP_SCHEMA = {
    "Map": {1: "item *Item"},
    "Item": {1: "name string", 2: "id int32", 3: "display_name string"},
}
_DELIMITERS = "\t;,"
# The keys and headings under which names and numbers are found, the likeliest first.
_LISTS = ("id2label", "label2id", "class_indices", "class_names", "labels", "classes", "names")
_NAMES = ("display_name", "class_name", "label_name", "name", "signname", "label", "class")
_NUMBERS = ("index", "id", "class_id", "classid", "label_id", "label", "class", "")
# Lines such as "1 star" and "2 stars" only look numbered: they repeat a name, or skip numbers.
_LEAST_SHARE = 0.75
_MOST_TITLES = 2


class _Unusable(Exception):
    """Says why, as the end of a sentence about the labels."""


def read_labels(given: object) -> Labels:
    """From a file, or from a list or dict such as a JSON file would hold."""
    is_file = isinstance(given, str | bytes | os.PathLike)
    if not is_file and (not isinstance(given, Iterable) or isinstance(given, set | frozenset)):
        raise InvalidTypeError(
            f"expected a file, a list or a dict as labels, but got {short_repr(given)}"
        )
    try:
        labels = _from_file(given) if is_file else _from_value(given)
        if not labels:
            raise _Unusable("there are none")
    except _Unusable as why:
        place = f" in {short_str(given)}" if is_file else ""
        raise InvalidArgumentError(f"cannot use the labels{place}: {why}") from None
    return dict(sorted(labels.items()))


def _from_file(given: Any) -> Labels:
    path = as_path(given)
    with file_errors("read", path):
        size = path.stat().st_size
        if not path.is_file():
            raise _Unusable("it is a folder, a pipe or a device; name a file")
        if size > MAX_FILE_BYTES:
            raise ResourceExhaustedError(
                f"expected a labels file of at most 16 MiB, but {short_str(path)} has {size:,} "
                "bytes"
            )
        try:
            text = path.read_text("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise _Unusable("the file is not UTF-8 text; save it as UTF-8") from None
    if text.startswith(("{", "[")) and (value := _parsed(text)) is not None:
        return _from_value(value)
    if path.suffix.lower() == ".json" and text:
        raise _Unusable('the file is not a valid JSON list or map, such as ["cat", "dog"]')
    if _LABEL_MAP.search(text):
        return _from_label_map(text)
    return _from_lines([x.strip(" ") for x in _listed(text.split("\n")) if x.strip(" \t,;")])


def _parsed(text: str) -> Any:
    """JSON, or a list or dict as Python prints it. None if it is neither."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    with (
        contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.literal_eval(text) if len(text) <= _MAX_PRINTED else None
    return None


def _from_label_map(text: str) -> Labels:
    """The label_map.pbtxt of TensorFlow's Object Detection API."""
    label_map = message_class(_LABEL_MAP_SCHEMA, "Map")()
    try:
        text_format.Parse(text, label_map, allow_unknown_field=True)
    except (text_format.Error, RecursionError) as error:
        raise _Unusable(f"the label map is not valid ({short_str(error)})") from None
    return _by_number(
        (item.id if item.HasField("id") else None, item.display_name or item.name or None)
        for item in _listed(label_map.item)
    )


def _from_value(value: Any) -> Labels:
    if isinstance(value, Mapping):
        inner = next((value[key] for key in _LISTS if key in value), None)
        value = inner if isinstance(inner, Mapping | list) else value
    if isinstance(value, Mapping):
        # Keras maps names to numbers, and its names are those of folders, which may be digits.
        if all(isinstance(each, numbers.Integral) for each in value.values()):
            return _by_number((number, name) for name, number in value.items())
        return _by_number(value.items())
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, Iterable) or isinstance(items, str) or hasattr(items, "columns"):
        raise _Unusable(f"expected a list of names, but got {type(value).__name__}")
    items = _listed(items)
    if items and all(isinstance(item, Mapping) for item in items):
        key, name = _first_of(_NUMBERS, items[0]), _first_of(_NAMES, items[0])
        return _by_number((item.get(key, at), item.get(name)) for at, item in enumerate(items))
    return _by_number(enumerate(items))


def _listed(items: Iterable[Any]) -> list[Any]:
    if len(found := list(itertools.islice(items, MAX_LISTED + 1))) > MAX_LISTED:
        raise _Unusable(f"there are more than {MAX_LISTED:,}")
    return found


def _by_number(pairs: Iterable[tuple[Any, Any]]) -> Labels:
    labels: Labels = {}
    for number, name in pairs:
        if not _NUMBER.fullmatch(str(number).strip()):
            raise _Unusable(f"expected a class's number, from 0, but got {short_repr(number)}")
        if int(number) in labels:
            raise _Unusable(f"two names have the number {int(number)}; give each its own")
        # ImageNet's index has a synset and then a name.
        text = name[-1] if isinstance(name, list | tuple) and len(name) in (1, 2) else name
        if not isinstance(text, str | numbers.Real):
            raise _Unusable(f"expected a name for class {int(number)}, but got {short_repr(name)}")
        labels[int(number)] = str(text).encode(errors="backslashreplace").decode()
    return labels


def _from_lines(lines: list[str]) -> Labels:
    top = next((at for at, line in enumerate(lines) if not line.startswith("# ")), 0)
    lines = lines[top:]
    if len(lines) == 1 and not _NUMBERED.fullmatch(lines[0]):
        lines = _listed(_cells(lines, ",")[0])
    if all(line.endswith((",", ";", "\t")) for line in lines[:-1] or lines):
        lines = [line.rstrip(",;\t") for line in lines]
    pairs = _table(lines) or _numbered_before(lines) or _numbered_after(lines)
    for titles in range(1, min(_MOST_TITLES + 1, len(lines) - 1)):
        pairs = (
            pairs or _table(lines[titles:]) or _numbered_before(lines[titles:], lines[titles - 1])
        )
    pairs = pairs or list(enumerate(lines))
    return _by_number((number, _SYNSET.sub("", _unquoted(name))) for number, name in pairs)


def _table(lines: Sequence[str]) -> list[tuple[Any, str]] | None:
    """Rows under a header such as "id,name"."""
    for delimiter in _DELIMITERS if len(lines) > 1 else "":
        header = [cell.lower().replace(" ", "_") for cell in _cells(lines[:1], delimiter)[0]]
        name = _first_of(_NAMES, header)
        if len(header) < 2 or name is None:
            continue
        rows = [dict(zip(header, row, strict=False)) for row in _cells(lines[1:], delimiter)]
        counted = [
            key
            for key in header
            if key != name and all(_NUMBER.fullmatch(row.get(key, "")) for row in rows)
        ]
        key = _first_of(_NUMBERS, counted) or ""
        if all(name in row for row in rows):
            return [(row[key] if key in counted else at, row[name]) for at, row in enumerate(rows)]
    return None


def _numbered_before(lines: Sequence[str], title: str = "") -> list[tuple[Any, str]] | None:
    """Lines such as "0 cat" and "0: cat", unless the digits seem to be part of the names."""
    matches = [match for line in lines if (match := _NUMBERED.fullmatch(line.strip()))]
    found = [int(match[1]) for match in matches]
    if not found or len(found) < len(lines) or min(found) > 1:
        return None
    if title and (0 not in found or _NUMBERED.fullmatch(title)):  # it may be a class
        return None
    if 0 not in found and all(not match[2].strip(" ") for match in matches):
        different = len({match[3] for match in matches})
        if len(set(found)) < len(found) or different < _LEAST_SHARE * max(found):
            return None
    return [(number, match[3]) for number, match in zip(found, matches, strict=True)]


def _numbered_after(lines: Sequence[str]) -> list[tuple[Any, str]] | None:
    """Lines such as "cat,0", in which every number from 0 or 1 comes once."""
    for delimiter in f"{_DELIMITERS}:":
        parts = [line.rpartition(delimiter) for line in lines]
        found = Counter(number.strip() for name, _, number in parts if name)
        for first in (0, 1):
            if found == Counter(str(first + at) for at in range(len(lines))):
                return [(number, name) for name, _, number in parts]
    return None


def _cells(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise _Unusable(f"expected one name on each line ({error})") from None
    return [[cell.strip() for cell in row] for row in rows]


def _unquoted(name: str) -> str:
    name = name.strip()
    if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'":
        return name[1:-1].replace(name[0] * 2, name[0])
    return name


def _first_of(wanted: Sequence[str], present: Iterable[str]) -> str | None:
    return min(set(wanted).intersection(present), key=wanted.index, default=None)
