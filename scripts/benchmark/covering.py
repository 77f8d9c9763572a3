"""k-center on data of many shapes: its worst speed, its most passes, and its most picks."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import inputs
import numpy as np
import peers
import releases
from inputs import SHARD, Store
from measure import COMMAND, Table, Timed, agreement, call, command, process, seconds, times

import streamcentroid as sc


def _normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def _cells(timed: Timed) -> tuple[str, int, str]:
    return seconds(timed.seconds), timed.value["passes"], f"{timed.peak:,.0f} MiB"


def _written(x: np.ndarray, folder: Path) -> Path:
    shards = (inputs.table(x[start : start + SHARD]) for start in range(0, len(x), SHARD))
    return inputs.write(shards, folder, use_dictionary=False)


def _embeddings(seed: int, clusters: int, skew: float, noise: float, decay: float) -> np.ndarray:
    """1M unit vectors. Cluster sizes and the axes' spreads fall as powers of their ranks."""
    rng = np.random.default_rng(seed)
    means, weights = _normal(rng, clusters, 384), np.arange(1.0, clusters + 1) ** -skew
    x = _normal(rng, 10 * SHARD, 384)
    for block in np.split(x, 100):
        block *= noise
        block += means[rng.choice(clusters, len(block), p=weights / weights.sum())]
        block *= np.arange(1, 385, dtype=np.float32) ** -decay
        block /= np.sqrt(np.vecdot(block, block))[:, None]
    return x


def _variants(store: Store) -> Iterator[tuple[str, np.ndarray, Path]]:
    for name, *shape in (
        ("50 even clusters, flat spectrum", 11, 50, 0, 1.0, 0.0),
        ("500 even clusters, steep spectrum", 12, 500, 0, 0.4, 0.8),
        ("20,000 skewed clusters", 13, 20_000, 0.8, 0.5, 0.3),
    ):
        with store.temporary() as folder:
            x = _embeddings(*shape)
            yield f"1M, {name}", x, _written(x, folder)
    yield "300,000 real sentences", inputs.load(store.sentences()), store.sentences()


def variants(store: Store) -> None:
    header = "Rows", "Command", "Passes", "Peak", "Speed-up", "Python", "Speed-up", "NumPy loop *"
    table, worst = Table("`kcenter -k 1000` in 384 dimensions", *header, "Picks"), []
    for name, x, folder in _variants(store):
        whole = command("kcenter", folder, "-c", "embedding", "-k", 1000, runs=5)
        python = call(lambda x=x: sc.kcenter(x, 1000))
        loop = peers.paced(peers.gonzalez(x), 1000, patience=1.5)
        ratios = [loop.seconds / each.seconds for each in (whole, python)]
        same = whole.value["picks"] == python.value.picks and agreement(
            python.value.picks, loop.value
        )
        table.row(
            name,
            *_cells(whole),
            *(times(ratios[0]), seconds(python.seconds), times(ratios[1]), seconds(loop.seconds)),
            f"{same or 'DIFFER'} ({len(loop.value)} run)",
        )
        worst += [(-whole.value["passes"], *ratios)] * name.startswith("1M")
    passes, by_command, by_call = np.min(worst, axis=0)
    table.row("Worst of 1M", "", int(-passes), "", times(by_command), "", times(by_call), "", "")


def _from_sentences(store: Store, *job: object) -> Timed:
    return command("kcenter", store.sentences(), "-c", "embedding", *job, runs=1)


def many_picks(store: Store) -> None:
    header = "Time", "Passes", "Peak", releases.RELEASE, "Speed-up", "Picks"
    table = Table("`kcenter -k 30000` on 300,000 real sentences", *header)
    now = _from_sentences(store, "-k", 30_000)
    earlier = shutil.which("env"), f"PYTHONPATH={releases.unpacked(store)}", COMMAND, "kcenter"
    then = process(*earlier, store.sentences(), "-c", "embedding", "-k", 30_000, "--json", runs=1)
    same = agreement(now.value["picks"], json.loads(then.value)["picks"])
    table.row(*_cells(now), seconds(then.seconds), times(then.seconds / now.seconds), same)


def most_picks(store: Store) -> None:
    """Every distinct row is picked, which takes minutes."""
    header = "Picks", "Time", "Passes", "Peak"
    table = Table("`kcenter --radius 0` on 300,000 real sentences", *header)
    timed = _from_sentences(store, "--radius", 0)
    table.row(f"{len(timed.value['picks']):,}", *_cells(timed))


def _clusters(n: int, count: int, noise: float, order: Callable = np.asarray) -> np.ndarray:
    rng = np.random.default_rng([21, count])
    x = _normal(rng, count, 64)[order(rng.integers(count, size=n))]
    if noise:
        x += noise * _normal(rng, n, 64)
    return x


def hard_shapes(store: Store) -> None:
    header = "Rows", "k", "Time", "Passes", "Peak", "Note"
    table = Table("Hard shapes in 64 dimensions, `kcenter --memory 256MiB`", *header)
    rng, n = np.random.default_rng(22), 10 * SHARD

    def run(name: str, x: np.ndarray, k: int, usual: float = 0) -> float:
        with store.temporary() as folder:
            timed = command("kcenter", _written(x, folder), "-k", k, "--memory", "256MiB", runs=1)
        note = f"{times(timed.seconds / usual)} the time without" if usual else ""
        table.row(name, f"{k:,}", *_cells(timed), note)
        return timed.seconds

    run("3M in 2,000 tight clusters", _clusters(3 * n, 2000, 1e-3), 2000)
    run("1M in 5,000 sorted clusters", _clusters(n, 5000, 0.05, np.sort), 2000)
    run("1M on a random walk", _normal(rng, n, 64).cumsum(axis=0), 2000)
    run("1M copies of 2,000 values", _clusters(n, 2000, 0), 3000)
    usual = run("1M normal", x := _normal(rng, n, 64), 1000)
    x[:, 0] += 10_000 * rng.integers(2, size=n)
    run("The same, half of them offset by 10,000 in one column", x, 1000, usual)
