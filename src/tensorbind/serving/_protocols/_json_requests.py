"""From the body of a REST request to the values that a signature takes."""

import base64
import binascii
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from tensorbind._base import dtypes
from tensorbind._base.conversion import MAX_RANK, as_array
from tensorbind._base.messages import short_repr, short_reprs, unknown_name
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats import composite, inputs_by_name, parse_json
from tensorbind.formats.saved_model import TensorInfo, encode_examples
from tensorbind.model import Signature
from tensorbind.serving._protocols._json_numbers import parse_numbers

_LARGE_BYTES = 4096
# From here on, a number with a fraction or an exponent may have been rounded to a whole one.
_EXACT_UP_TO = 2.0**52


def parse_request(body: bytes) -> dict[str, Any]:
    document = parse_numbers(body) if len(body) >= _LARGE_BYTES else None
    if document is None:
        try:
            document = orjson.loads(body)
        except orjson.JSONDecodeError:  # it refuses NaN and Infinity, which the protocol allows
            document = parse_json(body, "the request")
    if type(document) is not dict:
        raise InvalidArgumentError('expected a JSON object, such as {"instances": [...]}')
    if type(document.setdefault("signature_name", "")) is not str:
        raise InvalidArgumentError('expected a string as "signature_name"')
    return document


def predict_inputs(request: Mapping[str, Any], signature: Signature, size: int) -> dict[str, Any]:
    """`size` is that of the body."""
    is_rows = "instances" in request
    if is_rows == ("inputs" in request):
        raise InvalidArgumentError(
            'expected either "instances" (a list of rows) or "inputs" (values by name), but got '
            + ("both" if is_rows else "neither")
        )
    given = request["instances" if is_rows else "inputs"]
    if is_rows and not (isinstance(given, list | np.ndarray) and len(given)):
        raise InvalidArgumentError('expected a list of one or more rows as "instances"')
    named = _by_name(given, signature)
    if not is_rows and named.keys() > signature.inputs.keys():
        named = {name: named[name] for name in signature.inputs}  # as TensorFlow Serving does
    values = {}
    for name, value in named.items():
        if name not in signature.inputs:
            raise unknown_name("input", name, signature.inputs)
        if size >= _LARGE_BYTES and signature.inputs[name].dtype != "string":
            _refuse_text(value, name)
        values[name] = _value(value, name, signature)
    return values


def _by_name(given: Any, signature: Signature) -> Mapping[str, Any]:
    inputs = signature.inputs
    first = given[0] if type(given) is list and given else given
    if len(inputs) == 1 and (type(first) is not dict or _is_bytes(first)):
        return {next(iter(inputs)): given}
    if len(inputs) == 1 and first and first.keys().isdisjoint(inputs):
        (info,) = inputs.values()
        if info.kind == "dense" and info.dtype != "string":  # so the object cannot be its value
            raise unknown_name("input", next(iter(first)), inputs)
    features = {name: signature.features(name) or () for name in inputs}
    if (named := inputs_by_name(given, features)) is None:
        raise InvalidArgumentError(
            f"the signature takes {short_reprs(inputs)}, so each value needs its name, as in "
            '{"instances": [{"name": ...}]}'
        )
    return named


def _value(value: Any, name: str, signature: Signature) -> Any:
    info, label = signature.inputs[name], f"input {name!r}"
    if info.kind != "dense":
        value = with_bytes(value)
        return composite(info.kind, value) if type(value) is dict else value
    if info.dtype != "string":
        return _numbers(value, info, label)
    value = with_bytes(value)
    records = [value] if type(value) is dict else value
    features = signature.features(name)
    if features is not None and type(records) is list and records and type(records[0]) is dict:
        encoded = encode_examples(records, features)
        shape = () if info.shape == () and len(encoded) == 1 else (-1, 1)[: len(info.shape or [0])]
        return np.array(encoded, object).reshape(shape)
    return as_array(value, dtypes.STRING, label)


def _numbers(value: Any, info: TensorInfo, label: str) -> Any:
    array = as_array(value, dtypes.CODES.get(info.dtype, dtypes.VARIANT), label)
    if info.dtype in ("int64", "uint64") and array.size and np.abs(array).max() >= _EXACT_UP_TO:
        items = np.asarray(value, object).flat
        if any(type(item) is float and abs(item) >= _EXACT_UP_TO for item in items):
            raise InvalidArgumentError(
                f"{label} expects {info.dtype}; write a number this large as an integer, with no "
                "point or exponent, and none beside it"
            )
    return array


def _refuse_text(value: Any, name: str) -> None:
    """NumPy would make each of a million numbers as wide as the one long string among them."""
    level = [value]
    while level:
        kinds = set(map(type, level))
        if str in kinds or bytes in kinds:
            raise InvalidArgumentError(f"input {name!r} expects numbers, but got strings")
        nested = (
            (each for each in level if type(each) in (list, dict)) if kinds & {list, dict} else ()
        )
        level = [
            item for each in nested for item in (each if type(each) is list else each.values())
        ]


def with_bytes(value: Any, depth: int = 0) -> Any:
    """The same with bytes for each {"b64": ...}."""
    if depth > MAX_RANK:
        raise InvalidArgumentError(f"the request is nested more than {MAX_RANK} deep")
    if type(value) is list:
        return [each if type(each) is str else with_bytes(each, depth + 1) for each in value]
    if type(value) is not dict:
        return value
    if not _is_bytes(value):
        return {key: with_bytes(each, depth + 1) for key, each in value.items()}
    text = "".join(value["b64"].split()).rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except (binascii.Error, ValueError):
        raise InvalidArgumentError(
            f'expected standard base64 as "b64", but got {short_repr(value["b64"], 40)}'
        ) from None


def _is_bytes(value: dict[str, Any]) -> bool:
    return len(value) == 1 and type(value.get("b64")) is str
