"""Columns that are spelled in the names of folders."""

from datetime import date, datetime

import numpy as np
import plain
import pyarrow as pa
import pytest
from clean import PICKS, X, assert_reads_as_x, vectors

import streamcentroid as sc


def test_folder_keys_are_columns(tmp_path):
    plain.write(X[:20], tmp_path / "day=10" / "site=a%2Fb" / "0.parquet")
    plain.write(X[20:40], tmp_path / "day=9" / "site=__HIVE_DEFAULT_PARTITION__" / "0.arrow")
    plain.write(
        plain.table(X[40:], site=["kept"] * 20), tmp_path / "day=9" / "site=x" / "0.parquet"
    )
    table = assert_reads_as_x(tmp_path).table
    assert table["day"].to_pylist() == [10 if row < 20 else 9 for row in PICKS]
    assert table["site"].to_pylist() == [("a/b", None, "kept")[row // 20] for row in PICKS]
    assert sc.stats(tmp_path, where="day < 10").rows == 40
    assert [g.key for g in sc.stats(tmp_path, group_by="site").groups] == ["a/b", "kept", None]


@pytest.mark.parametrize(
    ("values", "where", "rows"),
    [
        ("01 02 10", "<= 9", 2),
        ("0.5 2 10.0", "< 3", 2),
        ("1.1 1.10 2", "= 1.1", 1),
        ("1 x 2", "= 1", 1),
    ],
)
def test_folder_keys_are_numbers_when_all_are(tmp_path, values, where, rows):
    for value in values.split():
        plain.write(X[:1], tmp_path / f"key={value}" / "a.parquet")
    assert sc.stats(tmp_path, where=f"key {where}").rows == rows


def keyed(folder, values):
    for number, value in enumerate(values.split()):
        plain.write(np.array([[number]]), folder / f"key={value}" / "a.parquet")
    return folder


@pytest.mark.parametrize(
    ("values", "where", "met"),
    [
        ("1e-07 1e-05 0.001 0.5", "< 0.01", [0, 1, 2]),
        ("1.0E-5 2 inf", "> 1", [1, 2]),
        ("9 1700000000000000001 1700000000000000002", "< 1700000000000000002", [0, 1]),
        ("9 18446744073709551615", "> 10", [1]),
        ("9 100000000000000000000000000001", "> 10", [1]),
        ("2 10 NULL", "> 5", [1]),
        ("2 10 null None nan", "!= 2", [1]),
        ("01 02 10", "= 1", [0]),
        ("01 02 10 NULL", "!= 1", [1, 2]),
        ("01 02 other", "!= 1", [1, 2]),
        ("01 02 10 NULL", "in 1,10", [0, 2]),
        ("01 02 10 NULL", "not in 1,10", [1]),
        ("01 1 2", "= 01", [0]),
        ("007 08 10", ">= 8", [1, 2]),
        ("2024-01-05 2024-02-01", "< 2024-02", [0]),
    ],
)
def test_conditions_on_keys(tmp_path, values, where, met):
    found = vectors(keyed(tmp_path, values), where=f"key {where}")
    assert sorted(number for (number,) in found) == met


@pytest.mark.parametrize(("values", "where"), [("2 10 other", "> 5"), ("01 02", "> may")])
def test_numbers_and_words_have_no_order(tmp_path, values, where):
    with pytest.raises(sc.UsageError, match=r"(key=other|may.) is not a number"):
        sc.stats(keyed(tmp_path, values), where=f"key {where}")


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ("00501 02134 10001", ["00501", "02134", "10001"]),
        ("+33 +44", ["+33", "+44"]),
        ("10 2 NULL", [2, 10, None]),
        ("NA FR null NULL", ["FR", "NA", "null", None]),
        ("1e-05 0.5", [1e-05, 0.5]),
    ],
)
def test_keys_lose_nothing_in_the_result(tmp_path, values, keys):
    result = sc.kcenter(keyed(tmp_path, values), 1, group_by="key")
    assert [group.key for group in result.groups] == result.table["key"].to_pylist() == keys


def test_a_condition_on_a_padded_key_is_verified_and_meets_stored_values(tmp_path):
    plain.write(plain.table(X[:2], key=[1, 2]), keyed(tmp_path, "") / "a.parquet")
    plain.write(X[2:5], tmp_path / "key=01/a.parquet")
    result = sc.kcenter(tmp_path, 4, where="key = 1")
    assert sorted(result.picks) == [0, 2, 3, 4]
    assert sc.verify(result).valid


