"""Convolutions. Channels are the last axis."""

from collections.abc import Sequence
from typing import Any, Unpack

from tensorbind._base.arguments import choice, integer, integers
from tensorbind._base.messages import shape_text
from tensorbind.errors import InvalidArgumentError
from tensorbind.layers.convolution import convolve, convolve_depthwise, spans_of
from tensorbind.nn._dense import Affine, Options
from tensorbind.nn._layer import Named
from tensorbind.nn._layer_helpers import layer_input, width

# The axes of an input, by the number of those that a window moves along.
AXES = {1: "batch, steps, channels", 2: "batch, height, width, channels"}
Window = int | Sequence[int]


class Convolution(Affine):
    """What every kind shares. Subclasses define `_convolve`."""

    filters: int
    _rank = 2
    _paddings: tuple[str, ...] = ("valid", "same")

    def _set_window(self, size: Window, strides: Window, padding: str, dilation: Window) -> None:
        self.kernel_size = integers("kernel_size", size, self._rank)
        self.strides = integers("strides", strides, self._rank)
        self.dilation_rate = integers("dilation_rate", dilation, self._rank)
        self.padding = choice("padding", padding, *self._paddings)
        if max(self.strides) > 1 and max(self.dilation_rate) > 1:
            raise InvalidArgumentError(
                f"expected strides or dilation_rate to be 1, but got {strides} and {dilation}"
            )

    def _channels_of(self, x: Any) -> int:
        return width(layer_input(x, self, AXES[self._rank]), self)

    def _built_channels(self) -> int | None:
        return (self.kernel.shape or ())[-2]

    def call(self, x: Any) -> Any:
        x = layer_input(x, self, AXES[self._rank])
        width(x, self, self._built_channels())
        return self._finish(self._convolve(x))

    def _convolve(self, x: Any) -> Any:
        raise NotImplementedError

    def _window_on(self, x: Any) -> tuple[Sequence[int], str, Sequence[int]]:
        """The strides, the padding and the dilation, once the window is known to fit."""
        if self.padding == "valid":
            check_window(x, spans_of(self.kernel_size, self.dilation_rate), self)
        return self.strides, self.padding, self.dilation_rate

    def _settings(self) -> str:
        return f"{self.filters}, {list(self.kernel_size)}"


class _Full(Convolution):
    def __init__(
        self,
        filters: int,
        kernel_size: Window,
        strides: Window = 1,
        padding: str = "valid",
        *,
        dilation_rate: Window = 1,
        activation: Named | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(activation, **options)
        self.filters = integer("filters", filters)
        self._set_window(kernel_size, strides, padding, dilation_rate)

    def build(self, x: Any) -> None:
        channels = self._channels_of(x)
        self._add_weights([*self.kernel_size, channels, self.filters], self.filters)

    def _convolve(self, x: Any) -> Any:
        return convolve(x, self.kernel, *self._window_on(x))


class Conv1D(_Full):
    """A convolution of [batch, steps, channels], with a kernel [size, channels, filters].

    padding: "valid", "same", or "causal", with which no output depends on a later step.
    options: those of Dense.
    """

    _rank = 1
    _paddings = ("valid", "same", "causal")


class Conv2D(_Full):
    """A convolution of [batch, height, width, channels]. The kernel is [h, w, channels, filters].

    padding: "valid" or "same".
    options: those of Dense.
    """


class DepthwiseConv2D(Convolution):
    """A convolution of each channel alone. The kernel is [h, w, channels, depth_multiplier].

    options: those of Dense.
    """

    def __init__(
        self,
        kernel_size: Window,
        strides: Window = 1,
        padding: str = "valid",
        *,
        depth_multiplier: int = 1,
        dilation_rate: Window = 1,
        activation: Named | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(activation, **options)
        self.depth_multiplier = integer("depth_multiplier", depth_multiplier)
        self._set_window(kernel_size, strides, padding, dilation_rate)
        if self.strides[0] != self.strides[1]:
            raise InvalidArgumentError(
                f"DepthwiseConv2D expects equal strides, but got {list(self.strides)}"
            )

    def build(self, x: Any) -> None:
        channels = self._channels_of(x)
        shape = [*self.kernel_size, channels, self.depth_multiplier]
        self._add_weights(shape, channels * self.depth_multiplier)

    def _convolve(self, x: Any) -> Any:
        return convolve_depthwise(x, self.kernel, *self._window_on(x))

    def _settings(self) -> str:
        return str(list(self.kernel_size))


def check_window(x: Any, spans: Sequence[int], layer: object) -> None:
    if any(n is not None and n < span for n, span in zip(x.shape[1:-1], spans, strict=True)):
        raise InvalidArgumentError(
            f"{type(layer).__name__} expects an input as large as its window of {list(spans)}, "
            f"but got shape {shape_text(x.shape)}; use a smaller window or padding='same'"
        )
