"""A loaded SavedModel."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorbind.proto as proto
from tensorbind._base.by_name import ByName
from tensorbind._base.closing import Closing
from tensorbind._base.messages import short_reprs
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats.saved_model import SignatureSpec, default_key, in_stored_order
from tensorbind.model._engine import Engine
from tensorbind.model._result import Result
from tensorbind.model._signature import Signature

if TYPE_CHECKING:
    from tensorbind.core.graph import Graph
    from tensorbind.core.session import Session
    from tensorbind.engines.tensorflow import SavedFunction, Variables


class SavedModelBundle(Closing):
    """What `load` returns. Calling it calls `serving_default`, or else the only signature.

    `signatures` maps each key to its `Signature`.
    """

    def __init__(self, engine: Engine, specs: Mapping[str, SignatureSpec]) -> None:
        self._engine = engine
        specs = in_stored_order(specs, engine.stored.folder.path)
        made = {key: Signature(engine, key, spec) for key, spec in specs.items()}
        self.signatures: Mapping[str, Signature] = _Signatures("signature", made, made.get)
        default = default_key(specs)
        self._default = None if default is None else self.signatures[default]

    def __call__(self, /, *inputs: Any, **named: Any) -> Result:
        return (self._default or self.signature())._call(inputs, named)

    def signature(self, key: str | None = None) -> Signature:
        """The signature of that key, or with None the one that calling the model uses."""
        if key is not None:
            return self.signatures[key]
        if self._default is not None:
            return self._default
        if self.signatures:
            raise InvalidArgumentError(
                "the model has no 'serving_default'; choose among its signatures: "
                + short_reprs(self.signatures, 400)
            )
        others = f"one of its functions: {short_reprs(self.functions, 400)}"
        raise InvalidArgumentError(
            f"the model has no signatures; call {others if self.functions else 'its session'}"
        )

    @functools.cached_property
    def functions(self) -> Mapping[str, "SavedFunction"]:
        """The saved `tf.function`s, by attribute path, such as "en.tokenize"."""
        return self._engine.on_tensorflow().functions()

    @functools.cached_property
    def variables(self) -> "Variables":
        """Copies of the current values: by object-graph path, or by node name in a TF1 model."""
        return self._engine.on_tensorflow().variables()

    @property
    def graph(self) -> "Graph":
        """The whole graph, less any nodes that need an op which cannot run here."""
        return self._engine.on_tensorflow().whole_graph()

    @property
    def session(self) -> "Session":
        """The session that holds the variables, for running any tensor of `graph`."""
        return self._engine.on_tensorflow().whole_session()

    @property
    def meta_graph_def(self) -> proto.MetaGraphDef:
        """The MetaGraph as it was saved. It is the model's own: copy it before changing it."""
        return self._engine.stored.saved_meta_graph

    @property
    def tags(self) -> tuple[str, ...]:
        """The tags of the MetaGraph that was loaded."""
        return self._engine.stored.tags

    @property
    def path(self) -> Path:
        """The model's folder. For an archive it is a temporary one, which `close` deletes."""
        return self._engine.stored.folder.path

    def close(self) -> None:
        """Free the model. Calls that are under way in other threads end with a ClosedError."""
        self._engine.close()

    def _repr_html_(self) -> str:
        from tensorbind.inspection import ModelInfo, describe_meta_graph, model_tables

        source = self._engine.stored.folder.source
        where = f"{source} (closed)" if self._engine.is_closed else str(source)
        graph = describe_meta_graph(self.meta_graph_def, self.path)
        return model_tables(ModelInfo(where, (graph,), ()))

    def __repr__(self) -> str:
        state = ", closed" if self._engine.is_closed else ""
        source = self._engine.stored.folder.source
        return f"<SavedModelBundle {source}: signatures {short_reprs(self.signatures)}{state}>"


def engine_of(model: SavedModelBundle | Signature) -> Engine:
    return model._engine


class _Signatures(ByName[Signature]):
    def __repr__(self) -> str:
        return repr(dict(self))
