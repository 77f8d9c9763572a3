import numpy as np
import pytest

from streamcentroid.algorithms.kmeans import rows, sizing
from streamcentroid.algorithms.kmeans.lloyd import fit, train
from streamcentroid.algorithms.kmeans.objective import Objective
from streamcentroid.metrics.catalog import METRICS

EUCLIDEAN = METRICS["euclidean"]


def blobs(rng, count, width, size=40, spread=0.05):
    middles = rng.normal(size=(count, width))
    x = middles.repeat(size, axis=0) + spread * rng.normal(size=(count * size, width))
    return x, x.reshape(count, size, width).mean(axis=1)


@pytest.fixture
def by_codes(monkeypatch):
    monkeypatch.setattr(sizing, "CODED_FROM", 0)
    monkeypatch.setattr(sizing, "MOST_ROUNDS", 0)


@pytest.mark.parametrize("median", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("width", [3, 21])
def test_neither_kernels_nor_threads_change_a_bit(
    rng, monkeypatch, by_codes, width, metric, median
):
    monkeypatch.setattr(rows, "THREADED_FROM", 0)
    x, given = rng.normal(size=(700, width)).astype(np.float32), (30, 5, METRICS[metric], median)
    assert np.array_equal(train(x, *given), train(x, *given, compiled=True, threads=3))
    assert not np.array_equal(train(x, *given), train(x, 30, 6, *given[2:]))


def test_probing_costs_little_and_changes_no_bit_with_the_kernels(rng, monkeypatch, by_codes):
    x = blobs(rng, 30, 16, size=100, spread=0.4)[0]
    exact = train(x, 200, compiled=True)
    monkeypatch.setattr(rows, "PROBED_FROM", 0)
    probed = train(x, 200, compiled=True, threads=2)
    assert np.array_equal(probed, train(x, 200))
    assert not np.array_equal(probed, exact)
    found, usual = (EUCLIDEAN.table(x, each).min(axis=1).mean() for each in (probed, exact))
    assert found < 1.02 * usual


def test_training_tells_how_far_it_has_come(rng):
    x = rng.normal(size=(500, 2))
    steps = fit(x, np.arange(500), 9, 0, Objective(EUCLIDEAN), rows.Speed(), False)
    assert [(s.stage, s.done) for s in steps] == [("training", t / 32) for t in range(32)]


@pytest.mark.parametrize("size", [1e-140, 1, 1e140])
def test_each_of_many_blobs_gets_its_mean(rng, size):
    x, means = blobs(rng, 60, 16)
    assert EUCLIDEAN.table(means, train(x * size, 60) / size).min(axis=1).max() < 1e-20


def test_small_data_ends_where_lloyds_step_moves_nothing(rng):
    x = rng.normal(size=(500, 2))
    centers = train(x, 9)
    labels = EUCLIDEAN.table(x, centers).argmin(axis=1)
    assert np.allclose(centers, [x[labels == j].mean(axis=0) for j in range(9)], atol=1e-12)


@pytest.mark.parametrize("spread", [0.3, 1e-5])
def test_codes_are_used_only_where_they_cost_little(rng, by_codes, spread):
    x, means = blobs(rng, 20, 32, spread=spread)
    found, best = (EUCLIDEAN.table(x, each).min(axis=1).mean() for each in (train(x, 20), means))
    assert found < 1.01 * best


def test_copies_give_no_more_centers_than_there_are_distinct_rows(rng):
    x = np.zeros((20_000, 4))
    x[[7, 9000]] = np.eye(4)[:2]
    assert sorted(train(x, 5).tolist()) == np.unique(x, axis=0).tolist()


def test_a_median_may_be_one_of_the_rows():
    x = np.array([[0.0, 0], [0, 0], [0, 0], [1, 0], [0, 1000]])
    assert np.abs(train(x, 1, median=True)).max() < 1e-9


def test_no_center_is_left_without_rows(rng, monkeypatch):
    monkeypatch.setattr(sizing, "MOST_ROUNDS", 0)
    x = rng.standard_t(1, size=(6000, 3))
    assert len(set(EUCLIDEAN.table(x, train(x, 500)).argmin(axis=1))) == 500
