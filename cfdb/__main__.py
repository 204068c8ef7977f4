"""The `cfdb` program, which `python -m cfdb` also runs."""

import atexit
import gc


def run() -> None:
    # Imports make many objects and little garbage; collecting among them only slows start-up.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from cfdb.cli.main import main

    main(prog_name="cfdb")


if __name__ == "__main__":
    run()
