"""Listing what a model could do besides computing, from its files alone."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tensorbind.proto as proto
from tensorbind._base.arguments import one_or_many
from tensorbind._base.files import PathLike
from tensorbind._base.messages import counted, printable, short_repr, short_reprs, warn
from tensorbind.errors import InvalidArgumentError, InvalidTypeError, PermissionDeniedError
from tensorbind.formats import Format, ModelSource, format_of, opened, stored_folder
from tensorbind.formats.graphdef import GraphIndex, builtin_ops, package_for
from tensorbind.formats.saved_model import (
    ENGINE_FOLDER,
    ModelFolder,
    asset_files,
    meta_graphs_for,
    read_saved_model,
)
from tensorbind.inspection import _effects, _op_provenance
from tensorbind.inspection._info import FORMAT_NAMES

_COMPILED_NOTE = (
    "the engine's compiled files were not checked; with deny_ops, only the portable ones are run"
)
_WAYS = {
    _op_provenance.LOADING: "when the model is loaded",
    _op_provenance.RESTORING: "when its variables are restored",
    _op_provenance.CALLING: "when a signature or function is called",
    _op_provenance.SAVING: "when its variables are saved",
    _op_provenance.NOTHING: "only if it is run by name",
}


@dataclasses.dataclass(frozen=True)
class ScanFinding:
    """A node, or an asset, that reaches outside the model."""

    kind: str
    """read, write, network, print, python or process; "denied" for another op named; "asset"; or
    "engine" for an ONNX file that is not plain, standard ONNX."""
    op: str | None
    name: str
    """The node's name, or the asset's."""
    function: str | None
    """The library function that holds the node, or None for the graph itself."""
    tags: tuple[str, ...]
    """Those of its MetaGraph."""
    reason: str

    def __str__(self) -> str:
        inside = f" in function {short_repr(self.function)}" if self.function else ""
        return printable(f"{self.op or 'Asset'} {short_repr(self.name)}{inside} {self.reason}")


@dataclasses.dataclass(frozen=True)
class ScanReport:
    """What `scan` found. `notes` say what it could not judge. `str` gives a readable report."""

    path: str
    findings: tuple[ScanFinding, ...]
    notes: tuple[str, ...]
    format: str = "SavedModel"

    def __str__(self) -> str:
        lines, tags = [f"{self.format} {self.path}"], None
        for finding in self.findings:
            if finding.tags != tags:
                tags = finding.tags
                lines.append(f"Tags: {','.join(tags) or '(none)'}")
            lines.append(f"  {finding}")
        lines += [f"Note: {note}" for note in self.notes]
        count = len(self.findings)
        lines.append(f"{counted(count, 'finding')}." if count else "No findings.")
        return "\n".join(map(printable, lines))

    def to_dict(self) -> dict[str, Any]:
        """The same facts in types that JSON holds."""
        findings = [{**vars(each), "tags": list(each.tags)} for each in self.findings]
        return {"path": self.path, "findings": findings, "notes": list(self.notes)}


@dataclasses.dataclass(frozen=True)
class Denied:
    """Kinds of op, less the model's own saver and assets; and ops, wherever they are."""

    kinds: frozenset[str]
    ops: frozenset[str]

    @classmethod
    def parse(cls, deny_ops: str | Iterable[str]) -> "Denied":
        names: set[str] = set()
        for each in one_or_many(deny_ops):
            if not isinstance(each, str):
                raise InvalidTypeError(f"expected names in deny_ops, but got {type(each).__name__}")
            names.update(each.replace(",", " ").split())
        sets = ("default", *_effects.ACTIONS)
        ops = names.difference(sets)
        if wrong := sorted(op for op in ops if not re.fullmatch(r"[A-Z_][\w>]*", op)):
            raise InvalidArgumentError(
                f"expected op names such as 'WriteFile', or one of {short_reprs(sets)}, "
                f"but got {short_reprs(wrong)}"
            )
        return cls(
            frozenset(_effects.ACTIONS if "default" in names else names - ops), frozenset(ops)
        )

    def doubts(self, used: set[str]) -> list[str]:
        """A misspelt op would deny nothing, silently."""
        odd = sorted(op for op in self.ops - used - builtin_ops() if not package_for(op))
        return [f"no op is known as {short_reprs(odd)}; check the spelling"] if odd else []


def scan(
    path: PathLike,
    tags: str | Iterable[str] | None = None,
    *,
    deny_ops: str | Iterable[str] | None = None,
) -> ScanReport:
    """List a model's ops that use files or the network, print or call Python. Nothing is run.

    tags: which MetaGraph. By default all of them.
    deny_ops: what to look for instead of "default": op names, and the kinds "read", "write",
        "network", "print", "python" and "process". An op that is named is reported even where it
        serves the model's own saver or assets.
    """
    denied = Denied.parse("default" if deny_ops is None else deny_ops)
    with opened(path) as source:
        if (found := format_of(source)) == "keras":
            return _scan_keras(source, denied)
        return _scan(source, found, tags, denied)


