"""Compare what `tensorbind optimize` writes with the original model, in each engine.

Each model is optimized once, and kept in benchmarks/.models/NAME.optimized. Prints Markdown. A
missed target is marked; the exit status is non-zero only if optimizing, tensorbind or TensorFlow
fails, or if their outputs differ.
"""

import argparse
import functools
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import engines, harness, inference, models
from benchmarks.engines import LABELS, OPTIMIZED
from benchmarks.harness import duration, print_table, verdict
from benchmarks.inference import Results, positive

PEERS = ("onnxruntime", "openvino")
# A call may take this much longer than the faster peer's, as a share and in seconds.
CALL_SLACK = (0.05, 5e-6)
MEAN_TARGET = 1.1
# Multiples of official TensorFlow's speed, by the only engine that runs the model.
START_TARGETS = {("onnxruntime",): 15, ("openvino",): 10}
# Beyond what ONNX Runtime takes on tf2onnx's file.
EXTRA_MEGABYTES = 30
PARTS = ("start", "call", "batch", "ops")
OPS_SHOWN = 5


def measure_all(options, **changes) -> Results:
    settings = argparse.Namespace(**{**vars(options), **changes})
    results = {}
    for model in settings.models:
        harness.progress(f"Measuring {model} at batch {settings.batch}")
        results[model] = inference.measure(model, settings)
    return results


@functools.cache
def engines_of(model: str) -> tuple[str, ...]:
    """What runs the optimized model. A child finds out, so that this process loads no engine."""
    program = (
        "import sys, tensorbind; "
        "print(*tensorbind.load(sys.argv[1]).signature().engines, file=open(sys.argv[2], 'w'))"
    )
    with tempfile.NamedTemporaryFile("r") as file:
        harness.run([sys.executable, "-c", program, engines.optimized(model), file.name])
        return tuple(file.read().split())


def peer_table(title: str, results: Results) -> None:
    """The optimized model's call against that of the faster of the other engines."""
    rows, ratios = [], []
    for model, by_engine in results.items():
        ours = by_engine[OPTIMIZED].call
        peers = [
            (by_engine[peer].call, LABELS[peer])
            for peer in PEERS
            if peer in by_engine and by_engine[peer].call and not inference.differs(by_engine, peer)
        ]
        rows.append([model, ", ".join(engines_of(model))])
        if ours and peers:
            best, label = min(peers)
            ratios.append(best / ours)
            met = ours <= best * (1 + CALL_SLACK[0]) + CALL_SLACK[1]
            rows[-1] += [label, f"{ratios[-1]:.2f}x", verdict("within 5% and 5 µs", met)]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        target = verdict(f"{MEAN_TARGET}x", mean >= MEAN_TARGET)
        rows.append(["geometric mean", "", "", f"{mean:.2f}x", target])
        print_table(title, ["", "runs on", "faster peer", "speed against it", "target"], rows)


def memory_table(results: Results, names) -> None:
    rows = []
    for model, by_engine in results.items():
        sizes = {engine: by_engine[engine].megabytes for engine in names}
        rows.append([model, *(f"{size:.0f} MB" if size else "failed" for size in sizes.values())])
        ours, peer = sizes[OPTIMIZED], sizes.get("onnxruntime")
        if ours and peer and engines_of(model) == ("onnxruntime",):
            rows[-1].append(verdict(f"+{EXTRA_MEGABYTES} MB", ours <= peer + EXTRA_MEGABYTES))
    header = ["", *(LABELS[engine] for engine in names), "target"]
    print_table("Resident memory after the calls", header, rows)


def single_parts(options) -> Results:
    results = measure_all(options, batch=1)
    if "start" in options.parts:
        title = f"Process start to first result (median of {options.repeats})"
        targets = {model: START_TARGETS.get(engines_of(model)) for model in results}
        inference.speed_table(title, results, "start", targets, options.engines, OPTIMIZED)
    if "call" in options.parts:
        title = f"One call at batch 1 (median of {options.rounds} rounds)"
        inference.speed_table(title, results, "call", {}, options.engines, OPTIMIZED)
        peer_table("Against the faster peer, at batch 1", results)
        memory_table(results, options.engines)
    if options.figures:
        write_figures(results, options.figures)
    return results


