"""Files as other libraries really save them."""

import re

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clean import PICKS, X, assert_reads_as_x

import streamcentroid as sc


def test_null_arrays_from_duckdb_get_a_remedy_that_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "SELECT (CASE WHEN i != 1 THEN [i, 7] END)::FLOAT[2] AS v FROM range(3) t(i)"
    duckdb.sql(f"COPY ({rows}) TO 'old.parquet'")
    with pytest.raises(sc.InputError, match="DuckDB wrote a NULL") as error:
        sc.stats("old.parquet", on_invalid="skip")
    duckdb.sql(re.search(r"COPY .*'", str(error.value))[0])
    found = sc.stats("new.parquet", on_invalid="skip")
    assert (found.rows, found.skipped, found.centroid.tolist()) == (2, 1, [1, 7])


def test_lists_of_categories_from_polars_reach_the_result(tmp_path):
    tags = [[f"tag {row % 3}", "all"] for row in range(60)]
    frame = pl.DataFrame({"v": X, "tags": pl.Series(tags, dtype=pl.List(pl.Categorical))})
    frame.write_ipc(tmp_path / "a.arrow")
    assert assert_reads_as_x(tmp_path).table["tags"].to_pylist() == [tags[row] for row in PICKS]


def test_lists_stay_lists_whatever_their_items_are_called(tmp_path):
    (tmp_path / "in").mkdir()
    for name, rows in (("element", X[:30]), ("item", X[30:])):
        table = pa.table({"v": pa.array(rows.tolist(), pa.list_(pa.field(name, pa.int64())))})
        pq.write_table(table, tmp_path / f"in/{name}.parquet", use_compliant_nested_type=False)
    assert_reads_as_x(tmp_path / "in")
    sc.kcenter(tmp_path / "in", 8, dataset=tmp_path / "out")
    written = pq.read_table(tmp_path / "out")["v"]
    assert (written.type, written.to_pylist()) == (pa.list_(pa.int64()), X[sorted(PICKS)].tolist())
