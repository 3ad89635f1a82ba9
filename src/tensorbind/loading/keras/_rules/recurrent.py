"""Recurrent layers, and their cells when they are called as layers."""

import math
from typing import Any

import numpy as np

from tensorbind._base.arguments import flag
from tensorbind.autodiff import cast, run
from tensorbind.core.tensor import Float64
from tensorbind.layers.cells import Cell, StackedCells
from tensorbind.layers.recurrent import recur, steps_first
from tensorbind.layers.shapes import channels_first, channels_last, sizes, transposed
from tensorbind.loading.keras._layer import Layer, rule
from tensorbind.loading.keras._rules._cells import cell_of, fitted
from tensorbind.loading.keras._rules._sequences import arguments_of
from tensorbind.loading.keras._rules._spatial import has_channels_first
from tensorbind.loading.keras._structures import leaves

_CONVOLUTIONAL = ("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D")
_MAX_KEPT_STATE = 1 << 28  # elements


@rule("SimpleRNN", "LSTM", "GRU", "RNN", *_CONVOLUTIONAL, masks="own", composites="own")
def recurrent(
    layer: Layer,
    sequences: Any,
    initial_state: Any = None,
    mask: Any = None,
    *,
    constants: Any = None,
    zero_masked: bool | None = None,
) -> Any:
    """zero_masked: what Bidirectional has in place of the layer's `zero_output_for_mask`."""
    layer.ignore("unroll", "use_cudnn")
    given = arguments_of(layer, sequences, initial_state, constants, mask)
    x, states, mask = given.x, given.states, given.mask
    has_steps, backwards = is_set(layer, "return_sequences"), is_set(layer, "go_backwards")
    is_time_major, is_zeroed = is_set(layer, "time_major"), is_set(layer, "zero_output_for_mask")
    is_channels_first = layer.spec.kind in _CONVOLUTIONAL and has_channels_first(layer)
    if not is_time_major:
        x, mask = steps_first(x), None if mask is None else steps_first(mask)
    if is_channels_first:
        if mask is not None and mask.ndim > 2:
            raise layer.unsupported("a mask of single positions, with channels first")
        x, states = transposed(x, [0, 1, *range(3, x.ndim), 2]), list(map(channels_last, states))

    holder = layer.part(layer.option("cell")) if layer.spec.kind == "RNN" else layer
    cell = cell_of(holder, sizes(x)[1:], given.constants)
    order = _state_order(layer, cell)
    if len(states) == len(order):
        states = [states[order.index(at)] for at in range(len(order))]
    states = fitted(states, cell) if states else []
    kept = _kept_states(layer, cell) if is_set(layer, "stateful") else []
    y, states = recur(
        cell,
        x,
        _resumed(layer, cell, kept, states) if kept else states,
        mask,
        backwards=backwards,
        sequences=has_steps,
        zero_masked=is_zeroed if zero_masked is None else zero_masked,
        at_once=layer.training,
    )
    for variable, state in zip(kept, states, strict=False):
        variable.assign(cast(state, variable.dtype))

    y, states = cast(y, layer.dtype), [cast(states[at], layer.dtype) for at in order]
    if is_channels_first:
        states = list(map(channels_first, states))
        steps_order = [0, 1, y.ndim - 1, *range(2, y.ndim - 1)]
        y = transposed(y, steps_order) if has_steps else channels_first(y)
    if has_steps:
        y = given.as_given(y if is_time_major else steps_first(y), backwards)
    y = layer.masked(y, given.passed if has_steps else None)
    return [y, *states] if is_set(layer, "return_state") else y


@rule("SimpleRNNCell", "LSTMCell", "GRUCell", "PeepholeLSTMCell", "StackedRNNCells")
@rule("ResidualWrapper", "DeviceWrapper", note="Keras 2's cell wrappers. No `residual_fn`")
@rule("DropoutWrapper", note="Drops only in training, and the same values at each step")
def one_step(layer: Layer, inputs: Any, states: Any = None) -> Any:
    x, *further = leaves(inputs)
    cell = cell_of(layer, sizes(x))
    output, states = cell.step(cell.prepare(x), fitted(further or states, cell))
    return [output, states]


def is_set(layer: Layer, option: str) -> bool:
    """Keras takes 0, 1 and None for a flag, too."""
    value = layer.option(option, False)
    return bool(value) if value in (None, 0, 1) else flag(option, value)


def _state_order(layer: Layer, cell: Cell) -> list[int]:
    """The cell's states as the layer lists them. Before Keras 2.2.3 the last cell came first."""
    order = list(range(len(cell.start)))
    if not isinstance(cell, StackedCells) or layer.version >= (2, 2, 3):
        return order
    return [at for share in reversed(cell.shares(order)) for at in share]


def _kept_states(layer: Layer, cell: Cell) -> list[Any]:
    """The variables that hold a stateful layer's states from one call to the next."""
    shapes = [state.shape for state in cell.start]
    if any(None in shape for shape in shapes):
        raise layer.unsupported("stateful=True without a fixed batch size")
    if sum(map(math.prod, shapes)) > _MAX_KEPT_STATE:
        raise layer.unsupported(f"stateful=True with states of over {_MAX_KEPT_STATE:,} numbers")
    dtype = np.float64 if layer.dtype is Float64 else np.float32
    return [layer.state(f"state_{at}", np.zeros(shape, dtype)) for at, shape in enumerate(shapes)]


def _resumed(layer: Layer, cell: Cell, kept: list[Any], given: list[Any]) -> list[Any]:
    """A stateful layer's first states. Keras 2 takes those given only while its own are zeros."""
    stored = [cast(each.read(), own.dtype) for each, own in zip(kept, cell.start, strict=True)]
    if not given or not (2, 2, 4) < layer.version < (3,):
        return given or stored
    flags = [run("Any", run("NotEqual", each, 0), list(range(each.ndim))) for each in stored]
    has_run = run("Any", run("Pack", flags), 0)
    return [run("SelectV2", has_run, *pair) for pair in zip(stored, given, strict=True)]
