"""Python values to arrays of an exact dtype, refusing whatever would change a value."""

import numbers
from typing import Any

import numpy as np

from tensorbind._native import dtypes
from tensorbind._native.arrays import Data
from tensorbind._native.dtypes import STRING, Array
from tensorbind._native.strings import Strings, encode
from tensorbind.core._wording import quoted
from tensorbind.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    ResourceExhaustedError,
    TensorbindError,
)

_TEXT = (str, bytes, bytearray)


def as_data(value: Any, dtype: int, what: str) -> Data:
    """`value` in the form that is fed. The elements of strings are checked only when they are."""
    if dtype != STRING:
        return _numbers(value, dtype, what)
    if isinstance(value, _TEXT):
        return Strings([value], ())
    if type(value) is list and value and isinstance(value[0], _TEXT):
        return Strings(value, (len(value),))
    # As objects, since NumPy's own string types drop trailing NULs.
    array = _array(value, what, None if isinstance(value, np.ndarray) else object)
    items = array.ravel().tolist()
    if items and not isinstance(items[0], (*_TEXT, list)):
        raise InvalidTypeError(f"{what} expects strings, but got {_kind_of(array, value)}")
    return Strings(items, array.shape)


def as_array(value: Any, dtype: int | None, what: str) -> Array:
    """`value` as a C-contiguous array, of bytes objects for strings. None infers the dtype."""
    if dtype is None:
        array = _array(value, what)
        if array.dtype.kind == "O" and all(isinstance(x, numbers.Number) for x in array.flat):
            array = _array(array.tolist(), what) if array.size else array
        if array.dtype.kind == "O" and array.size and not isinstance(array.flat[0], _TEXT):
            raise InvalidTypeError(
                f"{what} expects numbers or strings, but got {_kind_of(array, value)}"
            )
        dtype = dtypes.from_numpy(array.dtype)
        value = value if dtype == STRING else array
    data = as_data(value, dtype, what)
    if not isinstance(data, Strings):
        return data
    result = np.empty(len(data.items), object)
    try:
        result[:] = [encode(item) for item in data.items]
    except TensorbindError as error:
        raise type(error)(f"{what}: {error}") from None
    return result.reshape(data.shape)


def _array(value: Any, what: str, dtype: type | None = None) -> Array:
    try:
        return np.asarray(value, dtype)
    except TensorbindError:
        raise
    except MemoryError:
        raise ResourceExhaustedError(f"{what} is too large to hold as an array") from None
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        uneven = "inhomogeneous" in str(error) or "broadcast" in str(error)
        why = "its rows differ in length; pad them" if uneven else str(error)[:200]
        raise InvalidArgumentError(f"{what} is not a rectangular array: {why}") from None


def _numbers(value: Any, dtype: int, what: str) -> Array:
    wanted = dtypes.to_numpy(dtype)
    array = _array(value, what)
    if array.dtype != wanted:
        array = _cast(array, wanted, what, value)
    return array if array.flags.c_contiguous else array.copy()


def _cast(array: Array, wanted: np.dtype[Any], what: str, original: Any) -> Array:
    source = _family(array.dtype)
    if source == "O" and all(isinstance(x, numbers.Number | np.bool_) for x in array.flat):
        # From pandas, or integers too large for NumPy.
        array = _array(array.tolist(), what).reshape(array.shape)
        if array.dtype.kind == "O":
            array = _array(array, what, float)
        source = _family(array.dtype)
    if source not in "biufc":
        raise InvalidTypeError(f"{what} expects {wanted}, but got {_kind_of(array, original)}")
    target = _family(wanted)
    if source == "c" and target != "c":
        _refuse_changes(array, array.imag != 0, wanted, what)
        array = array.real
    if array.dtype.isbuiltin == 2:  # ml_dtypes has no casts between some of its own types
        array = array.astype(np.float32)
    with np.errstate(all="ignore"):
        result = array.astype(wanted, order="C")
        if target in "fc":
            # Rounding is what a narrower float means; overflow is not.
            if not np.isfinite(result).all():
                _refuse_changes(array, np.isfinite(array) & ~np.isfinite(result), wanted, what)
        else:
            exact = result.astype(np.int8) if wanted.isbuiltin == 2 else result
            changed = exact != array
            if source == "f" and wanted.itemsize == 8:  # the cast saturates on some processors
                changed |= array >= float(np.iinfo(wanted).max)
            _refuse_changes(array, changed, wanted, what)
    return result


def _family(dtype: np.dtype[Any]) -> str:
    """NumPy's kind letter, which ml_dtypes does not give its types."""
    if dtype.isbuiltin == 2:
        return "f" if "float" in dtype.name else "i"
    return dtype.kind


def _refuse_changes(array: Array, changed: Any, wanted: np.dtype[Any], what: str) -> None:
    if changed.any():
        raise InvalidArgumentError(
            f"{what} expects {wanted}, which cannot hold {array[changed].flat[0]}; "
            "round, clip or cast the values first"
        )


def _kind_of(array: Array, original: Any) -> str:
    if array.dtype.kind in "SUT":
        return "strings"
    if array.dtype.kind != "O":
        return f"{array.dtype} values"
    if not array.ndim:
        return type(original).__name__
    odd = next((x for x in array.flat if not isinstance(x, numbers.Number)), array.flat[0])
    return f"{type(odd).__name__} values, such as {quoted(odd)}"
