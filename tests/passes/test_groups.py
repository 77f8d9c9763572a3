"""--group-by and --where."""

import datetime
import re
from decimal import Decimal

import numpy as np
import plain
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import streamcentroid as sc
from streamcentroid.jobs import job
from streamcentroid.passes import groups

KEYS = ["a", "b", "c", "tiny", None]


@pytest.fixture(params=["gathered", "shared", "mixed", "waves", "spilled"])
def route(request, monkeypatch):
    """Send groups down each of the combinator's paths."""
    limit = {"shared": 0, "waves": 0, "mixed": 3000}.get(request.param, 1 << 25)
    monkeypatch.setattr(groups, "SMALL_BYTES", max(1, limit))

    def grouping(*arguments):
        made = groups.Grouping(*arguments)
        if request.param == "waves":
            return made._replace(least=made.room // 2)
        return made._replace(room=9000) if request.param == "spilled" else made

    monkeypatch.setattr(job, "Grouping", grouping)
    return request.param


@pytest.fixture
def labelled(tmp_path, rng):
    x = rng.integers(6, size=(500, 5)).astype(np.float32)
    keys = rng.choice(np.array(KEYS), 500, p=[0.5, 0.3, 0.1, 0, 0.1])
    keys[[77, 401]] = "tiny"
    folder = plain.shards(plain.table(x, key=keys.tolist()), tmp_path / "in", 4)
    return folder, x, {key: np.flatnonzero(keys == key) for key in KEYS}


@pytest.mark.parametrize("schedule", ["pooled", "classic"])
def test_each_groups_centers_equal_a_run_on_it_alone(tmp_path, labelled, shake, route, schedule):
    folder, x, members = labelled
    output = tmp_path / "picks.parquet"
    result = sc.kcenter(folder, 9, group_by="key", schedule=schedule, output=output, **shake())
    assert [group.key for group in result.groups] == KEYS
    for group in result.groups:
        rows = members[group.key]
        picks, radius, witness = plain.gonzalez(x[rows], 9)
        assert (group.picks, group.radius, group.rows) == (rows[picks].tolist(), radius, len(rows))
        assert group.witness == (witness and rows[witness])
    assert result.table["pick"].to_pylist() == [*range(9)] * 3 + [0, 1, *range(9)]
    if schedule == "classic" and route not in ("waves", "spilled"):
        assert result.passes == 10
    checked = sc.verify(output)
    assert checked.failures == []


@pytest.mark.parametrize("schedule", ["pooled", "classic"])
def test_each_groups_centroid_bound_holds(labelled, shake, route, schedule):
    folder, x, members = labelled
    result = sc.centroid(folder, 7, group_by="key", schedule=schedule, **shake())
    for group in result.groups:
        rows = members[group.key]
        assert len(set(group.picks) & set(rows)) == min(7, len(rows))
        errors, bounds = plain.prefix_errors(x[rows], rows.searchsorted(group.picks))
        assert (errors <= bounds * (1 + 1e-9)).all()
        assert (group.error, group.bound) == pytest.approx((errors[-1], bounds[-1]))
    if route not in ("waves", "spilled"):
        assert result.passes == (8 if schedule == "classic" else 1)
    assert sc.verify(result).failures == []


def test_each_groups_stats(labelled, shake, route):
    folder, x, members = labelled
    for group in sc.stats(folder, group_by="key", **shake()).groups:
        own = x[members[group.key]].astype(float)
        assert group.centroid == pytest.approx(own.mean(axis=0))
        assert group.variance == pytest.approx(own.var(axis=0).sum())


def test_centers_match_by_key(tmp_path, labelled, shake, route):
    folder, x, members = labelled
    first = sc.kcenter(folder, 4, group_by="key", where="key != b", output=tmp_path / "p.arrow")
    options = {"group_by": "key", "where": "key != c"}
    more = sc.kcenter(folder, 3, from_=tmp_path / "p.arrow", **options, **shake())
    a, b, _ = more.groups
    assert a.picks == members["a"][plain.gonzalez(x[members["a"]], 7)[0][4:]].tolist()
    assert b.picks == members["b"][plain.gonzalez(x[members["b"]], 3)[0]].tolist()
    assert more.table["pick"].to_pylist()[:16] == [0, 1, 2, 3] * 2 + [0, 1, 4, 5, 6, 0, 1, 2]
    assert sc.verify(more).failures == []

    assigned = sc.assign(folder, first, group_by="key")
    assert assigned.unassigned == len(members["b"]) + len(members[None])
    assert assigned.table["center"].take(members["b"]).null_count == len(members["b"])
    for group in first.groups:
        labels, _ = plain.nearest(x[members[group.key]], x[group.picks])
        assert assigned.table["center"].take(members[group.key]).to_pylist() == labels
    assert sc.verify(assigned).failures == []


def test_a_group_without_usable_rows_is_left_out(route):
    table = pa.table({"v": [[1.0], None, [2.0], [np.nan]], "key": [1, 2, 1, 2]})
    for verb in (sc.kcenter, sc.centroid):
        result = verb(table, 5, group_by="key", on_invalid="skip")
        assert [(group.key, sorted(group.picks)) for group in result.groups] == [(1, [0, 2])]
        assert sc.verify(result).failures == []


@pytest.mark.parametrize(
    ("keys", "reported"),
    [
        ([10, 9, None, 9], [9, 10, None]),
        ([True, False, True, True], [False, True]),
        ([0.0, -0.0, float("nan"), None], [0.0, "nan", None]),
        ([datetime.date(2024, 1, 2)] * 4, ["2024-01-02"]),
        ([b"\xff", b"a", b"a", b"a"], ["61", "ff"]),
        ([Decimal("1.50")] * 4, ["1.50"]),
        (pa.array(["z", "a", "z", "a"]).dictionary_encode(), ["a", "z"]),
        (pa.nulls(4), [None]),
        (pa.array([Decimal("1.5"), Decimal("-2")] * 2, pa.decimal32(5, 1)), ["-2.0", "1.5"]),
        (pa.array([1, 2, 1, 2], pa.time64("ns")), ["00:00:00.000000001", "00:00:00.000000002"]),
    ],
)
def test_key_types(tmp_path, run, keys, reported):
    plain.shards(plain.table(np.eye(4), key=keys), tmp_path / "in", 2)
    report = run("kcenter", "in", "-k", 1, "--group-by", "key", "-o", "p.parquet", "--json")
    assert [group["key"] for group in report["groups"]] == reported
    assert run("verify", "p.parquet", "--json")["valid"]


WHERE = pa.table(
    {
        "v": [[0.0], [1.0], [2.0], [np.nan]],
        "n": pa.array([1, 2, 3, None], pa.int8()),
        "f": pa.array([0.1, 0.2, 0.3, None], pa.float32()),
        "the name": ["a b", "007", "x=y", None],
        "flag": [True, False, True, None],
        "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)] + [None],
        "at": pa.array([0, 86400, 2 * 86400, None], pa.timestamp("s", "UTC")),
    }
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("n=2", [1]),
        ("n != 2", [0, 2]),
        ("n < 2.5", [0, 1]),
        ("n < 1000", [0, 1, 2]),
        (["n >= 2", "n <= 2"], [1]),
        ("f = 0.1", [0]),
        ("f > 0.2", [2]),
        ("the name = a b", [0]),
        ("the name = 007", [1]),
        ("\"the name\" == 'x=y'", [2]),
        ("flag = true", [0, 2]),
        ("day >= 2024-01-02", [1, 2]),
        ("at > 1970-01-02", [2]),
        ((pc.field("n") == 1) | (pc.field("the name") == "007"), [0, 1]),
    ],
)
def test_where(tmp_path, where, rows):
    folder = plain.shards(WHERE, tmp_path / "in", 2)
    result = sc.kcenter(folder, radius=0, where=where, output=tmp_path / "p.parquet")
    assert (sorted(result.picks), result.filtered, result.skipped) == (rows, 4 - len(rows), 0)
    assert sc.verify(tmp_path / "p.parquet").valid


