"""What a job reports."""

from pathlib import Path
from typing import NamedTuple, Self


class _Fields(NamedTuple):
    rows: int
    rejected: int
    seconds: float
    notes: tuple[str, ...]
    rejects: Path | str | None


class Summary(_Fields):
    """What `predict` did. `rows` were scored and `rejected` were not, counting those from before a
    resume. `notes` are the warnings, and `rejects` is the path or URL of the file of rejected rows,
    if any. `escaped` counts the output's cells that gained a leading `'`, which
    `escape_formulas=False` (`--no-escape-formulas`) prevents.

    It unpacks as the first five, without `escaped`.
    """

    escaped: int = 0

    def __new__(
        cls,
        rows: int,
        rejected: int,
        seconds: float,
        notes: tuple[str, ...],
        rejects: Path | str | None,
        escaped: int = 0,
    ) -> Self:
        summary = super().__new__(cls, rows, rejected, seconds, notes, rejects)
        summary.escaped = escaped
        return summary

    def __repr__(self) -> str:
        remedy = " (see escape_formulas=False, or --no-escape-formulas)" if self.escaped else ""
        return f"{super().__repr__()[:-1]}, escaped={self.escaped}{remedy})"
