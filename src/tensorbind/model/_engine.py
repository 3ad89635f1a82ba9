"""What a signature asks of the engine that runs it."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import tensorbind.proto as proto
from tensorbind.errors import InvalidTypeError
from tensorbind.formats.saved_model import SignatureSpec, StoredModel
from tensorbind.model._result import Result

if TYPE_CHECKING:
    from tensorbind.core.graph import Graph
    from tensorbind.core.session import Session
    from tensorbind.engines.tensorflow import SavedFunction, Variables

# Takes the values of one choice and order of inputs.
Call = Callable[[Collection[Any]], Result]


class Request(NamedTuple):
    """One way of calling a signature. `spec` has only the outputs that are wanted."""

    key: str
    spec: SignatureSpec
    feeds: Mapping[str, str]  # the tensors in the order of their values, and their labels
    options: proto.RunOptions | None
    check_shapes: bool


class Engine(Protocol):
    """Runs one loaded model. It refers to none of its users, so the last to go frees it at once."""

    stored: StoredModel

    @property
    def is_closed(self) -> bool: ...

    def engines(self, key: str, options: proto.RunOptions | None) -> tuple[str, ...]:
        """The names of what runs a signature with these options."""

    def missing_inputs(self, key: str, spec: SignatureSpec, given: Collection[str]) -> list[str]:
        """The inputs, or else the bare placeholders, that the outputs need beyond those given."""

    def bind(self, request: Request) -> Call:
        """A call that checks its values with `Feed`s, and gives an array for each output tensor.

        It may leave out an output that is an operation with no value.
        """

    def on_tensorflow(self) -> "GraphEngine":
        """The same model on TensorFlow, for what only that can do."""

    def close(self) -> None:
        """Free the model. Calls that are under way, and all later ones, raise ClosedError."""


class GraphEngine(Engine, Protocol):
    """What TensorFlow offers of a model besides its signatures."""

    def whole_graph(self) -> "Graph": ...

    def whole_session(self) -> "Session": ...

    def functions(self) -> Mapping[str, "SavedFunction"]: ...

    def variables(self) -> "Variables": ...


def not_picklable(part: str) -> InvalidTypeError:
    return InvalidTypeError(
        f"a {part} is part of a loaded model and cannot be pickled or copied; "
        "send the model's path and load it in each process"
    )
