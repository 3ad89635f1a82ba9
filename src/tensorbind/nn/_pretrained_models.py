"""The two kinds of model behind `Pretrained`: one that is imported, and one that is built."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorbind.export as export
from tensorbind._base.by_name import ByName
from tensorbind._base.files import PathLike, as_path, atomic_folder
from tensorbind._base.messages import short_repr, short_reprs, unknown_name
from tensorbind.core import load_libraries
from tensorbind.core.dispatch import changed, graph_of
from tensorbind.errors import InvalidArgumentError, TensorbindError
from tensorbind.formats import ModelSource
from tensorbind.formats.saved_model import DEFAULT_KEY, default_key, tag_set
from tensorbind.loading import import_model, load
from tensorbind.model import SavedModelBundle
from tensorbind.nn._tensor_masks import with_mask
from tensorbind.tracing import Variable

Tags = str | Iterable[str] | None
Libraries = PathLike | Iterable[PathLike]


class FromSavedModel:
    """`learned` lists the variables that may be thawed, besides those that are trainable."""

    def __init__(
        self, source: ModelSource, signature: str | None, tags: Tags, op_libraries: Libraries
    ) -> None:
        self._model = import_model(source, tags=tags, op_libraries=op_libraries)
        key = default_key(self._model.signatures) if signature is None else signature
        if key is None:
            raise InvalidArgumentError(
                "the model has no default signature; pass one of these as `signature`: "
                + short_reprs(self._model.signatures)
            )
        self._signature = self._model.signatures[key]
        self.inputs = self._signature.inputs
        self.variables = self._model.variables
        self.learned: list[Variable[Any]] = []

    def run(self, given: dict[str, Any], training: bool, is_frozen: bool) -> dict[str, Any]:
        outputs: dict[str, Any] = self._signature(given)
        return outputs

    def save(self, path: PathLike, overwrite: bool) -> None:
        original = self._original()
        if original is None:
            export.save(path, self._model, tags=self._model._objects.tags, overwrite=overwrite)
            return
        with original:
            known = original.variables
            known.assign({k: each.numpy() for k, each in self.variables.items() if k in known})
            export.save(path, original, overwrite=overwrite)

    def _original(self) -> SavedModelBundle | None:
        """The model's own files keep even what importing passes over, if they are still there."""
        try:
            loaded = load(self._model.path, tags=self._model._objects.tags, engine="tensorflow")
        except TensorbindError:
            return None
        if loaded.meta_graph_def.object_graph_def == self._model._objects.saved:
            return loaded
        loaded.close()
        return None


class FromKeras:
    """The same members, for a model whose layers are run anew on each call."""

    def __init__(
        self, source: ModelSource, signature: str | None, tags: Tags, op_libraries: Libraries
    ) -> None:
        from tensorbind.loading.keras import built_model

        if signature is not None and (not isinstance(signature, str) or signature != DEFAULT_KEY):
            raise unknown_name("signature", signature, [DEFAULT_KEY])
        if tags is not None and tag_set(tags) != {"serve"}:
            raise InvalidArgumentError(
                f"a Keras file has no tags such as {short_repr(tags)}; leave them out"
            )
        load_libraries(op_libraries)
        self._model = built_model(source, may_train=True)
        self.inputs = self._model.inputs
        variables = self._model.variables()
        self.variables: Mapping[str, Variable[Any]] = ByName("variable", variables, variables.get)
        self.learned = [each for layer in self._model.layers for each in layer.learned]

    def run(self, given: dict[str, Any], training: bool, is_frozen: bool) -> dict[str, Any]:
        with changed(graph=graph_of(list(given.values()))):
            outputs = self._model(self._model.converted(given), training, is_frozen)
        return {key: with_mask(value, mask) for key, (value, mask) in outputs.items()}

    def save(self, path: PathLike, overwrite: bool) -> None:
        with atomic_folder(as_path(path), overwrite) as folder:
            export.write_fingerprint(folder, self._model.write(folder))