def write_figures(results: Results, file: Path) -> None:
    """What `benchmarks.chart` draws. An engine that failed or gave other answers is left out."""
    seconds = {
        model: {
            engine: {"start": each.start, "call": each.call}
            for engine, each in by_engine.items()
            if each.failure is None and not inference.differs(by_engine, engine)
        }
        for model, by_engine in results.items()
    }
    file.write_text(json.dumps({"processor": harness.processor(), "seconds": seconds}))


def batch_part(options) -> Results:
    results = measure_all(options, parts=["call"], rounds=options.batch_rounds)
    title = f"One call at batch {options.batch} (median of {options.batch_rounds} rounds)"
    inference.speed_table(title, results, "call", {}, options.engines, OPTIMIZED)
    peer_table(f"Against the faster peer, at batch {options.batch}", results)
    return {f"{model}, batch {options.batch}": each for model, each in results.items()}


def write_profile(path, sample, file):
    """Runs in a child, so that this process loads no engine."""
    import numpy as np

    from tensorbind import profile

    report = profile(path, inputs=np.load(sample), batch_sizes=[1], seconds=1.5)
    Path(file).write_text(json.dumps(report.to_dict()))


def ops_part(options) -> bool:
    program = "import sys, benchmarks.optimized as o; o.write_profile(*sys.argv[1:])"
    rows, sound = [], True
    for model in options.models:
        harness.progress(f"Profiling {model}")
        try:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "profile.json")
                arguments = [engines.optimized(model), models.sample(model), file]
                harness.run([sys.executable, "-c", program, *arguments])
                report = json.loads(file.read_text())
        except harness.ChildFailed as failure:
            rows.append([model, f"**FAILED** ({failure})"])
            sound = False
            continue
        ops = report["ops"]
        rows.append(
            [
                model,
                duration(report["latencies"][0]["p50"]),
                duration(sum(op["seconds"] for op in ops)),
                str(sum(op["count"] for op in ops)),
                ", ".join(f"`{op['op']}` {op['share']:.0%}" for op in ops[:OPS_SHOWN]),
            ]
        )
    header = ["", "one call", "in kernels, traced", "kernels run", "share of the time in kernels"]
    print_table("Where an optimized model's time goes, at batch 1", header, rows)
    return sound


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.optimized", description=__doc__)
    available = [*engines.installed(), OPTIMIZED]
    add = parser.add_argument
    add("--models", nargs="+", choices=models.BUILDERS, default=list(models.BUILDERS))
    add("--parts", nargs="*", choices=PARTS, default=PARTS, help="with none, only optimize")
    add("--engines", nargs="+", choices=available, default=available)
    add("--redo", action="store_true", help="optimize the models again")
    add("--batch", type=positive, default=32, help="the size for the batch part (32)")
    add("--repeats", type=positive, default=3, help="fresh processes for each start figure (3)")
    add("--rounds", type=positive, default=7, help="turns that each engine takes at batch 1 (7)")
    add("--batch-rounds", type=positive, default=2, help="the same for the batch part (2)")
    add("--figures", type=Path, help="also write the times at batch 1 to this JSON file")
    options = parser.parse_args()
    options.engines = [engine for engine in LABELS if engine in (*options.engines, OPTIMIZED)]
    return options


def main() -> int:
    options = parse_options()
    models.build(options.models)
    for model in options.models:
        if options.redo:
            shutil.rmtree(engines.optimized_folder(model), ignore_errors=True)
        try:
            engines.optimized(model)
        except harness.ChildFailed as failure:
            sys.exit(f"Optimizing {model} failed ({failure})")

    inference.print_heading(options.engines)
    results = {}
    if "start" in options.parts:
        # Untimed, so that no timed start compiles bytecode or reads its libraries from disk.
        measure_all(options, models=options.models[:1], batch=1, parts=[])
    if {"start", "call"} & set(options.parts):
        results |= single_parts(options)
    if "batch" in options.parts:
        results |= batch_part(options)
    sound = inference.agreement_table(results, options.engines) if results else True
    if "ops" in options.parts:
        sound &= ops_part(options)
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
