"""The checks that every verb passes. A subclass of `Checks` lists a verb for them."""

import multiprocessing
import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import plain
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from edits import edit_at_random

import streamcentroid as sc
from streamcentroid.passes import groups, scheduler

# A child inherits its parent's peak, so a small process stands between it and the tests.
PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measured(*words):
    """Run a command in a process of its own, and give its peak memory too."""
    command = [sys.executable, "-S", "-c", PEAK, sys.executable, "-m", "streamcentroid", *words]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    return done, int(done.stdout.split()[-1])


@cache
def workers():
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


def rows(rng, n, d):
    """Twelve clusters, with a key that splits each of them three ways."""
    x = rng.standard_normal((12, d))[rng.integers(12, size=n)] + rng.standard_normal((n, d)) / 5
    return plain.table(x.astype(np.float32), key=rng.integers(3, size=n), id=np.arange(n))


def contents(result):
    table = result.table.to_pydict() if hasattr(result, "table") else None
    return plain.figures(result), table


class Checks:
    verb = ""
    arguments = None  # the verb's own, as Python takes them; the text CENTERS stands for a file
    output = "out.parquet"  # None if the verb stores nothing
    no_claims = frozenset({"passes", "seconds", "passed_over"})

    @pytest.fixture(autouse=True)
    def _input(self, tmp_path, rng, monkeypatch):
        monkeypatch.chdir(tmp_path)
        self.table = rows(rng, 600, 5)
        plain.shards(self.table, tmp_path / "in", 4)
        plain.write(rows(rng, 30, 5), tmp_path / "CENTERS")

    def call(self, source="in", **options):
        return getattr(sc, self.verb)(source, **self.arguments, **options)

    def words(self):
        words = [self.verb, "in"]
        for name, value in self.arguments.items():
            flag = "-" * min(2, len(name)) + name.rstrip("_").replace("_", "-")
            words += [flag] if value is True else [flag, str(value)]
        return words + (["-o", self.output] if self.output else [])

    def needs_output(self):
        if self.output is None:
            pytest.skip("the verb stores nothing")

    @pytest.fixture(params=["whole", "gathered", "shared"])
    def grouping(self, request, monkeypatch):
        if request.param == "shared":
            monkeypatch.setattr(groups, "SMALL_BYTES", 1)
        return {"group_by": None if request.param == "whole" else "key"}

    def test_threads_memory_and_workers_change_no_bit(self, tune, grouping):
        tune()
        expected = contents(self.call(threads=1, **grouping))
        tune(pool=20, spill=True)
        assert contents(self.call(threads=3, memory="48MiB", **grouping)) == expected
        assert contents(self.call(cluster=workers(), threads=2, **grouping)) == expected
        tune(compiled=True)
        assert contents(self.call(**grouping)) == expected

    @pytest.mark.parametrize("small", [1, groups.SMALL_BYTES])
    def test_a_group_is_as_its_rows_alone(self, tmp_path, monkeypatch, small):
        monkeypatch.setattr(groups, "SMALL_BYTES", small)
        centers, found = pq.read_table("CENTERS"), self.call(group_by="key").report()["groups"]
        assert [group["key"] for group in found] == [0, 1, 2]
        for group in found:
            key = group.pop("key")
            plain.write(centers.filter(pc.field("key") == key), tmp_path / "CENTERS")
            alone = self.call(where=f"key = {key}").report()
            assert_close(group, {name: alone[name] for name in group})

    def test_rows_that_fail_where_or_are_skipped_change_nothing(self, tmp_path, grouping):
        expected = plain.figures(self.call(**grouping))
        junk = np.array([[np.nan] * 5, [1e6] * 5], np.float32)
        plain.write(plain.table(junk, key=[1, 1], id=[0, -1]), tmp_path / "in/z.parquet")
        found = plain.figures(self.call(where="id >= 0", on_invalid="skip", **grouping))
        assert_close(found, expected | {"skipped": 1, "filtered": 1})

    def test_an_interrupted_run_resumes_to_the_same_bits(self, tune, grouping, monkeypatch):
        tune(pool=6)
        monkeypatch.setattr(scheduler, "CHECKPOINT_SECONDS", -1)
        options, moments = {"work_dir": "work", "threads": 1, **grouping}, []

        def listen(stop_at):
            def heard(*_):
                moments.append(1)
                if len(moments) == stop_at:
                    raise KeyboardInterrupt

            moments.clear()
            for event in ("end_pass", "picked"):
                monkeypatch.setattr(scheduler.Observer, event, heard)

        listen(None)
        whole, count = self.call(**options), len(moments)
        for stop_at in sorted({1, count // 2 or 1, count}):
            listen(stop_at)
            with pytest.raises(KeyboardInterrupt):
                self.call(**options)
            listen(None)
            resumed = self.call(**options)
            assert contents(resumed) == contents(whole)
            assert not os.listdir("work")
        assert resumed.passes <= min(whole.passes, 3)

    def test_the_command_stores_what_python_returns(self, run, grouping):
        words = self.words() + (["--group-by", "key"] if grouping["group_by"] else [])
        expected = self.call(**grouping)
        assert "600 rows of 5 dimensions" in run(*words)
        assert plain.figures(run(*words, "--json")) == plain.figures(expected)
        if self.output:
            assert contents(sc.open_result(self.output)) == contents(expected)
            assert "Valid" in run("verify", self.output)
            again = run(*words, "--json", "--skip-unchanged")
            assert (again["passes"], plain.figures(again)) == (0, plain.figures(expected))

    def test_plot_draws_it(self, grouping):
        self.needs_output()
        chart = sc.plot(self.call(**grouping)).axes[0]
        assert chart.get_title()
        assert chart.has_data()

    @pytest.mark.parametrize("group_by", [None, "key"])
    def test_verify_finds_any_edit(self, tmp_path, rng, group_by):
        self.needs_output()
        self.call(output=self.output, group_by=group_by)
        path = tmp_path / self.output
        path = next(path.iterdir()) if path.is_dir() else path
        table, found = pq.read_table(path), 0
        pq.write_table(table, path)
        assert sc.verify(self.output).failures == []
        for _ in range(int(os.environ.get("EDITS", 60))):
            edited, edit, is_false = edit_at_random(rng, table, self.no_claims)
            pq.write_table(edited, path)
            try:
                is_valid = sc.verify(self.output, threads=1).valid
            except sc.StreamcentroidError:
                is_valid = False
            assert not (is_valid and is_false), edit
            found += not is_valid
        assert found > 30

    def test_the_real_peak_is_within_the_memory_that_it_asks_for(self, tmp_path, rng, run):
        plain.shards(rows(rng, 60_000, 256), tmp_path / "in", 4, use_dictionary=False)
        plain.write(rows(rng, 30, 256), tmp_path / "CENTERS")
        asked = re.search(r"--memory (\d+)MiB", run(*self.words(), "--memory", "50MiB", status=3))
        done, peak = measured(*self.words(), "--json", *asked[0].split())
        assert done.returncode == 0, done.stderr
        assert peak <= int(asked[1]) << 20


def assert_close(found, expected):
    """Equal but for the last bits of sums, which follow how rows are cut into chunks."""
    if isinstance(found, dict):
        assert found.keys() == expected.keys()
        found, expected = ([each[name] for name in found] for each in (found, expected))
    if isinstance(found, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected):
            assert_close(*pair)
    else:
        assert found == (
            pytest.approx(expected, rel=1e-9) if isinstance(found, float) else expected
        )
