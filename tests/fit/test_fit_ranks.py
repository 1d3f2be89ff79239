"""Fits on real MPI ranks."""

import json
import pickle
import re

import numpy as np
import pytest
from site_samples import assert_close, assert_pooled, pooled, real_case, save, simulate

from dsgt_mpi import fit, load

EACH_RANK = """
import json, pickle
from mpi4py import MPI
import dsgt_mpi

comm, answers = MPI.COMM_WORLD, {}
for name, (formula, sites, options) in pickle.load(open("jobs.pickle", "rb")).items():
    try:
        answers[name] = dsgt_mpi.fit(formula, sites[comm.rank], comm=comm, **options).estimate.tolist()
    except dsgt_mpi.DsgtError as error:
        answers[name] = str(error)
json.dump(answers, open(f"answers-{comm.rank}.json", "w"))
"""


@pytest.fixture
def on_ranks(python, tmp_path):
    """Run several fits in one job of three ranks. All must get the same estimate or error."""

    def run(jobs):
        (tmp_path / "jobs.pickle").write_bytes(pickle.dumps(jobs))
        job = python("-c", EACH_RANK, ranks=3)
        assert job.returncode == 0, job.stderr
        first, *others = (json.loads((tmp_path / f"answers-{rank}.json").read_text()) for rank in range(3))
        assert others == [first, first]
        return first

    return run


@pytest.mark.parametrize(("name", "graph"), [("portal", "ring"), ("heart", "random"), ("flights", "ring")])
def test_real_cases_on_one_rank_a_site(dsgt, tmp_path, name, graph):
    case, files = real_case(name)
    options = ["--family", case["family"], "--na", *case["na_values"], "--graph", graph, "--json", "fit.json"]
    options += ["--offset", case["offset"]] if "offset" in case else []
    job = dsgt("fit", case["formula"], *files, *options, ranks=len(files))
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("Coefficients") == 1
    assert_close(load(tmp_path / "fit.json"), case["pooled"]["estimate"], case["pooled"]["se_hc0"])


def test_ranks_that_host_several_sites_give_the_same_bits_and_traffic(dsgt, tmp_path):
    files, formula = save(simulate("poisson", [90, 200, 80, 70, 150]), tmp_path), "y ~ poly(x, 2) + g"
    job = dsgt("fit", formula, *files, "--family", "poisson", "--cluster", "ward", "--json", "fit.json", ranks=2)
    assert job.returncode == 0, job.stderr
    shared, alone = load(tmp_path / "fit.json"), fit(formula, files, family="poisson", cluster="ward")
    np.testing.assert_array_equal(shared.covariance, alone.covariance)
    assert (shared.rounds, shared.bytes_sent, shared.sites) == (alone.rounds, alone.bytes_sent, alone.sites)


def test_a_pattern_gives_each_rank_its_own_file(dsgt, tmp_path):
    sites = simulate()
    save(sites, tmp_path)
    assert dsgt("fit", "y ~ x", "site-{rank}.csv", "--json", "fit.json", ranks=3).returncode == 0
    assert_pooled(load(tmp_path / "fit.json"), pooled("y ~ x", sites))


def test_an_error_at_one_site_is_printed_once_and_ends_every_rank(dsgt, tmp_path):
    first, second, third = simulate()
    job = dsgt("fit", "y ~ x", *save([first, second.drop(columns="x"), third], tmp_path), ranks=3)
    assert (job.returncode, job.stdout, job.stderr.count("site-1.csv has no column 'x'")) == (2, "", 1)


def test_the_guard_and_its_way_out(on_ranks):
    first, second, third = sites = simulate()
    two = second.index < 2
    changes = {
        "identifier": (second.assign(g=[f"secret{row}" for row in second.index]), "site 1: g has 60 different values"),
        "repeated identifier": (second.assign(g=[f"secret{row % 20}" for row in second.index]), "like an identifier"),
        "rare level": (second.assign(g=second.g.mask(two, "secret")), "site 1, row 1, g: fewer than 3"),
        "rare reference": (second.assign(g=second.g.mask(two, "Asecret")), "site 1, row 1, g: fewer than 3"),
        "few rows": (second[second.g == "a"][:4], "site 1 has only 4 complete rows"),
        "rare term": (second.assign(x=two * second.x), "site 1: the term x is non-zero in only 2 rows"),
        "rare zero": (second.assign(x=1.0 - two), "site 1: the term x differs from its usual value in only 2"),
    }
    jobs = {name: ("y ~ x + g", [first, site, third], {}) for name, (site, _) in changes.items()}
    trusting = {f"trusted {name}": (formula, tables, {"min_cell": 1}) for name, (formula, tables, _) in jobs.items()}
    hidden = {"centred": ("y ~ center(x)", jobs["rare term"][1], {}), "strict": ("y ~ g", sites, {"min_cell": 50})}
    answers = on_ranks(jobs | trusting | hidden)
    for name, (_, message) in changes.items():
        assert message in answers[name]
        assert "--min-cell" in answers[name]
        assert "secret" not in answers[name]
        np.testing.assert_allclose(answers[f"trusted {name}"], pooled(*jobs[name][:2]).params, atol=1e-6)
    assert "center(x) is non-zero in only 2 rows" in answers["centred"]
    assert "fewer than 50" in answers["strict"]


def test_every_stage_fails_on_all_ranks_alike(on_ranks):
    first, second, third = sites = simulate()
    faults = {
        "must be a path": ("y ~ x", [first, 7, third]),
        "same number of sites": ("y ~ x", [[first, second], third, third]),
        "disagree on the files": ("y ~ x", ["a.csv", "b.csv", "c.csv"]),
        r"fewer sites \(1\) than ranks": ("y ~ x", ["a.csv"] * 3),
        "has numbers here, but the cell is not": ("y ~ x", [first, second, third.assign(x="high")]),
        "differ only in letter case": ("y ~ g", [first, second, third.assign(g=third.g.str.upper())]),
        r"site 2, row 1, term log\(z\)": ("y ~ log(z)", [first, second, third.assign(z=-third.z)]),
        r"site 2, row 1, scale\(log\(z\)\)": ("y ~ scale(log(z))", [first, second, third.assign(z=-third.z)]),
        "collinear": ("y ~ x + I(2 * x)", sites),
    }
    answers = on_ranks({message: (*job, {}) for message, job in faults.items()})
    for message, answer in answers.items():
        assert re.search(message, answer)
