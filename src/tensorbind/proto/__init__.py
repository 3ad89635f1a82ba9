"""TensorFlow's protocol buffer messages, such as `ConfigProto`, `GraphDef` and `Example`.

They are wire-compatible with the classes of the `tensorflow` package, but distinct from them.
"""

from tensorbind.proto._messages import *  # noqa: F403
from tensorbind.proto._messages import __all__ as __all__
