"""Kills, locks, changing shards and full disks."""

import errno
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import plain
import pytest

import streamcentroid as sc
from streamcentroid.algorithms.centroid import greedy
from streamcentroid.passes import groups, scheduler

# Runs the command line, and signals itself on the given call of any function in the package.
SABOTEUR = """
import os, sys
from streamcentroid import assign, centroid, kcenter
from streamcentroid.cli import main
number, moment, calls = int(sys.argv.pop(1)), int(sys.argv.pop(1)), 0
def count(frame, event, argument):
    global calls
    if "streamcentroid" in frame.f_code.co_filename:
        calls += 1
        if calls == moment:
            os.kill(os.getpid(), number)
sys.settrace(count)
try:
    main()
finally:
    print(calls, file=sys.stderr)
"""


def sabotaged(number, moment, *words):
    command = [sys.executable, "-c", SABOTEUR, number, moment, *words, "--threads", 1, "-q"]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60)


@pytest.fixture
def folder(tmp_path, rng):
    table = plain.table(rng.standard_normal((600, 6)), key=rng.integers(3, size=600))
    return plain.shards(table, tmp_path / "in")


def interrupt():
    raise KeyboardInterrupt


def contents(path):
    result = sc.open_result(path)
    return plain.figures(result), result.table.to_pydict()


