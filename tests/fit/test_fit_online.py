import json

import numpy as np
import pytest
from site_samples import pooled, real_case, save, simulate

import dsgt_mpi
from dsgt_mpi import fit
from dsgt_mpi.sites.estimation import ONLINE_TOLERANCE
from dsgt_mpi.sites.models import online
from dsgt_mpi.sites.models.online import NO_ROW, TableFeed


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_one_pass_is_near_the_pooled_fit_on_unequal_sorted_sites(family):
    sites = [site.sort_values("y") for site in simulate(family, sizes=(9000, 12, 700))]
    options = {"family": family, "offset": "o", "weights": "w"}
    result, reference = (
        fit("y ~ x + z + g", sites, online=True, se="hc0", **options),
        pooled("y ~ x + z + g", sites, **options),
    )
    distance = np.abs(result.estimate - reference.params) / reference.bse
    assert distance.max() < 0.3
    assert result.optimisation_error == pytest.approx(distance.max(), abs=0.01)
    np.testing.assert_allclose(result.std_error, reference.bse, rtol=0.02)
    assert "One online pass" in result.verdict


def test_a_penalty_is_shared_among_the_rows():
    online, exact = (fit("y ~ x + z", simulate(sizes=(3000, 500)), ridge=0.3, online=flag) for flag in (True, False))
    np.testing.assert_allclose(online.estimate, exact.estimate, rtol=1e-8)


def test_each_row_is_drawn_once_and_no_batch_is_below_the_minimum_cell(monkeypatch):
    drawn, draw = [], TableFeed.draw

    def noting(feed, first, count):
        samples = draw(feed, first, count)
        drawn.append(samples[0].reshape(-1, feed.share.batch_size, 3))
        return samples

    monkeypatch.setattr(TableFeed, "draw", noting)
    fit("y ~ x", simulate(sizes=(3001, 14, 500)), online=True, min_cell=5)
    for site, rows in zip(np.concatenate(drawn).transpose(2, 0, 1), (3001, 14, 500), strict=True):
        assert sorted(site[site != NO_ROW]) == list(range(rows))
        assert not set((site != NO_ROW).sum(axis=1)) & {1, 2, 3, 4}


def test_separation_is_named():
    sites = [site.assign(y=1 * (site.x > 0)) for site in simulate()]
    with pytest.raises(dsgt_mpi.NoRegionError, match=r"separation.*x"):
        fit("y ~ x", sites, family="binomial", online=True)


def test_ranks_give_the_result_of_one_process(dsgt, tmp_path):
    paths = save(simulate("poisson", sizes=(4000, 60, 900)), tmp_path)
    job = dsgt(
        "fit", "y ~ x + g", *paths, "--family", "poisson", "--online", "--min-cell", "1", "--json", "out.json", ranks=3
    )
    assert job.returncode == 0, job.stderr
    alone = fit("y ~ x + g", paths, family="poisson", online=True, min_cell=1)
    np.testing.assert_allclose(json.loads((tmp_path / "out.json").read_text())["estimate"], alone.estimate, rtol=1e-9)


@pytest.mark.parametrize("name", ["flights", "beijing", "heart", "portal"])
def test_the_real_cases(name):
    case, files = real_case(name)
    options = {"family": case["family"], "offset": case.get("offset"), "na": "?", "se": "hc0"}
    online, exact = (fit(case["formula"], files, online=flag, **options) for flag in (True, False))
    distance = np.abs((online.estimate - exact.estimate) / exact.std_error).max()
    assert distance < ONLINE_TOLERANCE
    assert online.optimisation_error == pytest.approx(distance, abs=0.03)


def test_an_online_fit_is_judged_by_the_standard_errors_that_it_prints(monkeypatch):
    exact = online.one_pass
    monkeypatch.setattr(online, "one_pass", lambda *arguments: exact(*arguments) + 1e-4)
    sites, options = [site.assign(w=1e8) for site in simulate("binomial")], {"family": "binomial", "weights": "w"}
    assert fit("y ~ x", sites, online=True, **options).optimisation_error < 0.5
    with pytest.raises(dsgt_mpi.NoRegionError, match="omit --online"):
        fit("y ~ x", sites, online=True, se="model", **options)
