"""Graphs, sessions, results and op libraries. Its public names are exported by `tensorbind`."""
