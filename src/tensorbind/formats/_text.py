"""Text files as editors and shells save them."""

from typing import Any

from google.protobuf.message import Message


def as_text(data: bytes, errors: str = "strict") -> str:
    """Windows tools add a byte order mark, and PowerShell redirects output as UTF-16."""
    import json

    return data.decode(json.detect_encoding(data), errors)


def binary_form(text: bytes, empty: Message) -> bytes:
    """A message in text format, serialized. Raises ValueError or RecursionError.

    Only the binary parser limits the depth, as the runtime's does.
    """
    from google.protobuf import text_format

    pool: Any = empty.DESCRIPTOR.file.pool
    try:
        text_format.Parse(as_text(text), empty, allow_unknown_field=True, descriptor_pool=pool)
    except text_format.Error as error:
        raise ValueError(error) from None
    return empty.SerializeToString()
