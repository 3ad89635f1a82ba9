"""The data and settings on which losses, metrics, optimizers and schedules meet Keras's."""

import numpy as np

_random = np.random.default_rng(7)


def _uniform(low, high, *shape):
    return _random.uniform(low, high, shape).astype("f")


def _data(*lead):
    classes = _random.integers(0, 4, lead)
    one_hot = np.eye(4, dtype="f")[classes]
    scores = _uniform(0.01, 1, *lead, 4)
    shares = scores / scores.sum(-1, keepdims=True)
    logits = _uniform(-4, 4, *lead, 4)
    bits = (_uniform(0, 1, *lead, 4) < scores).astype("f")
    return {
        "real": (_uniform(-3, 3, *lead, 4), logits),
        "positive": (_uniform(0, 3, *lead, 4), scores),
        "bits": (bits, scores),
        "bit logits": (bits, logits),
        "signs": (2 * bits - 1, logits),
        "one-hot": (one_hot, shares),
        "one-hot logits": (one_hot, logits),
        "numbers": (classes, shares),
        "number logits": (classes, logits),
        "classes": (classes[..., None], _random.integers(0, 4, (*lead, 1))),
    }


BATCHES = [_data(24), _data(9)]
SEQUENCES = _data(3, 4)
WEIGHTS = [_uniform(0, 2, 24), _uniform(0, 2, 9)]
SEQUENCE_WEIGHTS = _uniform(0, 2, 3, 4)
LOGITS, SMOOTH = {"from_logits": True}, {"label_smoothing": 0.2}

# Our name, Keras's, the data and the options.
LOSSES = [
    ("mean_squared_error", "MeanSquaredError", "real", {}),
    ("mean_absolute_error", "MeanAbsoluteError", "real", {}),
    ("mean_absolute_percentage_error", "MeanAbsolutePercentageError", "real", {}),
    ("mean_squared_logarithmic_error", "MeanSquaredLogarithmicError", "real", {}),
    ("huber", "Huber", "real", {"delta": 1.5}),
    ("log_cosh", "LogCosh", "real", {}),
    ("poisson", "Poisson", "positive", {}),
    ("kl_divergence", "KLDivergence", "one-hot", {}),
    ("cosine_similarity", "CosineSimilarity", "real", {}),
    ("hinge", "Hinge", "bit logits", {}),
    ("squared_hinge", "SquaredHinge", "signs", {}),
    ("categorical_hinge", "CategoricalHinge", "one-hot logits", {}),
    ("binary_crossentropy", "BinaryCrossentropy", "bits", {}),
    ("binary_crossentropy", "BinaryCrossentropy", "bit logits", LOGITS | SMOOTH),
    ("categorical_crossentropy", "CategoricalCrossentropy", "one-hot", SMOOTH),
    ("categorical_crossentropy", "CategoricalCrossentropy", "one-hot logits", LOGITS | SMOOTH),
    ("sparse_categorical_crossentropy", "SparseCategoricalCrossentropy", "numbers", {}),
    ("sparse_categorical_crossentropy", "SparseCategoricalCrossentropy", "number logits", LOGITS),
]

# The name, the data, arguments and options.
METRICS = [
    *[
        (name, data, (), options)
        for _, name, data, options in LOSSES
        if name not in ("Huber", "LogCosh")
    ],
    ("LogCoshError", "real", (), {}),
    ("RootMeanSquaredError", "real", (), {}),
    ("Accuracy", "classes", (), {}),
    ("BinaryAccuracy", "bits", (), {"threshold": 0.4}),
    ("CategoricalAccuracy", "one-hot", (), {}),
    ("SparseCategoricalAccuracy", "numbers", (), {}),
    ("TopKCategoricalAccuracy", "one-hot", (), {"k": 2}),
    ("SparseTopKCategoricalAccuracy", "numbers", (), {"k": 3}),
    ("TruePositives", "bits", (), {}),
    ("FalsePositives", "bits", (), {"thresholds": [0.7, 0.2, 0.4]}),
    ("TrueNegatives", "bits", (), {"thresholds": 0.3}),
    ("FalseNegatives", "bits", (), {}),
    ("Precision", "bits", (), {"thresholds": [0.3, 0.6]}),
    ("Precision", "bits", (), {"top_k": 2}),
    ("Recall", "bits", (), {"class_id": 1}),
    ("Recall", "bits", (), {"top_k": 2, "class_id": 3, "thresholds": 0.6}),
    ("PrecisionAtRecall", "bits", (0.7,), {}),
    ("RecallAtPrecision", "bits", (0.7,), {"num_thresholds": 20}),
    ("SensitivityAtSpecificity", "bits", (0.61,), {"class_id": 2}),
    ("SpecificityAtSensitivity", "bits", (0.61,), {}),
    *[
        ("AUC", "bits", (), {"curve": curve, "summation_method": method, "num_thresholds": 12})
        for curve in ("ROC", "PR")
        for method in ("interpolation", "minoring", "majoring")
    ],
    ("AUC", "bit logits", (), LOGITS),
    ("AUC", "bits", (), {"thresholds": [0.6, 0.2], "label_weights": [1, 2, 0, 3]}),
    ("AUC", "bits", (), {"num_labels": 4, "label_weights": [1, 2, 0, 3]}),
    ("MeanIoU", "classes", (5,), {}),
    ("MeanIoU", "classes", (4,), {"ignore_class": 3}),
    ("Mean", "values", (), {}),
    ("Sum", "values", (), {}),
]


