"""The result file, assign, verify and plot."""

import copy
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import plain
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamcentroid as sc

SAMPLES = Path(__file__).parent / "samples"
KINDS = {
    "kcenter": "kcenter -k 6",
    "radius": "kcenter --radius 3 --metric manhattan",
    "cosine": "kcenter -k 6 --metric cosine --where key=1",
    "grouped": "kcenter -k 3 --group-by key",
    "added": "kcenter -k 3 --from in/part-000.parquet",
    "centroid": "centroid -m 6",
    "repeats": "centroid -m 6 --repeats --group-by key",
    "random": "centroid --epsilon 0.5 --method random",
}


@pytest.fixture
def data(tmp_path, rng):
    table = plain.table(rng.standard_normal((120, 3)), key=np.arange(120) % 3, id=range(120))
    table = table.append_column("score", [[np.nan, 1.5] * 60])
    plain.shards(table, tmp_path / "in")
    return table


def rewrite(path, change_record=None, **columns):
    table = pq.read_table(path)
    record = json.loads(table.schema.metadata[b"streamcentroid"])
    if change_record:
        change_record(record)
    for name, change in columns.items():
        values = pa.array(change(table[name].to_pylist()), table[name].type)
        table = table.set_column(table.column_names.index(name), name, values)
    pq.write_table(table.replace_schema_metadata({"streamcentroid": json.dumps(record)}), path)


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


def test_picks_too_wide_for_memory_are_written_in_parts(tmp_path, rng, reads):
    table = plain.table(rng.random((200, 2)), text=[f"{i:03}" * 20_000 for i in range(200)])
    path = plain.write(table, tmp_path / "a.arrow", row_group_size=10)
    result = sc.kcenter(path, 150, memory="64MiB", output=tmp_path / "p.parquet")
    assert [text[:3] for text in result.table["text"].to_pylist()] == [
        f"{i:03}" for i in result.picks
    ]
    assert sum(reads) > 3 * 200


@pytest.mark.parametrize(
    "name", ["kcenter.parquet", "grouped.arrow", "centroid.parquet", "assigned"]
)
def test_format_1_opens_whole(name):
    """These files were written by the first release. Never write them again."""
    result = sc.open_result(SAMPLES / "format-1" / name)
    expected = json.loads((SAMPLES / "format-1" / "expected.json").read_text())[name]
    assert plain.figures(result) == expected["report"]
    assert result.table.to_pydict() == expected["table"]
    if name != "assigned":
        assert sc.verify(result, SAMPLES / "format-1" / "input.parquet").failures == []


def test_a_later_format_and_other_files_are_refused(run, data):
    run("kcenter", "in", "-k", 2, "-o", "p.parquet")
    rewrite("p.parquet", lambda record: record.update(format=2))
    assert "Upgrade" in run("verify", "p.parquet", status=3)
    assert "holds no result" in run("verify", "in/part-000.parquet", status=3)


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


