"""The contract between algorithms and the scheduler.

An algorithm is a generator. It yields a request and is sent the answer:

- `Sweep`: one visit to every chunk, shared by several passes. The answer is a list of their totals.
- `Each`: many small algorithms, each over rows of its own. The answer is a list of their results.
- `Tasks`: work between passes. The answer is an iterator of the results, in order.
- `Progress`: news for the display and the checkpoint. There is no answer.
- `Share`: how far the work between passes has come, for the display. There is no answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from operator import call
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from streamcentroid.passes.scratch import Spool
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Chunk

T = TypeVar("T")
State: TypeAlias = dict[str, Any]  # JSON values and arrays

NO_BOUND = np.array(0x7FEFFFFF00000000).view(np.float64).item()  # a memo that knows nothing


UNREPORTED = {"reported": False}  # the metadata of an outcome's field that the report leaves out


@dataclass(slots=True)
class Outcome:
    """What an algorithm found in one group. Its fields are JSON values and arrays."""

    rows: int  # the usable ones

    @property
    def size(self) -> int:
        """How many picks it holds."""
        return 0

    def figures(self) -> dict[str, Any]:
        """Its part of the report."""
        kind: type = type(self)
        return {name: getattr(self, name) for name in _reported(kind)}


@cache
def _reported(kind: type) -> list[str]:
    return [field.name for field in fields(kind) if field.metadata != UNREPORTED]


class Pass(ABC):
    """A reduction over chunks, in the manner of map and fold."""

    ordered = False  # partials fold left from None, in row order; otherwise in any order
    remembers = False  # `visit` gets a memo
    sees_skipped = False  # `visit` also gets chunks that have only skipped rows

    def begin(self, hint: Any = None) -> Any:
        """An empty total. A worker's starts from the driver's hint."""
        return None

    def open(self, folder: Path | None) -> Any:
        """The driver's empty total, which may spill to scratch files in `folder`."""
        return self.begin()

    @abstractmethod
    def visit(self, chunk: Chunk, hint: Any, memo: Array) -> Any:
        """A partial result, or None. It may change nothing but `memo`, a float64 for each row.

        Any memo may be lost, and comes back as `NO_BOUND`.
        """

    @abstractmethod
    def merge(self, total: Any, partial: Any) -> Any:
        """The total with the partial added. It may change `total`."""

    def hint(self, total: Any) -> Any:
        """What visits may use of the total so far. A stale hint costs only time."""
        return None

    def close(self, total: Any) -> Any:
        """A worker's total as a partial, for the driver to merge."""
        return total

    def skips(self, hint: Any, largest_memo: float) -> bool:
        """Whether a piece can be left unread."""
        return False


class Collect(Pass):
    """A pass whose output is as long as its input.

    Partials are lists of (label, buffer). The total is a `Spool`, which keeps `memory` bytes.
    """

    memory = 0
    sees_skipped = True

    def open(self, folder: Path | None) -> Spool:
        return Spool(self.memory, folder)

    def begin(self, hint: Any = None) -> Any:
        return []

    def merge(self, total: Any, partial: list[tuple[Any, Any]]) -> Any:
        total.extend(partial)
        return total


@dataclass(eq=False)
class Resident:
    """Rows in memory that stand in for the dataset, with their memos."""

    chunk: Chunk
    memo: Array | None = None
    owner: object = None  # of the memos, if these rows are all of a group


class Sweep(NamedTuple):
    passes: Sequence[Pass]
    over: Resident | None = None  # by default the dataset, which counts as a pass
    owner: object = None  # of the dataset's memos: a sweep sees only those that its owner left


class Each(NamedTuple):
    tasks: Iterable[Callable[[], tuple[Chunk, "Algorithm[Any]"]]]
    at_once: int


class Tasks(NamedTuple):
    """Tasks are taken a few ahead of their results, so later ones may use what earlier ones found.

    Those that `travel` may go to a cluster: they hold all that they need, and may be run twice.
    """

    tasks: Iterable[Callable[[], Any]]
    travel: bool = False


class Share(NamedTuple):
    stage: str  # such as "comparing"
    done: float  # from 0 to 1, of the stage's expected time


class Progress(NamedTuple):
    picks: int
    figure: float | None  # the current radius or error
    state: Callable[[], State]  # enough to resume from, until the next request


Request: TypeAlias = Sweep | Each | Tasks | Progress | Share
Algorithm: TypeAlias = Generator[Request, Any, T]


class Finished(NamedTuple, Generic[T]):
    value: T


def advance(algorithm: Algorithm[T], answer: Any) -> Request | Finished[T]:
    """Give an algorithm its answer, and run it up to its next request or its end."""
    try:
        return algorithm.send(answer)
    except StopIteration as stop:
        return Finished(stop.value)


def drive(algorithm: Algorithm[T], serve: Callable[[Request], Any]) -> T:
    """Run an algorithm to its end, with `serve` to answer its requests."""
    request = advance(algorithm, None)
    while not isinstance(request, Finished):
        answer = [serve(request)]
        del request  # a pool must not outlive its use, so neither is held here
        request = advance(algorithm, answer.pop())
    return request.value


def serve_here(request: Request) -> Any:
    """Answer, on this thread and with no display, a request that is not for a pass."""
    assert not isinstance(request, Sweep | Each)
    return map(call, request.tasks) if isinstance(request, Tasks) else None


def one_pass(each: Pass) -> Algorithm[Any]:
    """The algorithm whose result is one pass's total."""
    return (yield Sweep([each]))[0]
