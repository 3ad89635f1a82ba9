"""Each extra does its job when pip installs it alone, outside the checkout."""

import json
import os
import shutil
import subprocess
import tomllib
import venv

import numpy as np
import pytest
from PIL import Image

import tensorbind as tb
from tests.deploy.distributions import as_git_url, as_wheel, check, copied_sources
from tests.deploy.environments import text_model
from tests.engines.litert.lite_files import lite, official_calls
from tests.formats.remote.conftest import cache, start  # noqa: F401
from tests.serving.support import Server
from tests.support import REPOSITORY

DIGITS = REPOSITORY / "examples/digits"
MODEL, IMAGES = DIGITS / "model", DIGITS / "images.npy"
LABELS = json.loads((DIGITS / "labels.json").read_text())
ON_A_CLUSTER = """
import sys
from distributed import LocalCluster
from tensorbind import batch

with LocalCluster(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1",
                  dashboard_address="127.0.0.1:0") as cluster:
    predictor = batch.Predictor(sys.argv[1], select="digit")
    batch.predict(predictor, sys.argv[2], "digits.csv", scheduler=cluster.scheduler_address)
"""


class Failed(Exception):
    """A command's error output."""


class Installation:
    def __init__(self, environment, folder):
        self.python, self.folder = environment / "bin/python", folder

    def install(self, requirement):
        check(self.python, "-m", "pip", "install", "--no-compile", requirement)
        check(self.python, "-m", "pip", "check")

    def run(self, *arguments):
        options = {"capture_output": True, "text": True, "cwd": self.folder, "timeout": 200}
        done = subprocess.run([self.python, "-I", *arguments], **options)
        if done.returncode:
            raise Failed(done.stderr)
        return done.stdout

    def command(self, *arguments):
        return json.loads(self.run("-m", "tensorbind", *arguments, "--json"))

    def reads_digits(self, model):
        assert self.command("run", model, f"image={IMAGES}")["digit"] == LABELS

    def wrote_digits(self):
        assert np.loadtxt(self.folder / "digits.csv", skiprows=1).tolist() == LABELS


def text(installed):
    model = text_model(installed.folder / "model")
    assert installed.command("run", model, 'x=["LOUD"]') == {"y": ["loud"]}


def batch(installed):
    installed.command("predict", MODEL, IMAGES, "--select", "digit", "-o", "digits.csv")
    installed.wrote_digits()
    brightest = tb.function(lambda image: {"y": tb.ops.reduce_max(image, [1, 2, 3])})
    tb.save(installed.folder / "m", brightest.trace(tb.Spec(tb.Float32, [None, 2, 2, 3])))
    Image.new("RGB", (4, 4), "white").save(installed.folder / "white.png")
    installed.command("optimize", "m", "-o", "lowered", "--engine", "onnxruntime")
    installed.command("predict", "lowered", "white.png", "--image-scale", "0..1", "-o", "y.jsonl")
    assert json.loads((installed.folder / "y.jsonl").read_text())["y"] == 1


def openvino(installed):
    installed.command("optimize", MODEL, "-o", "fast", "--engine", "openvino")
    installed.reads_digits("fast")


def tflite(installed):
    _, inputs, expected = official_calls("dense")[0]
    given = [f"{name}={value.tolist()}" for name, value in inputs.items()]
    for name, value in installed.command("run", lite("dense"), *given).items():
        np.testing.assert_allclose(value, expected[name], 1e-5, 1e-5)


def remote(installed):
    for scheme in ("http", "s3", "gs"):
        store = installed.start(scheme)
        store.put_folder("digits", MODEL)
        installed.reads_digits(store.url("digits"))


def serve(installed):
    def launch(*arguments, **options):
        return subprocess.Popen([installed.python, "-Im", "tensorbind", *arguments], **options)

    with Server(MODEL, launch=launch) as server:
        answer = server.ask("default:predict", {"inputs": np.load(IMAGES).tolist()})
    assert answer["outputs"]["digit"] == LABELS


def cluster(installed):
    installed.run("-c", ON_A_CLUSTER, MODEL, IMAGES)
    installed.wrote_digits()


def gpu(installed):
    assert installed.command("doctor")["problems"] == []
    installed.reads_digits(MODEL)


JOBS = [text, batch, openvino, tflite, remote, serve, cluster, gpu]


def test_every_extra_has_a_job():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert {job.__name__ for job in JOBS} == project["optional-dependencies"].keys() - {"dev"}


@pytest.fixture(scope="module", params=[as_wheel, as_git_url])
def plain(request, tmp_path_factory):
    """An environment that has tensorbind and no extra, and where that came from."""
    folder = tmp_path_factory.mktemp("plain")
    source = request.param(copied_sources(folder / "sources"))
    address = source if isinstance(source, str) else source.as_uri()
    venv.create(folder / "env", symlinks=True, with_pip=True)
    Installation(folder / "env", folder).install(f"tensorbind @ {address}")
    yield folder / "env", address
    shutil.rmtree(folder)


@pytest.fixture
def installed(plain, tmp_path):
    """A copy of that environment, made of hard links since it holds gigabytes."""
    environment = shutil.copytree(plain[0], tmp_path / "env", symlinks=True, copy_function=os.link)
    yield Installation(environment, tmp_path)
    shutil.rmtree(environment)


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_with_no_extra(plain, installed):
    check(plain[0] / "bin/tensorbind", "doctor")
    installed.command("optimize", MODEL, "-o", "fast")
    installed.reads_digits("fast")
    installed.command("convert", DIGITS / "model.h5", "-o", "converted")
    installed.command("convert", "converted", "-o", "model.onnx")
    installed.command("pack", "fast", "-o", "app")
    for extra, command in {
        "text": ("run", text_model(installed.folder / "text"), 'x=["a"]'),
        "batch": ("predict", MODEL, IMAGES, "-o", "digits.csv"),
        "openvino": ("optimize", MODEL, "-o", "other", "--engine", "openvino"),
        "tflite": ("profile", lite("dense")),
        "remote": ("show", "s3://bucket/digits"),
        "serve": ("serve", MODEL),
    }.items():
        with pytest.raises(Failed, match=rf"pip install .*{extra}") as caught:
            installed.run("-m", "tensorbind", *command)
        assert "Traceback" not in str(caught.value)


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("job", JOBS)
def test_an_extra_alone(job, plain, installed, start):  # noqa: F811
    installed.install(f"tensorbind[{job.__name__}] @ {plain[1]}")
    installed.start = start
    job(installed)
