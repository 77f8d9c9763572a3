"""Drives an algorithm: runs the passes that it asks for, and counts them."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property, partial
from operator import call
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamcentroid.passes.blas import single_threaded_blas
from streamcentroid.passes.memos import Memos
from streamcentroid.passes.protocol import (
    NO_BOUND,
    Algorithm,
    Each,
    Pass,
    Progress,
    Request,
    Resident,
    Share,
    State,
    Sweep,
    Tasks,
    drive,
    serve_here,
)
from streamcentroid.passes.scan import Scanned, Totals, call_remotely, scan, scan_remotely
from streamcentroid.passes.scratch import ScratchFile
from streamcentroid.shards.blocks import tiles
from streamcentroid.shards.chunks import Chunk, Tally
from streamcentroid.shards.source import Source
from streamcentroid.shards.spans import is_fiddly, piece_rows
from streamcentroid.threads import in_order, map_on_threads, mapped

T = TypeVar("T")
R = TypeVar("R")

CHECKPOINT_SECONDS = 60
RESIDENT_VALUES = 1 << 22  # in one chunk of a pool
RESIDENT_ROWS = 1 << 16
TRAVELLING_ROWS = 1 << 21  # a longer piece goes to a worker without its memo


class Observer:
    """Hears how a run is going. `advance` is called from any thread."""

    def begin_pass(self, number: int, rows: int) -> None: ...
    def advance(self, rows: int) -> None: ...
    def end_pass(self) -> None: ...
    def picked(self, picks: int, figure: float | None) -> None: ...
    def worked(self, stage: str, done: float) -> None: ...
    def say(self, message: str) -> None: ...
    def close(self) -> None: ...


class Resources(NamedTuple):
    threads: int
    memo_in_memory: bool
    folder: Path | None  # for scratch files
    submit: Callable[[Callable[[], Any]], Any] | None  # gives a future on a cluster
    in_flight: int  # pieces on the cluster


class Scheduler:
    def __init__(
        self,
        source: Source,
        resources: Resources,
        observer: Observer,
        checkpoint: Callable[[State], None] | None,
    ) -> None:
        self.passes = 0
        self.tally = Tally()
        self._source, self._resources, self._observer = source, resources, observer
        self._checkpoint, self._saved_at = checkpoint, time.monotonic()
        self._unsaved: Callable[[], State] | None = None
        self._largest_memos: dict[int, float] = {}  # of the pieces that have memos
        self._owner: object = None  # of those memos
        self._sound: set[int] = set()  # pieces in which no value was at fault
        self._stopped, self._turn = threading.Event(), threading.Lock()
        # Tasks may wait for the visits that they share out, so each kind has threads of its own.
        self._tasks = ThreadPoolExecutor(resources.threads)
        self._visits = ThreadPoolExecutor(resources.threads)

    def close(self) -> None:
        """Let go of the threads, which stop at their next chunk."""
        self._stopped.set()
        self._owner = self._unsaved = None
        for pool in (self._tasks, self._visits):
            pool.shutdown(wait=False, cancel_futures=True)

    def _map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        threads = self._resources.threads
        if threads == 1 or (isinstance(items, Sequence) and len(items) == 1):
            return map(function, items)
        return mapped(self._tasks, function, items, 4 * threads)

    def resume(self, saved: State | None) -> State | None:
        """The algorithm's state in a checkpoint. Its rows count even if no pass is left to make."""
        if saved is None:
            return None
        self._observer.say("Resuming from a checkpoint.")
        self.tally = Tally(*saved["tally"])
        return saved["algorithm"]

    def say(self, message: str) -> None:
        self._observer.say(message)

    def run(self, algorithm: Algorithm[T]) -> T:
        with single_threaded_blas():
            return drive(algorithm, self._serve)

    def _serve(self, request: Request) -> Any:
        if isinstance(request, Progress):
            self._observer.picked(request.picks, request.figure)
            self._unsaved = request.state
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self.save()
            return None
        if isinstance(request, Share):
            return self._observer.worked(request.stage, request.done)
        if isinstance(request, Tasks):
            return self._run_tasks(request)
        if isinstance(request, Each):
            return list(map_on_threads(self._run_alone, request.tasks, request.at_once))
        if request.over:
            return self._sweep_resident(request.passes, request.over, self._map)
        self.save()
        if request.owner is not self._owner and any(p.remembers for p in request.passes):
            self._owner, self._largest_memos = request.owner, {}
        return self._sweep(request.passes)

    def _run_tasks(self, request: Tasks) -> Iterator[Any]:
        submit, threads = self._resources.submit, self._resources.threads
        if submit and request.travel:
            tasks = (partial(call_remotely, task) for task in request.tasks)
            return in_order(submit, tasks, self._resources.in_flight)
        if threads == 1:
            return serve_here(request)
        return mapped(self._tasks, call, request.tasks, 2 * threads)

    def save(self) -> None:
        """Write a checkpoint, if there is news since the last."""
        if self._unsaved and self._checkpoint and self.passes:
            self._checkpoint({"tally": self.tally, "algorithm": self._unsaved()})
            self._unsaved, self._saved_at = None, time.monotonic()

    def _run_alone(self, task: Callable[[], tuple[Chunk, Algorithm[T]]]) -> T:
        chunk, algorithm = task()
        rows = Resident(chunk)

        def serve(request: Request) -> Any:
            if self._stopped.is_set():
                raise CancelledError
            if isinstance(request, Each):
                return list(map(self._run_alone, request.tasks))
            if not isinstance(request, Sweep):
                return serve_here(request)
            remembers = any(each.remembers for each in request.passes)
            if remembers and not request.over and request.owner is not rows.owner:
                rows.owner, rows.memo = request.owner, None
            return self._sweep_resident(request.passes, request.over or rows, map)

        return drive(algorithm, serve)

    def _sweep_resident(
        self, passes: Sequence[Pass], rows: Resident, mapper: Callable[..., Iterator[Any]]
    ) -> list[Any]:
        memos = None
        if any(each.remembers for each in passes):
            rows.memo = np.full(len(rows.chunk), NO_BOUND) if rows.memo is None else rows.memo
            memos = Memos(rows.memo)
        totals = Totals(passes, [each.open(self._resources.folder) for each in passes])
        width = max(rows.chunk.x.shape[1], RESIDENT_VALUES // RESIDENT_ROWS)
        values = min(RESIDENT_VALUES, max(RESIDENT_VALUES // 4, len(rows.chunk) * width // 8))
        chunks = [rows.chunk[tile] for tile in tiles(len(rows.chunk), width, values)]
        scanned = scan(chunks, totals, memos, mapper=mapper if len(chunks) > 1 else map)
        for index, partial_result in enumerate(scanned.partials):
            totals.add(index, partial_result)
        return totals.values

    @cached_property
    def _memos(self) -> Memos:
        if self._resources.memo_in_memory:
            return Memos(np.empty(self._source.listing.rows))
        return Memos(ScratchFile(self._resources.folder))

    def _sweep(self, passes: Sequence[Pass]) -> list[Any]:
        self.passes += 1
        self._observer.begin_pass(self.passes, self._source.listing.rows)
        pieces = self._source.pieces
        totals = Totals(passes, [each.open(self._resources.folder) for each in passes])
        memos = self._memos if any(each.remembers for each in passes) else None
        if self._resources.submit:
            submit = partial(self._submit, totals, memos)
            results = in_order(submit, range(len(pieces)), self._resources.in_flight)
        else:
            results = self._map(partial(self._scan, totals, memos), range(len(pieces)))
        tally = Tally()
        for number, scanned in enumerate(results):
            if scanned is not None:
                self._absorb(number, scanned, totals, memos)
                tally = tally.plus(scanned.tally)
        if self.passes == 1:
            self.tally = tally
            self._source.judge(tally)
        self._observer.end_pass()
        return totals.values

    def _absorb(self, number: int, scanned: Scanned, totals: Totals, memos: Memos | None) -> None:
        for index, partial_result in enumerate(scanned.partials):
            totals.add(index, partial_result)
        if not scanned.tally.skipped:
            self._sound.add(number)
        piece, has_memo = self._source.pieces[number], memos is not None
        if self._resources.submit:  # threads see to these as they go
            self._observer.advance(piece_rows(piece))
            has_memo = scanned.memo is not None
            if memos and scanned.memo is not None:
                memos.write(piece[0].start, scanned.memo)
        if has_memo:
            self._largest_memos[number] = scanned.largest_memo

    def _skips(self, totals: Totals, number: int) -> bool:
        largest = self._largest_memos.get(number)
        if largest is None or not all(
            p.skips(h, largest) for p, h in zip(totals.passes, totals.hints)
        ):
            return False
        self._observer.advance(piece_rows(self._source.pieces[number]))
        return True

    def _chunks(self, number: int) -> Iterator[Chunk]:
        piece = self._source.pieces[number]
        chunks = self._source.reader.chunks(piece, number in self._sound)
        # Tiny local shards take many short system calls, each of which would wake the other thread.
        turn = self._turn if is_fiddly(piece) else nullcontext()
        while True:
            with turn:
                chunk = next(chunks, None)
            if chunk is None:
                return
            if self._stopped.is_set():
                raise CancelledError
            yield chunk
            self._observer.advance(chunk.tally.read)

    def _scan(self, totals: Totals, memos: Memos | None, number: int) -> Scanned | None:
        if self._skips(totals, number):
            return None
        pieces = self._source.pieces
        # A piece has one decoder. With too few pieces to go round, share out the visits instead.
        share = len(pieces) < self._resources.threads
        share &= piece_rows(pieces[number]) > self._source.reader.chunk_rows
        shared = partial(mapped, self._visits, window=self._resources.threads + 1)
        mapper: Callable[..., Iterator[Any]] = shared if share else map
        blank = number not in self._largest_memos
        return scan(self._chunks(number), totals, memos, pieces[number][0].start, blank, mapper)

    def _submit(self, totals: Totals, memos: Memos | None, number: int) -> Future[Scanned | None]:
        assert self._resources.submit
        if self._skips(totals, number):
            skipped: Future[Scanned | None] = Future()
            skipped.set_result(None)
            return skipped
        piece, memo = self._source.pieces[number], None
        if memos and piece_rows(piece) <= TRAVELLING_ROWS:
            memo = memos.read(piece[0].start, piece_rows(piece), number not in self._largest_memos)
        task = self._source.reader, piece, totals.passes, list(totals.hints), memo
        return self._resources.submit(partial(scan_remotely, *task))
