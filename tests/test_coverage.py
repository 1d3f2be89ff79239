"""Regions against the truth. Bounds are 3.5 Monte-Carlo errors. `-m slow` runs the full tables of the docs."""

import numpy as np
import pytest
from scipy.special import expit

import dsgt_mpi
from dsgt_mpi.comm.base import World
from dsgt_mpi.comm.network import Network
from dsgt_mpi.engine.paper import PaperCohort
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.engine.settings import SimulationOptions
from dsgt_mpi.problems import truth
from dsgt_mpi.problems.normal_moments import moments
from dsgt_mpi.studies.paper import PUBLISHED

PROBLEMS = ["ridge", "logistic", "poisson", "huber"]
METHODS = "corrected,plugin,batch-means,online-batch-means,random-scaling"


def assert_nominal(row, replications, level=0.95):
    assert abs(row.coverage - level) <= 3.5 * (level * (1 - level) / replications) ** 0.5
    assert row.flagged < 0.006 + 3.5 * (0.006 / replications) ** 0.5  # the test for drift flags 0.6% by chance


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(
    "graph", ["ring", *(pytest.param(name, marks=pytest.mark.slow) for name in ("random", "star"))]
)
def test_the_default_covers_with_a_tight_region(problem, graph):
    study = dsgt_mpi.coverage(problem=problem, graph=graph, iterations=[500, 2000], replications=2000)
    early, late = study.row(iterations=500), study.row()
    assert early.coverage >= 0.92
    assert early.radius <= 1.35
    assert 0.933 <= late.coverage <= 0.967
    assert late.radius <= 1.10
    assert late.flagged < 0.01


@pytest.mark.parametrize("problem", ["ridge", "logistic"])
@pytest.mark.parametrize("replications", [200, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("parameters", "change"),
    [
        ("", {"agents": 1}),
        ("", {"agents": 3}),
        ("", {"agents": 100, "graph": "ring"}),
        ("dim=1", {}),
        ("dim=20", {}),
        ("", {"level": 0.8}),
        ("", {"level": 0.99}),
        ("scale=1e-3", {}),
        ("scale=1e3", {}),
        ("spread=1e3", {}),
    ],
    ids=str,
)
def test_the_default_covers_when_the_setting_changes(problem, parameters, change, replications):
    study = dsgt_mpi.coverage(
        problem=f"{problem}:{parameters}",
        replications=replications,
        **{"iterations": 5000 if replications > 200 else 1000} | change,
    )
    print(f"{problem} {parameters or change}: {100 * study.row().coverage:.1f}")
    assert_nominal(study.row(), replications, change.get("level", 0.95))


def test_mini_batches_cover_with_a_region_of_the_right_size():
    row = dsgt_mpi.coverage(problem="poisson", batch_size=16, iterations=200, replications=500).row()
    assert_nominal(row, 500)
    assert row.radius == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("graph", ["random", "ring"])
@pytest.mark.parametrize(
    "problem",
    ["logistic", *(pytest.param(name, marks=pytest.mark.slow) for name in ("ridge", "poisson", "huber", "quantile"))],
)
def test_the_papers_estimators_earn_their_level(problem, graph):
    study = dsgt_mpi.coverage(
        problem=problem, graph=graph, methods="plugin,batch-means", iterations=2000, replications=2000
    )
    plugin, batch_means = study.row("plugin"), study.row("batch-means")
    assert plugin.coverage >= 0.93
    assert plugin.flagged < 0.1
    assert batch_means.coverage >= 0.92
    assert batch_means.radius <= 1.5


@pytest.mark.parametrize(
    ("problem", "graph"),
    [
        pytest.param(
            problem,
            graph,
            marks=[] if (problem, graph) == ("logistic", "star") else pytest.mark.slow,
        )
        for problem in PROBLEMS
        for graph in ["random", "ring", "star"]
    ],
)
def test_flags_catch_the_misses_and_spare_good_settings(problem, graph):
    horizons = [50, 100, 200, 500, 1000, 2000, 5000]
    study = dsgt_mpi.coverage(problem=problem, graph=graph, methods=METHODS, iterations=horizons, replications=2000)
    silent = max(row.silent_miss for row in study.rows)
    needless = max(row.flagged for row in study.rows if row.iterations >= 2000 and row.coverage >= 0.93)
    print(f"{problem} on {graph}: silent misses up to {silent:.1%}, needless flags up to {needless:.1%}")
    assert silent <= 0.10
    assert needless < 0.10


def regression(solution, slope, response, units=1):
    def sample(rng, agent, size):
        w = np.column_stack([np.ones(size), rng.standard_normal((size, 2))])
        return w * units, response(rng, w @ solution)

    def gradient(x, w, y):
        return w * slope((w * x).sum(axis=1), y)[:, None]

    return dsgt_mpi.Problem(3, sample=sample, gradient=gradient, solution=np.divide(solution, units))


LOGISTIC = (lambda eta, y: expit(eta) - y), (lambda rng, eta: rng.random(len(eta)) < expit(eta))
HARD = {
    "rare events": regression([-5, 1, 0.5], *LOGISTIC),
    "units from 1e-6 to 1e6": regression([0.3, 1, -1], *LOGISTIC, units=np.array([1e-6, 1, 1e6])),
    "large counts": regression(
        [7, 0.5, -0.5], lambda eta, y: np.exp(eta) - y, lambda rng, eta: rng.poisson(np.exp(eta))
    ),
    "a flat start": regression(
        [500, -100, 30], lambda eta, y: np.clip(eta - y, -1, 1), lambda rng, eta: eta + rng.standard_t(2, len(eta))
    ),
    "not convex": regression(
        [3, -2, 1],
        lambda eta, y: (eta - y) / (1 + (eta - y) ** 2),
        lambda rng, eta: eta + rng.standard_cauchy(len(eta)),
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_problems_without_a_hessian(name):
    study = dsgt_mpi.coverage(problem=HARD[name], graph="ring", iterations=[50, 500], replications=400)
    assert study.row(iterations=50).silent_miss <= 0.10
    assert_nominal(study.row(), 400)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"problem": regression([1, 2, 3], LOGISTIC[0], lambda rng, eta: eta > 0)}, "no single minimum"),
        (
            {"problem": regression([1, 2, 3], np.subtract, lambda rng, eta: rng.normal(eta), np.array([1, 1, 1e-200]))},
            "no single minimum",
        ),
        ({"iterations": 2}, "few samples"),
        ({"iterations": 15, "methods": "plugin"}, "warm-up"),
        ({"iterations": 100, "methods": "batch-means", "problem": "logistic"}, "batches are too short"),
        (
            {"methods": "plugin", "graph": "ring", "algorithm": "sgd", "problem": "ridge:heterogeneity=1"},
            "better connected graph",
        ),
    ],
)
def test_a_run_without_support_says_why(options, reason):
    result = dsgt_mpi.run(**{"iterations": 300} | options)
    assert not result.converged
    assert np.isnan(result.std_error).all()
    with pytest.raises(dsgt_mpi.NoRegionError, match=reason):
        result.region()


