"""A newcomer's slips, none of which may give a quietly different fit or cost a file."""

import pytest
from site_samples import save, simulate

from dsgt_mpi import InputError, fit
from dsgt_mpi.cli import main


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


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x + x^2", r"write I\(x\*\*2\)"),
        ("y ~ x**2 + C(g)", r"write I\(x\*\*2\)"),
        ("y ~ y + x", "also a term"),
        ("y ~ x + offset(o)", "--offset"),
        ("y ~ factor(g)", r"C\(column\)"),
        ("y ~ z + (x^2)", r"write I\(x\*\*2\)"),
        ("y ~ log(z)^2", r"write I\(log"),
        ("y ~ I(x^2)", r"write \*\* in place of"),
        ("y ~ x + (1 | site)", "--cluster site"),
        ("y ~ x + (1 + x || g)", r"C\(g\)"),
        ("y ~ x | g", r"C\(g\) for fixed effects"),
        ("y ~ x + i.g", r"write C\(g\)"),
        ("y ~ x##g", r"a \* b"),
        ("y x z", r"write y ~ x \+ z"),
        ("y ~ d$x", "name alone, x"),
        ("y ~ as.factor(g)", r"C\(column\)"),
        ("y ~ relevel(g, ref='b')", "Treatment"),
        ("y ~ ns(x, df=3)", r"write cr\(x"),
        ("y ~ poly(x, 2, raw=TRUE)", "True or False"),
        ("y ~ ifelse(x > 0, 1, 0)", r"np\.where"),
        ("y ~ x + strata(g)", "--family cox"),
        ("Surv(z, y) ~ x", "--family cox"),
        ("cbind(y, z) ~ x", "--family binomial"),
        ("y ~ marked", "--na 'N/A'"),
    ],
)
def test_a_slip_in_the_formula_is_named(formula, cause):
    with pytest.raises(InputError, match=cause):
        fit(formula, [site.assign(marked=site.g.replace("c", "N/A")) for site in simulate()])


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("I(z + x**2 + np.exp(x))", 2),
        ("(x + z)**2", 4),
        ("I(~((x > 0) | (z > 2)) + (w > 1 | z > 2))", 2),
        ("{z + x**2}", 2),
    ],
)
def test_real_powers_stay(formula, terms):
    assert len(fit(f"y ~ {formula}", simulate()).terms) == terms


def test_a_repeated_header_is_named(tmp_path):
    (path,) = save(simulate(sizes=[20]), tmp_path)
    path.write_text(path.read_text() * 2)
    with pytest.raises(InputError, match=r"line 22.*header is repeated"):
        fit("y ~ x", path)


def test_a_last_row_of_totals_is_refused_but_a_level_of_that_name_is_not(tmp_path):
    path = tmp_path / "site.csv"
    rows = "".join(f"{at},{at % 3},{at % 5}\n" for at in range(20))
    path.write_text(f"id,x,y\n{rows}TOTAL:,19,40\n,,\n")
    with pytest.raises(InputError, match="marked as a total"):
        fit("y ~ x", path)
    path.write_text(f"id,x,y\nTotal,1,1\n{rows}Total,2,4\n")
    assert fit("y ~ x", path).rows_used == 22


def test_csv_is_not_written_under_a_spreadsheets_name(tmp_path):
    assert main(["fit", "y ~ x", *map(str, save(simulate(), tmp_path)), "--csv", str(tmp_path / "out.xlsx")]) == 2
    assert not (tmp_path / "out.xlsx").exists()


@pytest.mark.parametrize(
    ("formula", "options", "advice"),
    [
        ("y ~ x + (1 | ward)", {}, "--cluster ward.*only if"),
        ("y ~ C(g, ref='b')", {}, r"Treatment\('b'\)"),
        ("Surv(y, z) ~ x", {"family": "cox"}, r"Surv\(time, event\)"),
        ("y ~ x", {"where": "g == a"}, "== 'a'"),
        ("y ~ x", {"family": "logit"}, "write binomial"),
        ("y ~ x", {"se": "robust"}, "hc1 as in Stata"),
        ("y ~ x + g", {"margins": "x,g"}, "once for each"),
    ],
)
def test_habits_from_other_programs_get_advice(formula, options, advice):
    with pytest.raises(InputError, match=advice):
        fit(formula, simulate("binomial"), **options)