@pytest.mark.parametrize("kind", KINDS)
class TestVerify:
    @pytest.fixture(autouse=True)
    def _stored(self, run, data, kind):
        run(*KINDS[kind].split(), "in", "-o", "p.parquet")

    def test_accepts_a_true_result_however_the_data_is_sharded(self, run, tmp_path, data):
        assert run("verify", "p.parquet", "--json")["passes"] <= 2
        plain.shards(data, tmp_path / "again", 7, ".arrow")
        assert "Valid" in run("verify", "p.parquet", "again")

    def test_rejects_a_changed_pick(self, run):
        rewrite("p.parquet", row=lambda rows: [*rows[:-1], (rows[-1] + 3) % 120])
        assert "not the reported picks" in run("verify", "p.parquet", status=1)

    def test_rejects_a_pick_that_is_changed_consistently(self, run, data):
        picks = sc.open_result("p.parquet").picks
        new = next(row for row in range(40 + picks[-1] % 3 + 2, 120, 3) if row not in picks)

        def change(record):
            for report in (record["report"], *record["report"].get("groups", [])[-1:]):
                report["picks"][-1] = new

        row = data.to_pylist()[new] | {"row": new}
        columns = {n: lambda values, n=n: [*values[:-1], row[n]] for n in row}
        rewrite("p.parquet", change, **columns)
        failures = run("verify", "p.parquet", "--json", status=1)["failures"]
        assert any("stored with pick" in failure for failure in failures)

    def test_rejects_a_changed_figure(self, run, kind):
        figure = "error" if KINDS[kind].startswith("centroid") else "radius"

        def change(record):
            record["report"].get("groups", [record["report"]])[0][figure] *= 0.999

        rewrite("p.parquet", change)
        assert f"{figure} is reported as" in run("verify", "p.parquet", status=1)

    def test_rejects_a_changed_stored_row(self, run):
        rewrite("p.parquet", id=lambda ids: [*ids[:-1], -1])
        assert '"id"' in run("verify", "p.parquet", status=1)
        rewrite("p.parquet", v=lambda vectors: [*vectors[:-1], [0.5, 0.5, 0.5]])
        assert "stored vector" in run("verify", "p.parquet", status=1)

    def test_rejects_changed_data(self, run, tmp_path, data):
        x, stored = np.array(data["v"].to_pylist()), sc.open_result("p.parquet")
        report = getattr(stored, "groups", [stored])[0].report()
        unpicked = report.get("witness") or min(set(range(120)) - set(stored.picks))
        x[unpicked] = x[report["picks"][0]]
        plain.shards(data.set_column(0, "v", plain.table(x)["v"]), tmp_path / "in")
        assert "has changed" in run("verify", "p.parquet", status=4)
        assert "Not valid" in run("verify", "p.parquet", "in", status=1)
        assert "Not valid" in run("verify", "p.parquet", "in/part-000.parquet", status=1)

    def test_a_new_shard_changes_the_listing(self, run, tmp_path, data):
        plain.write(data, tmp_path / "in/z.parquet")
        assert "z.parquet is new" in run("verify", "p.parquet", status=4)

    def test_plots(self, run, tmp_path):
        run("plot", "p.parquet", "-o", "p.png")
        assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_verify_checks_assignments(run, data):
    run("kcenter", "in", "-k", 4, "-o", "p.parquet")
    run("assign", "in", "--centers", "p.parquet", "--keep", "score", "-o", "out")
    assert run("verify", "out", "--json")["valid"]
    rewrite("out/assignments.parquet", center=lambda labels: [1, *labels[1:]])
    assert '"center"' in run("verify", "out", status=1)
    rewrite(
        "out/assignments.parquet", lambda record: record["report"]["clusters"][0].update(size=0)
    )
    assert "sizes" in run("verify", "out", status=1)


def test_a_plot_shows_users_text_as_text(run, tmp_path):
    table = pa.table(
        {"$x_1$": [1.0, 2, 3, 4], "y": [1.0, 5, 2, 0], "k": ["$\\bad{$", "_low\x1b"] * 2}
    )
    plain.write(table, tmp_path / "a.parquet")
    shown = run(
        "kcenter",
        "a.parquet",
        "-c",
        "$x_1$",
        "-c",
        "y",
        "-k",
        1,
        "--group-by",
        "k",
        "-o",
        "p.arrow",
    )
    assert "_low\\x1b" in shown
    run("plot", "p.arrow", "-o", "p.svg")
    picture = (tmp_path / "p.svg").read_text()
    assert all(text in picture for text in ("$x_1$", "$\\bad{$", "_low\\x1b"))


def test_plot_says_how_to_get_matplotlib(run, data, monkeypatch):
    run("kcenter", "in", "-k", 2, "-o", "p.parquet")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "streamcentroid.results.plots", raising=False)
    monkeypatch.delattr("streamcentroid.results.plots", raising=False)
    assert "pip install matplotlib" in run("plot", "p.parquet", "-o", "p.png", status=2)


def test_a_replaced_file_does_not_stand_in_for_a_result(tmp_path):
    first = sc.kcenter(np.eye(6), 5, output=tmp_path / "p.parquet")
    sc.kcenter(np.eye(6), 2, output=tmp_path / "p.parquet")
    with pytest.raises(sc.TryAgainError, match="changed"):
        sc.assign(np.eye(6), first)


def test_center_numbers_identify_the_center_however_it_was_grouped():
    table = pa.table({"v": [[0.0], [1.0], [10.0], [11.0]], "g": list("bbaa")})

    def labels(centers, **options):
        return sc.assign(table, centers, **options).table["center"].to_pylist()

    assert labels(sc.kcenter(table, 2), group_by="g") == [0, 0, 1, 1]
    assert labels(sc.kcenter(table, 1, group_by="g"), group_by="g") == [0, 0, 0, 0]
    assert labels(sc.kcenter(table, 1, group_by="g")) == [1, 1, 0, 0]
    assert labels(table, group_by="g") == [0, 1, 2, 3]
    assert labels(np.array([5.0])) == [0, 0, 0, 0]


def test_a_result_can_be_copied_and_inspected():
    result = sc.kcenter(np.eye(4), 2)
    twin = copy.deepcopy(result)
    twin.radius /= 2
    assert "radius" in result
    assert (sc.verify(result).valid, sc.verify(twin).valid) == (True, False)
