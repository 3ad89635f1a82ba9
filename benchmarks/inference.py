"""Compare tensorbind with official TensorFlow, and other engines, at running SavedModels.

Prints Markdown. A missed target is marked; the exit status is non-zero only if tensorbind or
TensorFlow fails, or if their outputs differ.
"""

import argparse
import sys
from pathlib import Path

from benchmarks import engines, harness, models
from benchmarks.engines import LABELS, OPTIMIZED
from benchmarks.harness import ChildFailed, Measurement, duration, print_table, verdict

# Multiples of official TensorFlow's speed, at batch 1.
SPEED_TARGETS = {
    "mlp": {"start": 6, "call": 12},
    "lstm": {"start": 5, "call": 1.2},
    "encoder": {"start": 4, "call": 0.95},
    "mobilenet_v2": {"start": 3, "call": 0.95},
    "resnet50": {"start": 2.7, "call": 0.95},
}
MEGABYTES_SAVED = 150
IMPORT_SECONDS = 0.05
SHOW_FRACTION = 0.1
STRINGS = 100_000

PARTS = ("start", "call", "memory", "import", "show", "strings")
PAIR = ("official", "tensorbind")

Results = dict[str, dict[str, Measurement]]  # by row, then by engine


def measure(model: str, options) -> dict[str, Measurement]:
    workloads, unconverted = {}, {}
    for engine in options.engines:
        try:
            workloads[engine] = engines.workload(engine, model, options.batch)
        except ChildFailed as error:
            unconverted[engine] = Measurement(failure=str(error))
    starts = options.repeats if "start" in options.parts else 1
    rounds = options.rounds if {"call", "memory"} & set(options.parts) else 0
    return harness.compare(workloads, starts=starts, rounds=rounds) | unconverted


def speed_table(
    title: str, results: Results, figure: str, targets, names, judged="tensorbind"
) -> None:
    """Each engine's time and its multiple of official speed; one engine's against its target."""
    rows = []
    for row, by_engine in results.items():
        times = {engine: getattr(by_engine[engine], figure) for engine in names}
        official, ours = times.get("official"), times.get(judged)
        cells = []
        for engine, seconds in times.items():
            cell = duration(seconds) if seconds else "failed"
            if seconds and official and engine != "official":
                cell += f" ({official / seconds:.2f}x)"
            cells.append(cell + (", **WRONG OUTPUT**" if differs(by_engine, engine) else ""))
        if official and ours and (target := targets.get(row)):
            met = official / ours >= target and not differs(by_engine, judged)
            cells.append(verdict(f"{target}x", met))
        rows.append([row, *cells])
    print_table(
        title, ["", *(LABELS[engine] for engine in names), f"target for {LABELS[judged]}"], rows
    )


def memory_table(results: Results, names) -> None:
    rows = []
    for model, by_engine in results.items():
        sizes = {engine: by_engine[engine].megabytes for engine in names}
        cells = [f"{size:.0f} MB" if size else "not measured" for size in sizes.values()]
        if sizes.get("official") and sizes.get("tensorbind"):
            saved = sizes["official"] - sizes["tensorbind"]
            cells += [f"{saved:.0f} MB", verdict(f"{MEGABYTES_SAVED} MB", saved >= MEGABYTES_SAVED)]
        rows.append([model, *cells])
    header = ["", *(LABELS[engine] for engine in names), "tensorbind saves", "target"]
    print_table("Resident memory after the calls", header, rows)


def error(by_engine: dict[str, Measurement], engine: str) -> float | None:
    outputs = by_engine[engine].outputs
    reference = by_engine.get("official", Measurement()).outputs
    return harness.difference(outputs, reference) if outputs and reference else None


def differs(by_engine: dict[str, Measurement], engine: str) -> bool:
    return (error(by_engine, engine) or 0) > harness.TOLERANCE


def agreement_table(results: Results, names) -> bool:
    """Print errors and failures, and return whether tensorbind and TensorFlow are free of both."""

    def cell(by_engine, engine):
        if failure := by_engine[engine].failure:
            return f"**FAILED** ({failure})"
        if engine == "official":
            return "reference"
        if (size := error(by_engine, engine)) is None:
            return "not compared"
        return f"{size:.0e}" + (" **WRONG**" if differs(by_engine, engine) else "")

    print_table(
        f"Largest output error, as a fraction of the largest output (limit {harness.TOLERANCE})",
        ["", *(LABELS[engine] for engine in names)],
        [
            [row, *(cell(by_engine, engine) if engine in by_engine else "" for engine in names)]
            for row, by_engine in results.items()
        ],
    )
    return not any(
        by_engine[engine].failure or differs(by_engine, engine)
        for by_engine in results.values()
        for engine in {*PAIR, OPTIMIZED} & set(by_engine)
    )


