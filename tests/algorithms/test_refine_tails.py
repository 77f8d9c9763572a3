"""A stray row beside a center is well served, and must still be covered once that center moves."""

import numpy as np

import streamcentroid as sc
from streamcentroid.algorithms.refine import tuning


def test_a_coreset_does_nearly_as_well_as_all_the_rows(monkeypatch):
    xs = [np.random.default_rng(seed).standard_t(4, (4000, 2)) for seed in range(4)]
    monkeypatch.setattr(tuning, "STAGE_STEPS", 4_000_000)
    best = [sc.kcenter(x, 15, refine=True).radius for x in xs]
    monkeypatch.setattr(tuning, "spread_rows", lambda k, rows=4000: min(rows, 6 * k))
    monkeypatch.setattr(tuning, "sample_rows", lambda k, width: 400)
    monkeypatch.setattr(tuning, "added_rows", lambda k, width, number=0: 600)
    monkeypatch.setattr(tuning, "candidates", lambda k, is_local=False: 400)
    found = [sc.kcenter(x, 15, refine=True).radius for x in xs]
    assert np.divide(found, best).max() < 1.03
