"""A saved model as a layer."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from tensorbind._base.files import PathLike
from tensorbind._base.messages import short_repr, short_reprs
from tensorbind.core.tensor import (
    Float32,
    Float64,
    Floating,
    Int32,
    Int64,
    Integral,
    Spec,
    Tensor,
    as_tensor,
)
from tensorbind.errors import InvalidTypeError
from tensorbind.formats import CustomObjects, Endpoints, format_of, model_source, opened
from tensorbind.nn._layer import Layer
from tensorbind.nn._layer_helpers import cast
from tensorbind.nn._pretrained_models import FromKeras, FromSavedModel
from tensorbind.tracing import Variable


class Pretrained(Layer):
    """A TF2 SavedModel or a Keras file as a layer. It is called like its signature, for a dict.

    In a Keras file, dropout and batch norm follow `training`. A SavedModel computes what was saved,
    which is usually inference. The trainable variables are those that the model marks so.

    signature: by default "serving_default", or else the only one.
    tags, op_libraries, weights, inputs, outputs, custom_objects: as for `load`.
    named_variables: all of its variables, by path.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        signature: str | None = None,
        tags: str | Iterable[str] | None = None,
        op_libraries: PathLike | Iterable[PathLike] = (),
        weights: PathLike | None = None,
        inputs: Endpoints | None = None,
        outputs: Endpoints | None = None,
        custom_objects: CustomObjects | None = None,
    ) -> None:
        with opened(model_source(path, weights, inputs, outputs, custom_objects)) as source:
            kind = FromKeras if format_of(source) == "keras" else FromSavedModel
            self._model = kind(source, signature, tags, op_libraries)
        self._label = source.label
        self.named_variables: Mapping[str, Variable[Any]] = self._model.variables
        # So that what the file has frozen thaws with the layer.
        frozen = [each for each in self._model.learned if not each.trainable]
        for each in frozen:
            each.trainable = True
        self._note_weights()
        for each in frozen:
            each.trainable = False

    def call(self, /, *args: Any, training: bool = False, **kwargs: Any) -> dict[str, Any]:
        wanted = self._model.inputs
        if len(args) == 1 and not kwargs and isinstance(args[0], Mapping):
            kwargs = dict(args[0])
        elif len(args) == 1 == len(wanted) and not kwargs:
            kwargs = dict.fromkeys(wanted, args[0])
        elif args:
            raise InvalidTypeError(
                f"the model takes {short_reprs(wanted)}, but got {len(args)} bare value(s); "
                "pass inputs by name"
            )
        given = {name: _widened(value, wanted.get(name)) for name, value in kwargs.items()}
        return self._model.run(given, training, is_frozen=not self.trainable)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a SavedModel with the variables' present values, and all else as it was."""
        self._model.save(path, overwrite)

    def __getstate__(self) -> NoReturn:
        raise InvalidTypeError(
            "a Pretrained layer cannot be copied or pickled; `save` it and open that folder"
        )

    def _converted(self, value: Any, is_first: bool) -> Any:
        return value  # the model knows which dtypes it wants

    def _children(self) -> dict[str, Any]:
        own = {id(each): (path, each) for path, each in self.named_variables.items()}
        return {"named_variables": dict(own.values())} | {
            name: child for name, child in super()._children().items() if name != "named_variables"
        }

    def _settings(self) -> str:
        return short_repr(self._label)


def _widened(value: Any, wanted: object) -> Any:
    """A batch that was made without knowing the model may be narrower than it takes."""
    if not isinstance(value, Tensor) or not isinstance(wanted, Spec):
        return value
    is_wider = (value.dtype, wanted.dtype) in ((Int32, Int64), (Float32, Float64))
    if is_wider or (isinstance(value, Integral) and issubclass(wanted.dtype, Floating)):
        return cast(value, wanted.dtype)
    if (value.dtype, wanted.dtype) == (Int64, Int32):
        return cast(value, Int32) if value.graph else as_tensor(value.numpy(), Int32._code)
    return value
