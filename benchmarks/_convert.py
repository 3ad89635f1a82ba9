"""Runs in .venv-engines: python -m benchmarks._convert ENGINE SAVED_MODEL OUTPUT_FILE"""

import sys

import numpy as np

from benchmarks._workloads import import_openvino


def onnxruntime(source, file):
    from tf2onnx import convert
    from tf2onnx.handler import tf_op

    # Keras writes GELU with Erfc, which ONNX lacks and tf2onnx would leave in the graph.
    @tf_op("Erfc")
    class Erfc:
        @classmethod
        def version_9(cls, graph, node, **_):
            one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
            erf = graph.make_node("Erf", node.input)
            node.type = "Sub"
            graph.replace_inputs(node, [one.output[0], erf.output[0]])

    sys.argv[1:] = ["--saved-model", source, "--output", file]
    convert.main()


def openvino(source, file):
    module = import_openvino()
    module.save_model(module.convert_model(source), file, compress_to_fp16=False)


if __name__ == "__main__":
    engine, *paths = sys.argv[1:]
    {"onnxruntime": onnxruntime, "openvino": openvino}[engine](*paths)
