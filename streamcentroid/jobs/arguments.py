"""The options that verbs share, and the checks on arguments."""

import inspect
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from streamcentroid.errors import UsageError
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.stores import Location

PathLike: TypeAlias = str | os.PathLike[str]


class _HasArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


# Paths, globs or addresses; an array; an Arrow, pandas or Polars table or column; a `Dataset`.
Data: TypeAlias = PathLike | Sequence[PathLike] | Array | _HasArrowStream | Iterable[Any]
Schedule = Literal["pooled", "classic"]
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?(b?)\s*", re.IGNORECASE)


class ProcessMemory(str):
    """A budget for the whole process, where a plain one is for what a call adds to it."""


class RunOptions(TypedDict, total=False):
    """How a job runs. None of these changes its result."""

    memory: int | str  # "1GiB"
    threads: int | None  # one for each core
    work_dir: PathLike | None
    cluster: str | Executor | None
    quiet: bool  # True


class ReadOptions(RunOptions, total=False):
    """Which rows and columns a job reads."""

    column: str | Sequence[str] | None
    metadata: PathLike | None
    where: Any
    bits: Literal["bytes", "words", "nonzero"] | None
    group_by: str | None
    on_invalid: Literal["error", "skip"]


class OutputOptions(ReadOptions, total=False):
    """What a job writes and shows."""

    output: PathLike | None
    overwrite: bool
    skip_unchanged: bool
    show: str | None


class DatasetOptions(OutputOptions, total=False):
    """Where the chosen rows go as ordinary shards, and where the others do."""

    dataset: PathLike | None
    rest: PathLike | None


def parse_size(size: int | str) -> int:
    """Bytes from a number, or text like 512MiB, 2GB or 2G (which is binary, as in ulimit)."""
    match = _SIZE.fullmatch(str(size))
    if not match or not float(match[1]):
        raise UsageError(f"Cannot read --memory {size}. Write a size such as 512MiB or 4GiB.")
    number, prefix, binary, byte = match.groups("")
    base = 1000 if byte and not binary else 1024
    return int(float(number) * base ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0))


def options(verb: Callable[..., Any], given: Mapping[str, Any], shared: Any) -> "Options":
    """The options, all of which must be among those that this verb has from `shared`."""
    for name in given.keys() - shared.__annotations__.keys():
        import difflib

        known = [*list(inspect.signature(verb).parameters)[1:-1], *shared.__annotations__]
        near = difflib.get_close_matches(name, known, 1, 0.7)
        hint = f"Did you mean {near[0]}?" if near else f"It takes {', '.join(known)}."
        raise UsageError(f"{verb.__name__} has no option {name}. {hint}")
    return Options(**given)


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{name} must be a whole number, {least} or more. Got {brief(value)}.")
    return int(value)


def real(name: str, value: Any, holds: Callable[[float], bool], rule: str) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or not holds(float(value)):
        raise UsageError(f"{name} must be a number, {rule}. Got {brief(value)}.")
    return float(value)


def one_of(name: str, value: Any, *choices: str) -> str:
    if value not in choices:
        raise UsageError(f"{name} must be {' or '.join(choices)}. Got {brief(value)}.")
    return value


def names(name: str, value: Any) -> tuple[str, ...]:
    is_many = isinstance(value, Iterable) and not isinstance(value, str)
    found = () if value is None else tuple(value) if is_many else (value,)
    if not all(isinstance(item, str) for item in found):
        raise UsageError(f"{name} takes column names as text. Got {brief(value)}.")
    return found


@dataclass(frozen=True, eq=False)
class Options:
    """Any of the shared options, checked, and with their defaults."""

    column: Any = None
    metadata: PathLike | None = None
    where: Any = None
    bits: str | None = None
    group_by: str | None = None
    on_invalid: str = "error"
    memory: int | str = "1GiB"
    threads: int | None = None
    work_dir: PathLike | None = None
    cluster: str | Executor | None = None
    quiet: bool = True
    output: PathLike | None = None
    overwrite: bool = False
    skip_unchanged: bool = False
    show: str | None = None
    dataset: PathLike | None = None
    rest: PathLike | None = None

    def __post_init__(self) -> None:
        names("column", self.column)
        parse_size(self.memory)
        one_of("on_invalid", self.on_invalid, "error", "skip")
        if self.bits is not None:
            one_of("bits", self.bits, "bytes", "words", "nonzero")
        if self.threads is not None:
            whole("--threads", self.threads, 1)
        for name, value in (("group_by", self.group_by), ("show", self.show)):
            if not isinstance(value, str | None):
                raise UsageError(f"{name} takes one column's name. Got {brief(value)}.")
        if not isinstance(self.cluster, str | Executor | None):
            raise UsageError("cluster takes a Dask scheduler's address, or an Executor.")
        if self.skip_unchanged and self.output is None:
            raise UsageError("--skip-unchanged compares with the output. Give one with -o.")
        if self.work_dir is not None and Location.parse(self.work_dir).is_remote:
            raise UsageError("--work-dir must be a folder on this machine.")

    @property
    def is_command(self) -> bool:
        """Whether the process is the job's own."""
        return isinstance(self.memory, ProcessMemory)
