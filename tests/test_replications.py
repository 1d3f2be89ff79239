"""A study's single replications, and the rows that are made from them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT

import dsgt_mpi
from dsgt_mpi.cli import main
from dsgt_mpi.studies import outcomes

SETTING = {"problem": "logistic", "agents": 6, "graph": "ring", "methods": "corrected,plugin,batch-means"}
ESTIMATE, STD_ERROR = ([f"{name}_x{j}" for j in (1, 2, 3)] for name in ("estimate", "std_error"))


@pytest.fixture(scope="module")
def study():
    return dsgt_mpi.coverage(**SETTING, iterations=[60, 400], replications=50)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_rows_follow_from_the_replications(study):
    frame = study.replications()
    assert len(frame) == len(frame.drop_duplicates(["replication", "iterations", "method", "agent"])) == 50 * 2 * 3 * 2
    assert 0 < frame.flagged.mean() < 1
    for (iterations, method, agent), runs in frame.groupby(["iterations", "method", "agent"]):
        row, squares = study.row(method, iterations, agent), ((runs[ESTIMATE] - study.solution) ** 2).sum(axis=1)
        unflagged = runs[runs.flag == ""]
        assert (row.coverage, row.mse) == pytest.approx((runs.covered.mean(), squares.mean()))
        assert row.coverage_unflagged == (pytest.approx(unflagged.covered.mean()) if len(unflagged) else None)
        assert row.flags == pytest.approx((runs[runs.flagged].flag.value_counts() / 50).to_dict())
        np.testing.assert_allclose(runs.error**2, squares)


def test_a_replication_is_the_run_that_replays_it(study):
    run = dsgt_mpi.run(**SETTING, iterations=400, replication=7)
    lines = study.replications().query("replication == 7 and iterations == 400 and method == 'plugin'")
    for _, line in lines.iterrows():
        estimate, covariance, _ = run.methods["plugin"].entry({"average": 0, "first": 1}[line.agent])
        np.testing.assert_allclose(line[ESTIMATE].astype(float), estimate, rtol=1e-9)
        np.testing.assert_allclose(line[STD_ERROR].astype(float), np.sqrt(np.diag(covariance)), rtol=1e-9)
    assert len(lines) == 2


def test_rows_count_the_recursions_bytes_and_the_messages_that_arrive():
    options = {"problem": "ridge:high=2", "recipe": "paper", "algorithm": "sgd", "agents": 5, "graph": "ring"}
    result = dsgt_mpi.coverage(**options, links="drop=0.25", iterations=[100, 300], replications=20)
    early, late = result.row(iterations=100), result.row()
    assert late.rounds - early.rounds == pytest.approx(200, abs=20)  # the reports' sums wait for lost messages
    assert late.recursion_bytes - early.recursion_bytes == 200 * 10 * 3 * 8  # rounds × arrows × d × bytes
    assert late.recursion_bytes < late.bytes_sent
    assert late.delivered == pytest.approx(0.75, abs=4 * (0.75 * 0.25 / (300 * 10 * 20)) ** 0.5)
    assert "delivered %" in result.summary()


def test_rows_show_dependence_only_where_there_is_some():
    options = {"agents": 4, "iterations": 2000, "replications": 20, "methods": "corrected"}
    plain, dependent = (dsgt_mpi.coverage(problem=name, **options) for name in ("huber", "huber:memory=0.8"))
    assert plain.row().effective_samples == pytest.approx(8000, rel=0.05)
    assert dependent.row().effective_samples < 4000
    assert plain.row().dependent < 0.2 < 0.8 < dependent.row().dependent
    assert ["dependent %" in each.summary() for each in (plain, dependent)] == [False, True]


def test_replications_survive_a_file_and_a_checkpoint(study):
    study.save("study.json")
    pd.testing.assert_frame_equal(dsgt_mpi.load("study.json").replications(), study.replications())
    for _ in range(2):
        saved = dsgt_mpi.coverage(**SETTING, iterations=[60, 400], replications=50, checkpoint="saves")
    assert saved.resumed_from == 400
    pd.testing.assert_frame_equal(saved.replications(), study.replications())


def test_past_the_limit_the_first_replications_are_kept_and_the_rows_use_all(study, monkeypatch):
    monkeypatch.setattr(outcomes, "MAX_NUMBERS", 12 * 11 * 20)
    cut = dsgt_mpi.coverage(**SETTING, iterations=[60, 400], replications=50)
    assert cut.rows == study.rows
    with pytest.warns(UserWarning, match="only the first 20 of 50"):
        pd.testing.assert_frame_equal(cut.replications(), study.replications().query("replication < 20"))


@pytest.mark.parametrize("kind", ["coverage", "sweep"])
def test_a_result_of_format_1_says_that_it_has_no_replications(kind):
    result = dsgt_mpi.load(ROOT / f"tests/formats/result-1/{kind}.json")
    assert "Coverage" in result.figures()
    with pytest.raises(dsgt_mpi.InputError, match="run the study again"):
        result.replications()


@pytest.mark.parametrize(("format", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_the_command_writes_tables_and_figures(format, start):
    command = "coverage --agents 3 --iterations 50,100 --replications 4 --json a.json --csv a.csv"
    assert main(f"{command} --csv-replications b.csv --figures figures --figure-format {format}".split()) == 0
    result = dsgt_mpi.load("a.json")
    np.testing.assert_allclose(pd.read_csv("a.csv").mse, result.to_frame().mse)
    np.testing.assert_allclose(pd.read_csv("b.csv")[ESTIMATE], result.replications()[ESTIMATE])
    for name in ("coverage", "error-against-iterations", "error-against-rounds", "error-against-bytes", "graph"):
        content = Path(f"figures/{name}.{format}").read_bytes()
        assert content.startswith(start)
        assert b"/Type3" not in content
