"""A graph and its checkpoint as a temporary SavedModel, which links to the weights."""

import os
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError

import tensorbind.proto as proto
from tensorbind._base.files import file_errors
from tensorbind._base.messages import counted, short_repr, short_reprs, short_str, warn
from tensorbind.errors import DataLossError, InvalidArgumentError, PathNotFoundError
from tensorbind.formats._source import ModelSource
from tensorbind.formats._tensor_proto import shape_to_proto
from tensorbind.formats.checkpoint import Index, read_index, rewrite_first_format
from tensorbind.formats.cutting import Cut, store_graph, unique_name, write_model
from tensorbind.formats.graphdef import (
    PLACEHOLDER_OPS,
    VARIABLE_OPS,
    by_name,
    node_name,
    read_meta_graph,
    string_constant,
    typed_node,
    upstream,
)
from tensorbind.formats.saved_model import (
    INIT_COLLECTIONS,
    ModelFolder,
    checkpoint_prefix,
    collection,
    temporary_folder,
)
from tensorbind.formats.tf1._checkpoints import Checkpoint
from tensorbind.formats.tf1._finding import GraphFiles, find_files
from tensorbind.formats.tf1._restoring import Restoring
from tensorbind.formats.tf1._signature import GraphSignature
from tensorbind.formats.tf1._tables import file_beside, file_constants, table_initializers

_STARTUP = (*INIT_COLLECTIONS, "table_initializer", "saved_model_assets", "asset_filepaths")


def graph_folder(source: ModelSource, strict: bool = True) -> ModelFolder:
    """Without `strict` the folder is only to be described, and may lack a signature or weights."""
    files = find_files(source)
    meta_graph = read_meta_graph(files.graph)
    signature = GraphSignature(meta_graph, source)
    if strict and signature.problem:
        raise signature.problem
    cut = signature.cut
    cut.apply()
    with temporary_folder(source.path) as folder:
        startup = _Startup(meta_graph, cut, files, strict)
        with file_errors("read", files.graph.parent):
            unwanted = startup.add_saver(folder.path)
            startup.add_init_op(folder.path)
        _forget_machine(cut)
        store_graph(meta_graph, cut, unwanted)
        meta_graph.meta_info_def.tags[:] = ["serve"]
        saved_model = proto.SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])
        write_model(folder.path, saved_model, cut)
    return folder


def graph_files(source: ModelSource) -> list[Path]:
    """The graph's file, its checkpoint's if it has variables or tables, and its assets."""
    files = find_files(source)
    meta_graph = read_meta_graph(files.graph)
    nodes = by_name(meta_graph.graph_def.node)
    with file_errors("read", files.graph.parent):
        weights = files.checkpoint.files() if files.checkpoint and _has_state(meta_graph) else []
    named = file_constants(meta_graph, nodes, nodes)
    assets = [file_beside(files.graph.parent, written) for _, written in named]
    return list(dict.fromkeys([files.graph, *weights, *filter(None, assets)]))


def _has_state(meta_graph: proto.MetaGraphDef) -> bool:
    ops = {node.op for node in meta_graph.graph_def.node}
    return any(op in VARIABLE_OPS or op.startswith("Mutable") for op in ops)


