"""Runs first in each measured process, so that TensorFlow starts as it does when installed alone.

Keras imports each of these packages that it finds, and the tests' dependencies include them. That
would add about half to official TensorFlow's start, and flatter every ratio against it.
"""

import sys

HIDDEN = {"matplotlib", "pandas", "scipy", "sklearn"}


class Hider:
    def find_spec(self, name, *_):
        if name in HIDDEN:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


sys.meta_path.insert(0, Hider())
