"""`optimize`: from a SavedModel to a faster one that gives the same answers."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tensorbind.proto as proto
from tensorbind._base.arguments import flag, number, one_or_many, seconds
from tensorbind._base.files import PathLike, as_path, atomic_folder, scratch_folder
from tensorbind._base.folders import copy_contents, folder_bytes
from tensorbind._base.messages import printable, short_reprs, short_str, unknown_name
from tensorbind.core import library_paths
from tensorbind.errors import InvalidArgumentError
from tensorbind.formats import Endpoints, model_source
from tensorbind.formats.saved_model import (
    ENGINE_FOLDER,
    choose_meta_graph,
    default_key,
    read_saved_model,
    signature_specs,
    write_settings,
)
from tensorbind.loading import model_folder
from tensorbind.tuning.optimize._candidates import FLOAT32, TENSORFLOW, Candidate, Harness, Variant
from tensorbind.tuning.optimize._choosing import Choice, choose
from tensorbind.tuning.optimize._engine_race import AUTO, ENGINES, checked_engine
from tensorbind.tuning.optimize._lower_precision import (
    MAX_ERROR,
    MIN_AGREEMENT,
    PrecisionRace,
    checked_bounds,
    checked_precision,
)
from tensorbind.tuning.optimize._report import Figures, OptimizeReport, PrecisionReport
from tensorbind.tuning.optimize._value_files import write_values
from tensorbind.tuning.precision import split_rows

TIME_LIMIT = 240.0
TOLERANCE = 1e-4
# Kept back from the time limit, for ending the children and copying the result.
_SECONDS_TO_FINISH = 0.3
_BYTES_WRITTEN_A_SECOND = 50e6


def optimize(
    path: PathLike,
    output: PathLike,
    *,
    inputs: Any = None,
    signatures: str | Iterable[str] | None = None,
    tags: str | Iterable[str] | None = None,
    op_libraries: PathLike | Iterable[PathLike] = (),
    time_limit: float = TIME_LIMIT,
    tolerance: float = TOLERANCE,
    overwrite: bool = False,
    progress: bool | Callable[[str], object] = False,
    engine: str = AUTO,
    precision: str = FLOAT32,
    max_error: float = MAX_ERROR,
    min_agreement: float = MIN_AGREEMENT,
    weights: PathLike | None = None,
    input_tensors: Endpoints | None = None,
    output_tensors: Endpoints | None = None,
) -> OptimizeReport:
    """Write a faster SavedModel to `output`, or else a copy, with the reason in the report.

    inputs: samples for the default signature, as it is called. By default they are made up.
    signatures: keep only these. By default all are kept.
    tags, op_libraries: as for `load`.
    time_limit: seconds for everything. With too few, less is tuned.
    tolerance: how far an output may differ, as a share of its largest magnitude.
    overwrite: replace a model that is at `output` already.
    progress: report each step on standard error, or to this function, as a line of text.
    engine: "tensorflow", "onnxruntime" or "openvino". By default the fastest that is installed.
    precision: "int8" or "bfloat16" is used if it is faster and keeps the next two bounds. It needs
        64 rows or more of real `inputs`, half of which are held back to measure it on.
    max_error: the root mean square of an output's differences, over its standard deviation.
    min_agreement: the share of top classes, integers and strings that must stay the same.
    weights, input_tensors, output_tensors: `load`'s `weights`, `inputs` and `outputs`.
    """
    began = time.monotonic()
    time_limit = seconds("time_limit", time_limit)
    tolerance = number("tolerance", tolerance, 0, 1, "[)")
    engine = checked_engine(engine)
    precision = checked_precision(precision, engine)
    bounds = checked_bounds(max_error, min_agreement)
    target, report_step = as_path(output), _reporter(progress)
    given = model_source(path, weights, input_tensors, output_tensors).local()
    with model_folder(given) as located:
        source = located.path
        check_apart(target, [source, given.path])
        saved = read_saved_model(source)
        meta_graph = choose_meta_graph(saved, tags)
        keys = kept_signatures(meta_graph, signatures)
        job = job_for(source, meta_graph, keys, op_libraries, tolerance)
        rows = None
        if precision != FLOAT32:
            rows = split_rows(inputs, signature_specs(meta_graph)[keys[0]].inputs if keys else {})
        with atomic_folder(target, overwrite) as folder, scratch_folder(folder) as scratch:
            size = folder_bytes(source)
            deadline = (
                began + float(time_limit) - _SECONDS_TO_FINISH - size / _BYTES_WRITTEN_A_SECOND
            )
            write_values(scratch / "given.npz", rows.first if rows else inputs)
            with contextlib.closing(Harness(scratch, job, deadline, report_step)) as harness:
                race = None
                if rows is not None:
                    write_values(scratch / "rows.npz", [rows.calibration, rows.held_back])
                    race = PrecisionRace(harness, PrecisionReport(precision, *bounds, *rows.counts))
                choice = choose(harness, Variant(source), engine, race)
            report_step("Writing the model")
            winner = choice.winner
            copy_contents(winner.variant.folder if winner else source, folder)
            if not (winner and winner.variant.lowering):  # any that it has are the original's
                shutil.rmtree(folder / ENGINE_FOLDER, ignore_errors=True)
            if winner and winner.settings:
                write_settings(folder, winner.settings, meta_graph.meta_info_def.tags)
            before = _figures(choice.original, size, meta_graph)
            written = meta_graph if choice.reason else read_saved_model(folder).meta_graphs[0]
            after = _figures(winner or choice.original, folder_bytes(folder), written)
    chosen = winner.variant if winner else Variant(source)
    used = chosen.lowering.precision if chosen.lowering else FLOAT32
    return OptimizeReport(
        output=target,
        reason=choice.reason,
        before=before,
        after=after,
        largest_difference=winner.difference if winner else None,
        tolerance=float(tolerance),
        signatures=tuple(sorted(signature_specs(written))),
        passes={name: count for name, count in (chosen.counts or {}).items() if count},
        dropped=choice.dropped,
        settings=winner.settings._asdict() if winner and winner.settings else None,
        trials=tuple(choice.trials),
        notes=(
            *(_unused_engines(engine, chosen.engine, choice) if used == FLOAT32 else ()),
            *choice.notes,
            *_not_measured(chosen, choice),
            *_left_out(saved, meta_graph, keys, choice),
        ),
        seconds=time.monotonic() - began,
        nan_differences=tuple(winner.nan_differences) if winner else (),
        timed_signature=keys[0] if before.call_seconds else None,
        timed_shapes=choice.shapes if before.call_seconds else {},
        engine=chosen.engine,
        stages={key: _engines_of(chosen, key) for key in sorted(signature_specs(written))},
        kept_back=choice.kept_back,
        precision=used,
        lower_precision=race.report if race else None,
    )


def _engines_of(variant: Variant, key: str) -> list[str]:
    stages = variant.lowering.stages.get(key) if variant.lowering else None
    return [variant.engine if is_lowered else TENSORFLOW for is_lowered in stages or [False]]


def _not_measured(chosen: Variant, choice: Choice) -> Iterable[str]:
    exact = choice.lowered.variant.lowering if choice.lowered else None
    if chosen.lowering and exact and (keys := exact.stages.keys() - chosen.lowering.stages.keys()):
        yield f"In float32 on TensorFlow, for want of samples: {short_reprs(sorted(keys))}."


def _unused_engines(wanted: str, used: str, choice: Choice) -> Iterable[str]:
    outcomes = {trial.change: trial.outcome for trial in choice.trials if trial.change in ENGINES}
    if wanted not in (AUTO, TENSORFLOW):
        outcomes.setdefault(wanted, choice.reason or "it was not tried")
    for name, outcome in outcomes.items():
        if name != used:
            yield f"Not on {name}: {outcome.rstrip('.')}."


def job_for(
    source: Path,
    meta_graph: proto.MetaGraphDef,
    keys: list[str],
    op_libraries: PathLike | Iterable[PathLike],
    tolerance: float,
) -> dict[str, Any]:
    """What every child is told."""
    return {
        "source": str(source),
        "tags": list(meta_graph.meta_info_def.tags),
        "op_libraries": [str(as_path(each)) for each in library_paths(op_libraries)],
        "signatures": keys,
        "tolerance": float(tolerance),
    }


def kept_signatures(meta_graph: proto.MetaGraphDef, keys: str | Iterable[str] | None) -> list[str]:
    """The one that takes the user's inputs, and is timed, comes first."""
    specs = signature_specs(meta_graph)
    if keys is None:
        keys = sorted(specs)
    elif not (keys := one_or_many(keys)):
        raise InvalidArgumentError(f"expected one or more signatures of {short_reprs(specs)}")
    for key in keys:
        if not isinstance(key, str) or key not in specs:
            raise unknown_name("signature", key, specs)
    main = default_key(keys)
    return sorted(dict.fromkeys(keys), key=lambda key: key != main)