class _Startup:
    """Adds what a loader runs: restoring the checkpoint, and then the init op."""

    def __init__(
        self, meta_graph: proto.MetaGraphDef, cut: Cut, files: GraphFiles, strict: bool
    ) -> None:
        self._meta_graph, self._cut, self._files, self._strict = meta_graph, cut, files, strict
        self._nodes = cut.graph.nodes
        self._targets = table_initializers(self._nodes, cut.needed)

    def add_saver(self, folder: Path) -> list[str]:
        """Returns the nodes that are of no further use: old savers, and variables with no value."""
        nodes, files = self._nodes, self._files
        has_state = _has_state(self._meta_graph)
        if files.is_named and not has_state:
            raise InvalidArgumentError(
                f"{short_str(files.graph)} is a frozen graph, which takes no checkpoint; pass it "
                "alone, or pass the .meta file that was saved with the checkpoint"
            )
        index = _linked(files.checkpoint, folder) if files.checkpoint and has_state else {}
        needed = upstream(nodes, [*self._cut.needed, *self._targets])
        restoring = Restoring(nodes, index, self._meta_graph.saver_def.restore_op_name, needed)
        self._targets = [t for t in self._targets if not restoring.has(_target(nodes[t]))]
        unset = [n for n, node in nodes.items() if node.op in VARIABLE_OPS and not restoring.has(n)]
        if self._strict:
            self._initialize([name for name in unset if name in needed], restoring)
        self._meta_graph.ClearField("saver_def")
        if saver := restoring.saver():
            nodes |= by_name(saver[0])
            self._meta_graph.saver_def.CopyFrom(saver[1])
        else:  # a loader would make a saver for the variables that are listed
            self._meta_graph.collection_def.pop("variables", None)
        return [*restoring.old_nodes, *(unset if self._strict else ())]

    def add_init_op(self, folder: Path) -> None:
        meta_graph, nodes = self._meta_graph, self._nodes
        running = upstream(nodes, [*self._cut.needed, *self._targets])
        constants = list(file_constants(meta_graph, nodes, running))
        for name in _STARTUP:
            meta_graph.collection_def.pop(name, None)
        meta_graph.ClearField("asset_file_def")
        meta_graph.ClearField("signature_def")
        places: dict[Path, str] = {}
        for name, written in constants:
            if (file := file_beside(self._files.graph.parent, written)) is None:
                self._check_exists(written)
                continue
            if file not in places:
                places[file] = unique_name(short_str(file.name), places.values())
                (folder / "assets").mkdir(exist_ok=True)
                (folder / "assets" / places[file]).symlink_to(file)
            nodes[name] = string_constant(name, places[file])
            meta_graph.asset_file_def.add(filename=places[file]).tensor_info.name = f"{name}:0"
        name = unique_name("initialize_model", nodes)
        nodes[name] = typed_node(name, "NoOp", [f"^{each}" for each in self._targets])
        meta_graph.collection_def[INIT_COLLECTIONS[0]].node_list.value.append(name)

    def _check_exists(self, written: str) -> None:
        if self._strict and not os.path.exists(written):
            raise PathNotFoundError(
                f"the graph reads the file {short_repr(written, 160)}, which is not here; put it "
                f"in {short_str(self._files.graph.parent)}"
            )

    def _initialize(self, unset: list[str], restoring: Restoring) -> None:
        """A needed variable that the checkpoint lacks starts afresh, unless it is a weight."""
        local, trained = (dict(self._listed(f"{k}_variables")) for k in ("local", "trainable"))
        untrained = {n: i for n, i in self._listed("variables") if trained and n not in trained}
        fresh = {
            name: initializer
            for name, initializer in (local | untrained).items()
            if name in unset and name not in restoring.misfits and self._can_run(initializer)
        }
        if lacking := [name for name in unset if name not in fresh]:
            raise self._lacking(lacking, restoring)
        if unsaved := [name for name in fresh if name not in local]:
            warn(f"the checkpoint lacks {short_reprs(unsaved)}, so the initial values are used")
        self._targets += fresh.values()

    def _can_run(self, initializer: str) -> bool:
        ops = {node.op for node in upstream(self._nodes, [initializer]).values()}
        return bool(ops) and not any(op.startswith((*PLACEHOLDER_OPS, "Restore")) for op in ops)

    def _listed(self, key: str) -> Iterator[tuple[str, str]]:
        """The variables of a collection, each with its initializer."""
        for item in collection(self._meta_graph, key).bytes_list.value:
            try:
                variable = proto.VariableDef.FromString(item)
            except DecodeError:
                continue
            yield node_name(variable.variable_name), node_name(variable.initializer_name)

    def _lacking(self, names: list[str], restoring: Restoring) -> DataLossError | PathNotFoundError:
        graph, checkpoint, _ = self._files
        remedy = "name the checkpoint that belongs to it with weights= (--weights)"
        if checkpoint is None:
            return PathNotFoundError(
                f"{short_str(graph, 120)} is not frozen: it needs the values of "
                f"{counted(len(names), 'variable')} ({short_reprs(names, 80)}), and no single "
                f"checkpoint (.index and .data files) lies beside it; {remedy}"
            )
        misfits = [restoring.misfits[name] for name in names if name in restoring.misfits]
        return DataLossError(
            f"the checkpoint {short_str(checkpoint.prefix, 100)} does not fit the graph "
            f"{short_str(graph.name, 60)}: "
            f"{misfits[0] if misfits else f'it lacks {short_reprs(names, 140)}'}; {remedy}"
        )


def _target(node: proto.NodeDef) -> str:
    return node_name(node.input[0])


def _linked(checkpoint: Checkpoint, folder: Path) -> Index:
    prefix = checkpoint_prefix(folder)
    prefix.parent.mkdir()
    if checkpoint.is_first_format:
        rewrite_first_format(checkpoint.files(), prefix)
        return read_index(prefix)
    for file in checkpoint.files():
        Path(f"{prefix}{file.name.removeprefix(checkpoint.name)}").symlink_to(file)
    return read_index(checkpoint.prefix)


def _forget_machine(cut: Cut) -> None:
    """Drop the devices, and the shapes that an older TensorFlow inferred and this one may deny."""
    graph = cut.graph
    holders = [node for node in graph.nodes.values() if node.op in PLACEHOLDER_OPS]
    for node in holders:
        shape = graph.types.shape(node.name)
        node.attr["shape"].shape.CopyFrom(shape_to_proto(shape))
    for node in graph.nodes.values():
        node.attr.pop("_output_shapes", None)
    for node in (*graph.nodes.values(), *graph.index.all_nodes()):
        node.ClearField("device")
        node.attr.pop("_class", None)
