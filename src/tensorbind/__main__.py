"""`python -m tensorbind` is the `tensorbind` command."""

from tensorbind.cli import main

if __name__ == "__main__":
    main(prog_name="tensorbind")
