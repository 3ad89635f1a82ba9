"""Run, inspect and ship TensorFlow models from Python, without importing tensorflow."""

__version__ = "0.1.0"