@pytest.mark.parametrize(
    "words",
    [
        "kcenter in -k 6 --schedule classic -o out.parquet",
        "centroid in -m 4 --schedule classic --group-by key -o out.arrow",
        "assign in --centers in/part-001.parquet -o out",
    ],
)
def test_a_killed_run_leaves_a_whole_output_and_the_rerun_finishes(
    run, tmp_path, folder, rng, words
):
    words, output = words.split(), words.split()[-1]
    calls = int(sabotaged(0, 0, *words).stderr)
    new = contents(output)
    for moment in [*rng.integers(1, calls, 2), calls - int(rng.integers(20, 120))]:
        run(*words, "--where", "key = 1")
        old = contents(output)
        assert sabotaged(signal.SIGKILL.value, moment, *words).returncode == -signal.SIGKILL
        assert contents(output) in (old, new)
        run(*words)
        assert contents(output) == new
        assert sorted(path.name for path in tmp_path.iterdir()) == ["in", output]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_run_with_its_status(run, folder, number):
    words = ["kcenter", "in", "-k", 40, "--schedule", "classic", "-o", "p.parquet"]
    calls = int(sabotaged(0, 0, *words).stderr)
    stopped = sabotaged(number.value, calls * 3 // 4, *words)
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (128 + number, False)
    assert run(*words, "--json")["passes"] < 40


@pytest.mark.parametrize("schedule", ["pooled", "classic"])
@pytest.mark.parametrize("group_by", [None, "key"])
@pytest.mark.parametrize("verb", ["kcenter", "centroid"])
def test_a_resumed_run_gives_the_same_bits(
    tmp_path, folder, tune, before_pass, monkeypatch, verb, group_by, schedule
):
    tune(pool=4)
    original = greedy.centroid
    monkeypatch.setattr(groups, "SMALL_BYTES", 1)
    monkeypatch.setattr(greedy, "window_rows", lambda dimensions: 8)
    monkeypatch.setattr(
        greedy, "centroid", lambda m, r, d, pool, *rest: original(m, r, d, pool and 8, *rest)
    )

    def job(name):
        options = {"group_by": group_by, "schedule": schedule, "output": tmp_path / name}
        return getattr(sc, verb)(folder, 15, threads=1, **options)

    whole = job("whole.parquet")
    before_pass(4, interrupt)
    with pytest.raises(KeyboardInterrupt):
        job("resumed.parquet")
    assert job("resumed.parquet").passes <= whole.passes - 3
    assert contents(tmp_path / "resumed.parquet") == contents(tmp_path / "whole.parquet")


def test_a_long_stretch_of_picks_is_checkpointed(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(scheduler, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("streamcentroid.algorithms.kcenter.tuning.PICKS_AT_ONCE", 10)
    seen = []

    def picked(self, picks, figure):
        seen.append(picks)
        if seen == [10, 20, 30]:
            interrupt()

    monkeypatch.setattr(scheduler.Observer, "picked", lambda s, picks, f: picked(s, picks - 1, f))
    with pytest.raises(KeyboardInterrupt):
        sc.kcenter(folder, 50, work_dir=tmp_path / "work")
    resumed = sc.kcenter(folder, 50, work_dir=tmp_path / "work")
    assert seen[3] == 30
    assert plain.figures(resumed) == plain.figures(sc.kcenter(folder, 50))
    assert not list((tmp_path / "work").iterdir())


@pytest.mark.parametrize("change", ["arguments", "listing", "damage"])
def test_another_jobs_checkpoint_is_not_used(tmp_path, folder, before_pass, change):
    options = {"schedule": "classic", "output": tmp_path / "p.parquet"}
    before_pass(4, interrupt)
    with pytest.raises(KeyboardInterrupt):
        sc.kcenter(folder, 6, **options)
    (saved,) = tmp_path.glob(".*/checkpoint")
    if change == "listing":
        plain.write(np.ones((2, 6)), folder / "a.parquet")
    elif change == "damage":
        saved.write_bytes(saved.read_bytes()[:-5])
    assert sc.kcenter(folder, 6, start=int(change == "arguments") or None, **options).passes == 6


def test_a_chmod_of_a_shard_does_not_lose_the_checkpoint(tmp_path, folder, before_pass):
    centers = plain.shards(plain.table(np.ones((2, 6))), tmp_path / "centers", 1)
    options = {"schedule": "classic", "output": tmp_path / "p.parquet", "from_": centers}
    before_pass(5, interrupt)
    with pytest.raises(KeyboardInterrupt):
        sc.kcenter(folder, 6, **options)
    for shard in [*folder.iterdir(), *centers.iterdir()]:
        shard.chmod(0o400)
    resumed, whole = (sc.kcenter(folder, 6, **options) for _ in range(2))
    assert resumed.picks == whole.picks
    assert resumed.passes < whole.passes


def test_overlapping_runs_cannot_share_an_output(run, tmp_path, folder, before_pass):
    def overlap():
        command = [sys.executable, "-m", "streamcentroid", "centroid", "in", "-m", "2"]
        other = subprocess.run(
            [*command, "-o", "./p.parquet", "--work-dir", "w"], capture_output=True
        )
        assert (other.returncode, b"locked" in other.stderr) == (4, True)

    before_pass(1, overlap)
    assert sc.kcenter(folder, 3, output="p.parquet").picks == sc.open_result("p.parquet").picks


def test_a_shard_that_arrives_waits_for_the_next_run(folder, before_pass):
    before_pass(2, lambda: plain.write(np.full((5, 6), 99.0), folder / "a.parquet"))
    assert sc.kcenter(folder, 4, schedule="classic").radius < 10
    assert sc.stats(folder).rows == 605


@pytest.mark.parametrize("event", ["changed", "truncated", "vanished"])
def test_a_shard_that_changes_means_try_again(tmp_path, folder, before_pass, event):
    shard = folder / "part-001.parquet"
    sc.kcenter(folder, 2, output=tmp_path / "p.parquet")
    old = (tmp_path / "p.parquet").read_bytes()
    actions = {"changed": lambda: plain.write(np.ones((200, 6)), shard), "vanished": shard.unlink}
    before_pass(2, actions.get(event, lambda: os.truncate(shard, 100)))
    with pytest.raises(sc.TryAgainError, match=r"part-001.parquet (changed|vanished)"):
        sc.kcenter(folder, 4, schedule="classic", output=tmp_path / "p.parquet")
    assert (tmp_path / "p.parquet").read_bytes() == old


def test_an_unwritable_output_is_found_before_the_work(run, folder, reads):
    for output in ("missing/p.parquet", "in/part-000.parquet/p.parquet"):
        assert "Cannot write" in run("kcenter", "in", "-k", 2, "-o", output, status=5)
    assert not reads


def test_a_write_that_fails_halfway_leaves_the_earlier_output(run, tmp_path, folder):
    run("kcenter", "in", "-k", 2, "-o", "p.parquet")
    old = (tmp_path / "p.parquet").read_bytes()
    limited = subprocess.run(
        [
            sys.executable,
            "-B",
            "-m",
            "streamcentroid",
            "kcenter",
            "in",
            "-k",
            "500",
            "-o",
            "p.parquet",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
        capture_output=True,
    )
    assert (limited.returncode, b"Cannot write" in limited.stderr) == (5, True)
    assert (tmp_path / "p.parquet").read_bytes() == old
    assert len(list(tmp_path.iterdir())) == 2


def test_a_full_work_folder(folder, tune, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    tune(spill=True)
    monkeypatch.setattr(os, "pwrite", full)
    with pytest.raises(sc.OutputError, match=r"No space.*work_dir"):
        sc.kcenter(folder, 3, schedule="classic")


@pytest.mark.parametrize(
    "words",
    [
        "kcenter -k 3 -o p.parquet",
        "centroid -m 3 -o p.arrow",
        "assign --centers in/part-000.parquet -o p",
    ],
)
def test_skip_unchanged(run, folder, words):
    words = [*words.split(), "in", "--skip-unchanged", "--json"]
    first, second = run(*words), run(*words, "--threads", 1)
    assert (first["passes"], second["passes"]) == (1, 0)
    assert plain.figures(first) == plain.figures(second)
    assert run(*words, "--where", "key = 1")["passes"] == 1
    run(*words)
    plain.write(np.ones((2, 6)), folder / "new.parquet")
    assert run(*words)["rows"] == 602


def test_a_nightly_job_adds_to_its_own_output_only_when_there_is_new_data(run, folder):
    run("kcenter", "in", "-k", 3, "-o", "p.parquet")
    nightly = [
        "kcenter",
        "in",
        "-k",
        2,
        "--from",
        "p.parquet",
        "-o",
        "p.parquet",
        "--skip-unchanged",
    ]
    run(*nightly)
    run(*nightly)
    assert len(sc.open_result("p.parquet").table) == 5
    plain.write(np.full((1, 6), 50.0), folder / "z.parquet")
    assert run(*nightly, "--json")["picks"][0] == 600
    assert len(sc.open_result("p.parquet").table) == 7


def test_a_nightly_job_works_on_its_first_night(run, folder):
    nightly = ["kcenter", "in", "-k", 2, "--from", "p.parquet", "-o", "p.parquet"]
    for _ in range(2):
        run(*nightly, "--skip-unchanged")
        assert len(sc.open_result("p.parquet").table) == 2
    assert "does not exist" in run("kcenter", "in", "-k", 2, "--from", "none.parquet", status=3)


def test_a_checkpoint_that_holds_every_group_gives_the_whole_report(tmp_path, folder, monkeypatch):
    def job(name):
        return sc.kcenter(folder, 3, group_by="key", where="key > 0", output=tmp_path / name)

    job("whole.parquet")
    with monkeypatch.context() as patch:
        patch.setattr(scheduler, "CHECKPOINT_SECONDS", -1)
        patch.setattr("streamcentroid.results.files.write", lambda *_: interrupt())
        with pytest.raises(KeyboardInterrupt):
            job("resumed.parquet")
    assert job("resumed.parquet").passes == 0
    assert contents(tmp_path / "resumed.parquet") == contents(tmp_path / "whole.parquet")
    assert sc.verify(tmp_path / "resumed.parquet").failures == []
