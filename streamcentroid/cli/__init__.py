"""The command line: a thin skin over the functions in `streamcentroid.verbs`."""

import atexit
import gc
import os
import signal
import sys
import threading
from types import FrameType

import click

from streamcentroid.cli.commands import cli
from streamcentroid.cli.endings import (
    EXHAUSTED,
    is_address_space_limited,
    last_resort,
    leave,
    pin_status,
    secure_streams,
)

COUNTS = {"-k", "-m"}  # some commands take one, and some the other
GRACE = 1.5  # seconds to tidy up after a signal; nothing is lost if that is cut short


class Stopped(BaseException):
    pass


def _stop(number: int, frame: FrameType | None) -> None:
    try:  # if a finaliser swallows the exception, the timer ends the run
        threading.Timer(GRACE, os._exit, [128 + number]).start()
    finally:
        raise Stopped(number)


def _run() -> int:
    """Run the command, and give its status. click's own endings would make some of them 1."""
    try:
        if "_STREAMCENTROID_COMPLETE" in os.environ:  # a shell asks for completions
            cli(prog_name="streamcentroid")
        with cli.make_context("streamcentroid", sys.argv[1:]) as context:
            cli.invoke(context)
    except click.ClickException as error:
        if isinstance(error, click.NoSuchOption) and error.ctx and error.option_name in COUNTS:
            for flag in {flag for each in error.ctx.command.params for flag in each.opts} & COUNTS:
                error = click.UsageError(f"Give the count with {flag} here.", error.ctx)
        error.show()
        return 2
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except SystemExit as ending:
        return int(ending.code or 0)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    return 0


def _tune_process() -> None:
    """What the library may not do to a caller's process."""
    # Jobs hold BLAS to one thread. Left to start more, it keeps a core spinning for 0.1 s.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if is_address_space_limited():  # Arrow's own allocator reserves a GiB that it may never use
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    bytes(6 << 20)  # glibc goes on to reuse blocks up to the largest freed, such as a chunk's
    gc.disable()  # until the imports are done, which it would slow by a tenth


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    status = EXHAUSTED
    atexit.register(lambda: leave(status))  # the first to be registered is the last to run
    try:
        secure_streams()
        pin_status(EXHAUSTED)  # OpenBLAS calls exit(1) when it is refused memory
        _tune_process()
        status = _run()
    except Stopped as stop:
        print("Stopped. Run the same command to carry on.", file=sys.stderr, flush=True)
        os._exit(128 + stop.args[0])  # without waiting for threads in the middle of a chunk
    except BaseException as error:
        last_resort(error)
    sys.exit(status)
