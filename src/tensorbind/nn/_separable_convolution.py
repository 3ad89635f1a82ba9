"""Convolutions of each channel alone, followed by a mixing of the channels."""

from typing import Any, Unpack

from tensorbind._base.arguments import integer
from tensorbind.layers.convolution import convolve_separable
from tensorbind.nn._convolution import Convolution, Window
from tensorbind.nn._dense import Options
from tensorbind.nn._layer import Named


class _Separable(Convolution):
    def __init__(
        self,
        filters: int,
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
        self.filters = integer("filters", filters)
        self.depth_multiplier = integer("depth_multiplier", depth_multiplier)
        self._set_window(kernel_size, strides, padding, dilation_rate)

    def build(self, x: Any) -> None:
        channels, multiplier = self._channels_of(x), self.depth_multiplier
        depthwise = [*self.kernel_size, channels, multiplier]
        pointwise = [*[1] * self._rank, channels * multiplier, self.filters]
        self.depthwise_kernel = self._kernel.add_to(self, "depthwise_kernel", depthwise)
        self.pointwise_kernel = self._kernel.add_to(self, "pointwise_kernel", pointwise)
        self.bias = self._bias.add_to(self, "bias", [self.filters]) if self.use_bias else None

    def _built_channels(self) -> int | None:
        return (self.depthwise_kernel.shape or ())[-2]

    def _convolve(self, x: Any) -> Any:
        return convolve_separable(
            x, self.depthwise_kernel, self.pointwise_kernel, *self._window_on(x)
        )


class SeparableConv1D(_Separable):
    """A convolution of each channel of [batch, steps, channels], then one of size 1 across them.

    padding: "valid", "same", or "causal", with which no output depends on a later step.
    options: those of Dense. Those for the kernel apply to both of its kernels.
    """

    _rank = 1
    _paddings = ("valid", "same", "causal")


class SeparableConv2D(_Separable):
    """A convolution of each channel of an image, then one of 1 by 1 across the channels.

    padding: "valid" or "same".
    options: those of Dense. Those for the kernel apply to both of its kernels.
    """
