import subprocess
import sys

import numpy as np
import pytest

from streamcentroid.metrics import centers as module
from streamcentroid.metrics.base import DistanceFilter
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.metrics.centers import Centers
from streamcentroid.metrics.code_filter import CodeFilter
from streamcentroid.metrics.packed import best_instruction
from streamcentroid.metrics.reference import adds_like_numpy
from streamcentroid.metrics.search import Search
from streamcentroid.passes.protocol import NO_BOUND

from awkward import SHAPES, half_offset  # isort: skip

EUCLIDEAN = METRICS["euclidean"]
coded = pytest.mark.skipif(not best_instruction(), reason="this CPU has no such instruction")
each_filter = pytest.mark.parametrize("compiled", [False, True])
each_metric = pytest.mark.parametrize("metric", [EUCLIDEAN, METRICS["cosine"]], ids=["L2", "cos"])


@each_filter
@each_metric
@pytest.mark.parametrize("shape", SHAPES)
def test_nearest_and_tighten_agree_with_the_reference(rng, monkeypatch, shape, metric, compiled):
    monkeypatch.setattr(module, "BLOCK", 128)
    for width in 8, 13, 131:
        x = SHAPES[shape](rng, 300, width)
        y = x[rng.integers(300, size=200)]
        table = metric.table(x, y)
        centers, memo = Centers(metric.filter(x[:40], compiled), y[:60]), np.full(300, NO_BOUND)
        for count, share in (70, 0.9), (71, 0.7), (200, 0.5):
            centers.add(y[len(centers) : count])
            gaps = table[:, :count].min(axis=1)
            threshold = np.sort(gaps)[int(share * 300)]
            alive = centers.tighten(x, memo, threshold)
            assert (memo >= gaps).all()
            assert np.array_equal(alive, np.flatnonzero(memo >= threshold))
        labels, keys = centers.nearest(x)
        assert np.array_equal(labels, table.argmin(axis=1))
        assert np.array_equal(keys, gaps)


@coded
@pytest.mark.parametrize("noise", [1, 0.1, 0.01, 1e-3, 1e-6])
def test_bounds_by_codes_are_close_however_tight_the_clusters(rng, noise):
    x = rng.normal(size=(60, 256))[rng.integers(60, size=1200)]
    x += noise * rng.normal(size=x.shape)
    memo = np.full(1000, NO_BOUND)
    Centers(EUCLIDEAN.filter(x, True), x[:200]).tighten(x[200:], memo, 0.0)
    ratios = memo / EUCLIDEAN.table(x[200:], x[:200]).min(axis=1)
    assert 1 <= ratios.min() <= ratios.max() < 1.02


@coded
@each_metric
@pytest.mark.parametrize("width", [8, 9, 127, 128, 129, 257, 384, 1000, 20_001])
def test_the_compiled_reference_has_the_same_bits(rng, metric, width):
    x = rng.standard_cauchy((20, width))
    rows, columns = rng.integers(20, size=(2, 50))
    assert adds_like_numpy(width)
    for x in x, x.astype(np.float32):  # noqa: B020
        found = metric.filter(x, compiled=True).pairs_at(x, rows, x, columns)
        assert np.array_equal(found, metric.pairs(x[rows], x[columns]))


@pytest.fixture
def work(monkeypatch):
    """The rows given to each filter in turn, and the pairs left to the reference in NumPy."""
    seen = {"rows": [], "pairs": 0}
    settle, pairs_at = Search._settle, DistanceFilter.pairs_at

    def counted_rows(self, block, at, is_patient):
        seen["rows"].append((type(block.filter), len(at)))
        return settle(self, block, at, is_patient)

    def counted_pairs(self, x, rows, y, columns):
        seen["pairs"] += len(columns)
        return pairs_at(self, x, rows, y, columns)

    monkeypatch.setattr(Search, "_settle", counted_rows)
    monkeypatch.setattr(DistanceFilter, "pairs_at", counted_pairs)
    return seen


@each_filter
def test_a_far_half_of_the_rows_gets_an_origin_of_its_own(rng, work, compiled):
    x = half_offset(rng, 2000, 64)
    first = EUCLIDEAN.filter(x, compiled)
    Centers(first, x[:500]).nearest(x)
    assert [kind for kind, _ in work["rows"]] == [type(first)] * 2
    assert work["pairs"] < 1.1 * len(x)


@each_filter
def test_repeated_centers_are_not_settled_one_by_one(rng, work, compiled):
    x = rng.normal(size=(1000, 64))
    labels = Centers(EUCLIDEAN.filter(x, compiled), np.tile(x[:5], (100, 1))).nearest(x)[0]
    assert set(labels) == set(range(5))
    assert len(work["rows"]) == 1
    assert work["pairs"] < 1.1 * len(x)


@coded
def test_codes_step_down_where_one_feature_drowns_the_rest(rng, work):
    x = rng.normal(size=(1000, 64))
    x[:, 0] = 10_000 * rng.integers(12, size=1000)
    keys = Centers(EUCLIDEAN.filter(x, True), x[:800]).nearest(x[800:])[1]
    assert work["rows"][0][0] is CodeFilter
    assert work["rows"][-1][0] is not CodeFilter
    assert np.array_equal(keys, EUCLIDEAN.table(x[800:], x[:800]).min(axis=1))


@coded
def test_cached_kernels_run_in_a_process_that_never_loads_the_compiler():
    code = """
import sys, numpy as np
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.metrics.centers import Centers
x = np.eye(40)
labels = Centers(METRICS["euclidean"].filter(x, True), x[::-1].copy()).nearest(x)[0]
print(labels[0], "numba.np.arraymath" in sys.modules)
"""
    for _ in range(2):  # the first may compile
        printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["39", "False"]
