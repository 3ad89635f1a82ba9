"""TF_Server."""

from tensorbind._native import runtime
from tensorbind._native.runtime import api, text
from tensorbind._native.status import call


def start_server(definition: bytes) -> str:
    """Serve, on every interface, until the process ends. Gives the target for sessions.

    There is no handle to own: the runtime cannot stop a server, and deleting one aborts.
    """
    lib = api()
    with runtime.starting_threads(0):
        server = call(lib.TF_NewServer, definition, len(definition))
        call(lib.TF_ServerStart, server)
    return text(lib.TF_ServerTarget(server))
