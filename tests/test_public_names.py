"""Whatever is listed here is promised to users. Add to it deliberately, and never remove."""

import tensorbind as tb

NAMES = """
Device Graph ModelInfo OpLibrary Operation Ragged Result Runner SavedFunction SavedModelBundle
Session Signature Sparse TensorInfo TensorbindError TensorbindWarning errors inspect list_devices
load load_library proto runtime_version
"""


def test_the_root_exports_exactly_these():
    assert tb.__all__ == sorted(NAMES.split())
    assert all(getattr(tb, name) is not None for name in tb.__all__)
