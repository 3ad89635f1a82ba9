"""Writes the small model, and beside it the forms of it that need no official TensorFlow."""

import shutil

from small_model import PATH, WEIGHTS

import tensorbind as tb
from tensorbind import ops
from tensorbind.formats.saved_model import Manifest
from tensorbind.ir import model_from
from tensorbind.lowering import partition, prepare, write_engine_files
from tensorbind.tuning.optimize._building import write_rewritten

ENGINES = ("onnxruntime", "openvino")
w = tb.Variable(WEIGHTS, name="w")


def save(folder, first_step):
    bodies = {
        "serving_default": (lambda x: {"y": first_step(x) @ w}, tb.Spec(tb.Float32, [None, 8])),
        "text": (lambda x: {"y": x + x}, tb.Spec(tb.String, [None])),
        "rows": (lambda x: {"y": ops.gather(w, x)}, tb.Spec(tb.Int32, [None])),
    }
    tb.save(folder, {key: tb.function(body).trace(x=spec) for key, (body, spec) in bodies.items()})
    return folder


def lower(source, prefix):
    """The steps by which `optimize` writes an engine's files, without its minutes of trials."""
    with tb.load(source) as loaded:
        model = model_from(loaded)
        prepare(model, ())
        found = partition(model, dict.fromkeys(loaded.signatures, ("x",)))
        write_rewritten(model, rewritten := PATH.with_name(f"{prefix}rewritten"), ())
    for engine in ENGINES:
        folder = shutil.copytree(rewritten, PATH.with_name(prefix + engine))
        manifest = Manifest(engine, "float32", found.routes)
        write_engine_files(folder, manifest, found.models_of(found.routes), ["serve"])


def through_text(x):
    """Only TensorFlow has these ops, so the model is split."""
    return ops.strings.to_number(ops.strings.as_string(x))


lower(save(PATH, lambda x: x), "")
lower(save(PATH.with_name("through_text"), through_text), "split_")
for kind in ("zip", "gztar"):
    shutil.make_archive(PATH, kind, PATH)