def test_a_key_is_no_coordinate_unless_named(tmp_path):
    for key, rows in ((1000, X[:30]), (9000, X[30:])):
        plain.write(pa.table(dict(zip("abcd", rows.T))), tmp_path / f"k={key}/a.parquet")
    assert_reads_as_x(tmp_path, column="*")
    assert sc.stats(tmp_path, column="k").centroid.tolist() == [5000]
    with pytest.raises(sc.InputError, match=r'"c", "d"\.$'):
        sc.stats(tmp_path)


def test_centers_keep_their_groups_when_a_key_turns_into_text(tmp_path):
    data, first, second = tmp_path / "in", tmp_path / "1.parquet", tmp_path / "2.parquet"
    for month, rows in {"10": X[:20], "11": X[20:40]}.items():
        plain.write(rows, data / f"month={month}" / "a.parquet")
    sc.kcenter(data, 2, group_by="month", output=first)
    plain.write(X[40:], data / "month=01" / "a.parquet")
    added = sc.kcenter(data, 1, group_by="month", from_=first, output=second)
    assert [(g.key, g.inherited) for g in added.groups] == [("01", 0), ("10", 2), ("11", 2)]
    assert sc.verify(second).failures == []
    (data / "month=01" / "a.parquet").unlink()  # and back into a number
    added = sc.kcenter(data, 1, group_by="month", from_=second, output=first)
    assert [(g.key, g.inherited) for g in added.groups] == [("10", 3), ("11", 3)]
    assert sc.verify(first).failures == []


def test_a_number_among_the_centers_finds_its_padded_folder(tmp_path):
    for month, rows in {"01": X[:30], "02": X[30:]}.items():
        plain.write(rows, tmp_path / f"month={month}" / "a.parquet")
    centers = plain.table(X[[0, 1, 30, 31]], month=[1, 1, 2, 3])
    added = sc.kcenter(tmp_path, 1, group_by="month", from_=centers)
    assert [(g.key, g.inherited) for g in added.groups] == [("01", 2), ("02", 1)]
    assert added.table["month"].to_pylist() == ["01", "01", "02", "03", "01", "02"]


DAYS = [date(2020, 1, day) for day in (1, 2, 3)]
SPELLED = [
    ([False, True], ["False", "True"]),
    ([False, True], ["false", "true"]),
    (DAYS, [str(day) for day in DAYS]),
    (DAYS, [f"{day} 00%3A00%3A00.000000000" for day in DAYS]),
    ([datetime(2020, 1, 1, hour) for hour in (3, 4)], ["2020-01-01T03:00", "2020-01-01T04:00"]),
]


def stored_and_in_folders(folder, values, texts):
    """The same ten rows for each value, once with the key as a column and once as a folder."""
    for number, (value, text) in enumerate(zip(values, texts)):
        rows = X[10 * number : 10 * number + 10]
        plain.write(plain.table(rows, key=[value] * 10), folder / f"stored/{number}.parquet")
        plain.write(rows, folder / f"folders/key={text}/a.parquet")
    return folder / "stored", folder / "folders"


@pytest.mark.parametrize(("values", "texts"), SPELLED)
def test_conditions_on_booleans_and_times_hold_as_on_a_column(tmp_path, values, texts):
    _, folders = stored_and_in_folders(tmp_path, values, texts)
    first, rest = str(values[0]).upper(), range(10, 10 * len(values))
    expected = {"=": range(10), "in": range(10), "!=": rest, "not in": rest}
    if first != "FALSE":
        expected |= {"<=": range(10), ">": rest}
    for operator, rows in expected.items():
        assert vectors(folders, where=f"key {operator} {first}") == X[rows].tolist()


@pytest.mark.parametrize(("values", "texts"), SPELLED)
@pytest.mark.parametrize("step", [1, -1])
def test_booleans_and_times_in_folders_and_columns_share_groups(tmp_path, values, texts, step):
    first, second = stored_and_in_folders(tmp_path, values, texts)[::step]
    centers = sc.kcenter(first, 2, group_by="key", output=tmp_path / "1.parquet")
    added = sc.kcenter(second, 1, group_by="key", from_=centers, output=tmp_path / "2.parquet")
    starts = range(0, 10 * len(values), 10)
    assert added.picks == [at + plain.gonzalez(X[at : at + 10], 3)[0][2] for at in starts]
    assert sc.verify(tmp_path / "2.parquet").failures == []


def test_centers_whose_text_is_no_date_are_refused(tmp_path):
    stored, _ = stored_and_in_folders(tmp_path, DAYS, DAYS)
    with pytest.raises(sc.InputError, match="in the data and string in the centers"):
        sc.assign(stored, plain.table(X[:1], key=["Monday"]), group_by="key")
