"""Scoring many files: tasks, workers, progress, output and resuming."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_image_scoring": "SideBySideScorer suits_side_by_side",
    "_job": "predict",
    "_scoring": "Part Scorer",
    "_summary": "Summary",
}
__getattr__ = offer(__name__, _OFFERED)
