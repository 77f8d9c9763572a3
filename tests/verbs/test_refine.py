"""`kcenter --refine` and `--outliers`."""

from itertools import combinations

import numpy as np
import plain
import pytest
from common import Checks
from edits import rewrite

import streamcentroid as sc
from streamcentroid.algorithms.refine import tuning
from streamcentroid.algorithms.refine.ranks import rank, rank_table
from streamcentroid.metrics import metric_for
from streamcentroid.verbs.kcenter import refined


@pytest.fixture
def small(monkeypatch):
    """A coreset of a few dozen rows, so that some hundreds take the paths that billions do."""
    patch, stages = monkeypatch.setattr, tuning.stages
    patch(tuning, "stages", lambda *arguments: stages(*arguments)[:2])
    patch(tuning, "STAGE_STEPS", 40_000)
    patch(tuning, "spread_rows", lambda k, rows=3000: min(rows, 3 * k))
    patch(tuning, "elements", lambda k: 70)
    patch(tuning, "sample_rows", lambda k, width: 80)
    patch(tuning, "candidates", lambda k, is_local=False: 60)
    patch(tuning, "added_rows", lambda k, width, number=0: 30)
    patch(tuning, "LAYER", 4)
    patch(tuning, "PART", 4)


class Searching(Checks):
    def call(self, source="in", **options):
        """The least memory is greater than for other verbs, as numba is always loaded."""
        return super().call(
            source, **options | ({"memory": "208MiB"} if "memory" in options else {})
        )


class TestRefine(Searching):
    verb, arguments = "kcenter", {"k": 5, "refine": True}


@pytest.mark.usefixtures("small")
class TestOutliersFromCenters(Searching):
    verb, arguments = "kcenter", {"k": 6, "outliers": "5%", "from_": "CENTERS", "metric": "cosine"}
    test_the_real_peak_is_within_the_memory_that_it_asks_for = None


@pytest.mark.usefixtures("small")
class TestFewerCenters(Searching):
    verb, arguments = "kcenter", {"radius": 0.9, "k": 16, "outliers": 3}
    test_the_real_peak_is_within_the_memory_that_it_asks_for = None


def distances(x, centers, metric):
    return np.array([plain.nearest(x, center[None], metric)[1] for center in centers])


def assert_true_to_the_rows(result, x, outliers, metric="euclidean", given=None):
    centers = x[result.picks] if given is None else np.concatenate([given, x[result.picks]])
    labels, gaps = map(np.array, plain.nearest(x, centers, metric))
    unpicked = np.sort(np.delete(gaps, result.picks))[::-1]
    assert len(set(result.picks) | set(result.outliers)) == len(result.picks + result.outliers)
    assert gaps[result.outliers] == pytest.approx(unpicked[:outliers], rel=1e-7, abs=0)
    assert result.radius == pytest.approx(
        np.append(unpicked, [0] * (outliers + 1))[outliers], rel=1e-7, abs=0
    )
    assert sc.verify(result).failures == []
    if metric not in ("haversine", "cosine"):  # whose near ties may go either way
        gaps[result.outliers] = 0
        reaches = [gaps[labels == label].max(initial=0) for label in range(len(centers))]
        column = result.table["radius"].to_pylist()
        assert column[result.inherited :] == pytest.approx(
            reaches[result.inherited :], rel=1e-7, abs=0
        )


@pytest.mark.parametrize("outliers", [0, 1, 3])
def test_it_finds_the_optimum_of_tiny_inputs_and_no_bound_is_above_that(rng, outliers):
    found = []
    for _ in range(60):
        metric, k = str(rng.choice(list(plain.METRICS))), int(rng.integers(1, 5))
        x, given = np.split(plain.for_metric(rng, metric, int(rng.integers(9, 17))), [-2])
        given = given if rng.random() < 0.3 else None
        base = np.inf if given is None else distances(x, given, metric).min(axis=0)
        gaps = distances(x, x, metric)[list(combinations(range(len(x)), k))].min(axis=1)
        best = np.sort(np.minimum(gaps, base))[:, -1 - outliers].min()
        result = sc.kcenter(x, k, metric=metric, from_=given, outliers=outliers)
        assert_true_to_the_rows(result, x, outliers, metric, given)
        assert result.lower_bound <= result.row_bound <= best * (1 + 1e-9)
        found.append(result.radius <= best * (1 + 1e-9))
    assert np.mean(found) >= 0.95


@pytest.mark.parametrize("metric", plain.METRICS)
def test_a_coreset_gives_exact_figures_and_the_same_picks_however_it_runs(
    rng, small, shake, monkeypatch, metric
):
    for outliers in (0, 4, 45):
        x, k, reports = plain.for_metric(rng, metric, 400), int(rng.integers(1, 12)), []
        for compiled_from in (-1, np.inf):
            monkeypatch.setattr(refined, "COMPILED_FROM", compiled_from)
            result = sc.kcenter(x, k, metric=metric, outliers=outliers, **shake())
            reports.append(plain.figures(result))
        assert reports[0] == reports[1]
        assert_true_to_the_rows(result, x, outliers, metric)
        assert len(result.picks) == k
        assert result.radius <= sc.kcenter(x, k, metric=metric).radius


@pytest.mark.parametrize("metric", plain.METRICS)
def test_ranks_are_those_of_the_reference(rng, metric):
    reference = metric_for(metric)
    for compiled in (False, True) * 5:
        x = plain.for_metric(rng, metric, 150)
        found = rank_table(reference.filter(x, compiled), x, x[:40])
        assert (found == rank(reference.table(x, x[:40]))).all()


