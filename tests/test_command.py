import json
import re

import pytest

import dsgt_mpi
from dsgt_mpi.cli import main


@pytest.mark.parametrize("iterations", ["20", "5000"])
def test_the_printed_setting_diverges_and_the_advice_works(capsys, tmp_path, iterations):
    assert main(["run", "--recipe", "paper", "--iterations", iterations]) == 3
    out, error = capsys.readouterr()
    assert not out
    assert "diverged" in error
    assert main(["run", "--recipe", "paper", *error.partition("try ")[2].split(), "--json", str(tmp_path / "out")]) == 0
    result = dsgt_mpi.load(tmp_path / "out")
    assert (abs(result.estimate - result.solution) < 4 * result.std_error).all()


def test_a_paper_run_that_is_far_off_says_so_and_keeps_its_numbers():
    result = dsgt_mpi.run(recipe="paper", step_a=0.0002)
    assert result.verdict.startswith("Do not trust the plugin region")
    assert not result.region().contains(result.solution)


def test_divergence_on_ranks_is_one_message(dsgt):
    job = dsgt("coverage", "--recipe", "paper", "--replications", 10, ranks=3)
    assert (job.returncode, job.stderr.count("diverged")) == (3, 1)


def test_a_run_without_a_region_prints_none(capsys, tmp_path):
    assert main(["run", "--iterations", "2", "--json", str(tmp_path / "out")]) == 3
    out, error = capsys.readouterr()
    assert not out
    assert "run more iterations" in error
    assert json.loads((tmp_path / "out").read_text())["converged"] is False


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --iterations 0", "iterations must be a whole number"),
        ("run --level 95", "level must be a number strictly between 0 and 1"),
        ("run --problem lasso", "unknown problem 'lasso'"),
        ("run --problem ridge:dim=x", "dim needs a value like 3"),
        ("run --problem nowhere.py:problem", "cannot read"),
        ("run --methods bootstrap", "unknown method"),
        ("run --recipe paper --methods corrected", "no corrected estimate"),
        ("run --step-a 0.1", "chooses its own step"),
        ("run --recipe paper --step-alpha=-1", "a number from 0"),
        ("run --start 1,2", r"start must have shape \(3,\)"),
        ("run --agents 100000 --graph ring --problem ridge:dim=500", "the limit is 8 GB"),
        ("coverage --replications 1000000000", "at most 50,000,000"),
        ("sweep --graph ring moebius", "moebius"),
    ],
)
def test_a_bad_option_is_one_line(capsys, arguments, cause):
    assert main(arguments.split()) == 2
    out, error = capsys.readouterr()
    assert not out
    assert re.fullmatch(f"dsgt: error: .*{cause}.*\n", error)


def test_an_output_cannot_replace_a_site_that_a_pattern_names(tmp_path, capsys):
    (tmp_path / "site-0.csv").write_text("y\n1\n2\n4\n")
    assert main(["fit", "y ~ 1", str(tmp_path / "site-{rank}.csv"), "--json", str(tmp_path / "site-0.csv")]) == 2
    assert (tmp_path / "site-0.csv").read_text() == "y\n1\n2\n4\n"


def test_importing_and_one_process_start_no_mpi(python):
    code = "import sys, dsgt_mpi; assert 'numpy' not in sys.modules; dsgt_mpi.run(); assert 'mpi4py' not in sys.modules"
    assert python("-c", code).returncode == 0