def model_parts(options) -> Results:
    # Untimed, so that no timed start compiles bytecode or reads its libraries from disk.
    harness.progress("Warming up")
    measure(options.models[0], argparse.Namespace(**{**vars(options), "parts": []}))
    results = {}
    for model in options.models:
        harness.progress(f"Measuring {model}")
        results[model] = measure(model, options)

    titles = {
        "start": f"Process start to first result (median of {options.repeats})",
        "call": f"One call at batch {options.batch} (median of {options.rounds} rounds)",
    }
    for figure, title in titles.items():
        if figure in options.parts:
            targets = {m: each[figure] for m, each in SPEED_TARGETS.items() if options.batch == 1}
            speed_table(title, results, figure, targets, options.engines)
    if "memory" in options.parts:
        memory_table(results, options.engines)
    return results


def strings_part(options) -> Results:
    names = [engine for engine in options.engines if engine in PAIR]
    results = {}
    for row, kind in {"list of str": "str", "object array of bytes": "bytes"}.items():
        arguments = {"path": models.saved_model("strings"), "sample": kind, "batch": STRINGS}
        workloads = {e: harness.Workload(f"benchmarks._workloads:{e}", arguments) for e in names}
        results[row] = harness.compare(workloads, rounds=options.rounds)
    speed_table(f"A feed of {STRINGS:,} strings", results, "call", dict.fromkeys(results, 1), names)
    return results


def import_part(options) -> None:
    statements = ["import numpy", "import tensorbind", "import tensorbind; tensorbind.load"]
    commands = [[sys.executable, "-c", statement] for statement in statements]
    harness.time_commands(commands, 1)
    base, bare, usable = harness.time_commands(commands, 5 * options.repeats)

    def row(statement, seconds):
        return [f"`{statement}`", duration(seconds), f"{(seconds - base) * 1e3:+.0f} ms"]

    target = verdict(f"under +{duration(IMPORT_SECONDS)}", bare - base < IMPORT_SECONDS)
    # The last row shows whatever a lazy import only puts off.
    rows = [row(statements[0], base), [*row(statements[1], bare), target]]
    rows.append(row(statements[2], usable))
    print_table("Import, as a whole process", ["", "time", "against NumPy", "target"], rows)


def show_part(options) -> None:
    scripts = Path(sys.executable).parent

    def commands(model):
        arguments = ["show", "--dir", models.saved_model(model), "--all"]
        return [[scripts / program, *arguments] for program in ("saved_model_cli", "tensorbind")]

    harness.time_commands(commands(options.models[0]), 1)
    rows = []
    # Only the first and last, which by default are the smallest and the largest.
    for model in dict.fromkeys([options.models[0], options.models[-1]]):
        official, ours = harness.time_commands(commands(model), options.repeats)
        target = verdict(f"under {SHOW_FRACTION}", ours / official < SHOW_FRACTION)
        rows.append([model, duration(official), duration(ours), f"{ours / official:.3f}", target])
    header = ["", "saved_model_cli", "tensorbind", "fraction", "target"]
    print_table("`show --dir MODEL --all`", header, rows)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inference", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=models.BUILDERS, default=list(SPEED_TARGETS))
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add(
        "--engines",
        nargs="+",
        choices=[e for e in LABELS if e != OPTIMIZED],
        default=engines.installed(),
    )
    add("--batch", type=positive, default=1, help="speed targets apply to 1, the default")
    add("--repeats", type=positive, default=3, help="fresh processes for each figure (3)")
    add("--rounds", type=positive, default=9, help="turns that each engine takes at calling (9)")
    options = parser.parse_args()
    if missing := set(options.engines) - set(engines.installed()):
        parser.error(f"not installed: {', '.join(sorted(missing))}. Run `make bench-engines`.")
    options.engines = [engine for engine in LABELS if engine in options.engines]
    return options


def print_heading(names) -> None:
    others = [f"{LABELS[e]} {engines.version(e)}" for e in names if e not in (*PAIR, OPTIMIZED)]
    print(", ".join([harness.machine(), *others]) + ".")
    print("A figure in brackets is a multiple of official TensorFlow's speed.", flush=True)


def main() -> int:
    options = parse_options()
    print_heading(options.engines)
    models.build(options.models)

    results, sound = {}, True
    if {"start", "call", "memory"} & set(options.parts):
        results |= model_parts(options)
    if "strings" in options.parts:
        results |= strings_part(options)
    if results:
        sound = agreement_table(results, options.engines)
    for name, part in {"import": import_part, "show": show_part}.items():
        if name in options.parts:
            try:
                part(options)
            except ChildFailed as failure:
                print(f"\n`{name}` **FAILED** ({failure})")
                sound = False
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
