"""Draw the README's chart from the times that `benchmarks.optimized --figures FILE` wrote."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.engines import LABELS, OPTIMIZED
from benchmarks.harness import duration

MODELS = {
    "mlp": "Small dense\nnetwork",
    "lstm": "LSTM",
    "bert": "BERT-sized\nencoder",
    "mobilenet_v2": "MobileNetV2",
    "resnet50": "ResNet50",
}
COLOURS = {
    "official": "#8c959f",
    OPTIMIZED: "#d9480f",
    "onnxruntime": "#2f6fb0",
    "openvino": "#9cc3e6",
}
PANELS = {"call": "One call, at batch 1", "start": "From process start to the first result"}
BAR = 0.2
STYLE = {"font.size": 10, "svg.fonttype": "none", "svg.hashsalt": "the same ids every time"}


def draw_panel(axes, seconds, figure):
    """Each model has a scale of its own, on which its longest bar is the full width."""
    for row, model in enumerate(MODELS):
        times = {engine: each[figure] for engine, each in seconds[model].items()}
        longest = max(times.values())
        for place, (engine, colour) in enumerate(COLOURS.items()):
            y = row + (place - (len(COLOURS) - 1) / 2) * BAR
            time = times.get(engine, 0)
            bar = axes.barh(y, time / longest, BAR * 0.9, color=colour)
            label = duration(time) if time else "cannot run it"
            weight = "bold" if engine == OPTIMIZED else "normal"
            axes.bar_label(bar, [label], padding=3, fontsize=8.5, fontweight=weight)
    axes.set(xlim=(0, 1.18), ylim=(len(MODELS) - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(MODELS)), MODELS.values())
    axes.set_title(PANELS[figure], loc="left", fontsize=11, fontweight="bold")
    axes.tick_params(length=0, pad=6)
    axes.spines[:].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("output", type=Path, help="an .svg or .png file")
    options = parser.parse_args()
    figures = json.loads(options.figures.read_text())

    plt.rcParams.update(STYLE)
    chart, panels = plt.subplots(1, 2, sharey=True, figsize=(9, 4.6), layout="constrained")
    for axes, figure in zip(panels, PANELS, strict=True):
        draw_panel(axes, figures["seconds"], figure)
    keys = [plt.Rectangle((0, 0), 1, 1, color=colour) for colour in COLOURS.values()]
    names = [LABELS[engine] for engine in COLOURS]
    chart.legend(keys, names, loc="outside upper center", ncols=len(names), frameon=False)
    note = f"Shorter is faster; each model has its own scale. float32, on {figures['processor']}."
    chart.supxlabel(note, fontsize=9, color="#57606a")
    chart.savefig(options.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
