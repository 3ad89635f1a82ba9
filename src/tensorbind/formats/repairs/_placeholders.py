"""Placeholders that a signature's outputs need, and its inputs leave out."""

from collections.abc import Callable, Iterator

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.messages import shape_text, short_repr
from tensorbind.formats._tensor_proto import shape_from
from tensorbind.formats.graphdef import PLACEHOLDER_OPS, GraphIndex, attr, node_name, upstream
from tensorbind.formats.repairs._editing import Editor, Place, Writer
from tensorbind.formats.saved_model import asset_files, signature_defs, tensors_in

_FLAG_TYPES = {dtypes.CODES[name] for name in ("bool", "uint8", "int32", "int64", "float32")}
_MOST_NAMED = 6


def is_learning_phase(node: proto.NodeDef) -> bool:
    """Whether it is the placeholder by which old Keras tells training from inference."""
    return (
        node.op in PLACEHOLDER_OPS
        and node.name.rpartition("/")[2].startswith("keras_learning_phase")
        and attr(node, "dtype").type in _FLAG_TYPES
        and not attr(node, "shape").shape.dim
    )


def unfed_learning_phases(meta_graph: proto.MetaGraphDef, index: GraphIndex) -> list[Place]:
    found = _unfed(meta_graph, index, is_learning_phase)
    return [
        Place(None, node) for node in {n.name: n for *_, unfed in found for n in unfed}.values()
    ]


def default_to_false(editor: Editor, places: list[Place]) -> None:
    """It can still be fed."""
    for body, node in map(editor.at, places):
        dtype = node.attr["dtype"].type
        writer = Writer(body, f"{node.name}_", dtype)
        scalar = proto.AttrValue(shape=proto.TensorShapeProto())
        node.attr.pop("_output_shapes", None)
        false = writer.constant(0, dtype)
        writer.replace(node, "PlaceholderWithDefault", false, T=None, dtype=dtype, shape=scalar)


def unfed_placeholders(
    meta_graph: proto.MetaGraphDef, index: GraphIndex | None = None
) -> list[str]:
    """For each signature that needs placeholders which it lacks, their names and the remedy."""
    assets = {node_name(each.tensor_info.name) for each in asset_files(meta_graph)}

    def has_no_value(node: proto.NodeDef) -> bool:
        return node.name not in assets and not is_learning_phase(node)

    found = _unfed(meta_graph, index or GraphIndex(meta_graph.graph_def), has_no_value)
    return [_sentence(meta_graph.signature_def[key], key, unfed) for key, unfed in found]


def _unfed(
    meta_graph: proto.MetaGraphDef, index: GraphIndex, counts: Callable[[proto.NodeDef], bool]
) -> Iterator[tuple[str, list[proto.NodeDef]]]:
    """Each signature's key, with those of the placeholders that count which it needs and lacks."""
    candidates = [
        node for node in index.nodes.values() if node.op in PLACEHOLDER_OPS and counts(node)
    ]
    groups: dict[frozenset[str], dict[str, list[str]]] = {}
    for key, signature in signature_defs(meta_graph).items():
        fed = frozenset(tensors_in(signature.inputs))
        groups.setdefault(fed, {})[key] = tensors_in(signature.outputs)

    def lacking(fed: frozenset[str], outputs: list[str]) -> list[proto.NodeDef]:
        others = [node for node in candidates if f"{node.name}:0" not in fed]
        needed = upstream(index.nodes, outputs, fed=fed) if others else {}
        return [node for node in others if node.name in needed]

    for fed, group in groups.items():  # usually one walk shows that nothing is lacking
        if lacking(fed, [name for outputs in group.values() for name in outputs]):
            yield from (
                (k, found) for k, outputs in group.items() if (found := lacking(fed, outputs))
            )


def _sentence(signature: proto.SignatureDef, key: str, unfed: list[proto.NodeDef]) -> str:
    lacking = [f"{node.name}:0" for node in unfed]
    sides = signature.inputs, signature.outputs
    own, outputs = (tensors_in(dict(sorted(side.items()))) for side in sides)
    described = ", ".join(map(_described, unfed[:_MOST_NAMED]))
    more = f" and {len(unfed) - _MOST_NAMED} more" if unfed[_MOST_NAMED:] else ""
    noun, pronoun = ("placeholders", "them") if unfed[1:] else ("placeholder", "it")
    return (
        f"Signature {short_repr(key)} needs the {noun} {described}{more}, which its inputs leave "
        f"out. To feed {pronoun}, load the model with inputs={_listed([*own, *lacking])}, "
        f"outputs={_listed(outputs)} (in commands, --input-tensors and --output-tensors), or use "
        "model.session.run."
    )


def _described(node: proto.NodeDef) -> str:
    shape = shape_from(attr(node, "shape").shape) if "shape" in node.attr else None
    dtype = dtypes.name(attr(node, "dtype").type)
    return f"{short_repr(f'{node.name}:0')} ({dtype}{shape_text(shape):.40})"


def _listed(names: list[str]) -> str:
    shown = [short_repr(name, 120) for name in names[: 2 * _MOST_NAMED]]
    return f"[{', '.join([*shown, '...'] if len(shown) < len(names) else shown)}]"
