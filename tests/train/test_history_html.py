import math
from xml.etree import ElementTree

import pytest

from tensorbind.train import History


@pytest.mark.parametrize(
    ("values", "plots", "points"),
    [
        ({}, 0, 0),
        ({"loss": [0.0]}, 1, 1),
        ({"loss": [3.0, math.nan, 1.0], "val_loss": [math.inf, 2.0]}, 1, 3),
        ({"<b>&": [1.0, 1.0], "recall": [[0.1, 0.2], [0.3, 0.4]]}, 1, 2),
        ({"loss": [1 / n for n in range(1, 500)]}, 1, 0),
    ],
)
def test_what_can_be_plotted_is(values, plots, points):
    root = ElementTree.fromstring(History(values)._repr_html_())
    assert (len(root.findall("{*}svg")), len(root.findall(".//{*}circle"))) == (plots, points)
    assert [each.text for each in root.iter("th")] == ["epoch", *values]


def test_a_falling_loss_is_drawn_falling():
    root = ElementTree.fromstring(History({"loss": [2.0, 1.0]})._repr_html_())
    first, second = ([float(c.get(k)) for k in ("cx", "cy")] for c in root.findall(".//{*}circle"))
    assert first[0] < second[0]
    assert first[1] < second[1]


def test_long_names_counts_and_the_first_epoch_can_be_read():
    name, counts = "probabilities/sparse_categorical_accuracy", range(1_234_567, 1_235_167, 50)
    root = ElementTree.fromstring(History({name: counts, f"val_{name}": counts})._repr_html_())
    labels = {each.text for each in root.findall(".//{*}text")}
    assert {name, "— training", "— validation", "1", "1,235,000"} <= labels
    assert "1,234,567" in [each.text for each in root.iter("td")]
