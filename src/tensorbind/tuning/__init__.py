"""Making models faster, and measuring them. Its public names are exported by `tensorbind`."""
