"""A TF2 SavedModel as variables, tables and traced functions."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from tensorbind._base.by_name import ByName
from tensorbind._base.files import PathLike
from tensorbind._base.messages import short_reprs
from tensorbind.core import load_libraries
from tensorbind.core.dispatch import changed
from tensorbind.engines.tensorflow import check_attributes
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats.saved_model import StoredModel, default_key, object_graph, signature_specs
from tensorbind.tracing._resource import Asset, ResourceObject
from tensorbind.tracing._trace_graph import outside_traces
from tensorbind.tracing._traced import TracedFunction
from tensorbind.tracing._variable import Variable
from tensorbind.tracing.importing._functions import (
    ImportedFunction,
    import_signature,
    signature_function,
)
from tensorbind.tracing.importing._library import refuse_tf1
from tensorbind.tracing.importing._objects import Objects


class ImportedModel:
    """What `import_model` gives. Calling it calls its default signature.

    signatures: by key. Each takes keywords, one mapping or one bare value, and returns a dict.
    functions, variables: by attribute path, such as "encoder.kernel".
    objects: the variables, tables and assets, by path.
    assets, path: the asset files, and the model's folder.
    """

    def __init__(self, objects: Objects) -> None:
        meta_graph, saved, made = objects.meta_graph, objects.saved, objects.made
        specs = signature_specs(meta_graph)
        functions = object_graph.function_paths(meta_graph)
        paths = object_graph.variable_paths(meta_graph)
        variables = {path: made[node] for path, node in paths.items() if node in made}

        def signature(key: str) -> TracedFunction[Any] | None:
            return import_signature(objects, key, specs[key]) if key in specs else None

        def function(path: str) -> ImportedFunction | None:
            node = functions.get(path) or object_graph.resolve(saved, path)
            if node is None or not object_graph.is_callable(saved.nodes[node]):
                return None
            return ImportedFunction(objects, path, node)

        def variable(path: str) -> Variable[Any] | None:
            found = variables.get(path, made.get(object_graph.resolve(saved, path) or 0))
            if isinstance(found, Variable):
                return found
            named = {id(v): v for v in variables.values() if v.name == path.removesuffix(":0")}
            return named.popitem()[1] if len(named) == 1 else None

        others: dict[int, str] = {}
        for skipped in (object_graph.PLUMBING, frozenset[str]()):
            for path, node in object_graph.edges_from(saved, skipped):
                if node in made and not isinstance(made[node], Variable):
                    others.setdefault(node, path)

        self._objects = objects
        self.path: Path = objects.folder.path
        self.signatures: Mapping[str, TracedFunction[Any]] = ByName("signature", specs, signature)
        self.functions: Mapping[str, ImportedFunction] = ByName(
            "saved function", functions, function
        )
        self.variables: Mapping[str, Variable[Any]] = ByName("variable", variables, variable)
        self.assets: list[Asset] = list(objects.assets)
        self.objects: Mapping[str, Variable[Any] | ResourceObject | Asset] = MappingProxyType(
            variables | {path: made[node] for node, path in others.items()}
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        key = default_key(self.signatures)
        if key is None:
            raise InvalidArgumentError(
                "the model has no default signature; call one of its signatures "
                f"({short_reprs(self.signatures, 200)}) or functions "
                f"({short_reprs(self.functions, 200)})"
            )
        result: dict[str, Any] = self.signatures[key](*args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"<ImportedModel {str(self.path)!r}: signatures {short_reprs(self.signatures)}>"


def imported(stored: StoredModel, op_libraries: PathLike | Iterable[PathLike]) -> ImportedModel:
    meta_graph = stored.meta_graph
    refuse_tf1(meta_graph)
    load_libraries(op_libraries)
    check_attributes(meta_graph)
    with outside_traces(), changed(graph=None, prefix=""):
        objects = Objects(meta_graph, stored.folder)
        served = [signature_function(objects, key) for key in signature_specs(meta_graph)]
        objects.library.check_ops([*filter(None, served)] or object_graph.traces(meta_graph))
        objects.restore()
    return ImportedModel(objects)
