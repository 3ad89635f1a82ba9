"""What a lowered model's files could do that its graph does not show."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import tensorbind.proto as proto
from tensorbind._base.files import file_errors
from tensorbind._base.messages import short_repr
from tensorbind.errors import DataLossError, TensorbindError
from tensorbind.formats import all_nodes, external_files, read_outline
from tensorbind.formats.graphdef import GraphIndex, full_name
from tensorbind.formats.saved_model import (
    ENGINE_FOLDER,
    Part,
    Route,
    SignatureSpec,
    parse_manifest,
    signature_specs,
    tensors_of,
)
from tensorbind.inspection import _effects

_STANDARD_DOMAINS = ("", "ai.onnx")


class Use(NamedTuple):
    kind: str
    op: str
    name: str
    reason: str


def engine_uses(
    folder: Path, meta_graph: proto.MetaGraphDef, index: GraphIndex, ops: Collection[str]
) -> Iterator[Use]:
    """The uses of these ops, and whatever in the portable files is not plain, standard ONNX."""
    try:
        manifest = parse_manifest(folder)
    except TensorbindError:  # then `load` runs none of the files
        return
    if set(manifest.tags) != set(meta_graph.meta_info_def.tags):
        return
    for part in manifest.parts.values():
        yield from _in_part(folder, part, ops)
    for key, spec in signature_specs(meta_graph, index).items():
        if key in manifest.routes:
            yield from _in_route(key, manifest.routes[key], spec, index, ops)


def _in_part(folder: Path, part: Part, ops: Collection[str]) -> Iterator[Use]:
    name = part.portable[0]
    if not (folder / ENGINE_FOLDER / name).is_file():
        return
    try:
        with file_errors("read", name):
            model = read_outline(folder / ENGINE_FOLDER / name)
    except DataLossError:  # `load` does not use such a file either
        return
    for path in sorted(external_files(model) - set(part.portable)):
        yield Use(
            "engine", "ONNX file", name, f"reads {short_repr(path, 200)}, which is not its own"
        )
    for domain, op in sorted({(node.domain, node.op_type) for node in all_nodes(model)}, key=str):
        if domain not in _STANDARD_DOMAINS:
            reason = f"has {short_repr(op)}, an op of the custom domain {short_repr(domain)}"
            yield Use("engine", "ONNX file", name, reason)
        elif op in ops and op not in _effects.KINDS:
            yield Use("denied", op, name, "is denied, and runs when a signature is called")


def _in_route(
    key: str, route: Route, spec: SignatureSpec, index: GraphIndex, ops: Collection[str]
) -> Iterator[Use]:
    """A stage may run any node, such as the saver's, and feed any tensor, such as a file's name."""
    inputs = set(map(full_name, tensors_of(spec.inputs.values())))
    outputs = set(map(full_name, tensors_of(spec.outputs.values())))
    for stage in route.stages:
        ends = [*stage.outputs, *stage.targets]
        is_as_saved = inputs >= set(map(full_name, stage.inputs)) and outputs.issuperset(ends)
        if stage.file is None and not is_as_saved:
            for op in sorted(index.needed_by(ends).intersection(ops)):
                kind = _effects.KINDS.get(op, "denied")
                action = _effects.ACTIONS.get(kind, "is denied, and runs")
                yield Use(kind, op, key, f"{action} in a stage of that signature's route")