def metric_batches(name, data, weighted):
    """The arguments of each update."""
    for batch, weights in zip(BATCHES, WEIGHTS, strict=True):
        arrays = batch["real"][:1] if data == "values" else batch[data]
        if name == "MeanIoU":
            weights = np.round(weights * 2)  # Keras counts in integers
        if data in ("bits", "bit logits") and not name.endswith(("entropy", "Hinge", "Accuracy")):
            weights = weights[:, None]
        yield *arrays, weights if weighted else None


START = [_uniform(-1, 1, 5, 3), _uniform(-1, 1, 3)]
ROWS = [np.array(rows) for rows in ([0, 2, 0], [1, 4, 3], [2, 2, 2], [4, 0, 1])]
STEPS = [(_uniform(-2, 2, 3, 3), _uniform(-2, 2, 3)) for _ in ROWS]


def dense_rows(rows, values):
    gradient = np.zeros_like(START[0])
    np.add.at(gradient, rows, values)
    return gradient


OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.8}),
    ("Momentum", {"momentum": 0.9, "nesterov": True}),
    ("Adadelta", {"rho": 0.8, "epsilon": 0.01}),
    ("Adagrad", {"epsilon": 0.1}),
    ("Adam", {}),
    ("Adam", {"beta_1": 0.5, "beta_2": 0.6, "epsilon": 0.1, "amsgrad": True}),
    ("AdamW", {}),
    ("Adamax", {"epsilon": 0.1}),
    ("Nadam", {"epsilon": 0.1}),
    ("Ftrl", {}),
    ("Ftrl", {"l1": 0.5, "l2": 0.2, "l2_shrinkage": 0.1, "beta": 0.3, "learning_rate_power": -0.7}),
    ("RMSprop", {"epsilon": 0.1}),
    ("RMSprop", {"momentum": 0.7, "centered": True, "epsilon": 0.1}),
    ("SGD", {"clip_value": 0.5}),
    ("SGD", {"clip_norm": 2.5}),
    ("SGD", {"global_clip_norm": 2.5, "weight_decay": 0.3}),
]

# Our name and Keras's, arguments and options.
SCHEDULES = [
    ("exponential_decay", "ExponentialDecay", (0.1, 7, 0.5), {}),
    ("exponential_decay", "ExponentialDecay", (0.1, 7, 0.5), {"staircase": True}),
    ("inverse_time_decay", "InverseTimeDecay", (0.1, 7, 0.5), {"staircase": True}),
    ("piecewise_constant", "PiecewiseConstantDecay", ([3, 10], [1.0, 0.5, 0.1]), {}),
    ("polynomial_decay", "PolynomialDecay", (0.1, 12, 0.01), {"power": 2.0}),
    ("polynomial_decay", "PolynomialDecay", (0.1, 12), {"cycle": True}),
    ("cosine_decay", "CosineDecay", (0.1, 20), {"alpha": 0.1}),
    ("cosine_decay", "CosineDecay", (0.1, 20), {"warmup_steps": 5}),
    ("cosine_decay_restarts", "CosineDecayRestarts", (0.1, 4), {"m_mul": 0.5, "alpha": 0.1}),
    ("cosine_decay_restarts", "CosineDecayRestarts", (0.1, 8), {"t_mul": 1.0}),
]
