"""Reading input values from .npy, .npz and JSON."""

import base64
import json
import re
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from tensorbind.core._wording import unknown_name
from tensorbind.errors import (
    DataLossError,
    InvalidArgumentError,
    PathNotFoundError,
)

_DATA_FILE = re.compile(r".+\.(npy|npz|jsonl?|pkl|pickle)(\[[^\[\]]+\])?", re.IGNORECASE)
_KEYED = re.compile(r"(.+)\[([^\[\]]+)\]")
_PICKLE_REMEDY = (
    "Unpickling can run any code, so it is never done. Save the array again with np.save, "
    "after astype(str) for strings, or give it as JSON"
)


def is_data_file(text: str) -> bool:
    """Whether this names a file of values, such as `a.npy` or `b.npz[key]`."""
    return _DATA_FILE.fullmatch(text) is not None


def read_data_file(reference: str) -> object:
    """The value in `FILE` or `FILE[key]`. A whole .npz gives a dict of arrays."""
    keyed = _KEYED.fullmatch(reference)
    name, key = keyed.groups() if keyed else (reference, None)
    path = existing_file(name)
    if path.suffix.lower() == ".json":
        value = parse_json(path.read_bytes(), name)
    elif path.suffix.lower() == ".jsonl":
        lines = enumerate(path.read_bytes().splitlines(), 1)
        value = [parse_json(line, f"{name}:{number}") for number, line in lines if line.strip()]
    else:
        value = _read_arrays(path, key)
    if key is None or isinstance(value, np.ndarray):
        return value
    if not isinstance(value, dict) or key not in value:
        raise unknown_name(
            f"entry in {name[-100:]} named", key, value if isinstance(value, dict) else ()
        )
    return value[key]


def existing_file(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.exists() or path.is_dir():
        found = "a folder" if path.is_dir() else "nothing"
        raise PathNotFoundError(f"expected an input file at {name[:300]}, found {found}")
    return path


def read_standard_input() -> object:
    return parse_json(sys.stdin.buffer.read(), "standard input")


def parse_json(document: str | bytes, origin: str) -> object:
    """JSON in which `{"b64": ...}` stands for bytes, as in TensorFlow Serving's REST API."""
    try:
        return json.loads(document, object_hook=_bytes_or_dict)
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{origin} is not valid JSON: {error}") from None


def _bytes_or_dict(fields: dict[str, Any]) -> object:
    if len(fields) == 1 and isinstance(fields.get("b64"), str):
        return base64.b64decode(fields["b64"], validate=True)
    return fields


def _read_arrays(path: Path, key: str | None) -> object:
    with path.open("rb") as file:
        start = file.peek(6)[:6]
        if start.startswith(b"\x80") or path.suffix.lower() in (".pkl", ".pickle"):
            raise InvalidArgumentError(f"{path} is a pickle. {_PICKLE_REMEDY}")
        if not start.startswith((b"\x93NUMPY", b"PK")):
            raise DataLossError(f"{path} is not a NumPy file; write it with np.save or np.savez")
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {name: loaded[name] for name in ([key] if key in loaded else loaded)}
        except (ValueError, EOFError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
            if "allow_pickle" in str(error):
                raise InvalidArgumentError(
                    f"{path} holds pickled objects. {_PICKLE_REMEDY}"
                ) from None
            raise DataLossError(f"{path} is damaged or incomplete: {str(error)[:200]}") from None
