"""Values that may be dense, sparse or ragged."""

from typing import Any

from tensorbind._base.sparse_and_ragged import Ragged, Sparse, unchecked
from tensorbind.autodiff import cast, run
from tensorbind.core.tensor import String, Tensor
from tensorbind.formats.keras import leaves, mapped

__all__ = ["VALUES", "cast_values", "densified", "flat_values", "leaves", "mapped", "with_values"]

VALUES = (Tensor, Sparse, Ragged)


def flat_values(x: Any) -> Any:
    """The tensor that holds the elements of a dense, sparse or ragged value."""
    return flat_values(x.values) if isinstance(x, Sparse | Ragged) else x


def with_values(x: Any, values: Any) -> Any:
    """The inverse of `flat_values`."""
    if not isinstance(x, Sparse | Ragged):
        return values
    return unchecked(type(x), **vars(x) | {"values": with_values(x.values, values)})


def cast_values(x: Any, dtype: type[Tensor]) -> Any:
    values = flat_values(x)
    return x if values.dtype is dtype else with_values(x, cast(values, dtype))


def densified(x: Any) -> Any:
    if not isinstance(x, Sparse):
        return x
    values: Any = x.values
    zero = values.dtype(b"" if isinstance(values, String) else 0)
    return run("SparseToDense", x.indices, x.dense_shape, values, zero, validate_indices=False)
