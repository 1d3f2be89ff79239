"""Outputs are checked before the work, harm no other file, and are not lost to one another's failures."""

import csv
import errno
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, finish, spawn
from hypothesis import given
from hypothesis import strategies as st

import dsgt_mpi
from dsgt_mpi.cli import main
from dsgt_mpi.core import files, text
from dsgt_mpi.report.result import write_csv
from dsgt_mpi.report.tables import Table

RUN = ["run", "--agents", "3", "--iterations", "200"]
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --json nowhere/a.json", "No such file"),
        ("run --report folder", "it is a folder"),
        ("run --json a --report a", "already reads or writes"),
        ("run --csv a --figures a", "already reads or writes"),
        ("run --graph file --json file", "already reads or writes"),
        ("run --checkpoint new --json new/checkpoint.json", "already reads or writes"),
        ("run --checkpoint new --report new/.lock", "already reads or writes"),
        ("run --checkpoint new --json new", "already reads or writes"),
        ("run --checkpoint new/saves --json new", "already reads or writes"),
        ("paper --out new --json new", "already reads or writes"),
        ("run --json saves/checkpoint.json", "belongs to a checkpoint"),
        ("run --json link.json", "belongs to a checkpoint"),
        ("run --json loop", "symbolic links"),
        (f"run --json {'n' * 250}", "too long"),
        (f"run --report {'n' * 300}", "too long"),
        ("run --checkpoint=", "the path is empty"),
        ("run --json=", "the path is empty"),
        ("run --csv site.csv", "not CSV from dsgt"),
        ("run --json site.csv", "not JSON from dsgt"),
        ("run --figures file", "cannot write file"),
        ("run --checkpoint file", "cannot write file"),
        ("coverage --checkpoint file/saves", "cannot write file/saves"),
        ("paper --out file", "cannot write file"),
        ("paper --out folder", "figure2.png: it is a folder"),
    ],
    ids=lambda value: value[:40],
)
def test_an_output_that_cannot_be_written_is_refused_before_the_work(tmp_path, capsys, arguments, cause):
    Path("folder/figure2.png").mkdir(parents=True)
    Path("file").write_text("0 1")
    Path("site.csv").write_text("y,x\n1,2\n")
    shutil.copytree(ROOT / "tests/formats/checkpoint-1/run", "saves")
    Path("link.json").symlink_to("saves/checkpoint.json")
    Path("loop").symlink_to("loop")
    before = contents(tmp_path)
    assert main([*arguments.split(), "--iterations", "1000000000"]) == 2  # the work would take hours
    assert cause in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_saving_from_python_spares_a_checkpoint_and_needs_a_path():
    result = dsgt_mpi.run(agents=3, iterations=200, checkpoint="saves")
    for path, cause in [("saves/checkpoint.json", "belongs to a checkpoint"), ("", "a path"), (3, "a path")]:
        with pytest.raises(dsgt_mpi.InputError, match=cause):
            result.save(path)


def test_a_reader_that_stops_early_does_not_cost_the_files():
    job = spawn(sys.executable, "-m", "dsgt_mpi", *RUN, "--json", "run.json")
    job.stdout.close()
    assert job.wait(60) == 0
    assert dsgt_mpi.load("run.json").iterations == 200


@needs_full_device
@pytest.mark.parametrize("arguments", [[*RUN, "--json", "run.json"], ["--help"]])
def test_a_full_standard_output_is_one_error_after_the_files(arguments):
    job = finish(spawn("sh", "-c", '"$@" >/dev/full', "sh", sys.executable, "-m", "dsgt_mpi", *arguments))
    assert (job.returncode, job.stderr) == (
        2,
        "dsgt: error: cannot write to standard output: No space left on device\n",
    )
    assert Path("run.json").exists() == ("--json" in arguments)


@needs_full_device
def test_one_output_that_fails_costs_no_other(capsys):
    assert main([*RUN, "--json", "/dev/full", "--csv", "run.csv"]) == 2
    out, error = capsys.readouterr()
    assert "estimate" in out
    assert "cannot write /dev/full" in error
    assert len(pd.read_csv("run.csv")) >= 3
    assert main([*RUN, "--csv", "run.csv"]) == 0  # our own table may be replaced


def test_users_text_stays_text_in_a_spreadsheet():
    names = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "a\n=A1", "-1.5", 'a,"b"', "é"]
    write_csv("table.csv", pd.DataFrame({"=term": pd.Categorical(names), "text": names, "estimate": -1.25}))
    header, *rows = csv.reader(Path("table.csv").read_text(encoding="utf-8").splitlines())
    assert header == ["'=term", "text", "estimate"]
    expected = ["'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "' =A1", r"\t=A1", r"a\n=A1", "-1.5", 'a,"b"', "é"]
    assert rows == [[name, name, "-1.25"] for name in expected]


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_users_text_cannot_steer_a_terminal_or_break_a_table(name):
    lines = str(Table("", ["term", "n"], [[f"{name}\x1b[2J\n", "1"]])).splitlines()
    assert len(lines) == 3
    assert len(set(map(len, lines))) == 1
    assert not text.CONTROLS.search("".join(lines))


def test_a_lock_keeps_others_out_until_it_is_closed():
    with files.lock(Path("lock")), pytest.raises(BlockingIOError):
        files.lock(Path("lock"), wait=0.1)
    files.lock(Path("lock"), wait=0).close()


@pytest.mark.parametrize("number", [524, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_checkpoint_works_on_a_file_system_without_locks(monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert [dsgt_mpi.run(agents=3, iterations=200, checkpoint="saves").resumed_from for _ in range(2)] == [0, 200]
