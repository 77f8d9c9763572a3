"""The plain loop for `dedup`, and sizes at which a few hundred rows take every path."""

import numpy as np
import plain

from streamcentroid.algorithms.dedup import short_codes, sizing, stores, tables


def greedy(x, radius, metric="euclidean", order=None, given=None, against=False):
    """Each dropped row, its kept row and their distance, by rising row."""
    (key, report), x = plain.METRICS[metric], plain._exact(x, metric)
    kept = x[:0] if given is None else plain._exact(given, metric)
    numbers, dropped = list(range(len(kept))), []
    for row in range(len(x)) if order is None else order.tolist():
        keys = key(kept, x[row])
        if len(keys) and report(keys.min()) <= radius:
            dropped.append((row, numbers[keys.argmin()], float(report(keys.min()))))
        elif not against:
            kept = np.concatenate([kept, x[row : row + 1]])
            numbers.append(row)
    return sorted(dropped)


def shrink(monkeypatch, rng, always=False):
    """At random. With `always`, cells and codes are used however little they help."""

    def choose(module, **choices):
        for name, values in choices.items():
            monkeypatch.setattr(module, name, values[rng.integers(len(values))])

    choose(sizing, LEAF_ROWS=[2, 16, 64], BLOCK_ROWS=[100, 10**4], BLOCK_PER_CELL=[1])
    choose(sizing, VISITORS=[50, 10**4], RESIDENTS=[90, 10**4], ALONE_ROWS=[8, 300])
    choose(sizing, CROWD=[2, 32], SUSPECT=[1, 8], TASK_PAIRS=[1 << 16], SAMPLE_ROWS=[64])
    choose(sizing, INDEXED_FROM=[0] if always else [0, 0, 0, 1], ROWS_PER_CELL=[0.05, 1])
    choose(sizing, USELESS_SHARE=[2], CANDIDATE_SECONDS=[0, 1e-9] if always else [0, 1e-9, 1])
    choose(sizing, PAIRS_PER_CELL=[0])
    choose(short_codes, MOST_PAIRS=[30, 10**4])
    choose(tables, BLOCK=[20, 1024], TINY=[0, 1 << 14], CROWD=[0, 8])
    cells = int(rng.choice([3, 20, 70] if always else [0, 3, 20]))
    monkeypatch.setattr(sizing, "cell_count", lambda *_: cells)
    if rng.integers(2):
        store = stores.RowStore.__init__
        monkeypatch.setattr(
            stores.RowStore, "__init__", lambda *given: store(*given[:3], 0, *given[4:])
        )
