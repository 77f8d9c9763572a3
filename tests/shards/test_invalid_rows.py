"""Bad rows get the cause, the place and the remedy, and leave no output."""

import numpy as np
import plain
import pyarrow as pa
import pytest
from clean import GOOD

import streamcentroid as sc


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize(
    ("row", "metric", "cause"),
    [
        (None, "euclidean", "is null"),
        ([1.0, None], "euclidean", "null element"),
        ([1.0, np.nan], "manhattan", "NaN"),
        ([-np.inf, 1.0], "euclidean", "infinity"),
        ([1e200, 1.0], "euclidean", "overflow"),
        ([0.0, 0.0], "cosine", "is zero"),
        ([90.5, 0.0], "haversine", "latitude 90.5"),
        ([1.0, 2.0, 3.0], "euclidean", "3 values, expected 2"),
        ([], "euclidean", "0 values, expected 2"),
    ],
)
def test_an_invalid_row(tmp_path, run, refused, row, metric, cause, suffix):
    plain.write(pa.table({"v": GOOD[:1]}), tmp_path / "in" / f"a{suffix}")
    plain.write(pa.table({"v": [GOOD[1], row, GOOD[2]]}), tmp_path / "in" / f"b{suffix}")
    refused("in", "--metric", metric, says=[f"b{suffix}, row 1:", cause, "--on-invalid skip"])
    report = run("kcenter", "in", "-k", 3, "--metric", metric, "--on-invalid", "skip", "--json")
    assert (sorted(report["picks"]), report["rows"], report["skipped"]) == ([0, 1, 3], 3, 1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nan_in_an_array(dtype):
    x = np.ones((50, 3), dtype)
    x[17, 2] = np.nan
    for view in (x, x[:, ::2], np.ma.masked_invalid(x)):
        with pytest.raises(sc.InputError, match=r"Row 17: .* NaN"):
            sc.stats(view)
        assert sc.stats(view, on_invalid="skip").rows == 49


def test_large_float32_values_are_fine():
    x = np.array([[3e38, 0], [-3e38, 0], [0, 1e-44]], np.float32)
    assert sc.kcenter(x, 2).radius == float(x[0, 0])


def test_ragged_rows_whose_total_divides_evenly(tmp_path, refused):
    plain.write(pa.table({"v": [[1, 2], [3, 4, 5], [6]]}), tmp_path / "a.parquet")
    refused("a.parquet", says=["a.parquet, row 1:", "3 values, expected 2"])


def test_a_bad_first_row_does_not_set_the_length():
    result = sc.kcenter(pa.table({"v": [[1.0], *GOOD]}), 1, on_invalid="skip")
    assert (result.picks, result.rows, result.dimensions) == ([1], 3, 2)


def test_skipping_most_rows_for_their_length_is_refused(tmp_path, refused):
    plain.write(np.ones((100, 2)), tmp_path / "in/a.parquet")
    plain.write(np.ones((500, 3)), tmp_path / "in/b.parquet")
    refused("in", "--on-invalid", "skip", says=["most rows (500)"])


def test_too_few_usable_rows(tmp_path, run, refused):
    plain.write(plain.table(np.eye(2))[:0], tmp_path / "none.parquet")
    refused("none.parquet", says=["no rows"])
    plain.write(
        pa.table({"v": [[np.nan], [np.nan], [1.0]], "id": [0, 1, 2]}), tmp_path / "a.parquet"
    )
    refused("a.parquet", "--where", "id > 5", says=["No usable rows", "--where"])
    refused("a.parquet", "-c", "id", "--where", "id > 5", says=["3 fail --where"])
    refused("a.parquet", "--on-invalid", "skip", says=["-k 2", "1 usable"])
    refused("a.parquet", "--on-invalid", "skip", "--start", 1, says=["--start 1"])
    refused("a.parquet", "--start", 3, says=["--start 3", "0 to 2"])
    assert "the 3 rows" in run("centroid", "a.parquet", "-m", 4, status=3)
    assert "1 usable" in run("centroid", "a.parquet", "-m", 2, "--on-invalid", "skip", status=3)


def test_values_whose_squares_underflow():
    with pytest.raises(sc.InputError, match="underflow"):
        sc.kcenter(np.eye(3) * 1e-200, 2)
    assert sc.kcenter(np.eye(3) + 1e-300, 2).radius == 2**0.5


def test_integers_that_would_be_rounded_together():
    large = [2**60, 2**60 + 1, 2**60 + 90]
    both = pa.table({"a": large, "b": [0.5] * 3})
    for source, column in ((np.array(large), None), (both, "a"), (both, ["a", "b"])):
        with pytest.raises(sc.InputError, match="Subtract an offset"):
            sc.kcenter(source, 1, column=column)
    assert sc.kcenter(np.array([1, 2**60 + 1]), 1).radius == 2**60


@pytest.mark.parametrize(
    ("verb", "goal"), [(sc.kcenter, {"k": 2}), (sc.kmeans, {"k": 2}), (sc.dedup, {"radius": 1})]
)
def test_a_condition_that_leaves_no_group_is_refused(verb, goal):
    table = pa.table({"x": [1.0, 2.0, 3.0], "key": [1, 1, 2]})
    with pytest.raises(sc.InputError, match="No usable rows: 3 fail"):
        verb(table, column="x", where="key > 2", group_by="key", **goal)
