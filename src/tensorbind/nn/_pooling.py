"""Pooling over windows, and over whole examples. Channels are the last axis."""

from typing import Any

from tensorbind._base.arguments import choice, flag, integers
from tensorbind._base.messages import shape_text
from tensorbind._base.shapes import may_fit
from tensorbind.errors import InvalidArgumentError
from tensorbind.layers.pooling import masked_totals, pool, pool_globally
from tensorbind.nn._convolution import AXES, Window, check_window
from tensorbind.nn._layer import Layer
from tensorbind.nn._layer_helpers import as_mask, layer_input, run


class _Pooling(Layer):
    _kind: str
    _rank: int

    def __init__(
        self, pool_size: Window = 2, strides: Window | None = None, padding: str = "valid"
    ) -> None:
        self.pool_size = integers("pool_size", pool_size, self._rank)
        self.strides = integers("strides", pool_size if strides is None else strides, self._rank)
        self.padding = choice("padding", padding, "valid", "same")

    def call(self, x: Any) -> Any:
        x = layer_input(x, self, AXES[self._rank])
        if self.padding == "valid":
            check_window(x, self.pool_size, self)
        return pool(x, self._kind, self.pool_size, self.strides, self.padding)

    def _settings(self) -> str:
        return str(list(self.pool_size))


class MaxPooling1D(_Pooling):
    """The largest value in each window of steps. By default windows do not overlap."""

    _kind, _rank = "Max", 1


class MaxPooling2D(_Pooling):
    """The largest value in each window of an image. By default windows do not overlap."""

    _kind, _rank = "Max", 2


class AveragePooling1D(_Pooling):
    """The mean of each window of steps. Padding is not counted."""

    _kind, _rank = "Avg", 1


class AveragePooling2D(_Pooling):
    """The mean of each window of an image. Padding is not counted."""

    _kind, _rank = "Avg", 2


class _GlobalPooling(Layer):
    _kind: str
    _rank: int

    def __init__(self, *, keepdims: bool = False) -> None:
        self.keepdims = flag("keepdims", keepdims)

    def call(self, x: Any) -> Any:
        x = layer_input(x, self, AXES[self._rank])
        return pool_globally(x, self._kind, range(1, self._rank + 1), self.keepdims)


class GlobalMaxPooling1D(_GlobalPooling):
    """Each channel's largest value over all steps."""

    _kind, _rank = "Max", 1


class GlobalMaxPooling2D(_GlobalPooling):
    """Each channel's largest value over an image."""

    _kind, _rank = "Max", 2


class GlobalAveragePooling1D(_GlobalPooling):
    """Each channel's mean over all steps, or over those that a mask of [batch, steps] keeps."""

    _kind, _rank = "Avg", 1

    def call(self, x: Any, mask: Any = None) -> Any:
        if mask is None:
            return super().call(x)
        x, mask = layer_input(x, self, AXES[1]), as_mask(mask)
        if mask.ndim != 2 or not may_fit(mask.shape, x.shape[:2]):
            raise InvalidArgumentError(
                f"GlobalAveragePooling1D expects a mask of shape {shape_text(x.shape[:2])}, "
                f"but got {shape_text(mask.shape)}"
            )
        total, count = masked_totals(x, run("ExpandDims", mask, 2), 1, self.keepdims)
        return total / run("Maximum", count, 1)


class GlobalAveragePooling2D(_GlobalPooling):
    """Each channel's mean over an image."""

    _kind, _rank = "Avg", 2
