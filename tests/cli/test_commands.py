"""The command line as a person meets it, and the docs that describe it."""

import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys
import termios

import plain
import pytest

import streamcentroid as sc
from streamcentroid.cli import commands, options
from streamcentroid.metrics.catalog import METRICS

ROOT = plain.DATA.parent
DIGITS = plain.DATA / "digits"


def python(code, **more):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **more)


def test_the_main_job_on_real_data(run):
    x = sc.kcenter(DIGITS, 1797).table.sort_by("row")["pixels"].to_pylist()
    picks, radius, witness = plain.gonzalez(x, 20)
    summary = run("kcenter", DIGITS, "-k", 20)
    assert f"within {radius:.6g} of a center" in summary
    assert f"no 20 centers could reach a radius under {radius / 2:.6g}" in summary
    assert f"row {witness}" in summary
    assert run("kcenter", DIGITS, "-k", 20, "--json")["picks"] == picks
    assert "at most 1.05 times the best" in run("centroid", DIGITS, "--epsilon", 0.05)


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        ("stats", "centroid variance mean_square"),
        ("centroid -m 2", "picks variance error bound"),
        ("kcenter -k 2", "picks radius lower_bound witness"),
        (f"assign --centers {shlex.quote(str(DIGITS))}", "radius clusters"),
    ],
)
def test_reports(run, words, keys):
    report = run(*shlex.split(words), DIGITS, "--json")
    assert {*keys.split(), "rows", "skipped", "filtered", "dimensions", "passes", "seconds"} <= set(
        report
    )
    grouped = run(*shlex.split(words), DIGITS, "--json", "--group-by", "label")["groups"]
    assert [group["key"] for group in grouped] == list(range(10))
    assert {*keys.split(), "rows"} <= set(grouped[0])
    assert "label" in run(*shlex.split(words), DIGITS, "--group-by", "label")


def test_the_other_commands_flag_for_a_count_is_corrected():
    command = [sys.executable, "-m", "streamcentroid", "sample", DIGITS, "-k", "5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "-m" in done.stderr.splitlines()[-1]) == (2, True)


def test_progress_in_a_log_and_on_a_terminal():
    command = [
        sys.executable,
        "-m",
        "streamcentroid",
        "kcenter",
        DIGITS,
        "-k",
        "3",
        "--schedule",
        "classic",
    ]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert [line.split(":")[0] for line in lines] == ["pass 1", "pass 2", "pass 3"]
    assert not subprocess.run([*command, "--quiet"], capture_output=True).stderr
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    assert re.search(
        r"\rpass 3 .*1.80k/1.80k rows.*3 picked, radius", os.read(ours, 1 << 16).decode()
    )


def test_a_message_cannot_drive_the_terminal(run):
    assert "no\\x1b[2Jwhere" in run("stats", "no\x1b[2Jwhere", status=3)


@pytest.mark.parametrize(
    ("words", "absent"),
    [
        (["--help"], {"numpy", "pyarrow", "tqdm"}),
        (["kcenter", str(DIGITS), "-k", "20"], {"numba", "pandas", "pyarrow.compute"}),
        (
            ["kcenter", str(DIGITS), "-k", "9", "--metric", "manhattan", "-o", "p.parquet"],
            {"numba", "pandas"},
        ),
    ],
)
def test_small_jobs_import_little(tmp_path, words, absent):
    code = f"""
import sys
from streamcentroid.cli import cli
cli({words!r}, standalone_mode=False)
print(*sys.modules)
"""
    assert not absent & set(python(code, cwd=tmp_path, check=True).stdout.split())


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    shutil.copytree(
        ROOT / "streamcentroid",
        tmp_path / "streamcentroid",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (blocked := tmp_path / "streamcentroid/metrics/__pycache__").touch()  # even root is stopped
    environment = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    code = """
import numpy, streamcentroid, streamcentroid.metrics.kernels as kernels
from streamcentroid.jobs import runner
runner.LIBRARY_LOADING_SECONDS = 0
print(streamcentroid.kcenter(numpy.tri(2000, dtype=bool), 3, metric="hamming").picks)
print(len(kernels.bit_table.signatures), kernels.bit_table.stats.cache_path)
"""
    assert python(code, cwd=tmp_path, env=environment).stdout == "[0, 1999, 999]\n1 None\n"


@pytest.mark.parametrize("name", commands.cli.commands)
def test_every_command_and_option_is_documented(run, name):
    manual = (ROOT / "docs/cli.md").read_text()
    assert f"streamcentroid {name} " in manual
    assert f"Example:\n    streamcentroid {name} " in run(name, "--help")
    flags = [flag for p in commands.cli.commands[name].params for flag in p.opts if flag[0] == "-"]
    assert set(flags) <= set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", manual))
    assert f"`{name}(" in (ROOT / "docs/api.md").read_text()


def test_the_command_line_offers_every_metric():
    assert set(options.METRICS) == set(METRICS)


@pytest.mark.parametrize(
    "page", ["recipes", "api", "sample", "kcenter", "kmeans", "dedup", "algorithms", "datasets"]
)
def test_the_examples_in_the_docs_run(run, tmp_path, page):
    (tmp_path / "data").symlink_to(plain.DATA)
    blocks, names = (
        re.findall(r"```(sh|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S),
        {},
    )
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            run(*shlex.split(line)[1:])
    assert all(sc.verify(result).valid for result in tmp_path.glob("*.parquet"))


def test_a_reader_that_leaves_early_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "streamcentroid", "stats", "-q", plain.DATA / "digits"]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page.name, file, anchor)