def _reporter(progress: bool | Callable[[str], object]) -> Callable[[str], object]:
    if callable(progress):
        return progress
    began, is_wanted = time.monotonic(), flag("progress", progress)

    def report(step: str) -> None:
        if is_wanted:
            print(f"{time.monotonic() - began:5.1f} s  {printable(step)}", file=sys.stderr)

    return report


def check_apart(target: Path, originals: Iterable[Path]) -> None:
    output = Path(os.path.realpath(target))
    for original in (Path(os.path.realpath(each)) for each in originals):
        if output.is_relative_to(original) or original.is_relative_to(output):
            raise InvalidArgumentError(
                f"expected an output apart from the original, but {short_str(target)} is, holds "
                "or lies inside it; choose another folder"
            )


def _figures(timed: Candidate | None, size: int, meta_graph: proto.MetaGraphDef) -> Figures:
    graph = meta_graph.graph_def
    nodes = len(graph.node) + sum(len(each.node_def) for each in graph.library.function)
    return Figures(
        timed.start if timed else None, (timed.call or None) if timed else None, size, nodes
    )


def _left_out(
    saved: proto.SavedModel, meta_graph: proto.MetaGraphDef, keys: list[str], choice: Choice
) -> Iterable[str]:
    others = sorted(signature_specs(meta_graph).keys() - set(keys))
    if choice.reason is not None:
        if others:
            yield f"The copy still has the other signatures: {short_reprs(others)}."
        return
    if others:
        yield f"Signatures left out: {short_reprs(others)}."
    if meta_graph.object_graph_def.nodes:
        yield "Only signatures are carried over; keep the original for saved functions or training."
    if len(saved.meta_graphs) > 1:
        tags = [list(m.meta_info_def.tags) for m in saved.meta_graphs]
        tags.remove(list(meta_graph.meta_info_def.tags))
        yield f"Other MetaGraphs are not carried over: {short_reprs(map(','.join, tags))}."
