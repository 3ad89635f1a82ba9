"""Saving and restoring the variables of a session."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import tensorbind.proto as proto
from tensorbind.core._checkpoint_files import (
    atomic_checkpoint,
    merge,
    prefix_to_read,
    prefix_to_write,
    run_now,
)
from tensorbind.core._dispatch import apply
from tensorbind.core._files import PathLike, restorable
from tensorbind.core._graph import Operation
from tensorbind.core._nodes import VARIABLE_OPS
from tensorbind.core._scope import PLAIN, changed
from tensorbind.core._session import Session
from tensorbind.core._shapes import fits
from tensorbind.core._tensor import Tensor
from tensorbind.core._wording import quoted, shape_text, shown
from tensorbind.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError


class OwnSaver(Protocol):
    """How a loaded model saves and restores the nodes that it came with."""

    def covers(self, node: str) -> bool: ...

    def save(self, session: Session, prefix: Path) -> bool:
        """False if there is nothing to write."""

    def restore(self, session: Session, prefix: Path) -> None: ...


class VariableSaver:
    """Nodes, added to the graph once, that save and assign variables under their node names."""

    def __init__(self, variables: Sequence[Operation]) -> None:
        self.variables = variables
        graph = variables[0].graph
        reads: list[Tensor] = []
        self._feeds: list[Tensor] = []
        self._assigns: list[Operation] = []
        with changed(**PLAIN._replace(graph=graph, prefix="tensorbind_saver/")._asdict()):
            for variable in variables:
                handle, dtype = variable.outputs[0], {"dtype": variable.attr("dtype")}
                value = apply("Placeholder", (), dtype)
                self._feeds.append(value)
                if variable.type == "VarHandleOp":
                    reads.append(apply("ReadVariableOp", [handle], dtype))
                    self._assigns.append(apply("AssignVariableOp", [handle, value]))
                else:
                    reads.append(handle)
                    assign = apply("Assign", [handle, value], {"validate_shape": False})
                    self._assigns.append(assign.op)
            self._prefix = apply("Placeholder", (), {"dtype": "string", "shape": ()})
            keys = [variable.name for variable in variables]
            self._save = apply("SaveV2", [self._prefix, keys, [""] * len(keys), reads])

    def save(self, session: Session, prefix: Path) -> None:
        session.run((), {self._prefix.name: os.fsencode(prefix)}, targets=self._save)

    def read(self, prefix: Path) -> dict[str, Tensor]:
        """What to feed to `assign`, checked against the variables."""
        keys, types = [each.name for each in self.variables], list(map(type, self._feeds))
        try:
            with restorable(prefix) as source:
                values = run_now("RestoreV2", [source, keys, [""] * len(keys)], dtypes=types)
        except (NotFoundError, InvalidArgumentError) as error:
            raise type(error)(
                f"cannot restore the graph's variables from {shown(prefix)}: {error!s:.300}"
            ) from None
        for variable, value in zip(self.variables, values, strict=True):
            wanted = variable.attr("shape")
            if variable.type == "Variable":  # it writes an unknown shape as a scalar's
                wanted = wanted or None
            if not fits(value.shape, wanted):
                raise InvalidArgumentError(
                    f"{quoted(variable.name)} expects shape {shape_text(wanted)}, but the "
                    f"checkpoint has {shape_text(value.shape)}; nothing was restored"
                )
        return {feed.name: value for feed, value in zip(self._feeds, values, strict=True)}

    def assign(self, session: Session, values: Mapping[str, Tensor]) -> None:
        _run(session, [op.name for op in self._assigns], values)


def save(session: Session, given: PathLike) -> None:
    prefix = prefix_to_write(given)
    with session._lock:
        own, by_name = session._own_saver, _variable_saver(session)
        session.initialize()
        with atomic_checkpoint(prefix) as new:
            first, second = new.with_name("model"), new.with_name("variables")
            parts = [first] if own and own.save(session, first) else []
            if by_name:
                by_name.save(session, second)
                parts.append(second)
            if not parts:
                raise FailedPreconditionError("the graph has no variables to save")
            merge(parts, new)


def restore(session: Session, given: PathLike) -> None:
    with session._lock:
        own, by_name = session._own_saver, _variable_saver(session)
        if not own and not by_name:
            raise FailedPreconditionError("the graph has no variables to restore")
        prefix = prefix_to_read(given)
        values = by_name.read(prefix) if by_name else {}
        if own:
            own.restore(session, prefix)
        if by_name:
            by_name.assign(session, values)
        count = len(session.graph._initializers)
        for name in _other_initializers(session):
            _run(session, [name], {})
        session._initialized = count


def _variable_saver(session: Session) -> VariableSaver | None:
    session._native.handle.check_open()
    own, saver = session._own_saver, session._variable_saver
    variables = [
        op for op in session.graph if op.type in VARIABLE_OPS and not (own and own.covers(op.name))
    ]
    if variables and (saver is None or saver.variables != variables):
        session._variable_saver = VariableSaver(variables)
    return session._variable_saver


def _other_initializers(session: Session) -> list[str]:
    """The parts of pending initializers that do not assign variables, such as a table's."""
    graph = session.graph
    pending = [graph._operation(node) for node in graph._initializers[session._initialized :]][::-1]
    seen: dict[Operation, None] = {}
    while pending:
        if (op := pending.pop()) not in seen:
            seen[op] = None
            pending += op.control_inputs[::-1] if op.type == "NoOp" else ()
    return [op.name for op in seen if op.type != "NoOp" and not op.type.startswith("Assign")]


def _run(session: Session, targets: Sequence[str], feeds: Mapping[str, Any]) -> None:
    """Unlike Session.run, this runs no initializer first."""
    fed = [(name, name, "the restored value") for name in feeds]
    session._bind(fed, [], targets, proto.RunOptions())._run(feeds.values())
