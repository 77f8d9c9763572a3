"""Sees that every run ends with a message and a true status, never a traceback or a false 1."""

import errno
import io
import os
import re
import resource
import sys
from contextlib import suppress
from typing import Any, NoReturn

from streamcentroid.errors import OutputError, StreamcentroidError, printable

EXHAUSTED = 6  # the system refused memory, a thread or a file
UNEXPECTED = 7

_SHORTAGES = (errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE)
# How the loader, Python, Arrow and C++ report a shortage that they give no type or number.
_SHORTAGE = (
    "(?i)failed to map segment|cannot map zero-fill|cannot allocate|out of memory|bad_alloc"
    "|can't start new thread|can't allocate|failed to launch worker thread|too many open files"
)


class _Errors(io.FileIO):
    """Standard error, which drops what cannot be written."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or len(data)
        return len(data)


def secure_streams() -> None:
    """Keep a full or closed standard stream from changing what a run does."""
    # A closed stream's number would go to the next file opened, along with any library's warnings.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(descriptor)
    errors = io.BufferedWriter(_Errors(2, "w", closefd=False))
    encoding = getattr(sys.stderr, "encoding", None)
    sys.stderr = io.TextIOWrapper(errors, encoding, "backslashreplace", line_buffering=True)
    sys.stdout = sys.stdout or open(1, "w", closefd=False)  # noqa: SIM115
    sys.unraisablehook = lambda _: None  # such as a last flush, whose failure was reported before
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


def pin_status(status: int) -> None:
    """Make this the status if C's `exit` is called, as a library may do."""
    import ctypes

    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)


def leave(status: int) -> NoReturn:
    """End the process without the time that Python takes to free every module."""
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(status)


def is_address_space_limited() -> bool:
    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def _shortage(error: BaseException) -> BaseException | None:
    """The refusal by the system that led to this error, if one did."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    for link in reversed(chain):
        numbered = getattr(link, "errno", 0) in _SHORTAGES
        if isinstance(link, MemoryError) or numbered or re.search(_SHORTAGE, str(link)):
            return link
    # A library that is refused memory as it loads may lose the reason.
    return (
        error if type(error) in (ImportError, SystemError) and is_address_space_limited() else None
    )


def _explain(error: BaseException) -> tuple[str, int]:
    if isinstance(error, StreamcentroidError):
        return str(error), error.status
    if shortage := _shortage(error):
        cause = str(shortage) or "out of memory"
        return (
            f"The system refused memory, a thread or a file ({cause}). Raise its "
            "limits (see ulimit -a), or lower --memory and --threads.",
            EXHAUSTED,
        )
    place, trace = "", error.__traceback__
    while trace:
        module = trace.tb_frame.f_globals.get("__name__", "")
        if module.startswith("streamcentroid"):
            place = f" at {module}:{trace.tb_lineno}"
        if module == "click.utils" and isinstance(error, OSError):  # --help or --version
            return f"Cannot write standard output: {error.strerror}.", OutputError.status
        trace = trace.tb_next
    return (
        f"Unexpected {type(error).__name__}{place}: {error}. Please report this. With "
        "STREAMCENTROID_TRACEBACK=1 in the environment, the traceback is shown.",
        UNEXPECTED,
    )


def last_resort(error: BaseException) -> NoReturn:
    """End the process with one line about an error that nothing else explained."""
    status = EXHAUSTED  # unless there is memory enough to find out
    try:
        message, status = _explain(error)
        if os.environ.get("STREAMCENTROID_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        print("Error:", printable(" ".join(message.split())), file=sys.stderr, flush=True)
    finally:
        os._exit(status)
