"""The kept rows are a plain loop's, whichever way the search goes."""

import numpy as np
import plain
import pytest
from common import workers
from tuning_dedup import greedy, shrink

import streamcentroid as sc
from streamcentroid.algorithms.dedup import short_codes, sizing, tables


def found(result):
    return list(zip(*(result.table[name].to_pylist() for name in ("row", "kept_row", "distance"))))


def a_distance(rng, x, metric):
    """One that some pair has exactly, and that drops few rows or many."""
    key, report = plain.METRICS[metric]
    x = plain._exact(x, metric)
    keys = np.sort(np.concatenate([key(x, x[i]) for i in rng.integers(len(x), size=4)]))
    return float(report(keys[int(len(keys) * rng.choice([0, 0.01, 0.03, 0.1, 0.5]))]))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("metric", plain.METRICS)
def test_any_data_and_any_sizes(rng, shake, monkeypatch, tmp_path, metric, seed):
    x = plain.for_metric(rng, metric, int(rng.choice([30, 300, 600])))
    radius, scores = a_distance(rng, x, metric), rng.integers(5, size=len(x))
    radius *= 1 + 1e-9 * (metric == "haversine")  # whose plain formula rounds in another way
    how, options = rng.choice(["alone", "prefer", "from_", "against"]), shake()
    shrink(monkeypatch, rng)
    order, given = None, x[:0]
    if how == "prefer":
        order, options["prefer"] = np.argsort(-scores, kind="stable"), "score desc"
    elif how != "alone":
        given = options[how] = x[rng.integers(len(x), size=rng.choice([1, 40, 200]))]
    shards = plain.shards(plain.table(x, score=scores), tmp_path / "in")
    bits = {"bits": "bytes"} if metric in ("hamming", "tanimoto") else {}
    result = sc.dedup(shards, radius=radius, metric=metric, column="v", **bits, **options)
    expected = greedy(x, radius, metric, order, given, how == "against")
    assert [pair[:2] for pair in found(result)] == [pair[:2] for pair in expected]
    assert [pair[2] for pair in found(result)] == pytest.approx([p[2] for p in expected], rel=1e-9)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shape", ["clusters", "chain", "bursts", "lattice"])
def test_cells_and_codes(rng, tune, monkeypatch, shape, seed):
    n, d, radius = 900, int(rng.choice([4, 9, 33, 70])), 1.0
    centers = 3 * rng.standard_normal((30, d))
    x = {
        "clusters": centers[rng.integers(30, size=n)] + rng.standard_normal((n, d)) * 0.8 / d**0.5,
        "chain": np.cumsum(rng.standard_normal((n, d)) * 0.4 / d**0.5, axis=0),
        "bursts": np.repeat(centers[:9], 100, axis=0) + rng.standard_normal((n, d)) * 1e-3,
        "lattice": np.pad(rng.integers(6, size=(n, 4)), ((0, 0), (0, d - 4))),
    }[shape].astype(np.float32)
    tune(compiled=True)
    shrink(monkeypatch, rng, always=True)
    assert found(sc.dedup(x, radius=radius, threads=2)) == greedy(x, radius)


@pytest.mark.parametrize("size", [1e-100, 1.0])
@pytest.mark.parametrize("against", [False, True])
def test_a_deep_tree_with_ties_and_copies(rng, tune, against, size):
    x = rng.integers(80, size=(5000, 2)) * size
    given, radius = np.repeat(x[:600], 4, axis=0)[: 2400 * against], 1.2 * size
    tune(compiled=True)
    result = sc.dedup(x, radius=radius, against=given if against else None)
    assert found(result) == greedy(x, radius, given=given, against=against)


def test_workers_compare_codes_as_threads_do(rng, tune, monkeypatch):
    x = rng.standard_normal((300, 20))[rng.integers(300, size=900)]
    x += rng.standard_normal(x.shape) / 6
    tune(compiled=True)
    shrink(monkeypatch, rng, always=True)
    monkeypatch.setattr(sizing, "TASK_PAIRS", 1024)
    assert found(sc.dedup(x, radius=1, cluster=workers())) == greedy(x, 1)


def test_a_crowd_of_copies_is_not_compared_pair_by_pair(rng, tune, monkeypatch):
    x = rng.standard_normal((9000, 24)).astype(np.float32)
    x[4000:] = x[4000] + 1e-4 * x[4000:]
    listed, visit, within = [], short_codes.visit, tables._within

    def by_codes(*arguments):
        listed.append(len((candidates := visit(*arguments)).later))
        return candidates

    def by_vectors(*arguments):
        listed.append(len((answer := within(*arguments))[1].later))
        return answer

    monkeypatch.setattr(short_codes, "visit", by_codes)
    monkeypatch.setattr(tables, "_within", by_vectors)
    monkeypatch.setattr(sizing, "INDEXED_FROM", 0)
    tune(chunk=4096, piece=10**6, compiled=True)
    assert sc.dedup(x, radius=0.1).kept_rows.tolist() == list(range(4001))
    assert sum(listed) < 3 * len(x)


def test_a_metric_of_the_users_needs_no_triangle_inequality(rng, monkeypatch):
    x = rng.standard_normal((300, 3))
    shrink(monkeypatch, rng)
    result = sc.dedup(x, radius=0.25, metric=lambda a, b: np.square(a[:, None] - b).sum(axis=2))
    assert [pair[:2] for pair in found(result)] == [pair[:2] for pair in greedy(x, 0.5)]


@pytest.mark.parametrize("radius", [0.0, 0.3, 0.5, 0.65])
def test_tanimoto_keeps_what_leader_picker_does(rng, tune, monkeypatch, radius):
    pickers = pytest.importorskip("rdkit.SimDivFilters.rdSimDivPickers")
    from rdkit import DataStructs

    bits = (rng.random((40, 256)) < 0.05)[rng.integers(40, size=800)]
    bits |= rng.random(bits.shape) < 0.01
    prints = [DataStructs.CreateFromBitString("".join(map(str, row))) for row in bits.astype(int)]
    leaders = pickers.LeaderPicker().LazyBitVectorPick(prints, len(prints), radius)
    tune(compiled=True)
    shrink(monkeypatch, rng, always=True)
    assert sc.dedup(bits, radius=radius, metric="tanimoto").kept_rows.tolist() == list(leaders)
