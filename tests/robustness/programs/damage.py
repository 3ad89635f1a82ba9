"""Loads cut and bit-flipped copies of the model, and prints how often each outcome came."""

import json
import random
import shutil
import sys
from collections import Counter
from pathlib import Path

from small_model import PATH, load_and_call, outcome

scratch, rng, count = Path(sys.argv[2]), random.Random(sys.argv[3]), int(sys.argv[4])


def cut(data):
    return data[: rng.randrange(len(data))]


def flip(data):
    changed = bytearray(data)
    changed[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return changed


folder = shutil.copytree(PATH, scratch / "model")
cases = [(folder, folder / "saved_model.pb", cut)]
cases += [(folder, file, how) for file in sorted(folder.glob("variables/*")) for how in (cut, flip)]
for kind in ("zip", "gztar"):
    archive = Path(shutil.make_archive(scratch / "packed", kind, PATH))
    cases += [(archive, archive, cut), (archive, archive, flip)]

seen = Counter()
for model, file, how in cases:
    whole = file.read_bytes()
    for _ in range(count):
        file.write_bytes(how(whole))
        seen[outcome(load_and_call, model)] += 1
    file.write_bytes(whole)
    load_and_call(model)
print(json.dumps(seen))
