"""Rules for convolutions.

A convolution, its transpose and its filter gradient are the three derivatives of one form that is
linear in the image, the filter and the result, so each one's rule is made of the other two.
"""

from typing import Any, NamedTuple

from tensorbind.autodiff._common import run, shape_of
from tensorbind.autodiff._record import OpRecord
from tensorbind.autodiff._table import rule


class _Family(NamedTuple):
    forward: str
    to_image: str
    to_filter: str
    attrs: tuple[str, ...]


_SHARED = ("strides", "padding", "data_format", "dilations")
_PLANE = _Family(
    "Conv2D",
    "Conv2DBackpropInput",
    "Conv2DBackpropFilter",
    (*_SHARED, "explicit_paddings", "use_cudnn_on_gpu"),
)
_VOLUME = _Family("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", _SHARED)
_DEPTHWISE = _Family(
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
    (*_SHARED, "explicit_paddings"),
)
_FAMILIES = {op: family for family in (_PLANE, _VOLUME, _DEPTHWISE) for op in family[:3]}


class _Convolution:
    def __init__(self, op: OpRecord, image: Any, kernel: Any) -> None:
        """Only the shapes of `image` and `kernel` matter."""
        self.family = _FAMILIES[op.type]
        self.attrs = op.attrs(*self.family.attrs)
        self.image, self.kernel = image, kernel
        self.channels = 1 if self.attrs["data_format"].startswith("NC") else -1
        # The CPU's gradient kernels do not dilate, so they get a filter with zeros in its gaps.
        self.plain, self.steps = self.attrs, None
        if self.family is _PLANE and set(dilations := self.attrs["dilations"]) != {1}:
            self.plain = {**self.attrs, "dilations": [1] * 4}
            self.steps = [*(dilations[2:] if self.channels == 1 else dilations[1:3]), 1, 1]
        self.groups = 1
        if self.family is not _DEPTHWISE and image.shape and kernel.shape:
            whole, each = image.shape[self.channels], kernel.shape[-2]
            self.groups = whole // each if whole and each else 1

    def forward(self, image: Any, kernel: Any) -> Any:
        return run(self.family.forward, image, kernel, **self.attrs)

    def to_image(self, kernel: Any, result: Any) -> Any:
        if self.steps:
            shape = self._with_gaps(kernel)
            kernel = run("StridedSliceGrad", shape, [0] * 4, shape, self.steps, kernel)
        images = self._split(self.image, self.channels)
        pairs = zip(self._split(kernel, -1), self._split(result, self.channels), strict=True)
        parts = [run(self.family.to_image, shape_of(images[0]), *p, **self.plain) for p in pairs]
        return parts[0] if self.groups == 1 else run("ConcatV2", parts, self.channels)

    def to_filter(self, image: Any, result: Any) -> Any:
        shape = self._with_gaps(self._split(self.kernel, -1)[0])
        pairs = zip(*(self._split(x, self.channels) for x in (image, result)), strict=True)
        parts = [run(self.family.to_filter, x, shape, y, **self.plain) for x, y in pairs]
        whole = parts[0] if self.groups == 1 else run("ConcatV2", parts, -1)
        return whole[:: self.steps[0], :: self.steps[1]] if self.steps else whole

    def _with_gaps(self, kernel: Any) -> Any:
        """A filter's shape once it is dilated."""
        return (shape_of(kernel) - 1) * self.steps + 1 if self.steps else shape_of(kernel)

    def _split(self, x: Any, axis: int) -> Any:
        """The CPU's gradient kernels take one group at a time."""
        return [x] if self.groups == 1 else run("Split", axis, x, num_split=self.groups)


@rule(_PLANE.forward, _VOLUME.forward, _DEPTHWISE.forward)
def _convolve(op: OpRecord, g: Any) -> Any:
    image, kernel = op.inputs
    form = _Convolution(op, image, kernel)
    return (
        form.to_image(kernel, g) if op.needs[0] else None,
        form.to_filter(image, g) if op.needs[1] else None,
    )


@rule(_PLANE.to_image, _VOLUME.to_image, _DEPTHWISE.to_image)
def _transposed(op: OpRecord, g: Any) -> Any:
    _, kernel, result = op.inputs
    form = _Convolution(op, g, kernel)
    return (
        None,
        form.to_filter(g, result) if op.needs[1] else None,
        form.forward(g, kernel) if op.needs[2] else None,
    )


@rule(_PLANE.to_filter, _VOLUME.to_filter, _DEPTHWISE.to_filter)
def _filter_grad(op: OpRecord, g: Any) -> Any:
    image, _, result = op.inputs
    form = _Convolution(op, image, g)
    return (
        form.to_image(g, result) if op.needs[0] else None,
        None,
        form.forward(image, g) if op.needs[2] else None,
    )


@rule("Dilation2D")
def _dilate(op: OpRecord, g: Any) -> Any:
    attrs = op.attrs("strides", "rates", "padding")
    return [
        run(f"Dilation2DBackprop{which}", *op.inputs, g, **attrs) if needed else None
        for which, needed in zip(("Input", "Filter"), op.needs, strict=True)
    ]
