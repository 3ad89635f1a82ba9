"""Write docs/reference/keras-layers.md from the table of rules for Keras's layers."""

import collections
from collections.abc import Iterable

from _generated import REPOSITORY, write_or_check

from tensorbind.loading.keras._activations import ACTIVATIONS
from tensorbind.loading.keras._rules import tf_ops
from tensorbind.loading.keras._table import all_rules

PAGE = """\
# Keras layers

<!-- Written by tools/generate_keras_docs.py. -->

tensorbind computes these {count} kinds of layer in [Keras files](keras-files.md). They have the
names that Keras 3 gives them, or the last Keras that had them. Older names, such as `Convolution2D`
and `CuDNNLSTM`, are read as today's. Any other layer needs
[`custom_objects`](../guides/keras.md#custom-layers).
Among Keras's own, those are `Lambda`, the wrappers of other models (`TFSMLayer`, `JaxLayer`,
`FlaxLayer` and `TorchModuleWrapper`), `FeatureSpace`, `SequenceFeatures`, and the experimental
`DynamicEmbedding` and `DynamicLookup`.

The tests compare them with Keras 3.16 and tf-keras 2.22 on a CPU. Layers that only Keras 1 had are
compared with their formulas.

{families}
## Activations by name

{activations}

## Keras 3's operations

These are the functions of `keras.ops`, and the operators, that can stand between a model's layers.

{operations}

## TensorFlow's functions in Keras 2

A `TFOpLambda` layer may call any of these, under `tf`, `tf.math`, `tf.nn` and so on. Keras 2
saves `tf.einsum`, `tf.meshgrid` and `x == y` without their operands, so those are refused.

{symbols}

A `TensorFlowOpLayer`, which TensorFlow wrote before 2.4, may hold any of these ops.

{op_types}
"""
TITLES = {
    "models": "Models and inputs",
    "dense": "Dense layers and embeddings",
    "activations": "Activation layers",
    "merging": "Merging",
    "dropout": "Dropout and noise",
    "convolution": "Convolutions",
    "pooling": "Pooling",
    "normalization": "Normalization",
    "reshaping": "Reshaping",
    "resizing": "Resizing",
    "recurrent": "Recurrent layers",
    "wrappers": "Wrappers",
    "attention": "Attention",
    "preprocessing": "Preprocessing",
    "lookup": "Lookups and text",
    "audio": "Audio",
    "feature_columns": "Feature columns",
    "augmentation": "Augmentation",
    "tf_ops": "Op layers",
}


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names, key=str.lower))


def section(title: str, notes: dict[str, list[str]]) -> str:
    if list(notes) == [""]:
        return f"## {title}\n\n{listed(notes[''])}\n"
    rows = [f"| {listed(kinds)} | {note.removesuffix('.')} |" for note, kinds in notes.items()]
    return f"## {title}\n\n| Layers | Notes |\n|---|---|\n" + "\n".join(sorted(rows)) + "\n"


def main() -> None:
    rules = all_rules()
    operations = [kind for kind in rules if kind.startswith("ops.")]
    families: dict[str, dict[str, list[str]]] = {
        family: collections.defaultdict(list) for family in TITLES
    }
    for kind in rules.keys() - operations:
        family = rules[kind].function.__module__.rpartition(".")[2]
        families[family][rules[kind].note].append(kind)
    page = PAGE.format(
        count=len(rules) - len(operations),
        families="\n".join(section(TITLES[name], notes) for name, notes in families.items()),
        activations=listed(ACTIVATIONS),
        operations=listed(kind.removeprefix("ops.") for kind in operations),
        symbols=listed(tf_ops.symbols()),
        op_types=listed(tf_ops.op_types()),
    )
    write_or_check({REPOSITORY / "docs/reference/keras-layers.md": page.encode()})


if __name__ == "__main__":
    main()
