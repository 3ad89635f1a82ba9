"""The small model in every format and on every engine. All have the input x and the output y."""

import os
from typing import NamedTuple

from small_model import PATH, X, check

import tensorbind as tb
from tests.formats.remote import loopback

loopback.is_guarding = True


class Form(NamedTuple):
    """`names` are its files and folders, of which the first is the one to load."""

    names: list[str]
    engines: tuple[str, ...] = ("tensorflow",)
    outputs: dict[str, str] | None = None
    weights: str | None = None
    has_checksums: bool = False

    def arguments(self, folder=PATH.parent):
        path = self.names[0] if "://" in self.names[0] else folder / self.names[0]
        weights = self.weights and folder / self.weights
        return {"path": path, "weights": weights, "outputs": self.outputs}

    def load(self, folder=PATH.parent, **options):
        model = tb.load(**self.arguments(folder), **options)
        assert model.signature().engines == self.engines
        return model

    def load_and_call(self):
        with self.load() as model:
            check(model(x=X))


CHECKPOINT = [f"model.ckpt.{end}" for end in ("meta", "index", "data-00000-of-00001")]
FORMS = {
    "saved_model": Form([PATH.name]),
    "zip": Form(["model.zip"], has_checksums=True),
    "tar": Form(["model.tar.gz"], has_checksums=True),
    "h5": Form(["model.h5"]),
    "keras": Form(["model.keras"], has_checksums=True),
    "json": Form(["model.json", "model.weights.h5"], weights="model.weights.h5"),
    "frozen": Form(["frozen.pb"]),
    "checkpoint": Form(CHECKPOINT),
    "cut": Form(["longer"], outputs={"y": "y"}),
    "tflite": Form(["model.tflite"], ("litert",)),
    "onnxruntime": Form(["onnxruntime"], ("onnxruntime",)),
    "openvino": Form(["openvino"], ("openvino",)),
    "split_onnxruntime": Form(["split_onnxruntime"], ("tensorflow", "onnxruntime")),
    "split_openvino": Form(["split_openvino"], ("tensorflow", "openvino")),
}
FORMS |= {
    scheme: Form([url])
    for scheme in ("http", "s3", "gs")
    if (url := os.environ.get(f"MODEL_AT_{scheme.upper()}"))
}