def test_the_row_bound_is_the_least_distance_to_a_second_witness(rng):
    x = rng.standard_normal((300, 20))
    witnesses = x[plain.gonzalez(x, 4 + 2 + 1)[0]]
    result = sc.kcenter(x, 4, outliers=2)
    assert result.row_bound == pytest.approx(
        np.sort(distances(x, witnesses, "euclidean").T)[:, 1].min()
    )
    assert result.lower_bound == sc.kcenter(x, 4 + 2).lower_bound


def test_rounds_close_in_on_the_optimum_past_the_coreset(small, monkeypatch):
    monkeypatch.setattr(tuning, "STAGE_STEPS", 400_000)
    x = np.arange(3000.0)[:, None]
    assert sc.kcenter(x, 3).radius == 749 + 1
    assert 500 <= sc.kcenter(x, 3, refine=True).radius <= 550
    assert len(sc.kcenter(x, radius=330).picks) == 9
    assert len(sc.kcenter(x, radius=330, refine=True).picks) == 5


def test_a_radius_takes_the_fewest_centers_and_k_is_a_limit():
    x = np.arange(35.0)[:, None]
    assert sc.kcenter(x, radius=3, refine=True).picks == [3, 10, 17, 24, 31]
    assert len(sc.kcenter(x, radius=3, outliers=7).picks) == 4
    assert sc.kcenter(x, 5, radius=3, refine=True).radius == 3
    assert sc.kcenter(x, 4, radius=3, refine=True).radius == 4
    assert sc.kcenter(x, radius=3, from_=x[[3, 10, 17, 24]], outliers=7).picks == []
    assert sc.kcenter(x, radius=40, from_=x[:1], refine=True).picks == []
    assert sc.kcenter(x, 3, from_=x, refine=True).picks == []
    assert sc.kcenter(x, 2, start=0, refine=True).picks == [0, 23]


@pytest.mark.parametrize(("fixed", "picks"), [({"start": 0}, 2), ({"from_": np.zeros((1, 1))}, 1)])
def test_a_radius_that_the_fixed_center_alone_cannot_reach_ends(fixed, picks):
    result = sc.kcenter(np.arange(20.0)[:, None], radius=10, refine=True, **fixed)
    assert len(result.picks) == picks
    assert result.radius <= 10


def test_junk_is_listed_and_not_picked(rng):
    x = rng.standard_normal((500, 30))
    junk = rng.choice(np.arange(1, 500), 8, replace=False)
    x[junk] *= 30
    assert set(junk) <= set(sc.kcenter(x, 20).picks)
    assert set(junk) <= set(sc.kcenter(x, 20, outliers=12).outliers)


def test_a_metric_of_ones_own_is_served(rng):
    x = rng.random((40, 3))
    own = sc.kcenter(x, 3, outliers=2, metric=lambda a, b: np.abs(a[:, None] - b).sum(axis=2))
    assert own.picks == sc.kcenter(x, 3, outliers=2, metric="manhattan").picks


@pytest.mark.parametrize(
    ("outliers", "count"), [("3", 3), (np.int8(3), 3), ("2.5%", 2), ("29 %", 29), (500, 98), (0, 0)]
)
def test_outliers_are_a_count_or_a_share(rng, outliers, count):
    x = rng.random((100, 2))
    result = sc.kcenter(x, 2, outliers=outliers)
    assert len(result.outliers) == count
    assert_true_to_the_rows(result, x, count)


@pytest.mark.parametrize("outliers", [-1, 0.01, "100%", "some", "", True])
def test_other_outliers_are_refused(outliers):
    with pytest.raises(sc.UsageError, match="like 1%"):
        sc.kcenter(np.eye(3), 1, outliers=outliers)


def test_too_many_centers_are_refused(rng, monkeypatch):
    with pytest.raises(sc.UsageError, match="up to 1,000 centers"):
        sc.kcenter("nowhere", 1001, refine=True)
    for outliers in (0, 5):
        with pytest.raises(sc.InputError, match="more than the 1,000 picks"):
            sc.kcenter(rng.random((1200, 2)), radius=0, outliers=outliers)


def test_past_some_outliers_no_bound_is_claimed(run, data, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_BOUNDED", 5)
    words = "kcenter", "in", "-k", 3, "--outliers", "10%"
    assert "no bound" in run(*words, "-o", "out.parquet")
    assert "Valid" in run("verify", "out.parquet")
    assert run(*words, "--where", "key = 0", "--json")["row_bound"] > 0


def test_the_summary_says_how_far_from_the_best_it_can_be(run, tmp_path):
    plain.write(np.r_[np.arange(21.0), 1000][:, None], tmp_path / "in.parquet")
    summary = run("kcenter", "in.parquet", "-k", 3, "--outliers", 1, "-o", "out.parquet")
    assert "Left out 1 outlier, farthest first: 21\n" in summary
    assert "every other row is within 3 of a center" in summary
    assert "no 3 rows could reach a smaller radius" in summary
    assert "under 5, so this is at most 2 times" in run(
        "kcenter", "in.parquet", "-k", 1, "--outliers", 2
    )
    rewrite("out.parquet", lambda record: record["report"].update(outliers=[20]))
    assert not sc.verify("out.parquet").valid
