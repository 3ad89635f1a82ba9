"""Variables, traced functions and control flow. Its public names are exported by `tensorbind`."""