def _scan(
    source: ModelSource, found: Format, tags: str | Iterable[str] | None, denied: Denied
) -> ScanReport:
    with stored_folder(source, found, is_to_run=False) as folder:
        chosen = meta_graphs_for(read_saved_model(folder.path), tags)
        graphs = [(each, GraphIndex(each.graph_def)) for each in chosen]
        findings = [each for graph in graphs for each in _findings(folder, *graph, denied)]
        is_lowered = os.path.lexists(folder.path / ENGINE_FOLDER)
    used = {op for _, index in graphs for op in index.all_ops()}
    notes = (*_notes(used), *([_COMPILED_NOTE] if is_lowered else []), *denied.doubts(used))
    return ScanReport(str(folder.source), tuple(findings), notes, FORMAT_NAMES[found])


def _scan_keras(source: ModelSource, denied: Denied) -> ScanReport:
    """No built-in layer does more than compute, which leaves those that stand for Python code."""
    from tensorbind.formats.keras import custom_layers, open_keras

    if denied.ops:
        raise InvalidArgumentError(
            "a Keras file has layers, and no ops until it is built; to look for "
            f"{short_reprs(sorted(denied.ops))}, `convert` it to a folder and scan that"
        )
    reason = "stands for Python code, which Keras would run and tensorbind never does"
    with open_keras(source, needs_weights=False) as model:
        custom = custom_layers(model) if "python" in denied.kinds else []
    findings = [ScanFinding("python", x.kind, x.name, None, ("serve",), reason) for x in custom]
    return ScanReport(source.label, tuple(findings), (), FORMAT_NAMES["keras"])


def refuse_denied(
    folder: ModelFolder,
    meta_graph: proto.MetaGraphDef,
    index: GraphIndex,
    deny_ops: str | Iterable[str],
) -> None:
    """The check behind `load(deny_ops=...)`."""
    denied = Denied.parse(deny_ops)
    if findings := list(_findings(folder, meta_graph, index, denied)):
        more = f", and {len(findings) - 1} more" if findings[1:] else ""
        raise PermissionDeniedError(
            f"the model was not loaded, because of deny_ops: {findings[0]}{more}; "
            "`tensorbind scan` lists the findings"
        )
    for doubt in denied.doubts(index.all_ops()):
        # Past `opening`, its context manager and `load`, to the caller.
        warn(f"deny_ops: {doubt}", stacklevel=5)


def _findings(
    folder: ModelFolder, meta_graph: proto.MetaGraphDef, index: GraphIndex, denied: Denied
) -> Iterator[ScanFinding]:
    tags = tuple(sorted(meta_graph.meta_info_def.tags))
    ops = denied.ops | {op for op, kind in _effects.KINDS.items() if kind in denied.kinds}
    uses = [
        use
        for use in _op_provenance.uses(meta_graph, index.nodes, ops)
        if not use.own or use.op in denied.ops
    ]
    seen = set()
    for use in sorted(uses, key=lambda use: (list(_WAYS).index(use.way), use.node)):
        if (use.op, use.node, use.function) not in seen:
            seen.add((use.op, use.node, use.function))
            kind = _effects.KINDS.get(use.op, "denied")
            reason = f"{_effects.ACTIONS.get(kind, 'is denied, and runs')} {_WAYS[use.way]}"
            yield ScanFinding(kind, use.op, use.node, use.function, tags, reason)
    if "read" in denied.kinds:
        for name in sorted({each.filename for each in asset_files(meta_graph)}):
            if how := _escape(folder.original, name):
                yield ScanFinding("asset", None, name, None, tags, how)
    if os.path.lexists(folder.path / ENGINE_FOLDER):
        from tensorbind.inspection._engine_scan import engine_uses

        for kind, op, name, reason in engine_uses(folder.path, meta_graph, index, ops):
            yield ScanFinding(kind, op, name, None, tags, reason)


def _escape(folder: Path, name: str) -> str | None:
    """How an asset's path leaves the model's folder, if it does."""
    if os.path.isabs(name) or "\0" in name:
        return "is not a path inside the assets folder"
    if ".." in Path(name).parts:
        return "leaves the assets folder through '..'"
    root = os.path.realpath(folder)
    pending, seen = [os.path.join(root, "assets", name)], set()
    while pending:
        target = os.path.realpath(pending.pop())
        if not Path(target).is_relative_to(root):
            return f"leaves the model's folder through a link, to {short_repr(target, 200)}"
        if target not in seen:
            seen.add(target)
            _, folders, files = next(os.walk(target), ("", [], []))
            pending += [os.path.join(target, each) for each in (*folders, *files)]
    return None


def _notes(used: set[str]) -> Iterator[str]:
    custom: dict[str | None, list[str]] = {}
    for op in sorted(used - builtin_ops()):
        custom.setdefault(package_for(op), []).append(op)
    for package, ops in custom.items():
        source = f"ops of {package}" if package else "unknown ops"
        yield f"what these {source} do was not checked: {short_reprs(ops, 2000)}"
    if opaque := sorted(used.intersection(_effects.OPAQUE)):
        yield f"the compiled code in these ops was not checked: {short_reprs(opaque)}"
