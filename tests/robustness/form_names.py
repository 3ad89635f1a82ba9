"""Groups of the forms that `programs/forms.py` defines."""

FORMATS = ["saved_model", "zip", "tar", "h5", "keras", "json", "frozen", "checkpoint", "cut"]
OTHER_ENGINES = ["tflite", "onnxruntime", "openvino", "split_onnxruntime", "split_openvino"]
ENGINES = ["saved_model", *OTHER_ENGINES]
LOCAL = [*FORMATS, *OTHER_ENGINES]
# Each reader and each engine once, for the short runs.
FEW = [
    "saved_model",
    "zip",
    "keras",
    "checkpoint",
    "cut",
    "tflite",
    "split_onnxruntime",
    "openvino",
]
