"""A config's JSON, with the values that Keras writes in forms of its own made plain again."""

import dataclasses
import json
from typing import Any

import numpy as np

from tensorbind._base import dtypes
from tensorbind._base.messages import short_str
from tensorbind.errors import DataLossError, ResourceExhaustedError
from tensorbind.formats._text import as_text
from tensorbind.formats.saved_model import COPY_AGAIN

MAX_TEXT = 128 << 20
MAX_DEPTH = 150
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


@dataclasses.dataclass(frozen=True)
class Reference:
    """A tensor as a config names it: by its layer, a call of that, and its place in the result."""

    layer: str
    node: int
    position: int

    def __post_init__(self) -> None:
        is_typed = (type(self.layer), type(self.node), type(self.position)) == (str, int, int)
        if not is_typed or min(self.node, self.position) < 0:
            raise ValueError("a tensor is not named by a layer and two numbers")


def parse_json(data: bytes, label: str) -> Any:
    if len(data) > MAX_TEXT:
        raise too_long(f"the config of {label}")
    too_deep = ResourceExhaustedError(
        f"the config of {label} is nested more than {MAX_DEPTH} deep, which is past the limit"
    )
    try:
        value = json.loads(as_text(data), object_hook=_decoded)
        if isinstance(value, str):  # as `json.dump(model.to_json(), file)` writes it
            value = json.loads(value, object_hook=_decoded)
    except RecursionError:
        raise too_deep from None
    except MALFORMED as error:
        why = short_str(error, 100)
        raise DataLossError(f"the JSON of {label} is damaged ({why}); {COPY_AGAIN}") from None
    if _is_too_deep(value):
        raise too_deep
    return value


def too_long(label: str) -> ResourceExhaustedError:
    return ResourceExhaustedError(f"{label} is over {MAX_TEXT >> 20} MB, which is past the limit")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [item for each in level for item in _items(each) if type(item) in _NESTING]
        if not level:
            return False
    return True


_NESTING = {dict, list, tuple, slice}


def _items(value: Any) -> Any:
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    return value.values() if isinstance(value, dict) else value if type(value) in _NESTING else ()


def _decoded(record: dict[str, Any]) -> Any:
    if record.keys() == {"type", "value"} and record["type"] == "ndarray":
        return record["value"]
    inner = record.get("config", record)
    match record.get("class_name"):
        case "__keras_tensor__":
            return Reference(*inner["keras_history"])
        case "__tuple__":
            if isinstance(inner, dict):
                inner = inner["value" if "value" in inner else "items"]
            return tuple(inner)
        case "__numpy__" | "__tensor__":
            return _array(inner["value"], inner["dtype"])
        case "__slice__":
            return slice(inner["start"], inner["stop"], inner["step"])
        case "__ellipsis__":
            return ...
        case "__bytes__":
            return inner["value"].encode()
        case "TensorShape" if "items" in record:
            return record["items"]
    return record


def _array(value: Any, dtype: str) -> dtypes.Array:
    if dtype.startswith(("str", "bytes", "object")):
        return np.array(value, object)
    with np.errstate(all="ignore"):
        return np.array(value, dtypes.to_numpy(dtypes.CODES[dtype]))
