"""Fits on real MPI ranks."""

import numpy as np
import pytest
from site_samples import assert_close, assert_pooled, pooled, real_case, save, simulate

from dsgt_mpi import fit, load


@pytest.mark.parametrize(("name", "graph"), [("portal", "ring"), ("heart", "random"), ("flights", "ring")])
def test_real_cases_on_one_rank_a_site(dsgt, tmp_path, name, graph):
    case, files = real_case(name)
    options = [
        "--family",
        case["family"],
        "--na",
        *case["na_values"],
        "--graph",
        graph,
        "--se",
        "hc0",
        "--json",
        "fit.json",
    ]
    options += ["--offset", case["offset"]] if "offset" in case else []
    job = dsgt("fit", case["formula"], *files, *options, ranks=len(files))
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("Coefficients") == 1
    assert_close(load(tmp_path / "fit.json"), case["pooled"]["estimate"], case["pooled"]["se_hc0"])


def test_ranks_that_host_several_sites_give_the_same_result_and_traffic(dsgt, tmp_path):
    files, formula = save(simulate("poisson", [90, 200, 80, 70, 150]), tmp_path), "y ~ poly(x, 2) + g"
    job = dsgt("fit", formula, *files, "--family", "poisson", "--cluster", "ward", "--json", "fit.json", ranks=2)
    assert job.returncode == 0, job.stderr
    shared, alone = load(tmp_path / "fit.json"), fit(formula, files, family="poisson", cluster="ward")
    np.testing.assert_allclose(shared.conf_int(), alone.conf_int(), rtol=1e-9)
    assert (shared.rounds, shared.bytes_sent, shared.sites) == (alone.rounds, alone.bytes_sent, alone.sites)


def test_a_pattern_gives_each_rank_its_own_file(dsgt, tmp_path):
    sites = simulate()
    save(sites, tmp_path)
    assert dsgt("fit", "y ~ x", "site-{rank}.csv", "--se", "hc0", "--json", "fit.json", ranks=3).returncode == 0
    assert_pooled(load(tmp_path / "fit.json"), pooled("y ~ x", sites))


def test_an_error_at_one_site_is_printed_once_and_ends_every_rank(dsgt, tmp_path):
    first, second, third = simulate()
    job = dsgt("fit", "y ~ x", *save([first, second.drop(columns="x"), third], tmp_path), ranks=3)
    assert (job.returncode, job.stdout, job.stderr.count("site-1.csv has no column 'x'")) == (2, "", 1)