def test_table_1_and_the_figures(tmp_path):
    result = dsgt_mpi.paper(out=tmp_path)
    published = [value for values in PUBLISHED.values() for value in values]
    for row, value in zip(result.rows, published, strict=True):
        assert abs(100 * row.coverage - value) <= {"plugin": 6, "batch-means": 10}[row.method]
    assert result.row("plugin").covariance_error < 0.015
    # The start still biases the estimate at this k, so Figure 1's spread is tested and not its centre.
    spread = result.errors()["first"].std(axis=0) / np.sqrt(np.diag(result.true_covariance))
    assert spread == pytest.approx(1, abs=3.5 / (2 * 100) ** 0.5)
    assert all((tmp_path / f"figure{number}.png").read_bytes().startswith(b"\x89PNG") for number in (1, 2, 3))


def test_errors_fall_at_least_as_fast_as_theorems_3_to_5_say():
    """S and H as k^(−α/2), on a loss whose Hessian varies; batch means as k^(−(1−α)/4)."""
    horizons, setting = [2000, 8000, 32000], {"problem": "logistic", "agents": 5, "recipe": "paper", "step_a": 1}
    study = dsgt_mpi.coverage(iterations=horizons, replications=200, **setting)
    errors = {name: [study.row(name, k).covariance_error for k in horizons] for name in ("plugin", "batch-means")}

    plan = Plan.agreed(World(), SimulationOptions(**setting), 200)
    model, counts = plan.model, np.ones(5, int)
    _, hessian, scatter = truth._total(model.kinds, counts, lambda kind: moments(model.loss, study.solution, kind, 0))
    network = Network(plan.weights, World())
    cohort = PaperCohort(plan, network, range(200), horizons)
    for k in horizons:
        cohort.advance(network, k, k)
        for name, found, true in zip("SH", cohort.sums(), (scatter, hessian), strict=True):
            errors.setdefault(name, []).append(np.linalg.matrix_norm(found[0] - true).mean())

    slopes = {name: np.polyfit(np.log(horizons), np.log(values), 1)[0] for name, values in errors.items()}
    print(slopes)
    assert max(slopes["S"], slopes["H"], slopes["plugin"]) <= -0.505 / 2
    assert slopes["batch-means"] <= -(1 - 0.505) / 4
