import math
from xml.etree import ElementTree

import pytest

from tensorbind.train._history import History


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
