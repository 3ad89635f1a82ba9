"""Scoring tables and files. It needs the `batch` extra."""

import importlib.util as _util

from tensorbind._base.discovery import is_packed as _is_packed
from tensorbind.errors import UnavailableError as _UnavailableError

if _util.find_spec("pyarrow") is None:
    raise _UnavailableError(
        "scoring files needs pyarrow; run `pip install pyarrow`"
        if _is_packed()
        else "scoring files needs pyarrow; install tensorbind's `batch` extra, as in "
        "pip install 'tensorbind[batch]'"
    )

from tensorbind.batch._jobs import Summary, predict
from tensorbind.batch._predictor import Predictor, Scored
from tensorbind.batch._row_errors import Reject, RowError
from tensorbind.batch._samples import read_samples as read_samples

__all__ = ["Predictor", "Reject", "RowError", "Scored", "Summary", "predict"]