@pytest.mark.parametrize(
    "where", ["n <> 2", "n = 1 or n = 2", "the name = a AND n = 2", "= 2", "n >"]
)
def test_a_condition_that_could_be_misread_is_refused(where):
    says = "For AND, repeat" if re.search(" (or|AND) ", where) else "COLUMN OP VALUE"
    with pytest.raises(sc.UsageError, match=says):
        sc.stats(WHERE, where=where)


@pytest.mark.parametrize(("keys", "says"), [(1, "picks in a group"), (20, "picks, which")])
def test_a_radius_that_takes_more_picks_than_fit_is_refused(rng, monkeypatch, keys, says):
    monkeypatch.setattr("streamcentroid.verbs.kcenter.quota.PER_PICK", 1 << 20)
    table = plain.table(rng.random((2000, 2)), key=rng.integers(keys, size=2000))
    with pytest.raises(sc.InputError, match=f"radius=0 takes more than [0-9]+ {says}"):
        sc.kcenter(table, radius=0, group_by="key")
    assert sc.kcenter(table, radius=0.4, group_by="key").radius <= 0.4


@pytest.mark.parametrize("where", ["day = 2", "n >= 200"])
def test_shards_with_no_wanted_row_keep_their_vectors_unread(tmp_path, rng, monkeypatch, where):
    monkeypatch.setattr("streamcentroid.shards.spans.WORTH_A_LOOK", 0)
    x = rng.random((300, 4))
    for day, part in enumerate(np.split(np.arange(300), 3)):
        table = plain.table(x[part], n=part, key=part % 2)
        plain.write(table, tmp_path / f"day={day}" / "a.parquet")
    unwanted = tmp_path / "day=1" / "a.parquet"
    start, data = (
        pq.read_metadata(unwanted).row_group(0).column(0).data_page_offset,
        unwanted.read_bytes(),
    )
    unwanted.write_bytes(data[:start] + bytes(50) + data[start + 50 :])
    result = sc.kcenter(tmp_path, 5, where=where, group_by="key")
    assert (result.rows, result.filtered) == (100, 200)
    assert result.groups[1].picks == [201 + 2 * i for i in plain.gonzalez(x[201::2], 5)[0]]
    assert sc.assign(tmp_path, x[:3], where=where, keep="n").table["n"].to_pylist() == [
        *range(200, 300)
    ]
