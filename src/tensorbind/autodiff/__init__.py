"""Reverse-mode differentiation. Its public names are exported by `tensorbind`."""
