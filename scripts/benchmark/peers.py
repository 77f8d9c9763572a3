"""What people do today. The loops yield each pick, so that a long one can be timed in part."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import Timed
from scipy.spatial.distance import cdist

from streamcentroid.threads import cores

Distances = Callable[[int], np.ndarray]


def floats(x: np.ndarray) -> np.ndarray:
    return x if x.dtype in (np.float32, np.float64) else x.astype(np.float32)


def distances_to_row(x: np.ndarray, metric: str) -> Distances:
    """The fastest plain code: one matrix-vector product where there is one."""
    if metric in ("hamming", "tanimoto"):
        words = x.view(np.uint64)
        counts = np.bitwise_count(words).sum(axis=1, dtype=np.int32)

        def bits(i: int) -> np.ndarray:
            both = np.bitwise_count(words & words[i]).sum(axis=1, dtype=np.int32)
            either = counts + counts[i] - both
            return either - both if metric == "hamming" else 1 - both / either

        return bits
    if metric in ("manhattan", "chebyshev"):
        x, name = x.astype(np.float64), metric.replace("manhattan", "cityblock")
        return lambda i: cdist(x[i : i + 1], x, name)[0]
    if metric == "float64":
        blocks = np.array_split(x, 1 + len(x) // 200)
        return lambda i: np.concatenate(
            [((b - x[i].astype(float)) ** 2).sum(axis=1) for b in blocks]
        )
    x = floats(x)
    if metric == "haversine":
        lat, lon = np.radians(x.T)
        x = np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    squares = np.einsum("ij,ij->i", x, x)
    if metric == "cosine":
        inverse = squares**-0.5
        return lambda i: 1 - x @ (x[i] * inverse[i]) * inverse
    return lambda i: squares + x @ (-2 * x[i]) + squares[i]


def gonzalez(x: np.ndarray, metric: str = "euclidean") -> Iterator[int]:
    distances, pick = distances_to_row(x, metric), 0
    gaps = distances(0)
    while True:
        yield pick
        pick = int(gaps.argmax())
        np.minimum(gaps, distances(pick), out=gaps)


def herding(x: np.ndarray) -> Iterator[int]:
    y = floats(x) - floats(x).mean(axis=0)
    squares, r = np.einsum("ij,ij->i", y, y), np.zeros_like(y[0])
    while True:
        pick = int((squares + y @ (2 * r)).argmin())
        squares[pick], r = np.inf, r + y[pick]
        yield pick


def moments(x: np.ndarray) -> tuple[np.ndarray, float]:
    return x.mean(axis=0, dtype=np.float64), x.var(axis=0, dtype=np.float64).sum()


def nearest(x: np.ndarray, centers: np.ndarray) -> np.ndarray:
    centers = floats(centers)
    squares, across = np.einsum("ij,ij->i", centers, centers), -2 * centers.T
    labels, distances = [], []
    for block in np.array_split(floats(x), 1 + len(x) * len(centers) // 4_000_000):
        labels.append((block @ across + squares).argmin(axis=1))
        distances.append(np.linalg.norm(block - centers[labels[-1]], axis=1))
    return np.concatenate(labels)


def paced(loop: Iterator[int], count: int, patience: float = np.inf) -> Timed:
    """Time `count` picks. After `patience` seconds, the rest are priced at the pace so far."""
    began = time.perf_counter()
    picks = list(islice(loop, 1))
    first = time.perf_counter()
    while len(picks) < count and (len(picks) < 3 or time.perf_counter() - first < patience):
        picks += islice(loop, min(count - len(picks), len(picks)))
    rest = (time.perf_counter() - first) * (count - 1) / max(1, len(picks) - 1)
    return Timed(first - began + rest, picks)


def decode(folder: Path, columns: list[str] | None = None) -> None:
    """Decode every shard and keep nothing, one file to a thread."""

    def one(path: Path) -> None:
        if path.suffix == ".arrow":
            reader = pa.ipc.open_file(
                pa.OSFile(str(path)), options=pa.ipc.IpcReadOptions(use_threads=False)
            )
            reader.read_all()
            return
        file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
        for _ in file.iter_batches(8192, columns=columns, use_threads=False):
            pass

    with ThreadPoolExecutor(cores()) as threads:
        list(threads.map(one, sorted(folder.iterdir())))
