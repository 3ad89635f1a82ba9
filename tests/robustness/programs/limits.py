"""Prints the refusal of each file that is past a limit, with little memory and time to spare."""

import json
import os
import resource
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

from small_model import PATH, load_and_call

import tensorbind as tb

scratch = Path(sys.argv[2])


def with_large_file(name):
    folder = shutil.copytree(PATH, scratch / Path(name).name)
    os.truncate(folder / name, 3 << 30)  # sparse, so it takes no room
    return folder


def zipped(name, members):
    with zipfile.ZipFile(scratch / name, "w") as archive:
        for member in members:
            archive.writestr(member, b"")
    return scratch / name


header = tarfile.TarInfo("saved_model.pb")
header.size = 33 << 30
(scratch / "large.tar").write_bytes(header.tobuf(tarfile.GNU_FORMAT) + bytes(10240))
(scratch / "deep").mkdir()
(scratch / "deep/saved_model.pbtxt").write_text(
    "meta_graphs { graph_def { node { " + "attr { key: 'a' value { func { " * 5000 + "}" * 15003
)
(scratch / "frozen.pb").touch()
os.truncate(scratch / "frozen.pb", 3 << 30)
large = with_large_file("saved_model.pb")
cases = {
    "graph size": (tb.load, large),
    "frozen graph size": (tb.Graph.load, scratch / "frozen.pb"),
    "graph nesting": (tb.load, scratch / "deep"),
    "index size": (tb.load, with_large_file("variables/variables.index")),
    "archive size": (tb.load, scratch / "large.tar"),
    "archive members": (tb.load, zipped("many.zip", map(str, range(20_001)))),
    "archive nesting": (tb.load, zipped("deep.zip", ["a/" * 65 + "saved_model.pb"])),
}

load_and_call()
mapped = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")
resource.setrlimit(resource.RLIMIT_AS, (mapped + (256 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(os.times()[:2])) + 10,) * 2)
messages = {}
for case, (load, path) in cases.items():
    try:
        load(path)
    except tb.errors.ResourceExhaustedError as error:
        messages[case] = str(error)
print(json.dumps(messages))
