"""How far apart a pair of outputs is, over many calls."""

import math
from typing import Any

import numpy as np

from tensorbind._base.dtypes import Array
from tensorbind._base.messages import shape_text
from tensorbind._base.sparse_and_ragged import Ragged, Sparse
from tensorbind.tuning.compare._pairing import Pair
from tensorbind.tuning.compare._report import OutputDifference
from tensorbind.tuning.verifying import difference_of, is_inexact, is_too_far, parts, rounding_of


class Tally:
    """`mismatch` says how the two differ in form, if they do: in kind or in shape.

    `inner_rounding` is how far rounding inside the old model may take its output.
    """

    def __init__(self, pair: Pair, tolerance: float, inner_rounding: float = 0.0) -> None:
        self.pair, self._tolerance, self._inner_rounding = pair, tolerance, inner_rounding
        self.same = self.is_blank = True
        self.mismatch: str | None = None
        self._reason: str | None = None
        self._absolute: float | None = None
        self._relative: float | None = None
        self._rows = self._agreeing = 0

    def add(self, old: Any, new: Any, *, counts_classes: bool) -> None:
        if _form(old) != _form(new):
            self.same = False
            self.mismatch = self.mismatch or f"{_form(old)} against {_form(new)}"
            return
        if isinstance(old, list | tuple):  # the tensors of some other composite value
            for each, other in zip(old, new, strict=True):
                self.add(each, other, counts_classes=False)
            return
        rounding = max(rounding_of(old), rounding_of(new), self._inner_rounding)
        (a, a_layout), (b, b_layout) = _taken_apart(old), _taken_apart(new)
        self.is_blank &= bool(np.isnan(a).all()) if is_inexact(a) else not a.size
        if a.shape != b.shape or not all(map(np.array_equal, a_layout, b_layout)):
            self._fail("the values are in other places")
        elif a.dtype.kind == "O" or not (is_inexact(a) or is_inexact(b)):
            self._add_exact(a, b)
        else:
            wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
            self._add_inexact(a.astype(wide), b.astype(wide), rounding)
            if counts_classes and not a_layout and wide is np.float64:
                self._add_classes(a.astype(wide), b.astype(wide))

    def result(self, is_random: bool) -> OutputDifference:
        """Of an output that `is_random`, only the form counts."""
        old, new = self.pair.old, self.pair.new
        if is_random and not self.mismatch:
            return OutputDifference(old, new, None, reason="random in both models")
        agreement = self._agreeing / self._rows if self._rows else None
        reason = self.mismatch or self._reason
        return OutputDifference(
            old, new, self.same, self._absolute, self._relative, agreement, self._rows, reason
        )

    def _fail(self, reason: str) -> None:
        self.same, self._reason = False, self._reason or reason

    def _add_exact(self, a: Array, b: Array) -> None:
        if unequal := int(np.count_nonzero(a != b)):
            self._fail(f"{unequal:,} of {a.size:,} values in one call are unequal")
        if a.dtype.kind != "O":
            gap = np.abs(a.astype(np.float64) - b.astype(np.float64)).max(initial=0)
            self._absolute = max(self._absolute or 0.0, float(gap))

    def _add_inexact(self, a: Array, b: Array, rounding: float) -> None:
        finite = np.isfinite(a) & np.isfinite(b)
        if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            self._fail("NaN or infinity in other places")
        with np.errstate(over="ignore"):
            gap = float(np.abs(a[finite] - b[finite]).max(initial=0))
            relative = difference_of(a[finite], b[finite])
        if relative == math.inf:
            self._fail("too far apart to measure")
            return
        self.same &= not is_too_far(relative, rounding, self._tolerance)
        self._absolute = max(self._absolute or 0.0, gap)
        self._relative = max(self._relative or 0.0, relative)

    def _add_classes(self, a: Array, b: Array) -> None:
        """The last axis is taken for the classes. A row with a NaN has no top class."""
        if a.ndim < 2 or a.shape[-1] < 2:
            return
        has_top, other_has_top = ~np.isnan(a).any(-1), ~np.isnan(b).any(-1)
        self._rows += int(has_top.sum())
        self._agreeing += int((has_top & other_has_top & (a.argmax(-1) == b.argmax(-1))).sum())


def _form(value: Any) -> str:
    """What two values must share to be compared. The width of their numbers is no part of it."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_form, value))})"
    kind = {Sparse: "sparse ", Ragged: "ragged "}.get(type(value), "")
    is_text = any(part.dtype.kind == "O" for part in parts(value))
    return f"{kind}{'strings' if is_text else 'numbers'}{shape_text(value.shape)}"


def _taken_apart(value: Any) -> tuple[Array, list[Array]]:
    """The values, and the arrays that say where they are. Sparse ones are put in order."""
    if isinstance(value, Sparse):
        order = np.lexsort(value.indices.T[::-1]) if value.shape else slice(None)
        return value.values[order], [value.indices[order]]
    values, *layout = parts(value)
    return values, layout
