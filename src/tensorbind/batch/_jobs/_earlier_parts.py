"""Which of the parts that an earlier release finished were read as they would be today.

The first reading took the decimal mark from all columns, left photos unturned, had no columns
from folders, and rounded some long numbers. The second matched fewer spellings of a name.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from tensorbind.batch._columns import UPRIGHT, ImageFeed, Plan, is_from_folder, is_text, turn_of
from tensorbind.batch._decimal_marks import UNKNOWN, mark_of, with_mark_from
from tensorbind.batch._jobs._threads import noting
from tensorbind.batch._jobs._work_folder import WorkFolder
from tensorbind.batch._predictor import Predictor
from tensorbind.batch._reading import Partition


def drop_outdated_parts(
    work: WorkFolder,
    predictor: Predictor,
    pieces: Sequence[Partition],
    notes: list[str],
    reading: int,
) -> None:
    finished = work.records(len(pieces))
    with noting(notes):
        kept = [at for at in finished if not reads_differently(predictor, pieces[at], reading)]
    work.keep_only(kept)
    if outdated := len(finished) - len(kept):
        notes.append(
            f"{outdated} of {len(finished)} finished part(s) are scored again, since the "
            "earlier tensorbind that began the run may have misread their input"
        )


def reads_differently(predictor: Predictor, piece: Partition, reading: int = 1) -> bool:
    """It reads the partition, but does not run the model. In doubt, the answer is yes."""
    if reading == 1 and piece.keeps_long_numbers:
        return True
    plan, columns = None, None
    for batch in (chunk.batch for chunk in piece.read() if len(chunk.batch)):
        if plan is None or batch.schema != columns:
            plan = Plan(
                predictor._signature, predictor._decodings, predictor._column_options, batch
            )
            columns = batch.schema
        if plan.has_new_matches or reading > 1:
            return plan.has_new_matches
        if any(is_from_folder(batch.field(name)) for name in plan.columns_used):
            return True
        if _has_other_numbers(plan, batch) or _has_turned_photos(plan, batch):
            return True
    return False


def _has_other_numbers(plan: Plan, batch: Any) -> bool:
    mark = mark_of(with_mark_from(batch, plan.number_columns))
    for name, dtype in plan.number_columns.items():
        patterns = [r"[.,]"] if mark == UNKNOWN or mark != mark_of(batch) else []
        patterns += [r"[\d.,]{17}.*[eE]|\d{16}[.,]|[.,]\d*[1-9]"] if "float" not in dtype else []
        cells = batch[name]
        for pattern in patterns if is_text(cells.type) else ():
            if pc.any(pc.match_substring_regex(cells, pattern)).as_py():
                return True
    return False


def _has_turned_photos(plan: Plan, batch: Any) -> bool:
    columns = [batch[feed.column] for feed in plan.feeds.values() if isinstance(feed, ImageFeed)]
    return any(turn_of(data or b"") != UPRIGHT for each in columns for data in each.to_pylist())
