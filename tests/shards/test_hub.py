"""hf:// addresses, against a stand-in for the Hub that the tests start on loopback."""

import sys
import threading

import plain
import pytest
import servers
from huggingface_hub import constants

import streamcentroid as sc
from streamcentroid.shards import hub
from streamcentroid.shards.stores import Location

DATASET = "hf://datasets/org/name"


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch, rng):
    """The dataset, whose folder `in` is a copy of the local one."""
    server = servers.Hub()
    endpoint = f"http://{server.endpoint}"
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    monkeypatch.setenv("HF_TOKEN", server.TOKEN)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # huggingface_hub reads its environment once, and other tests may have imported it.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between its retries
    hub._hub.cache_clear()
    table = plain.table(rng.standard_normal((600, 8)), text=[rng.bytes(4000) for _ in range(600)])
    for name, rows in (("in/day=1/a.parquet", table[:300]), ("in/day=2/b.arrow", table[300:])):
        plain.write(rows, tmp_path / name)
        server.put(name, (tmp_path / name).read_bytes())
    server.put("README.md", b"# A dataset")
    before = set(threading.enumerate())
    yield server
    for thread in set(threading.enumerate()) - before:  # a failed job does not wait for its own
        if thread.is_alive():  # one that is only starting cannot be joined
            thread.join(10)
    server.stop()


@pytest.mark.parametrize("path", ["", "/in", "@main/in/*/*", "@refs/convert/parquet/in"])
def test_results_equal_the_local_ones(store, tmp_path, path):
    local = sc.kcenter(tmp_path / "in", 5, group_by="day")
    remote = sc.kcenter(DATASET + path, 5, group_by="day", output=tmp_path / "p.arrow")
    assert plain.figures(remote) == plain.figures(local)
    assert remote.table["text"] == local.table["text"]
    assert sc.verify(tmp_path / "p.arrow").valid
    assert store.TOKEN.encode() not in (tmp_path / "p.arrow").read_bytes()


def test_only_the_needed_columns_are_fetched(store):
    assert sc.stats(DATASET).rows == 600
    assert store.fetched < 600 * 4000 / 4


def test_a_stamp_follows_its_file_and_an_open_file_its_commit(store):
    readme = Location.parse(f"{DATASET}/README.md")
    stamp, file = readme.stamp(), readme.open()
    store.put("other", b"x")
    readme.check(stamp)
    store.put("README.md", b"# A DATASET")
    assert file.read() == b"# A dataset"
    with pytest.raises(sc.TryAgainError, match="changed"):
        readme.check(stamp)


def test_a_later_call_sees_new_shards_unless_it_names_a_commit(store, tmp_path):
    pinned = f"{DATASET}@{store.head}"
    assert sc.stats(DATASET).rows == 600
    store.put("in/day=2/c.parquet", (tmp_path / "in/day=1/a.parquet").read_bytes())
    assert (sc.stats(DATASET).rows, sc.stats(pinned).rows) == (900, 600)


def test_failures_have_their_own_statuses(store, run):
    shown = run("stats", "hf://datasets/org/other", status=3)
    assert "does not exist, or is private" in shown
    for missing in ("/nothing", "@nothing"):
        assert "does not exist" in run("stats", DATASET + missing, status=3)
    assert "only be read" in run("kcenter", "in", "-k", 2, "-o", f"{DATASET}/p.parquet", status=2)
    shown += run("stats", f"hf://me:{store.TOKEN}@datasets/org/name", status=2)
    for only in ("", "^GET .*/resolve/"):
        store.fail("gated", only)
        shown += (gated := run("stats", DATASET, status=3))
        store.fail("busy", only)
        shown += (busy := run("stats", DATASET, status=4))
        assert ("is gated" in gated, "503" in busy) == (True, True)
    assert store.TOKEN not in shown


def test_without_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "pip install huggingface-hub" in run("stats", DATASET, status=2)
