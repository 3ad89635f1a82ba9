"""Prints what came of loading and calling in each kind of pool."""

import json
import multiprocessing

from small_model import PATH, X, check, load_and_call, outcome

import tensorbind as tb


def in_pool(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return sorted(set(pool.map_async(outcome, [load_and_call] * 2).get(60)))


if __name__ == "__main__":
    found = {"fork before use": in_pool("fork")}
    model = tb.load(PATH)
    found |= {method: in_pool(method) for method in ("fork", "spawn", "forkserver")}
    check(model(x=X))
    print(json.dumps(found))
