"""Running things side by side."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MEMBERSHIPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """How many threads can run at once: the cores that we may use, or a container's CPU quota."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([usable or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """The quota, in whole cores, of each control group that this process is in or below."""
    with suppress(OSError, ValueError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:  # cgroup v2
                root, files = CGROUPS, ["cpu.max"]
            elif "cpu" in controllers.split(","):
                root, files = CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            path = Path(group.lstrip("/"))
            for folder in (path, *path.parents):  # a container sees its own group at the root
                with suppress(OSError, ValueError):  # no quota is "max", or -1
                    text = " ".join((root / folder / name).read_text() for name in files)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield math.ceil(quota / period)


def in_order(submit: Callable[[T], Future[R]], items: Iterable[T], window: int) -> Iterator[R]:
    """The results for `items` in order, with at most `window` begun and not yet taken."""
    futures: deque[Future[R]] = deque()
    try:
        for item in items:
            futures.append(submit(item))
            if len(futures) >= window:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


def mapped(
    executor: Executor, function: Callable[[T], R], items: Iterable[T], window: int
) -> Iterator[R]:
    return in_order(lambda item: executor.submit(function, item), items, window)


def map_on_threads(
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int = 4
) -> Iterator[R]:
    """`map`, on threads that each run so many items `ahead`. An interrupt does not await them."""
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from mapped(pool, function, items, ahead * threads)
    finally:
        pool.shutdown(wait=False)
