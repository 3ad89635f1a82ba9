"""What lies among input files, but holds no rows."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from tensorbind._base.messages import short_str
from tensorbind.errors import InvalidArgumentError

if TYPE_CHECKING:
    from tensorbind.formats.remote import ObjectPath

DELTA_LOG = "_delta_log"
# By name, since a camera's _DSC0001.JPG begins with an underscore too.
_BOOKKEEPING = re.compile(
    r"""
    thumbs\.db | desktop\.ini | __macosx
    | _success | _temporary | _metadata | _common_metadata | _spark_metadata
    | _(started|committed)_[^.]*
    | _delta_log | _change_data | _symlink_format_manifest | _impala_insert_staging | __magic[^.]*
    | .*\.crc | .*\._copying_ | .*_\$folder\$
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_bookkeeping(name: str) -> bool:
    """Whether a desktop, or Spark or its kin, wrote a file or folder of this name for itself."""
    return _BOOKKEEPING.fullmatch(name) is not None


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or is_bookkeeping(name)


def check_delta_log(log: "Path | ObjectPath", names: Collection[str]) -> None:
    """A Delta table keeps the files that it has replaced, and only its log tells them apart.
    `names` are the files in the log."""
    commits = ((log / name).read_bytes() for name in names if re.fullmatch(r"[^/]*\.json", name))
    if "_last_checkpoint" in names or any(b'{"remove":' in text for text in commits):
        raise InvalidArgumentError(
            f"{short_str(log.parent)} is a Delta table, whose files may hold rows that were since "
            "changed or deleted; export it as plain Parquet, or choose its files with a pattern"
        )
