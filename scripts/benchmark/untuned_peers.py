"""The peers of the `untuned` suite. Each takes the groups' rows, our options and our result."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import peers
from clustering import FAISS, SCIKIT
from measure import call
from scipy.spatial import cKDTree

import streamcentroid as sc
from streamcentroid.algorithms.sample.sizing import reference_rows

PATIENCE = 0.3  # seconds of a loop; the rest is priced at that pace
BLOCK = 1024
STARTS = 100
TREE_WIDTH = 8
NORMS = {"manhattan": 1, "chebyshev": np.inf}


class Peer(NamedTuple):
    seconds: float
    checking: float  # the seconds that the obvious check of a result takes
    note: str


def _points(x: np.ndarray, options: dict[str, Any]) -> np.ndarray:
    x = peers.floats(x)
    return x / np.linalg.norm(x, axis=1)[:, None] if options.get("metric") == "cosine" else x


def _squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    table = x @ (-2 * y.T)
    table += np.vecdot(y, y)
    table += np.vecdot(x, x)[:, None]
    return table


def _labelling(parts: list[np.ndarray], count: int) -> float:
    return call(lambda: [peers.nearest(x, x[:count]) for x in parts], 0).seconds


def _means(x: np.ndarray, h: float) -> Iterator[np.ndarray]:
    """The kernel's mean over all rows, for a block of them at a time."""
    for start in range(0, len(x), 128):
        table = _squares(x[start : start + 128], x)
        table *= -1 / h
        yield np.exp(table, out=table).mean(axis=1)


def _herding(x: np.ndarray, h: float) -> Iterator[int]:
    distances, (means, sums) = peers.distances_to_row(x, "euclidean"), np.zeros((2, len(x)))
    for count in range(1, len(x) + 1):
        yield (pick := int((sums - count * means).argmin()))
        sums += np.exp(distances(pick) / -h)
        sums[pick] = np.inf


def sample(parts: list[np.ndarray], options: dict[str, Any], ours: Any) -> Peer:
    """Kernel herding on as many rows as we sample, in float32 unless they are float64."""
    x = _points(parts[0][: reference_rows(options["m"])], options)
    h = float(np.median(_squares(x[:128], x[128:256]))) / 4
    means = peers.paced(_means(x, h), -(-len(x) // 128), PATIENCE).seconds * len(parts)
    picking = peers.paced(_herding(x, h), options["m"], PATIENCE).seconds * len(parts)
    return Peer(means + picking, means, "NumPy")


def kmeans(parts: list[np.ndarray], options: dict[str, Any], ours: Any) -> Peer:
    """The usual tool for the size. faiss itself is too slow with many clusters."""
    k, few = options["k"], [_points(x, options).astype(np.float32) for x in parts[:10]]
    is_long = len(few[0]) * k * (few[0].shape[1] + 32) > 3e9
    name = "scikit-learn, `MiniBatchKMeans`" if is_long else "faiss"
    peer = (SCIKIT | FAISS)[name]
    peer(few[0][:1000], 2)
    theirs = call(lambda: [peer(x, k) for x in few], 0)
    metric, power = options.get("metric"), 1 if "metric" in options else 2
    gaps = sc.assign(parts[0], theirs.value[0], metric=metric).table["distance"].to_numpy()
    cost = (gaps**power).mean() / (ours.groups[0] if len(parts) > 1 else ours).cost
    spent = theirs.seconds * len(parts) / len(few)
    return Peer(spent, _labelling(parts, k), f"{name}, cost {cost - 1:+.1%}")


def _by_tree(x: np.ndarray, radius: float, metric: str | None) -> np.ndarray:
    if metric == "haversine":
        lat, lon = np.radians(x.T, dtype=float)
        x = np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        radius = 2 * np.sin(radius / 6371 / 2)
    pairs = cKDTree(x).query_pairs(radius, NORMS.get(metric, 2), output_type="ndarray")
    is_dropped = np.zeros(len(x), bool)
    for earlier, later in pairs[pairs[:, 0].argsort()].tolist():
        if not is_dropped[earlier]:
            is_dropped[later] = True
    return is_dropped


def _pair_seconds(x: np.ndarray, options: dict[str, Any]) -> float:
    """In a loop that compares a block of rows with the kept ones."""
    metric, x = options.get("metric", "euclidean"), x[: 8 * BLOCK]
    if metric in NORMS:
        distances = peers.distances_to_row(x, metric)
        return call(lambda: distances(0).min(), PATIENCE).seconds / len(x)
    x = _points(np.unpackbits(x[:BLOCK], axis=1) if "bits" in options else x[:BLOCK], options)
    some, halves = x[:256].copy(), np.vecdot(x, x) / 2

    def block() -> np.ndarray:
        table = some @ x.T
        table -= halves
        return table.max(axis=1)

    return call(block, PATIENCE).seconds / (len(some) * len(x))


def dedup(parts: list[np.ndarray], options: dict[str, Any], ours: Any) -> Peer:
    """A tree in few dimensions. Otherwise a loop, priced by the pairs that it must compare."""
    note = f"{ours.dropped / ours.rows:.0%} dropped"
    if parts[0].shape[1] <= TREE_WIDTH:
        spent = call(lambda: _by_tree(parts[0], options["radius"], options.get("metric")), 0.5)
        return Peer(spent.seconds, spent.seconds, f"SciPy's `cKDTree`, {note}")
    pairs = (ours.rows - ours.kept_rows).sum() / len(parts) + ours.rows * min(BLOCK, len(parts[0]))
    spent = pairs * _pair_seconds(parts[0], options)
    return Peer(spent, spent, f"NumPy, {note}")


def refine(parts: list[np.ndarray], options: dict[str, Any], ours: Any) -> Peer:
    """Farthest-first picks from many starts, of which the radius is shown for the first few."""
    (x,), k = parts, options["k"]
    spent = peers.paced(peers.gonzalez(x), k, PATIENCE).seconds * STARTS
    radius = min(sc.kcenter(x, k, start=start).radius for start in range(5))
    note = f"{STARTS} starts of Gonzalez; the best of five has {radius / ours.radius - 1:+.0%}"
    return Peer(spent, _labelling(parts, k), note)


PEERS = {"sample": sample, "kmeans": kmeans, "dedup": dedup, "kcenter": refine}
