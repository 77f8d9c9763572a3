"""--dataset and --rest, as users run them."""

import os
import subprocess
import sys

import numpy as np
import plain
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamcentroid as sc


def ids(folder):
    return pq.read_table(folder)["id"].to_pylist() if os.path.exists(folder) else None


@pytest.fixture
def data(rng, tmp_path):
    x = rng.standard_normal((900, 6))
    table = plain.table(x, id=np.arange(900), kind=np.arange(900) % 3)
    return plain.shards(table, tmp_path / "in", row_group_size=100)


@pytest.mark.parametrize(
    "job",
    [
        "kcenter -k 40",
        "kcenter -k 5 --group-by kind",
        "centroid -m 40",
        "centroid -m 700 --method random",
    ],
)
def test_the_picks_and_the_rest(run, data, job):
    words = *job.split(), data, "--where", "id >= 100", "--json"
    picks = set(run(*words, "--dataset", "test", "--rest", "train", "-o", "p.parquet")["picks"])
    whole = pq.read_table(data)
    assert pq.read_table("test") == whole.take(sorted(picks))
    assert pq.read_table("train") == whole.take(sorted(set(range(100, 900)) - picks))
    assert run("stats", "test", "train", "--json")["rows"] == 800


def test_from_python_with_earlier_centers(data, tmp_path):
    table, out = pq.read_table(data), tmp_path / "out"
    sc.kcenter(table, 5, dataset=out)
    first = ids(out)
    with pytest.raises(sc.UsageError, match="overlaps"):
        sc.kcenter(data, 5, from_=out, dataset=out)
    more = sc.kcenter(data, 5, from_=out, dataset=tmp_path / "more")
    assert ids(tmp_path / "more") == sorted(more.picks)
    assert sorted([*first, *more.picks]) == sorted(sc.kcenter(table, 10).picks)


def test_a_structs_field_adds_no_column(rng, run, tmp_path):
    table = pa.table({"a": plain.table(rng.random((30, 2)), id=range(30)).to_struct_array()})
    words = "kcenter", plain.write(table, tmp_path / "in.parquet"), "-c", "a.v", "-k", 4, "--json"
    picks = run(*words, "--where", "a.id > 9", "--dataset", "a", "--rest", "b")["picks"]
    assert pq.read_table("a") == table.take(sorted(picks))
    assert pq.read_table("b") == table.take(sorted(set(range(10, 30)) - set(picks)))


def test_a_skipped_job_has_its_dataset(run, data):
    words = "kcenter", data, "-k", 7, "-o", "p.parquet", "--skip-unchanged", "--json"
    picks = sorted(run(*words)["picks"])
    assert run(*words, "--dataset", "out")["passes"]
    assert ids("out") == picks
    assert run(*words, "--dataset", "out")["passes"] == 0
    run("kcenter", data, "-k", 3, "--dataset", "out")
    assert run(*words, "--dataset", "out")["passes"]
    assert ids("out") == picks


# Is killed just before its nth change to a folder, or its nth call once it has begun to write.
DYING = """
import os, sys
kind, left = sys.argv.pop(1), int(sys.argv.pop(1))
def count(*_):
    global left
    if not (left := left - 1):
        os.kill(os.getpid(), 9)
def hook(event, arguments):
    if event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.chmod"):
        if kind == "change" and "streamcentroid/staged" in str(arguments):
            count()
        elif kind == "call" and "staged" in str(arguments):
            sys.setprofile(count)
sys.addaudithook(hook)
from streamcentroid.cli import main
main()
"""


@pytest.fixture
def killed(run, data):
    """Kill a job that replaces both folders, and say how far it got, from 0 to 3."""
    words = "kcenter", str(data), "--dataset", "a", "--rest", "b", "-k"
    run(*words, 9)
    new = ids("a"), ids("b")

    def state(kind, count):
        run(*words, 4)
        assert sorted(os.listdir()) == ["a", "b", "in"]
        old = ids("a"), ids("b")
        done = subprocess.run([sys.executable, "-c", DYING, kind, str(count), *words, "9"])
        found = [old, (old[0], None), (new[0], None), new].index((ids("a"), ids("b")))
        assert done.returncode == -9 or (done.returncode, found) == (0, 3)
        return found

    return state


def test_killed_at_each_step_it_is_old_or_new(killed):
    seen = []
    while 3 not in seen:
        seen.append(killed("change", len(seen) + 1))
    assert seen == sorted(seen)
    assert set(seen) == {0, 1, 2, 3}


def test_killed_at_random_it_is_old_or_new(killed, rng):
    seen = [killed("call", count) for count in np.sort(rng.integers(1, 12_000, size=6))]
    assert seen == sorted(seen)
    assert seen[0] == 0


def test_categories_as_polars_and_pandas_make_them(tmp_path):
    import pandas as pd
    import polars as pl

    x, kinds = np.arange(12.0).reshape(6, 2), ["a", "b", "a", "c", "b", "a"]
    frame = pl.DataFrame({"v": x, "kind": kinds}).with_columns(
        pl.col("kind").cast(pl.Categorical), level=pl.col("kind").cast(pl.Enum(["c", "b", "a"]))
    )
    picks = sorted(sc.kcenter(frame, 3, dataset=tmp_path / "polars").picks)
    written = pq.read_table(tmp_path / "polars").to_pydict()
    assert written["kind"] == written["level"] == [kinds[row] for row in picks]
    frame = pd.DataFrame({"v": list(x), "bin": pd.cut(x[:, 0], [-1, 5, 11])})
    sc.kcenter(frame, 3, dataset=tmp_path / "pandas")
    bins = pq.read_table(tmp_path / "pandas")["bin"].to_pylist()
    assert [each["right"] for each in bins] == [frame["bin"][row].right for row in picks]
