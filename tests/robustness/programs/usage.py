"""What a process holds, as Linux reports it."""

import os
import re
import time
from pathlib import Path


def resident_mb(process="self"):
    """Without the pages of files, which the system drops as it likes, and so could hide a leak."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024 / 1e6


def counts(temporary, process="self"):
    return {
        "files": len(os.listdir(f"/proc/{process}/fd")),
        "threads": len(os.listdir(f"/proc/{process}/task")),
        "temporary": sum(len(folders + files) for _, folders, files in os.walk(temporary)),
    }


def added(before, temporary, process="self", allowed=None):
    """What has been added to the `counts`, once whatever is ending has had time to end."""
    end = time.monotonic() + 5
    while True:
        found = {name: count - before[name] for name, count in counts(temporary, process).items()}
        is_within = all(count <= (allowed[name] if allowed else 0) for name, count in found.items())
        if is_within or time.monotonic() > end:
            return found
        time.sleep(0.05)
