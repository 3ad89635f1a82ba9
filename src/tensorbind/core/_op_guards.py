"""Checks for arguments on which the runtime ends the process rather than report an error.

Each takes an op's flat inputs and its attributes, and sees only what is known before it runs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tensorbind.core._wording import shape_text
from tensorbind.errors import InvalidArgumentError

if TYPE_CHECKING:
    from tensorbind.core._tensor import Tensor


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
    "RaggedGather": _ragged_gather,
    "SplitV": _split_v,
}
