"""What every generator does last: write its files, or say which are stale."""

import sys
from collections.abc import Mapping
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
PACKAGE = REPOSITORY / "src" / "tensorbind"


def write_or_check(files: Mapping[Path, bytes]) -> None:
    """Write the files that differ. With `--check`, exit non-zero naming them instead."""
    stale = [path for path, data in files.items() if not path.exists() or path.read_bytes() != data]
    if "--check" in sys.argv and stale:
        sys.exit(f"stale: {', '.join(path.name for path in stale)}; run python {sys.argv[0]}")
    for path in stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[path])
