"""Sweeps: the syntax of lists, rows against the single studies, failures, and the figures' contents."""

import doctest
import json
import shlex

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from conftest import assert_same_result
from hypothesis import given
from hypothesis import strategies as st

import dsgt_mpi
from dsgt_mpi.cli import main
from dsgt_mpi.studies import lists

SMALL = {"agents": 4, "iterations": 100, "replications": 8}
FLAGS = "--iterations 60 --replications 3 --methods plugin"
DIVERGING = SMALL | {"problem": "ridge:high=2", "recipe": "paper", "methods": "plugin", "step_a": [0.05, 500, 0.1]}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("ring,star", "ring star"),
        ("0.1,1e-2", "0.1 1e-2"),
        ("ridge:high=2,dim=5", "ridge:high=2,dim=5"),
        ("ridge:dim=2,5,huber", "ridge:dim=2 ridge:dim=5 huber"),
        ("ridge:dim=2,dim=5", "ridge:dim=2 ridge:dim=5"),
        ("drop=0,0.2,bits=4,8", "drop=0,bits=4 drop=0,bits=8 drop=0.2,bits=4 drop=0.2,bits=8"),
        ("perfect,fail=0.3,burst=10", "perfect fail=0.3,burst=10"),
        ("tracking,own.py:momentum", "tracking own.py:momentum"),
    ],
)
def test_a_list_stands_for_its_values(text, values):
    assert lists.expand(text) == values.split()


def test_the_examples_of_lists_hold_and_a_file_may_have_commas_in_its_name(tmp_path):
    assert doctest.testmod(lists).failed == 0
    (tmp_path / "a,b.txt").touch()
    assert lists.expand("a,b.txt") == ["a,b.txt"]


@given(st.lists(st.sampled_from(["ring", "random:p=0.2", "dim=3", "4", "0.5", "x:a=1", "", " "])).map(",".join))
def test_each_value_of_a_list_stands_for_itself(text):
    assert all(lists.expand(value) == [value] for value in lists.expand(text))


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        ("--graph ring star --agents 5", [{"graph": "ring"}, {"graph": "star"}]),
        ("--agents 3,5 4", [{"agents": 3}, {"agents": 5}, {"agents": 4}]),
        ("--agents 3 --problem logistic:heterogeneity=0,1.5", [{"heterogeneity": 0}, {"heterogeneity": 1.5}]),
        ("--agents 3 --problem huber:dim=1 huber:dim=2", [{"dim": 1}, {"dim": 2}]),
        ("--agents 3 --links drop=0,0.2,bits=8", [{"drop": 0}, {"drop": 0.2}]),
        ("--agents 3 --links perfect every=2", [{"links": "perfect"}, {"links": "every=2"}]),
        ("--agents 3 --graph ring,directed-ring", [{"graph": "ring"}, {"graph": "directed-ring"}]),
        ("--agents 3 --algorithm sgd,central", [{"algorithm": "sgd"}, {"algorithm": "central"}]),
        ("--agents 3 --seed 1,0", [{"seed": 1}, {"seed": 0}]),
        ("--agents 3 --level 0.8 0.9", [{"level": 0.8}, {"level": 0.9}]),
        ("--agents 3 --step 0.01,0.02", [{"step": 0.01}, {"step": 0.02}]),
        ("--agents 3 --problem huber --recipe auto paper", [{"recipe": "auto"}, {"recipe": "paper"}]),
        ("--agents 3 --start=-1,0,0 --start 1,2,3", [{"start": [-1, 0, 0]}, {"start": [1, 2, 3]}]),
        ("--agents 3", [{}]),
    ],
)
def test_any_option_can_vary_and_the_results_command_gives_it_again(arguments, settings):
    assert main(["sweep", *arguments.split(), *FLAGS.split(), "--json", "first.json"]) == 0
    result = dsgt_mpi.load("first.json")
    assert [row.setting for row in result.rows if row.agent == "first"] == settings
    assert set(settings[0]) <= set(result.to_frame()) & set(result.replications())
    assert main([*shlex.split(result.command())[1:], "--json", "again.json"]) == 0
    assert_same_result(dsgt_mpi.load("again.json").to_dict(), result.to_dict())


