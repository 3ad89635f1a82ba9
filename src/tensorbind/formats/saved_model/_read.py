"""Read a SavedModel's graph file, and choose among its MetaGraphs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

import tensorbind.proto as proto
from tensorbind._base.arguments import one_or_many
from tensorbind._base.files import file_errors
from tensorbind._base.messages import short_repr, short_reprs, short_str
from tensorbind.errors import (
    DataLossError,
    InvalidArgumentError,
    InvalidTypeError,
    ResourceExhaustedError,
    UnimplementedError,
    UnknownNameError,
)
from tensorbind.formats._text import binary_form
from tensorbind.formats.saved_model import _wrong_kind
from tensorbind.formats.saved_model._files import COPY_AGAIN, graph_file, refuse_placeholder

MAX_GRAPH_BYTES = 2**31 - 1  # Protocol buffers can hold no more.
_MAX_NESTING = 100  # The binary parser's own limit.


def read_saved_model(folder: Path) -> proto.SavedModel:
    """Parse the graph file in a model's folder. The result has at least one MetaGraph."""
    with file_errors("read", folder):
        path = graph_file(folder)
        if path is None:
            raise _wrong_kind.of_folder(folder, short_str(folder))
        label = short_str(path)
        if path.suffix == ".cpb":
            raise UnimplementedError(
                f"{label} is a chunked SavedModel, which is not supported; "
                "save the model again without `experimental_image_format`"
            )
        if path.stat().st_size > MAX_GRAPH_BYTES:
            raise ResourceExhaustedError(
                f"{label} is larger than 2 GiB, the limit of its format; "
                "save the model again with its weights in variables rather than constants"
            )
        data = path.read_bytes()
    refuse_placeholder(data[:64], label)
    model = _parse_text(data, label) if path.suffix == ".pbtxt" else _parse_binary(data, label)
    if not model.meta_graphs:
        raise _wrong_kind.of_graph_bytes(data, label) or DataLossError(
            f"{label} holds no MetaGraph: it is damaged, or not a SavedModel; {COPY_AGAIN}"
        )
    return model


def _parse_binary(data: bytes, label: str) -> proto.SavedModel:
    try:
        model = proto.SavedModel.FromString(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise _too_deep(label) from None
        raise _wrong_kind.of_graph_bytes(data, label) or DataLossError(
            f"{label} cannot be parsed: it is truncated or damaged; {COPY_AGAIN}"
        ) from None
    # A GraphDef's library has the field number of meta_graphs, so a GraphDef may parse.
    if data.startswith(b"\n") and (other := _wrong_kind.of_graph_bytes(data, label)):
        raise other
    return model


def _parse_text(data: bytes, label: str) -> proto.SavedModel:
    try:
        return proto.SavedModel.FromString(binary_form(data, proto.SavedModel()))
    except (RecursionError, DecodeError):
        raise _too_deep(label) from None
    except ValueError as error:
        raise DataLossError(
            f"{label} cannot be parsed as text: it is truncated or damaged "
            f"({short_str(error, 160)}); {COPY_AGAIN}"
        ) from None


def _too_deep(label: str) -> ResourceExhaustedError:
    return ResourceExhaustedError(
        f"{label} is nested too deeply: the limit is {_MAX_NESTING} levels; "
        "save the model again with flatter arguments and results"
    )


def choose_meta_graph(
    saved_model: proto.SavedModel, tags: str | Iterable[str] | None
) -> proto.MetaGraphDef:
    """The MetaGraph with exactly these tags. With None: the only one, else the one for serving."""
    graphs = saved_model.meta_graphs
    if tags is None and len(graphs) == 1:
        return graphs[0]
    wanted = {"serve"} if tags is None else tag_set(tags)
    for graph in graphs:
        if set(graph.meta_info_def.tags) == wanted:
            return graph
    choices = short_reprs((sorted(graph.meta_info_def.tags) for graph in graphs), 300)
    if tags is None:
        raise InvalidArgumentError(
            f"the model has {len(graphs)} MetaGraphs and none is tagged just 'serve'; "
            f"pass one of these as tags: {choices}"
        )
    raise UnknownNameError(
        f"the model has no MetaGraph with the tags {short_repr(sorted(wanted), 120)}; "
        f"its tag sets are {choices}"
    )


def meta_graphs_for(
    saved_model: proto.SavedModel, tags: str | Iterable[str] | None
) -> Sequence[proto.MetaGraphDef]:
    """The MetaGraph with exactly these tags. With None: all of them."""
    return saved_model.meta_graphs if tags is None else [choose_meta_graph(saved_model, tags)]


def tag_set(tags: object) -> set[str]:
    """The tags in a list, or in one string with commas."""
    if isinstance(tags, str):
        return {tag.strip() for tag in tags.split(",")} - {""}
    items = one_or_many(tags)
    if not all(isinstance(item, str) for item in items):
        raise InvalidTypeError(
            "expected tags as a str or a list of str, such as ['serve'], but got "
            f"{short_repr(tags)}"
        )
    return set(map(str, items))
