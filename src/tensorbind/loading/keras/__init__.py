"""Building a Keras model from its description, with a rule for each kind of layer."""

from tensorbind._base.exports import offer

_OFFERED = {"_folder": "built_model keras_folder"}
__getattr__ = offer(__name__, _OFFERED)
