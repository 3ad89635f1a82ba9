"""Forks after each form has been called, and prints what the child can do with it."""

import json
import os
import signal
import sys
import warnings

from forms import FORMS
from small_model import X, check, outcome

import tensorbind as tb


def load_anew(form):
    with tb.load(**form.arguments()) as model:
        check(model(x=X))


def in_child(model, form):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        signal.alarm(60)
        found = [outcome(model, X), outcome(model.close), outcome(load_anew, form)]
        os.write(writing, json.dumps(found).encode())
        sys.exit()  # with the exit handlers, which must leave the parent's files alone
    os.close(writing)
    assert os.waitpid(child, 0)[1] == 0
    with open(reading) as file:
        return json.load(file)


warnings.simplefilter("ignore")
outcomes = {}
for name in sys.argv[2:]:
    with FORMS[name].load() as model:
        check(model.signature().with_options(timeout=60)(x=X))
        outcomes[name] = in_child(model, FORMS[name])
        check(model(x=X))
        assert model.path.exists()
print(json.dumps(outcomes))
