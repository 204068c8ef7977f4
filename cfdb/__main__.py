"""The `cfdb` program, which `python -m cfdb` also runs."""

import atexit
import gc
import io
import os
import signal
import sys

# Imports make many objects and little garbage; collecting among them only slows start-up.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
# A shell reports a program that a signal stopped as this plus the signal's number.
_SIGNAL_STATUS = 128


def run() -> None:
    _allow_any_text()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    received = _treat_signals_as_ctrl_c()
    from cfdb.cli.main import main

    try:
        main(prog_name="cfdb")
    except SystemExit as stop:
        if received and stop.code:
            sys.exit(_SIGNAL_STATUS + received[0])
        raise


def _allow_any_text() -> None:
    if sys.getfilesystemencoding() == "ascii":
        # Arguments and file names were decoded at start-up, so only a new start mends them.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _treat_signals_as_ctrl_c() -> list[int]:
    """Clean up when terminated or hung up on. The list that this gives collects the signals."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP.
        if number and signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands.
            signal.signal(number, interrupt)
    return received


if __name__ == "__main__":
    run()
