"""Writes a model over an earlier one and meets with a fault. Arguments: folder, work, fault."""

import hashlib
import json
import os
import resource
import signal
import sys
from collections import Counter
from pathlib import Path

from forms import FORMS
from small_model import PATH, load_and_call, outcome

import tensorbind as tb

folder, work, fault = Path(sys.argv[2]), sys.argv[3], sys.argv[4]
FILE_EVENTS = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod")
TARGET = folder / ("out.onnx" if work == "onnx" else "out")


def write():
    if work == "optimize":
        tb.optimize(PATH, TARGET, engine="onnxruntime", overwrite=True)
    else:
        tb.convert(PATH, TARGET, overwrite=True)


def write_earlier():
    if work == "onnx":
        TARGET.write_text("an earlier file")
    else:
        tb.convert(PATH.with_name("frozen.pb"), TARGET, overwrite=True)


def contents():
    files = filter(Path.is_file, [TARGET, *sorted(TARGET.rglob("*"))])
    return hashlib.sha256(repr([(file, file.read_bytes()) for file in files]).encode()).digest()


def before_each_step(action):
    """A step opens, makes, moves or deletes a file."""
    is_watching = True

    def hook(event, _):
        nonlocal is_watching
        if is_watching and event in FILE_EVENTS:
            is_watching = False
            action()
            is_watching = True

    sys.addaudithook(hook)
    write()
    is_watching = False


def with_room_for(size, action):
    """No file can grow past the size, in this process or in its children."""
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, unlimited[1]))
    try:
        return outcome(action)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)


def full_disk():
    """Each try has twice the room, until there is enough."""
    earlier, outcomes = contents(), []
    for size in (0, *(2**power for power in range(8, 20))):
        outcomes.append(with_room_for(size, write))
        assert os.listdir(folder) == [TARGET.name]
        if outcomes[-1] == "right":
            break
        assert contents() == earlier
    return outcomes


def steps():
    """The output before each step is what a kill at that moment would leave."""
    earlier, seen = contents(), Counter()
    before_each_step(lambda: seen.update([contents()]))
    names = {earlier: "earlier", contents(): "later"}
    return [names.get(each, "a mixture") for each in seen]


def kill():
    """As soon as there is a file beside the output, and a child process if the work has any."""

    def kill_if_due():
        children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
        if any(folder.glob(".*/*")) and (children or work == "folder"):
            print(json.dumps(children), flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    before_each_step(kill_if_due)


def loading_on_a_full_disk():
    """Most formats are opened by way of a temporary folder."""
    return {name: with_room_for(300, FORMS[name].load_and_call) for name in sys.argv[5:]}


write_earlier()
print(json.dumps(globals()[fault]()))
if work != "onnx":
    load_and_call(TARGET)
