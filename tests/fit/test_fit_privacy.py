"""What reaches other ranks. One job of four real ranks runs every case, and records all that each rank receives."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import finish, start
from site_samples import pooled, simulate

from dsgt_mpi import fit

SITES = [site.assign(h=np.resize(["u", "v"], len(site))) for site in simulate(sizes=[60, 80, 70, 90])]
EVENTS = simulate("binomial", [60, 80, 70, 90])
SECRET, INCOME = "Jane Roe", 987654.321


def marked(column, values, counts, rest, sites=SITES):
    """At each site, the first few rows of a column get a special value."""
    return [
        site.assign(**{column: np.where(site.index < count, values, rest(site) if callable(rest) else rest)})
        for site, count in zip(sites, counts, strict=True)
    ]


def changed(position, site, sites=SITES):
    return [site if at == position else other for at, other in enumerate(sites)]


STEPS = marked("age", 40, [6, 0, 0, 0], 30)
STEPS[0].loc[0, ["age", "x"]] = 37, INCOME
FLAGS = [site.assign(a=site.x > 0, b=(site.x > 0) & (site.z > 2)) for site in SITES]
FLAGS[0].loc[FLAGS[0].a.idxmin(), "b"] = True
CELL = [site.assign(h=site.h.mask(site.g == "a", "v")) for site in SITES]
CELL[1].loc[CELL[1].g.eq("a").idxmax(), "h"] = "u"
PATIENTS = [site.assign(patient=site.index // 5) for site in SITES]
RICH = marked("income", INCOME, [0, 1, 0, 0], lambda site: 1000 * site.z)
GROUPED = [pd.DataFrame({"t": [0, 1], "yes": [count, 0], "no": [50, 60]}) for count in (1, 0, 0, 0)]
ONE_IN_AN_ARM = [site.assign(arm=site.index % 2, y=site.y * (site.index % 2)) for site in EVENTS]
ONE_IN_AN_ARM[0].loc[0, "y"] = 1
BINOMIAL = {"family": "binomial"}

REFUSED = {
    "rare level": ("y ~ k", marked("k", SECRET, [0, 2, 0, 0], "usual"), {}, "k: a level has fewer than 3 rows"),
    "rare outside one site": ("y ~ k", marked("k", SECRET, [0, 1, 20, 0], "usual"), {}, "k: a level"),
    "as a number": ("y ~ k", marked("k", 1, [0, 1, 20, 0], 0), {}, "k: it is non-zero"),
    "as 1 and 2": ("y ~ k", marked("k", 7, [0, 1, 20, 0], 2), {}, "k: some combination"),
    "as a difference": ("y ~ z + k", marked("k", 7, [0, 2, 20, 0], lambda site: site.z), {}, "z, k: some combination"),
    "listed": ("y ~ C(k, levels=['a', 'b'])", marked("k", "a", [1, 0, 0, 0], "b"), {}, "a level"),
    "identifier": ("y ~ k", [site.assign(k=SECRET + site.index.astype(str)) for site in SITES], {}, "identifier"),
    "two steps": ("y ~ x + I(age >= 37) + I(age > 37)", STEPS, {}, r"37\), I\(age > 37\): some combination"),
    "two flags": ("y ~ a * b", FLAGS, {}, "some combination"),
    "two reference levels": ("y ~ g * h", CELL, {}, "some combination"),
    "one income": ("I(income * (income > 900000)) ~ 1", RICH, {}, "the outcome .* non-zero"),
    "one income, shifted": ("I(5 + income * (income > 900000)) ~ 1", RICH, {}, "the outcome .* usual value"),
    "one income, hidden": ("I(z + income * (income > 900000)) ~ z", RICH, {}, "the outcome .* some combination"),
    "one income, centred": ("y ~ center(income * (income > 900000))", RICH, {}, "non-zero"),
    "one income, as offset": ("y ~ x", RICH, {"offset": "income * (income > 900000)"}, "the offset"),
    "a value that dwarfs all others": ("y ~ income + I(income**2)", RICH, {}, "some combination.*np.clip"),
    "two that dwarf all others": (
        "y ~ k",
        marked("k", 1e4, [0, 2, 0, 0], lambda site: site.z),
        {},
        "k: some combination",
    ),
    "one event": ("y ~ x", marked("y", 1, [1, 0, 0, 0], 0), BINOMIAL, "have the event"),
    "one event outside a site": ("y ~ x", marked("y", 1, [1, 30, 0, 0], 0), BINOMIAL, "have the event"),
    "one survivor": ("y ~ x", marked("y", 0, [1, 0, 0, 0], 1), BINOMIAL, "lack the event"),
    "one event in an arm": ("y ~ arm * x", ONE_IN_AN_ARM, BINOMIAL, "arm:x: in one of its groups"),
    "one event in a worded arm": ("y ~ C(arm) * x", ONE_IN_AN_ARM, BINOMIAL, "in one of its groups"),
    "one grouped event": ("cbind(yes, no) ~ t", GROUPED, BINOMIAL, "have the event"),
    "one death": ("Surv(z, y) ~ x", marked("y", 1, [1, 0, 0, 0], 0), {"family": "cox"}, "have the event"),
    "one patient's site": ("y ~ site", changed(2, PATIENTS[2][:5], PATIENTS), {"cluster": "patient"}, "3 clusters"),
    "one patient's difference": (
        "y ~ z + k",
        marked("k", 7, [0, 5, 0, 0], lambda site: site.z, PATIENTS),
        {"cluster": "patient"},
        "singles out fewer than 3 clusters",
    ),
    "a small subgroup": ("y ~ 1", RICH, {"where": "income > 900000"}, "the whole model"),
    "a small shared cluster": (
        "y ~ x",
        marked("k", 99, [0, 1, 0, 0], lambda site: site.ward),
        {"cluster": "k", "shared_clusters": True},
        "shared",
    ),
    "a stricter site": (
        "y ~ k",
        marked("k", "a", [2, 2, 2, 2], "b"),
        [{}, {}, {"min_cell": 10}, {"min_cell": 1}],
        "10",
    ),
    "no masks": ("y ~ k", marked("k", "a", [1, 10, 10, 10], "b"), {"no_masks": True}, "at one site"),
    "online": ("y ~ x", SITES, {"online": True}, "--min-cell 1"),
    "all at once": (
        "y ~ k + m",
        marked("m", 1, [1, 0, 0, 0], 0, marked("k", SECRET, [0, 1, 0, 0], "usual", marked("y", 1, [0, 0, 1, 0], 0))),
        BINOMIAL,
        "- k: .*\n- m: .*\n- the outcome y",
    ),
}

LARGER = simulate(sizes=[600, 250, 120, 30])
TAILS = [site.assign(x=np.linspace(-2, 2, len(site))) for site in LARGER]
TAILS[2].loc[0, "x"] = 3  # its leverage outside the first site is high, but well below 1

ALLOWED = {
    "the ends of a spline": ("y ~ bs(x, df=5)", TAILS, {}),
    "a tiny site, by site": ("y ~ 1", changed(1, SITES[1][:1]), {"by_site": "Intercept"}),
    "plain": ("y ~ x + g", SITES, {}),
    "rare at one site": ("y ~ x + k", marked("k", "yes", [1, 10, 10, 10], "no"), {}),
    "rare at every site": ("y ~ x + k", marked("k", "yes", [1, 1, 1, 1], "no"), {}),
    "a tiny site": ("y ~ x + z + g", changed(1, SITES[1][:1]), {}),
    "an empty site": ("y ~ scale(x) + C(ward) + bs(z, df=4)", changed(1, SITES[1].assign(x=np.nan)), {}),
    "one site in other units": (
        "y ~ x + z",
        changed(1, SITES[1][:2], changed(0, SITES[0].assign(z=1000 * SITES[0].z))),
        {},
    ),
    "years": (
        "y ~ year + I(year**2)",
        [site.assign(year=2000 + site.ward)[: 2 + 30 * at] for at, site in enumerate(SITES)],
        {},
    ),
    "an ordinary outlier": ("y ~ x", changed(3, SITES[3].assign(x=SITES[3].x.mask(SITES[3].index == 0, 30))), {}),
    "a count of one event": ("y ~ arm + x", ONE_IN_AN_ARM, BINOMIAL),
    "a slope for each level": ("y ~ g * x", EVENTS, BINOMIAL),
    "one stray at a site": ("y ~ k", marked("k", 2, [1, 99, 99, 0], 3), {}),
    "one large site": ("y ~ x + z + w + o", [SITES[0], *(site[:5] for site in SITES[1:])], {}),
    "tiny and huge": ("y ~ x + z", [site.assign(x=1e-60 * site.x, z=1e60 * site.z) for site in SITES], {}),
    "transforms": ("y ~ poly(x, 2) + cr(z, df=3, constraints='center')", EVENTS, BINOMIAL),
    "patients": ("y ~ x + g", changed(2, PATIENTS[2][:5], PATIENTS), {"cluster": "patient"}),
    "shared clusters": ("y ~ x", SITES, {"cluster": "g", "shared_clusters": True}),
    "proportions": (
        "p ~ t",
        [pd.DataFrame({"t": [at % 2], "p": [0.2 + at / 10], "n": [50]}) for at in range(4)],
        BINOMIAL | {"weights": "n", "se": "model"},
    ),
    "trusted": ("y ~ x + k", marked("k", "yes", [0, 2, 0, 0], "no"), {"min_cell": 1}),
    "without masks": ("y ~ x + g", SITES, {"no_masks": True}),
    "first table": ("y ~ x + k", marked("k", "yes", [1, 10, 10, 10], "no"), {"check": True}),
}

FAULTY = {
    "is not a number": ("y ~ x", changed(2, SITES[2].assign(x=[*SITES[2].x[1:], SECRET])), {}),
    "has numbers here": ("y ~ x", changed(2, SITES[2].assign(x=SECRET)), {}),
    "has no column 'x'": ("y ~ x", changed(2, SITES[2].rename(columns={"x": SECRET})), {}),
    "I.g == 'jane roe'": ("y ~ I(g == 'jane roe')", changed(2, SITES[2].assign(g=SECRET)), {}),
    "letter case": ("y ~ g", changed(2, SITES[2].assign(g=np.resize([SECRET, SECRET.upper()], 70))), {}),
    r"term log\(z\)": ("y ~ log(z)", changed(2, SITES[2].assign(z=-SITES[2].z)), {}),
    r"scale\(log\(z\)\)": ("y ~ scale(log(z))", changed(2, SITES[2].assign(z=-SITES[2].z)), {}),
    "must be a path": ("y ~ x", changed(2, 7), {}),
    "same number of sites": ("y ~ x", changed(2, SITES[:2]), {}),
    "disagree on the files": ("y ~ x", ["a.csv", "b.csv", "c.csv", "d.csv"], {}),
    r"fewer sites \(1\) than ranks": ("y ~ x", ["a.csv"] * 4, {}),
    "collinear": ("y ~ x + I(2 * x)", SITES, {}),
}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """By case, and then by rank: the result or the error, what was received, and the totals that it decodes to."""
    folder = tmp_path_factory.mktemp("ranks")
    jobs = {name: job[:3] for name, job in (REFUSED | ALLOWED | FAULTY).items()}
    (folder / "jobs.pickle").write_bytes(pickle.dumps(jobs))
    job = finish(start(Path(__file__).with_name("recording_ranks.py"), ranks=4, cwd=folder), timeout=240)
    assert job.returncode == 0, job.stderr
    ranks = [pickle.loads((folder / f"records-{rank}.pickle").read_bytes()) for rank in range(4)]
    return {name: [rank[name] for rank in ranks] for name in jobs}


def leaves(received):
    if isinstance(received, dict):
        received = [*received, *received.values()]
    elif hasattr(received, "__dict__"):
        received = list(vars(received).values())
    elif isinstance(received, np.ndarray):
        received = received.ravel().tolist()
    if isinstance(received, list | tuple | set):
        return [leaf for item in received for leaf in leaves(item)]
    return [received]


def holds_any(received, values):
    numbers = np.array([leaf for leaf in leaves(received) if isinstance(leaf, float) and leaf % 1])
    return any(np.isclose(numbers, value, rtol=1e-9, atol=0).any() for value in values)


def is_masked(message):
    """Digits of 51 random bits are whole, and hardly ever small."""
    return np.all(message % 1 == 0) and np.mean(message < 2**30) < 0.01


pytestmark = pytest.mark.xdist_group("privacy")


@pytest.mark.parametrize("name", REFUSED)
def test_refused_on_every_rank_and_nothing_leaks_on_the_way(records, name):
    for rank, (answer, received, totals) in enumerate(records[name]):
        assert isinstance(answer, str)
        assert re.search(REFUSED[name][3], answer)
        assert not re.search(rf"{SECRET}|(row|line) \d", answer + str(leaves(received))), rank
        if name in ("two steps", "one income", "one income, shifted", "one income, centred", "one income, as offset"):
            assert all(np.abs(total).max(initial=0) < INCOME / 2 for total in totals)
        if "event" in name or "a level" in answer:
            assert all(np.all(total % 1 == 0) for total in totals), "only counts may have been summed"


@pytest.mark.parametrize("name", ALLOWED)
def test_allowed_and_the_same_as_in_one_process(records, name):
    formula, sites, options = ALLOWED[name]
    alone = fit(formula, sites, **options)
    for answer, _, _ in records[name]:
        assert not isinstance(answer, str), answer
        np.testing.assert_allclose(answer.estimate, alone.estimate, rtol=1e-8)
        np.testing.assert_allclose(answer.std_error, alone.std_error, rtol=1e-7)
        assert (answer.terms, answer.sites) == (alone.terms, alone.sites)
        if alone.description:
            pd.testing.assert_frame_equal(answer.description.to_frame(), alone.description.to_frame())


@pytest.mark.parametrize("message", FAULTY)
def test_lines_and_cells_stay_at_their_site(records, message):
    for rank, (answer, received, _) in enumerate(records[message]):
        assert re.search(message, answer)
        assert rank == 2 or not re.search(rf"{SECRET}|(row|line) \d", answer + str(leaves(received)))
    assert re.search(f"row 70.*{SECRET}", records["is not a number"][2][0])


def test_no_rank_receives_another_sites_sums_cells_or_levels(records):
    """Without masks the same search does find them, so it is able to."""
    for name, leaks in (("plain", False), ("without masks", True)):
        found = []
        for rank, (_, received, totals) in enumerate(records[name]):
            others = [site for at, site in enumerate(SITES) if at != rank]
            sums = [value for site in others for value in (site.x.sum(), site.y.sum(), site.x @ site.x, site.x.mean())]
            found.append(holds_any([received, totals], sums))
            assert not holds_any([received, totals], pd.concat(others)[["x", "y"]].to_numpy().ravel())
        assert any(found) == leaks


def test_every_message_is_masked_or_a_total_and_control_messages_hold_no_measurement(records):
    for name in ("plain", "transforms", "rare at one site", "patients"):
        for _, received, _ in records[name]:
            messages = [item for item in received if isinstance(item, np.ndarray)]
            assert messages
            assert all(np.all(message % 1 == 0) for message in messages)
            control = leaves([item for item in received if not isinstance(item, np.ndarray)])
            assert {leaf for leaf in control if isinstance(leaf, float)} <= {0.0, 0.95}  # the ridge and the level
            assert not {"a", "b", "c", "yes", "no"} & {leaf for leaf in control if isinstance(leaf, str)}
        root = records[name][0][1]  # it gets only partial sums, never a total
        assert is_masked(np.concatenate([item.ravel() for item in root if isinstance(item, np.ndarray)]))


def test_the_pooled_fit_less_the_shown_sites_gives_no_small_site_away(records):
    for rank, (answer, received, _) in enumerate(records["a tiny site, by site"]):
        assert [site.estimate for site in answer.by_site[0].sites] == pytest.approx([SITES[3].y.mean()])
        assert not holds_any(received, [SITES[at].y.mean() for at in (0, 2) if at != rank])


def test_masked_results_equal_the_pooled_fit(records):
    np.testing.assert_allclose(records["plain"][0][0].estimate, pooled("y ~ x + g", SITES).params, atol=1e-9)
