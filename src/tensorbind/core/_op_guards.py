"""Checks for arguments on which the runtime ends the process rather than report an error.

Each takes an op's flat inputs and its attributes, and sees only what is known before it runs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tensorbind.core._wording import shape_text
from tensorbind.errors import InvalidArgumentError
from tensorbind.proto import DT_INT64

if TYPE_CHECKING:
    from tensorbind.core._tensor import Tensor


def _gather(inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> None:
    axis = inputs[2]  # the kernel negates it, which overflows only for the least Int64
    if axis._code == DT_INT64 and axis.graph is None and (axis.numpy() == -(2**63)).any():
        raise InvalidArgumentError(f"GatherV2 expects an axis of its input, but got {-(2**63)}")


def _split_v(inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> None:
    if inputs[1].ndim not in (1, None):
        raise InvalidArgumentError(
            f"SplitV expects a vector of sizes, but got shape {shape_text(inputs[1].shape)}"
        )


def _ragged_gather(inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> None:
    *splits, _, indices = inputs
    given = attrs["OUTPUT_RAGGED_RANK"]
    if indices.ndim is not None and given != (rank := indices.ndim + len(splits) - 1):
        raise InvalidArgumentError(
            f"RaggedGather expects an output ragged rank of {rank} for indices of shape "
            f"{shape_text(indices.shape)}, but got {given}"
        )


GUARDS: dict[str, Callable[[Sequence[Tensor], Mapping[str, Any]], None]] = {
    "GatherV2": _gather,
    "RaggedGather": _ragged_gather,
    "SplitV": _split_v,
}
