"""Transposed convolutions, which enlarge their input by the strides."""

from typing import Any, Unpack

from tensorbind._base.arguments import integer, integers
from tensorbind.layers.convolution import spans_of
from tensorbind.layers.transposed_convolution import check_output_padding, convolve_transposed
from tensorbind.nn._convolution import Convolution, Window
from tensorbind.nn._dense import Options
from tensorbind.nn._layer import Named


class _Transposed(Convolution):
    def __init__(
        self,
        filters: int,
        kernel_size: Window,
        strides: Window = 1,
        padding: str = "valid",
        *,
        output_padding: Window | None = None,
        dilation_rate: Window = 1,
        activation: Named | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(activation, **options)
        self.filters = integer("filters", filters)
        self._set_window(kernel_size, strides, padding, dilation_rate)
        self.output_padding = None
        if output_padding is not None:
            self.output_padding = integers("output_padding", output_padding, self._rank, 0)
            spans = spans_of(self.kernel_size, self.dilation_rate)
            check_output_padding(self.output_padding, spans, self.strides, self.padding)

    def build(self, x: Any) -> None:
        self._add_weights([*self.kernel_size, self.filters, self._channels_of(x)], self.filters)

    def _built_channels(self) -> int | None:
        return (self.kernel.shape or ())[-1]

    def _convolve(self, x: Any) -> Any:
        return convolve_transposed(
            x, self.kernel, self.strides, self.padding, self.output_padding, self.dilation_rate
        )


class Conv1DTranspose(_Transposed):
    """The transpose of Conv1D. The kernel is [size, filters, channels].

    padding: "valid", or "same", with which the steps are multiplied by the stride.
    output_padding: below the stride. It chooses among the lengths that Conv1D maps to the input's.
    options: those of Dense.
    """

    _rank = 1


class Conv2DTranspose(_Transposed):
    """The transpose of Conv2D. The kernel is [h, w, filters, channels].

    padding: "valid", or "same", with which the height and the width are multiplied by the strides.
    output_padding: below the strides. It chooses among the sizes that Conv2D maps to the input's.
    options: those of Dense.
    """
