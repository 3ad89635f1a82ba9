"""Layers, and the activations, constraints, initializers and regularizers that they use."""

from tensorbind.nn import activations, constraints, initializers, regularizers
from tensorbind.nn._dense import Dense, Embedding
from tensorbind.nn._layer import Layer
from tensorbind.nn._seeds import set_seed
from tensorbind.nn._sequential import Activation, Flatten, Reshape, Sequential

__all__ = [
    "Activation",
    "Dense",
    "Embedding",
    "Flatten",
    "Layer",
    "Reshape",
    "Sequential",
    "activations",
    "constraints",
    "initializers",
    "regularizers",
    "set_seed",
]
