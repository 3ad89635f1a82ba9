"""What the reports of this package share."""

import dataclasses
from pathlib import Path
from typing import Any


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def json_fields(report: Any) -> dict[str, Any]:
    """A dataclass's fields, with lists for tuples and text for paths."""
    fields = dataclasses.asdict(report)
    for key, value in fields.items():
        if isinstance(value, tuple | Path):
            fields[key] = list(value) if isinstance(value, tuple) else str(value)
    return fields
