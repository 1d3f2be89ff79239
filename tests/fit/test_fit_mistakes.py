"""A newcomer's slips, none of which may give a quietly different fit or cost a file."""

import numpy as np
import pytest
from site_samples import save, simulate

from dsgt_mpi import InputError, NoRegionError, fit
from dsgt_mpi.cli import main
from dsgt_mpi.sites.models import online


@pytest.mark.parametrize("option", ["--json", "--report"])
def test_a_forgotten_output_name_does_not_replace_a_site(tmp_path, option):
    paths = save(simulate(), tmp_path)
    before = paths[0].read_bytes()
    assert main(["fit", "y ~ x", option, *map(str, paths)]) == 2
    assert paths[0].read_bytes() == before
    for _ in range(2):
        assert main(["fit", "y ~ x", option, str(tmp_path / "out"), *map(str, paths)]) == 0


def test_too_few_ranks_for_a_pattern_leave_no_site_out(dsgt, tmp_path):
    save(simulate(), tmp_path)
    job = dsgt("fit", "y ~ x", "site-{rank}.csv", ranks=2)
    assert (job.returncode, job.stderr.count("site-2.csv would be left out")) == (2, 1)


def test_a_rare_cell_of_two_reference_levels_is_guarded(dsgt, tmp_path):
    sites = [site.assign(h=np.where(site.g == "a", "v", np.resize(["u", "v"], len(site)))) for site in simulate()]
    sites[1].loc[sites[1].g.eq("a").idxmax(), "h"] = "u"
    job = dsgt("fit", "y ~ g * h", *save(sites, tmp_path), ranks=3)
    assert job.returncode == 2
    assert "g:h: fewer than 3" in job.stderr


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x + x^2", r"write I\(x\*\*2\)"),
        ("y ~ x**2 + C(g)", r"write I\(x\*\*2\)"),
        ("y ~ y + x", "also a term"),
        ("y ~ x + offset(o)", "--offset"),
        ("y ~ factor(g)", r"C\(column\)"),
        ("y ~ marked", "--na 'N/A'"),
    ],
)
def test_a_slip_in_the_formula_is_named(formula, cause):
    with pytest.raises(InputError, match=cause):
        fit(formula, [site.assign(marked=site.g.replace("c", "N/A")) for site in simulate()])


@pytest.mark.parametrize(("formula", "terms"), [("I(z + x**2 + np.exp(x))", 2), ("(x + z)**2", 4), ("{z + x**2}", 2)])
def test_real_powers_stay(formula, terms):
    assert len(fit(f"y ~ {formula}", simulate()).terms) == terms


def test_a_repeated_header_is_named(tmp_path):
    (path,) = save(simulate(sizes=[20]), tmp_path)
    path.write_text(path.read_text() * 2)
    with pytest.raises(InputError, match=r"line 22.*header is repeated"):
        fit("y ~ x", path)


def test_a_wald_test_finds_a_column_inside_c():
    result = fit("y ~ x * C(ward)", simulate())
    assert result.wald_test("ward") == result.wald_test("C(ward)")
    assert result.wald_test("ward").df == 14


def test_an_online_fit_is_judged_by_the_standard_errors_that_it_prints(monkeypatch):
    exact = online.one_pass
    monkeypatch.setattr(online, "one_pass", lambda *arguments: exact(*arguments) + 1e-4)
    sites, options = [site.assign(w=1e8) for site in simulate("binomial")], {"family": "binomial", "weights": "w"}
    assert fit("y ~ x", sites, online=True, **options).optimisation_error < 0.5
    with pytest.raises(NoRegionError, match="omit --online"):
        fit("y ~ x", sites, online=True, se="model", **options)
