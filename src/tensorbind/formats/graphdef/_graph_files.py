"""Telling and reading a file that holds a GraphDef or a MetaGraphDef, binary or text."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeVar

from google.protobuf.message import DecodeError

import tensorbind.proto as proto
from tensorbind._base.files import GRAPH_FILES, file_errors
from tensorbind._base.messages import short_str
from tensorbind.errors import DataLossError, InvalidArgumentError, ResourceExhaustedError
from tensorbind.formats._text import as_text, binary_form

GraphKind = Literal["graph", "text graph", "meta", "text meta"]
M = TypeVar("M", proto.GraphDef, proto.MetaGraphDef)

_MAX_BYTES = 2**31 - 1
_START_BYTES = 8192
_LOAD_IT = "is a SavedModel, not a GraphDef; open it with tensorbind.load"
_OP_NAME = re.compile(rb"[A-Za-z_][\w>.-]*")
_TEXT_GRAPH = re.compile(
    r"node\s*:?\s*\[?\s*[{<]\s*(name|op|input|attr|device)\b|library\s*:?\s*\{\s*(function|\})"
    r"|versions\s*:?\s*\{\s*(producer|\})"
)
_TEXT_META = re.compile(r"(meta_info_def|graph_def)\s*:?\s*[{<]")


def graph_kind(path: Path) -> GraphKind | None:
    """What a file's start says that it holds. The rest may still be damaged."""
    if not os.path.isfile(path):
        return None
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if _starts_graph(start):
        return "graph"
    fields = dict(_fields(start))
    first_op = _first(_first(dict(_fields(fields.get(1, b""))).get(2, b"")))
    if _OP_NAME.fullmatch(first_op) or _starts_graph(fields.get(2, b"")):
        return "meta"
    text = re.sub(r"#.*", "", as_text(start, "ignore")).lstrip()
    if _TEXT_GRAPH.match(text):
        return "text graph"
    return "text meta" if _TEXT_META.match(text) else None


def read_meta_graph(path: Path) -> proto.MetaGraphDef:
    """A file that has a `graph_kind`. A GraphDef is given a MetaGraph with nothing else in it."""
    with file_errors("read", path):
        kind, data = graph_kind(path), _contents(path)
    if kind in ("meta", "text meta"):
        meta_graph = _parsed(data, proto.MetaGraphDef, kind == "text meta")
    else:
        graph_def = _parsed(data, proto.GraphDef, kind == "text graph")
        meta_graph = proto.MetaGraphDef(graph_def=graph_def)
    if meta_graph is None or not _is_whole(meta_graph.graph_def):
        raise DataLossError(
            f"{short_str(path)} starts like a TensorFlow graph, but is truncated or damaged; "
            "copy or download it again"
        )
    return meta_graph


def read_graph_def(path: Path) -> proto.GraphDef:
    label = short_str(path)
    with file_errors("read", path):
        if any(path.name == name or (path / name).exists() for name in GRAPH_FILES):
            raise InvalidArgumentError(f"{label} {_LOAD_IT}")
        if path.exists() and not path.is_file():
            raise InvalidArgumentError(f"expected a GraphDef file, but {label} is not a file")
        data = _contents(path)
    if data.startswith(b"version https://git-lfs"):
        raise DataLossError(f"{label} is a Git LFS pointer; run `git lfs pull` to get the file")
    for is_text in (False, True):
        graph_def = _parsed(data, proto.GraphDef, is_text)
        if graph_def is not None and _is_whole(graph_def):
            return graph_def
    if data.startswith((b"\x08\x01\x12", b"saved_model_schema_version")):
        raise InvalidArgumentError(f"{label} {_LOAD_IT}")
    raise DataLossError(
        f"{label} is not a binary or text GraphDef: it is empty, truncated or another kind of "
        "file; copy it again, or try tensorbind.load"
    )


def _contents(path: Path) -> bytes:
    if path.stat().st_size > _MAX_BYTES:
        raise ResourceExhaustedError(
            f"{short_str(path)} is past the 2 GiB limit of the GraphDef format"
        )
    return path.read_bytes()


def _is_whole(graph_def: proto.GraphDef) -> bool:
    return bool(graph_def.node) and all(node.op for node in graph_def.node)


def _parsed(data: bytes, kind: type[M], is_text: bool) -> M | None:
    try:
        return kind.FromString(binary_form(data, kind()) if is_text else data)
    except (DecodeError, ValueError, RecursionError):
        return None


def _starts_graph(data: bytes) -> bool:
    node = dict(_fields(_first(data)))
    return 1 in node and bool(_OP_NAME.fullmatch(node.get(2, b"")))


def _first(data: bytes) -> bytes:
    """The field numbered 1, if the message starts with it."""
    number, content = next(_fields(data), (0, b""))
    return content if number == 1 else b""


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The strings and messages with which a message starts. The last may be cut short."""
    while match := re.match(rb"([\x0a\x12\x1a\x22\x2a\x32])([\x80-\xff]{0,4}[\x00-\x7f])", data):
        size = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(match[2]))
        yield match[1][0] >> 3, data[match.end() : match.end() + size]
        data = data[match.end() + size :]