def test_each_study_of_a_sweep_is_the_study_of_its_setting():
    swept = dsgt_mpi.sweep(**SMALL, problem="huber:dim=1,2", batch_size=range(1, 3))
    rows, runs = swept.to_frame(), swept.replications()
    for dim, size in [(1, 2), (2, 1)]:
        alone = dsgt_mpi.coverage(**SMALL, problem=f"huber:dim={dim}", batch_size=size)
        for found, expected in [(rows, alone.to_frame()), (runs, alone.replications())]:
            part = found.query(f"dim == {dim} and batch_size == {size}").reset_index(drop=True)
            pd.testing.assert_frame_equal(part[expected.columns], expected)


def test_objects_are_told_apart_by_their_place():
    result = dsgt_mpi.sweep(**SMALL, graph=[nx.path_graph(4), nx.cycle_graph(4)])
    assert list(result.to_frame().graph.unique()) == ["your graph 1", "your graph 2"]
    assert result.command() is None


def test_python_takes_texts_arrays_and_iterators():
    options = {"agents": "3,4", "level": np.array([0.8, 0.9]), "iterations": iter([30, 60]), "replications": 2}
    table = dsgt_mpi.sweep(**options, step=[lambda k: 0.1, lambda k: 0.01]).to_frame()
    assert table[["agents", "level", "step", "iterations"]].value_counts().tolist() == [4] * 16


def test_a_diverging_setting_gets_rows_that_say_so_and_the_rest_go_on():
    dsgt_mpi.sweep(**DIVERGING).save("sweep.json")
    result = dsgt_mpi.load("sweep.json")
    table = result.to_frame().query("agent == 'first'")
    assert list(table.coverage.isna()) == list(table.failure.notna()) == [False, True, False]
    assert "step_a 500" in result.verdict
    assert ["diverged" in cells for cells in result.sections()[0].rows[::2]] == [False, True, False]
    assert set(result.replications().step_a) == {0.05, 0.1}
    assert list(result.figures()["Error against step_a"].axes[0].lines[0].get_xdata()) == [0.05, 0.1]


def test_a_sweep_that_diverges_everywhere_exits_3_and_still_writes(capsys):
    arguments = f"sweep --recipe paper --step-a 500,600 {FLAGS} --report page.html --csv-replications runs.csv"
    assert main(arguments.split()) == 3
    assert "2 of 2 settings gave no result" in capsys.readouterr().err
    assert pd.read_csv("runs.csv").empty


def test_ranks_give_the_same_sweep_with_a_failure_in_it(dsgt, tmp_path):
    expected = dsgt_mpi.sweep(**DIVERGING)
    job = dsgt(*expected.command_words(), "--json", "sweep.json", ranks=2)
    assert job.returncode == 0, job.stderr
    assert_same_result(json.loads((tmp_path / "sweep.json").read_text()), expected.to_dict())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"graph": []}, "is empty"),
        ({"links": "drop=0,2"}, "drop must be a share"),
        ({"replications": [5, 0]}, "replications must be"),
        ({"seed": range(40), "agents": range(1, 40)}, "may have 1,000 settings"),
        ({"grpah": ["ring"]}, "unknown option"),
    ],
)
def test_a_bad_value_is_refused_before_the_first_study(options, cause):
    with pytest.raises(dsgt_mpi.InputError, match=cause):
        dsgt_mpi.sweep(iterations=10**9, **options)


def test_numbers_get_a_numeric_axis_and_flags_a_panel():
    options = SMALL | {"agents": 6, "iterations": [40, 100], "methods": "plugin"}
    result = dsgt_mpi.sweep(**options, graph="ring,star", problem="logistic:heterogeneity=0,0.5,2")
    drawn, last = result.figures(), result.to_frame().query("agent == 'first' and iterations == 100")
    above, below = drawn["Coverage against heterogeneity"].axes
    ring = last.query("graph == 'ring'")
    assert above.get_title() == "plugin, first agent, k = 100"
    assert above.lines[0].get_label() == "ring"
    np.testing.assert_allclose(above.lines[0].get_xydata(), np.c_[[0, 0.5, 2], 100 * ring.coverage])
    np.testing.assert_allclose(below.lines[0].get_ydata(), 100 * ring.flagged)
    gaps = drawn["Coverage against the spectral gap"].axes[0].lines[0].get_xdata()
    np.testing.assert_allclose(gaps, [1 / 6, 1 / 3])  # a star's is 1/n, and a ring's (2 − 2 cos(2π/n))/3
    by_bytes = drawn["Error against bytes"].axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(by_bytes, [(row.bytes_sent, row.mse) for row in result.rows[:4:2]])
