"""The errors that streamcentroid raises on purpose, each with its exit status."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# pyarrow gives a store's error no type, so these are the names in its message.
_TRANSIENT = (
    r"AWS Error (SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|NETWORK_CONNECTION"
    r"|REQUEST_TIMEOUT|UNKNOWN \(HTTP status (408|429|5..))"
    r"|google::cloud::Status\((UNAVAILABLE|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED|INTERNAL|ABORTED"
    r"|UNKNOWN|\w+: Retry policy exhausted)"
)


def printable(text: object) -> str:
    """Escape whatever a terminal would act on instead of showing."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


class StreamcentroidError(Exception):
    """A failure whose message gives the cause, the place and the remedy."""

    status: int

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class UsageError(StreamcentroidError, ValueError):
    """The arguments are wrong, whatever the data."""

    status = 2


class InputError(StreamcentroidError, ValueError):
    """The input cannot be used, or not within the memory budget."""

    status = 3


class TryAgainError(StreamcentroidError):
    """A shard changed, the output is locked, or a store or cluster is out of reach."""

    status = 4


class ChangedError(TryAgainError):
    """A shard is no longer the one that was listed."""

    shard = ""


class OutputError(StreamcentroidError):
    """The output or the work folder could not be written."""

    status = 5


def is_transient(error: OSError) -> bool:
    """Whether a store was busy or out of reach, so that the same request may work later."""
    is_typed = isinstance(error, ConnectionError | TimeoutError)
    return is_typed or bool(re.search(_TRANSIENT, str(error)))


def cause_of(error: OSError) -> str:
    """An error's own words, less the details that Google's client appends."""
    return re.sub(r" error_info=.*", ")", error.strerror or str(error)).rstrip(".")


@contextmanager
def writing(place: object) -> Iterator[None]:
    """Turn a failure to write at `place` into an `OutputError`, unless it will pass."""
    try:
        yield
    except OSError as error:
        if is_transient(error):
            raise TryAgainError(
                f"Cannot write {place}: {cause_of(error)}. Check the network, then run again."
            ) from error
        raise OutputError(
            f"Cannot write {place}: {cause_of(error)}. Check the free space and "
            "permissions there, or choose another place with -o or --work-dir."
        ) from error
