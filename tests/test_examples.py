import json
import re
import runpy
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import tensorbind as tb
from tensorbind.cli import main
from tests.support import REPOSITORY, run_python

EXAMPLES = REPOSITORY / "examples"
DIGITS = EXAMPLES / "digits"
LABELS = json.loads((DIGITS / "labels.json").read_text())


def test_the_demo_draws_the_digits_and_reads_them_correctly():
    done = run_python(EXAMPLES / "run_model.py")
    assert [int(digit) for digit in re.findall(r"Predicted: (\d)", done.stdout)] == LABELS
    assert "##" in done.stdout
    assert done.stderr == ""


def test_the_json_input_holds_the_same_digits():
    inputs = json.loads((DIGITS / "images.json").read_text())
    np.testing.assert_array_equal(inputs["image"], np.load(DIGITS / "images.npy"))
    with tb.load(DIGITS / "model") as model:
        result = model(inputs)
    assert result["digit"].tolist() == LABELS
    np.testing.assert_allclose(result["probabilities"].sum(axis=1), 1, rtol=1e-5)


def test_the_committed_model_is_small_and_names_no_source_file():
    files = [path.read_bytes() for path in (DIGITS / "model").rglob("*") if path.is_file()]
    assert 0 < sum(map(len, files)) < 100_000
    assert not any(re.search(rb"site-packages|\w\.py\b", data) for data in files)


@pytest.fixture
def accuracies_of(monkeypatch, capsys):
    """Runs an example in this process, and gives the percentages that it printed."""

    def run(name, folder):
        monkeypatch.setattr(sys, "argv", [name, str(folder)])
        with tb.EagerContext(threads=1):  # more would only wait for each other
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        printed = capsys.readouterr().out
        return [float(found) for found in re.findall(r"accuracy[ a-z]*: ([\d.]+)%", printed)]

    return run


def test_a_trained_network_reads_held_out_digits_from_the_command_line(accuracies_of, tmp_path):
    (accuracy,) = accuracies_of("train_digits.py", tmp_path / "model")
    assert accuracy >= 97
    arguments = ["run", str(tmp_path / "model"), f"image={DIGITS / 'images.npy'}", "--json"]
    printed = CliRunner().invoke(main, arguments).stdout
    assert np.argmax(json.loads(printed)["probabilities"], axis=1).tolist() == LABELS


def test_fine_tuning_teaches_the_keras_export_shifted_digits(accuracies_of, tmp_path):
    before, after = accuracies_of("fine_tune.py", tmp_path / "tuned")
    assert before < 65
    assert after > 93
    with tb.load(tmp_path / "tuned") as model:
        shifted = np.roll(np.load(DIGITS / "images.npy"), 1, axis=2)
        assert model(image=shifted)["digit"].tolist() == LABELS
