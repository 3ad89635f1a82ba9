"""Scoring one batch: finding the rows that fail, and noticing answers that depend on others."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tensorbind._base.dtypes import Array
from tensorbind._base.messages import short_repr, warn
from tensorbind._base.sparse_and_ragged import Ragged, Sparse
from tensorbind.batch._columns import Plan, are_close, as_column
from tensorbind.batch._row_errors import BadCells, Reject, RowError
from tensorbind.errors import ClosedError, TensorbindError, UnimplementedError
from tensorbind.model import Signature

_ROWS_TRIED_ALONE = 8
# Rows that were scored: their positions in the batch, and a column for each output.
Part = tuple[Array, dict[str, Any]]


class _ModelFailed(Exception):
    """Some row of a batch is at fault, and the model did not say which."""


class Scorer:
    def __init__(self, signature: Signature, plan: Plan) -> None:
        self._signature, self._plan = signature, plan
        shapes = [signature.inputs[name].shape for name in plan.feeds]
        # A model may take a fixed number of rows, or one row with no dimension for it.
        self._is_bare = all(shape == () for shape in shapes)
        self.fixed_rows = 1 if self._is_bare else next((s[0] for s in shapes if s and s[0]), None)
        self.rows_at_once = self.fixed_rows  # what `score` should be given, if it matters
        self._has_compared = self.has_warned = False

    def score(self, batch: Any, skips: bool, first_row: int) -> tuple[list[Part], list[Reject]]:
        """Unless it `skips`, the first row that fails is raised as a RowError."""
        parts: list[Part] = []
        rejects: list[Reject] = []
        pending = [np.arange(len(batch))]
        while pending:
            rows = pending.pop()
            if not skips and rejects:  # only an earlier failure is still of interest
                rows = rows[rows < min(rejects).row]
            if not len(rows):
                continue
            try:
                parts.append((rows, self._run(_taken(batch, rows))))
            except BadCells as bad:
                rejects += [
                    Reject(int(rows[at]), bad.column, why) for at, why in bad.reasons.items()
                ]
                pending.append(np.delete(rows, list(bad.reasons)))
            except _ModelFailed as failure:
                if len(rows) > 1:
                    pending += reversed(np.array_split(rows, 2))
                else:
                    rejects.append(Reject(int(rows[0]), self._blamed(), str(failure)))
        rejects = [each._replace(row=first_row + each.row) for each in rejects]
        if rejects and not skips:
            raise RowError(min(rejects))
        if parts and (not self._has_compared or len(parts) > 1 or rejects) and not self.has_warned:
            self._compare_alone(batch, max(parts, key=lambda part: len(part[0])))
        return [(first_row + rows, outputs) for rows, outputs in parts], sorted(rejects)

    def inputs_for(self, batch: Any) -> dict[str, Any]:
        """What the signature is called with, for these rows."""
        inputs = {name: feed(batch) for name, feed in self._plan.feeds.items()}
        if self._is_bare:
            inputs = {name: value.reshape(()) for name, value in inputs.items()}
        return {**inputs, **self._plan.fixed}

    def _run(self, batch: Any) -> dict[str, Any]:
        rows = len(batch)
        if self.fixed_rows and rows < self.fixed_rows:
            return self._run_padded(batch, self.fixed_rows)
        try:
            result = self._signature(self.inputs_for(batch))
        except (ClosedError, UnimplementedError):
            raise
        except TensorbindError as error:
            raise _ModelFailed(" ".join(str(error).split())) from None
        return {name: as_column(name, self._in_rows(name, result[name]), rows) for name in result}

    def _run_padded(self, batch: Any, size: int) -> dict[str, Any]:
        """The last row is repeated to make up the size."""
        rows = len(batch)
        try:
            outputs = self._run(batch.take(np.minimum(np.arange(size), rows - 1)))
        except BadCells as bad:
            reasons = {row: why for row, why in bad.reasons.items() if row < rows}
            raise BadCells(reasons, bad.column) from None
        return {name: cells[:rows] for name, cells in outputs.items()}

    def _in_rows(self, name: str, value: Any) -> Any:
        """A bare row's output gets a dimension for rows, unless it declares one. A size that
        merely happens to be 1 would give this row another type than its neighbours."""
        has_rows = not self._is_bare or (self._signature.outputs[name].shape or ())[:1] == (1,)
        return value if has_rows or isinstance(value, Sparse | Ragged) else value[None]

    def _blamed(self) -> str | None:
        """The column, where the model takes only one."""
        columns = self._plan.columns_used
        return columns[0] if len(columns) == 1 else None

    def _compare_alone(self, batch: Any, part: Part) -> None:
        """Score a few rows by themselves, one for each pattern of blank cells."""
        rows, outputs = part
        if len(rows) < 2:
            return
        self._has_compared = True
        chosen = _taken(batch, rows)
        nulls = [chosen[name].is_null(nan_is_null=True) for name in self._plan.columns_used]
        blanks = np.array([each.to_numpy(zero_copy_only=False) for each in nulls])
        firsts = np.unique(blanks, axis=1, return_index=True)[1].tolist() if blanks.any() else []
        for at in list(dict.fromkeys([*reversed(firsts), 0, len(rows) - 1]))[:_ROWS_TRIED_ALONE]:
            try:
                differing = _differing(self._run(chosen.slice(at, 1)), outputs, at)
            except _ModelFailed:
                differing = list(outputs)
            if differing:
                self.has_warned = True
                warn(
                    "the model's answers depend on the batch: a row scored alone gives another "
                    f"{short_repr(differing[0])} than it does among others; fill blank cells, or "
                    "use --batch-size 1 (batch_size=1) for answers that do not depend on "
                    "neighbours"
                )
                return


def _differing(alone: Mapping[str, Any], together: Mapping[str, Any], at: int) -> list[str]:
    return [k for k in alone if not are_close(alone[k][0].as_py(), together[k][at].as_py())]


def _taken(batch: Any, rows: Array) -> Any:
    return batch if len(rows) == len(batch) else batch.take(pa.array(rows))
