"""The command line: a thin skin over `streamcentroid.api`."""

import gc
import os
import signal
import sys
import threading
from types import FrameType

from streamcentroid.cli.commands import cli

GRACE = 1.5  # seconds to tidy up after a signal; nothing is lost if that is cut short


class Stopped(BaseException):
    pass


def _stop(number: int, frame: FrameType | None) -> None:
    threading.Timer(GRACE, os._exit, [128 + number]).start()
    sys.unraisablehook = lambda _: None  # if a finaliser swallows this, the timer ends the run
    raise Stopped(number)


def main() -> None:
    # Jobs hold BLAS to one thread. Left to start more, it keeps a core spinning for 0.1 s.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # until the imports are done, which it would slow by a tenth
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        cli(prog_name="streamcentroid")
    except Stopped as stop:
        print("Stopped. Run the same command to carry on.", file=sys.stderr, flush=True)
        os._exit(128 + stop.args[0])  # without waiting for threads in the middle of a chunk
