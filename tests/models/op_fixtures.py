"""Hand-made models and compiled libraries for the tests of op support."""

import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import tensorbind.proto as proto
from tests.support import REPOSITORY


def add_node(nodes, name, op, *inputs, **types):
    node = nodes.add(name=name, op=op, input=inputs)
    for key, dtype in types.items():
        node.attr[key].type = dtype
    return node


def add_unary(nodes, name, op, source):
    typed = {"T": proto.DT_FLOAT} if op in ("Neg", "Square") else {}
    return add_node(nodes, name, op, source, **typed)


def add_function(graph, name, op):
    """A library function that applies one float op."""
    function = graph.library.function.add()
    function.signature.name = name
    function.signature.input_arg.add(name="x", type=proto.DT_FLOAT)
    function.signature.output_arg.add(name="y", type=proto.DT_FLOAT)
    add_unary(function.node_def, "inner", op, "x")
    function.ret["y"] = "inner:y:0"
    return function


def add_call(nodes, name, function, source):
    node = add_node(nodes, name, "PartitionedCall", source)
    node.attr["f"].func.name = function
    node.attr["Tin"].list.type.append(proto.DT_FLOAT)
    node.attr["Tout"].list.type.append(proto.DT_FLOAT)
    return node


def model_of(*, in_functions=False, version="2.15.0", **signatures):
    """A model in which each signature applies the named op to `x`, giving `y`."""
    model = proto.SavedModel(saved_model_schema_version=1)
    meta = model.meta_graphs.add()
    meta.meta_info_def.tags.append("serve")
    meta.meta_info_def.tensorflow_version = version
    graph = meta.graph_def
    graph.versions.producer = 1000
    add_node(graph.node, "x", "Placeholder", dtype=proto.DT_FLOAT)
    for key, op in signatures.items():
        if in_functions:
            add_function(graph, f"{key}_body", op)
            add_call(graph.node, key, f"{key}_body", "x")
        else:
            add_unary(graph.node, key, op, "x")
        signature = meta.signature_def[key]
        for info, name in ((signature.inputs["x"], "x"), (signature.outputs["y"], key)):
            info.name, info.dtype = f"{name}:0", proto.DT_FLOAT
            info.tensor_shape.unknown_rank = True
    return model


def write(model, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    return folder


def compile_library(source, target, *flags):
    target.parent.mkdir(parents=True, exist_ok=True)
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-w", "-xc++", "-", "-o", target, *flags]
    done = subprocess.run(command, input=source, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr[-4000:]
    return target


def triple_library():
    """triple_op.cc, built against the wheel's headers. They are slow to compile, so it is kept."""
    source = Path(__file__).with_name("triple_op.cc").read_text()
    wheel = Path(importlib.util.find_spec("tensorflow").origin).parent
    key = f"{importlib.metadata.version('tensorflow')}{wheel}{source}"
    digest = hashlib.sha256(key.encode()).hexdigest()[:12]
    library = REPOSITORY / ".oracle_cache" / f"triple_op-{digest}.so"
    if not library.exists():
        flags = ["-DNDEBUG", f"-I{wheel}/include", f"-L{wheel}", "-l:libtensorflow_framework.so.2"]
        if shutil.which("ld.gold"):  # which reads that library's symbols six times as fast
            flags.append("-fuse-ld=gold")
        compile_library(source, library.with_suffix(f".{os.getpid()}"), *flags).rename(library)
    return library
