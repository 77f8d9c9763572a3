"""The README's examples run, and print what it shows."""

import re
import shlex

import plain

import streamcentroid as sc

README = (plain.DATA.parent / "README.md").read_text()


def block(start):
    return re.search(rf"^```{start}(.*?)^```$", README, re.S | re.M)[1]


def test_the_first_command_prints_what_is_shown(run, tmp_path):
    (tmp_path / "data").symlink_to(plain.DATA)
    command = block("sh\npython3 scripts/run.py streamcentroid").splitlines()[0]
    printed, shown = run(*shlex.split(command, comments=True)), block(r"\n(?=\d)")
    seconds = re.compile(r"[\d.]+ s\.$", re.M)
    assert seconds.sub("", printed) == seconds.sub("", shown)


def test_the_python_example_writes_a_valid_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(plain.DATA)
    exec(block("python\n"), {})
    (written,) = tmp_path.glob("*.parquet")
    assert sc.verify(written).valid
