"""`assign`."""

import numpy as np
import plain
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamcentroid as sc


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("metric", plain.METRICS)
def test_assign_equals_a_plain_loop(tmp_path, rng, shake, metric, seed):
    x = plain.for_metric(rng, metric, 300)
    centers = x[rng.integers(300, size=rng.choice([1, 40, 1100]))]
    folder = plain.shards(plain.table(x, id=np.arange(300) * 2), tmp_path / "in")
    result = sc.assign(
        folder, centers, metric=metric, keep="id", output=tmp_path / "out", **shake()
    )
    labels, distances = plain.nearest(x, centers, metric)
    table = pq.read_table(tmp_path / "out").to_pydict()
    assert (table["row"], table["center"]) == (list(range(300)), labels)
    assert table["id"] == list(range(0, 600, 2))
    assert table["distance"] == pytest.approx(distances, rel=1e-9, abs=0)
    assert [c.size for c in result.clusters] == np.bincount(labels, minlength=len(centers)).tolist()
    own = np.array(table["distance"])[np.array(labels) == labels[0]]
    assert (result.clusters[labels[0]].radius, result.radius) == (own.max(), max(table["distance"]))


def test_assign_keeps_skipped_rows_and_leaves_out_filtered_ones(tune):
    tune(chunk=2)
    table = pa.table({"v": [None, None, [0.0], [9.0], [7.0], None], "id": list("abcdef")})
    result = sc.assign(table, np.array([[1], [8]]), on_invalid="skip", where="id != d", keep="id")
    assert result.table.to_pydict() == {
        "row": [0, 1, 2, 4, 5],
        "center": [None, None, 0, 1, None],
        "distance": [None, None, 1, 1, None],
        "id": list("abcef"),
    }


def test_a_result_gives_its_column_and_metric_to_new_data(run, tmp_path, data):
    both = data.append_column("w", data["v"])
    plain.write(both, tmp_path / "both.parquet")
    picked = run(
        "kcenter",
        "both.parquet",
        "-c",
        "w",
        "-k",
        4,
        "--metric",
        "cosine",
        "-o",
        "p.parquet",
        "--json",
    )
    for source in ("both.parquet", "in"):
        assert (
            run("assign", source, "--centers", "p.parquet", "-o", "out", "--json")["radius"]
            == picked["radius"]
        )
    plain.write(np.eye(5), tmp_path / "five.parquet")
    assert "3-dimensional" in run("assign", "five.parquet", "--centers", "p.parquet", status=3)


def test_assign_replaces_only_its_own_folder(run, tmp_path, data):
    run("assign", "in", "--centers", "in/part-000.parquet", "-o", "out")
    (tmp_path / "out" / "mine.txt").write_text("notes")
    for output in ("out", "in"):
        assert "did not write" in run("assign", "in", "--centers", "in", "-o", output, status=2)
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_center_numbers_identify_the_center_however_it_was_grouped():
    table = pa.table({"v": [[0.0], [1.0], [10.0], [11.0]], "g": list("bbaa")})

    def labels(centers, **options):
        return sc.assign(table, centers, **options).table["center"].to_pylist()

    assert labels(sc.kcenter(table, 2), group_by="g") == [0, 0, 1, 1]
    assert labels(sc.kcenter(table, 1, group_by="g"), group_by="g") == [0, 0, 0, 0]
    assert labels(sc.kcenter(table, 1, group_by="g")) == [1, 1, 0, 0]
    assert labels(table, group_by="g") == [0, 1, 2, 3]
    assert labels(np.array([5.0])) == [0, 0, 0, 0]


@pytest.mark.parametrize("count", [1, 7, 1000])
def test_the_farthest_rows_equal_a_plain_ranking(tmp_path, rng, shake, count):
    x, keys = rng.integers(5, size=(300, 3)).astype(float), rng.integers(3, size=300)
    x[5] = np.nan
    table = plain.table(x, key=keys)
    folder, centers = plain.shards(table, tmp_path), table[10:40].filter(keys[10:40] < 2)

    def ranked(rows, distances):
        return [row for _, row in sorted(zip(-np.array(distances), rows))][:count]

    rows, options = np.delete(np.arange(300), 5), {"farthest": count, "on_invalid": "skip"}
    given = np.array(centers["v"].to_pylist())
    assert sc.assign(folder, centers, **options, **shake()).farthest == ranked(
        rows, plain.nearest(x[rows], given)[1]
    )
    result = sc.assign(folder, centers, group_by="key", **options)
    own = [rows[keys[rows] == key] for key in (0, 1)]
    distances = [
        plain.nearest(x[at], given[centers["key"].to_numpy() == key])[1]
        for key, at in enumerate(own)
    ]
    assert [group.farthest for group in result.groups] == [*map(ranked, own, distances), []]
    assert result.farthest == ranked(np.concatenate(own), np.concatenate(distances))


def test_the_summary_shows_the_farthest_rows(run, tmp_path):
    plain.write(
        plain.table(np.array([[0.0], [9], [1]]), name=["a", "junk", "c"]), tmp_path / "a.parquet"
    )
    plain.write(np.zeros((1, 1)), tmp_path / "c.parquet")
    words = ["assign", "a.parquet", "--centers", "c.parquet", "--show", "name"]
    assert "rows 1, 2\n  row  name\n    1  junk\n    2  c" in run(*words, "--farthest", 2)
    assert "Give --farthest" in run(*words, status=2)


def test_a_name_that_is_not_text_is_refused():
    with pytest.raises(sc.UsageError, match="keep takes column names as text"):
        sc.assign(np.eye(2), np.eye(2), keep=1.5)
