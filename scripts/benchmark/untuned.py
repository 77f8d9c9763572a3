"""`sample`, `kmeans`, `dedup` and `--refine` on shapes that nothing was tuned to, beside peers.

A long job is timed once, so the first run after an install also times the compiling of kernels.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import inputs
import numpy as np
import pyarrow.parquet as pq
import untuned_peers
from inputs import Store
from measure import Table, call, command, process, seconds, times
from sweep import WORST, Case, normal, write

import streamcentroid as sc

NOTICED = 1.0  # seconds, under which a job is not among the worst
KEYS = 100  # that `write` gives the rows

Rows = Callable[[], np.ndarray]


def clustered(n: int, d: int) -> Rows:
    return lambda: inputs.embeddings(n, d)


def copies(n: int, d: int, distinct: int) -> Rows:
    return lambda: normal(distinct, d)()[np.random.default_rng(5).zipf(1.2, n) % distinct]


def _shapes() -> Iterator[tuple[str, Rows, int, dict[str, Any]]]:
    """Each with a number of picks or clusters."""
    yield "3,000 × 2", normal(3000, 2), 10, {}
    yield "1,000,000 × 2", normal(1_000_000, 2), 3000, {}
    yield "100,000 × 24, float64", normal(100_000, 24, "float64"), 1000, {}
    yield "50,000 × 200, int8", normal(50_000, 200, "int8"), 3, {}
    yield "60,000 × 96, float16", normal(60_000, 96, "float16"), 300, {"metric": "cosine"}
    yield "6,000 × 4,096, clustered", clustered(6000, 4096), 50, {}
    yield "200,000 × 64, copies", copies(200_000, 64, 20_000), 200, {}
    yield "100,000 × 48, clustered", clustered(100_000, 48), 10, {"group_by": "key"}


def cases() -> Iterator[Case]:
    """For `dedup`, `radius` is the share of the rows that have another within the radius."""
    for shape, rows, count, options in _shapes():
        name = ", ".join([shape, *map(str, options.values())]).replace("key", f"{KEYS} groups")
        yield Case(f"{name}, m = {count:,}", "sample", rows, options | {"m": count})
        yield Case(f"{name}, k = {count:,}", "kmeans", rows, options | {"k": count})
        yield Case(name, "dedup", rows, options | {"radius": 0.2})
    yield Case("100,000 × 128, clustered, loose", "dedup", clustered(100_000, 128), {"radius": 0.8})
    for metric, rows in {
        "manhattan": clustered(30_000, 48),
        "chebyshev": clustered(30_000, 48),
        "haversine": lambda: normal(300_000, 2)() * 15,
        "hamming": lambda: np.packbits(clustered(50_000, 256)() > 0, axis=1),
        "tanimoto": lambda: inputs.fingerprints(30_000),
    }.items():
        yield Case(metric, "dedup", rows, {"metric": metric, "radius": 0.2})
    for name, rows, options in (
        ("3,000 × 2, k = 10", normal(3000, 2), {"k": 10}),
        ("300,000 × 3, k = 30", normal(300_000, 3), {"k": 30}),
        ("50,000 × 200, clustered, k = 50", clustered(50_000, 200), {"k": 50}),
    ):
        yield Case(f"{name}, `--refine`", "kcenter", rows, options | {"refine": True})


def _radius(parts: list[np.ndarray], options: dict[str, Any]) -> float:
    some, others = np.split(parts[0], [min(200, len(parts[0]) // 10)])
    gaps = sc.assign(some, others, metric=options.get("metric")).table["distance"]
    return float(np.quantile(gaps, options["radius"]))


def _words(options: dict[str, Any]) -> Iterator[object]:
    for name, value in options.items():
        yield "-" * min(2, len(name)) + name.replace("_", "-")
        yield from [] if value is True else [value]


def measured(case: Case, work: Path, start_up: float) -> Iterator[tuple[float, list[str]]]:
    """A line for the job and one for `verify`, each with its least speed-up that is noticed."""
    write(case, work)
    x, options, output = case.rows(), dict(case.options), work / "result.parquet"
    output.unlink(missing_ok=True)
    source, parts = x, [x]
    if "group_by" in options:
        source = pq.read_table(work / "in")
        parts = [x[source["key"].to_numpy() == key] for key in range(KEYS)]
    if x.dtype == np.uint8:
        options["bits"] = "bytes"
    if case.verb == "dedup":
        options["radius"] = _radius(parts, options)
    python = call(lambda: getattr(sc, case.verb)(source, **options), 1)
    cli = command(case.verb, work / "in", *_words(options), "-o", output, runs=1)
    checks = call(lambda: sc.verify(python.value, source), 0), command("verify", output, runs=1)
    peer = untuned_peers.PEERS[case.verb](parts, options, python.value)
    load = process(sys.executable, Path(__file__).with_name("load.py"), work / "in", runs=1).value
    for verb, ours, theirs, note in (
        (case.verb, (python, cli), peer.seconds, peer.note),
        (f"verify` of `{case.verb}", checks, peer.checking, ""),
    ):
        pairs = (ours[0].seconds, theirs), (ours[1].seconds, start_up + float(load) + theirs)
        cells = [text for a, b in pairs for text in (seconds(a), seconds(b), times(b / a))]
        least = min((b / a for a, b in pairs if a >= NOTICED), default=np.inf)
        yield least, [f"`{verb}`", case.name, *cells, note]


def untuned(store: Store) -> None:
    """Cases that match the environment's ONLY go to standard error, and the worst to a table."""
    lines = []
    with store.temporary() as work:
        inputs.write([inputs.table(np.eye(2))], work)
        start_up = command("stats", work).seconds
        sc.kmeans(clustered(20_000, 64)(), 100)  # loads numba, as importing does a peer's code
        for case in cases():
            if re.search(os.environ.get("ONLY", ""), f"{case.verb} {case.name}"):
                for line in measured(case, work, start_up):
                    lines.append(line)
                    print(*line[1], sep=" | ", file=sys.stderr, flush=True)
    header = "Command", "Input", "Python", "Peer", "Speed-up", "CLI", "Load + peer", "Speed-up"
    title = f"The worst {WORST} of {len(lines)} cases, among those that take a second or more"
    table = Table(title, *header, "Peer and its result")
    for _, cells in sorted(lines)[:WORST]:
        table.row(*cells)
