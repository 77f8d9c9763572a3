"""The result file, and results in Python."""

import copy
import pickle

import numpy as np
import plain
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from edits import rewrite

import streamcentroid as sc
from streamcentroid.results import report_columns


def test_the_result_file_holds_whole_rows_in_pick_order(run, tmp_path, data):
    report = run("kcenter", "in", "-k", 5, "-o", "picks.parquet", "--json")
    table = pq.read_table("picks.parquet")
    assert table.column_names == [
        *data.column_names,
        "pick",
        "row",
        "source_file",
        "source_row",
        "radius",
    ]
    assert table["id"].to_pylist() == table["row"].to_pylist() == report["picks"]
    assert table["source_row"].to_pylist() == [row % 40 for row in report["picks"]]
    x = np.array(data["v"].to_pylist())
    assert table["radius"].to_pylist() == [plain.gonzalez(x, k)[1] for k in range(1, 6)]
    stored = sc.open_result("picks.parquet")
    assert plain.figures(stored) == plain.figures(report)
    assert stored.table["v"] == table["v"]
    assert stored.arguments["k"] == 5
    assert pickle.loads(pickle.dumps(stored)).picks == report["picks"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "picks.parquet"]


def test_a_users_column_keeps_its_name(tmp_path):
    table = plain.table(
        np.eye(3), row=["a", "b", "c"], _row=[7, 8, 9], radius=[0, 0, 0], center=[1] * 3
    )
    output = tmp_path / "picks.arrow"
    sc.kcenter(table, 1, output=output)
    result = sc.kcenter(table, 1, from_=output, output=output)
    assert result.table.select(["row", "_row", "__row", "_radius"]).to_pydict() == {
        "row": ["a", "b"],
        "_row": [7, 8],
        "__row": [None, 1],
        "_radius": [None, 2**0.5],
    }
    assert sc.verify(output, table).valid
    names = sc.assign(table, output, keep=["row", "center"]).table.column_names
    assert names == ["_row", "_center", "distance", "row", "center"]


def test_an_arrays_picks_are_those_that_it_held_at_the_time():
    x = np.eye(3)
    result = sc.kcenter(x, 2)
    x[:] = 0
    assert result.table["vector"].to_pylist() == [[1, 0, 0], [0, 1, 0]]


def test_a_later_format_and_other_files_are_refused(run, data):
    run("kcenter", "in", "-k", 2, "-o", "p.parquet")
    rewrite("p.parquet", lambda record: record.update(format=3))
    assert "later version" in run("verify", "p.parquet", status=3)
    assert "holds no result" in run("verify", "in/part-000.parquet", status=3)


def test_a_replaced_file_does_not_stand_in_for_a_result(tmp_path):
    first = sc.kcenter(np.eye(6), 5, output=tmp_path / "p.parquet")
    sc.kcenter(np.eye(6), 2, output=tmp_path / "p.parquet")
    with pytest.raises(sc.TryAgainError, match="changed"):
        sc.assign(np.eye(6), first)


def test_a_result_can_be_copied_and_inspected():
    result = sc.kcenter(np.eye(4), 2)
    twin = copy.deepcopy(result)
    twin.radius /= 2
    assert "radius" in result
    assert (sc.verify(result).valid, sc.verify(twin).valid) == (True, False)


@pytest.mark.parametrize("name", ["p.parquet", "p.arrow"])
def test_the_record_does_not_grow_with_picks_or_groups(tmp_path, rng, name):
    keys = np.arange(6000) // 2 * 0.5
    keys[:4] = np.nan
    table, path = plain.table(rng.random((6000, 2)), key=keys, groups=keys), tmp_path / name
    expected = sc.kcenter(table, 1, group_by="key")
    for options in ({"k": 6000}, {"k": 1, "group_by": "key"}):
        sc.kcenter(table, output=path, **options)
        schema = pq.read_schema(path) if name == "p.parquet" else pa.ipc.open_file(path).schema
        assert len(schema.metadata[b"streamcentroid"]) < 1500
    stored = sc.open_result(path)
    assert plain.figures(stored) == plain.figures(expected)
    assert stored.table.column_names == expected.table.column_names
    assert sc.verify(path, table).failures == []
    assert "_groups" not in sc.kcenter(table, 1, from_=path).table.column_names


def test_a_report_with_more_entries_than_there_are_rows(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(report_columns, "LONGEST_INLINE", 100)
    result = sc.assign(rng.random((3, 2)), rng.random((50, 2)), output=tmp_path / "out")
    assert "clusters" in pq.read_table(tmp_path / "out").column_names
    assert sc.open_result(tmp_path / "out").clusters == result.clusters


def test_a_notebook_gets_text_as_text_and_the_rows_in_one_call():
    import pandas as pd
    import polars as pl

    result = sc.kcenter(plain.table(np.eye(3), id=[7, 8, 9]), 2)
    result.passed_over.append("<script>")
    assert "<th>radius</th><td>1.414" in result._repr_html_()
    assert "&lt;script&gt;" in result._repr_html_()
    assert (
        pl.DataFrame(result)["id"].to_list()
        == pd.DataFrame.from_arrow(result)["id"].tolist()
        == [7, 8]
    )


def test_show_prints_a_column_as_text(run, tmp_path):
    plain.write(plain.table(np.eye(2), name=["red\x1b[31m\nline", None]), tmp_path / "a.parquet")
    summary = run("kcenter", "a.parquet", "-k", 2, "--show", "name")
    assert "  row  name\n    0  red\\x1b[31m line\n    1  (null)\n" in summary
    assert 'no column "nome"' in run("kcenter", "a.parquet", "-k", 2, "--show", "nome", status=3)


def test_a_row_that_is_a_center_already_is_never_added(run, tmp_path, rng):
    plain.write(
        plain.table(rng.random((12, 2)), g=["rare"] * 2 + ["common"] * 10), tmp_path / "a.parquet"
    )
    words = ["kcenter", "a.parquet", "-k", 3, "--group-by", "g"]
    run(*words, "-o", "p.parquet")
    assert "fewer than -k" in run(*words, "--from", "p.parquet", "-o", "p.parquet")
    assert [len(group.picks) for group in sc.open_result("p.parquet").groups] == [3, 0]
    assert "Valid" in run("verify", "p.parquet")
    assert run("kcenter", "a.parquet", "-k", 30, "--from", "a.parquet", "--json")["picks"] == []
