"""Input pipelines that run on the runtime's own threads."""

from tensorbind.data._dataset import Dataset
from tensorbind.data._examples import Feature, parse_example

__all__ = ["Dataset", "Feature", "parse_example"]
