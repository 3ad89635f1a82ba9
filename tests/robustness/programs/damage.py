"""Loads cut and bit-flipped copies of each form, and prints how often each outcome came.

Arguments: a scratch folder, a seed, the number of copies of each form, and the forms.
"""

import itertools
import json
import random
import shutil
import sys
import warnings
from collections import Counter
from pathlib import Path

from forms import FORMS
from small_model import PATH, X, is_right

import tensorbind as tb

scratch, seed, count = Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])


def cut(data, rng):
    return data[: rng.randrange(len(data))]


def flip(data, rng):
    """Not in the long runs of zeros that make up most of an HDF5 file."""
    changed, at = bytearray(data), rng.randrange(len(data))
    while not any(data[max(0, at - 8) : at + 1]):
        at = rng.randrange(len(data))
    changed[at] ^= 1 << rng.randrange(8)
    return changed


def copied_files(form):
    for name in form.names:
        source = PATH.with_name(name)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, scratch / name)
        paths = [scratch / name, *sorted((scratch / name).rglob("*"))]
        yield from (path for path in paths if path.is_file() and any(path.read_bytes()))


def answer(form):
    try:
        with tb.load(**form.arguments(scratch)) as model:
            return "right" if is_right(model(X)) else "another answer"
    except tb.TensorbindError:
        return "refused"


def is_checked(form, file, how):
    """Whether a checksum or a length must give this damage away."""
    is_checkpoint = file.suffix == ".index" or ".data-" in file.name
    is_lowered = (scratch / form.names[0] / "assets.extra") in file.parents
    return form.has_checksums or is_checkpoint or is_lowered or how is cut


def outcomes(name):
    form, rng, seen = FORMS[name], random.Random(f"{seed} {name}"), Counter()
    cases = list(itertools.product(copied_files(form), [cut, flip, flip, flip]))
    rng.shuffle(cases)
    for number, (file, how) in zip(range(count), itertools.cycle(cases)):
        print(name, number, file.name, how.__name__, file=sys.stderr)  # names the case of a crash
        whole = file.read_bytes()
        file.write_bytes(how(whole, rng))
        seen[found := answer(form)] += 1
        assert found != "another answer" or not is_checked(form, file, how)
        file.write_bytes(whole)
    assert answer(form) == "right"
    return seen


warnings.simplefilter("ignore")
print(json.dumps({name: outcomes(name) for name in sys.argv[5:]}))
