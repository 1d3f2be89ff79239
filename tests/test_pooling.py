"""The exact sums behind the corrected region. `-m slow -k 2000 -s` prints the tables of docs/dependence.md."""

import json

import numpy as np
import own_problems as own
import pytest
from conftest import ROOT, assert_same_result
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dsgt_mpi
from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.comm.network import Network
from dsgt_mpi.comm.world import World
from dsgt_mpi.core.linalg import asymmetric, invert_jacobian
from dsgt_mpi.pooling.anchored import AnchoredSums
from dsgt_mpi.pooling.cells import CELLS, Cells
from dsgt_mpi.problems.base import Share
from dsgt_mpi.topology.weights import weights_for

SEED = 2027
RUNS = [100, pytest.param(2000, marks=pytest.mark.slow)]


def margin(share, runs):
    return 3.5 * np.sqrt(share * (1 - share) / runs)


def study(name, problem, agents, runs, iterations=2000, **options):
    options |= {"agents": agents, "iterations": iterations, "replications": runs}
    row = dsgt_mpi.coverage(problem=problem, methods="corrected", seed=SEED, **options).row()
    shares = " | ".join(f"{100 * share:.1f}" for share in (row.coverage, row.flagged, row.silent_miss))
    print(f"\n| {name} | {agents} | {shares} | {row.radius or np.nan:.2f} |")
    return row


class Driver:
    """Feeds the sums of four agents as the engine does, with iterates that are lost."""

    def __init__(self, problem, lanes, chunk=20):
        self.network, self.chunk, self.count = Network(weights_for("ring", 4, 0, 4), World()), chunk, 0
        self.feed = problem.feed(Share(SEED, range(4), 4, lanes, 8, 1, 20))
        self.sums = AnchoredSums(self.feed, np.zeros(problem.dim), 40, 640)
        self.consensus = Consensus.of(self.network, len(lanes))

    @np.errstate(all="ignore")
    def advance(self, until):
        while self.count < until:
            size = min(self.chunk - self.count % self.chunk, until - self.count)
            self.sums.add(self.network.world, self.feed.draw(self.count, size), self.count)
            self.count += size
            if self.count in 40 << np.arange(10):
                self.sums.end_epoch(self.consensus, self.count, np.full_like(self.sums.fit.sums.anchor.T, np.nan))
        return self.sums.summary(Consensus.of(self.network, len(self.consensus.lanes)), self.count)


@given(st.lists(st.integers(1, 900), min_size=1, max_size=6))
def test_cells_hold_the_sums_of_their_stretches(sizes):
    rng, cells, seen = np.random.default_rng(0), Cells(2, 3, 2), np.empty((0, 2, 3, 2))
    total, centre, fourth = np.zeros((3, 2, 3, 2))
    for size in sizes:
        gradients, change = rng.normal(size=(size, 2, 3, 2)), rng.normal(size=(2, 3, 2))
        cells.add(gradients.copy(), len(seen), total, centre, fourth)
        seen = np.concatenate([seen, gradients])
        cells.shift(change * len(seen), len(seen))
        seen += change
    sums, length = cells.complete(len(seen))
    assert min(len(seen) // 4, CELLS // 2) <= len(sums) <= CELLS
    np.testing.assert_allclose(sums, seen[: len(sums) * length].reshape(-1, length, 2, 3, 2).sum(axis=1), atol=1e-9)


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_a_jacobian_is_recognised_and_inverted_in_any_units(seed, dim):
    rng = np.random.default_rng(seed)
    matrix, (rows, columns) = rng.normal(size=(1, dim, dim)), 10 ** rng.uniform(-12, 12, (2, dim))
    jacobian, scatter = rows[:, None] * matrix * columns, np.diag(rows**2)[None]
    inverse, regular = invert_jacobian(jacobian, scatter, asymmetric(jacobian))
    assert regular.all()
    np.testing.assert_allclose(columns[:, None] * inverse * rows, np.linalg.inv(matrix), rtol=1e-6, atol=1e-9)
    assert not asymmetric(columns[:, None] * (matrix + matrix.mT) * columns).any()


MIXED = {
    "weak dependence": own.sensors(0.06),
    "a weak drift": own.changing(lambda t: t, 40, 4),
    "instruments": own.instruments(given=True),
    "a quantile": own.quantile(0.9),
}


@pytest.mark.parametrize("name", MIXED)
def test_a_lane_does_not_depend_on_its_neighbours_or_on_reports(name):
    together = Driver(MIXED[name], range(8))
    all_lanes = together.advance(1000)
    for lane in (0, 3, 7):
        alone = Driver(MIXED[name], range(lane, lane + 1))
        summary = [alone.advance(count) for count in (7, 55, 513, 1000)][-1]
        np.testing.assert_array_equal(alone.consensus.account[:, 0], together.consensus.account[:, lane])
        for field in ("point", "covariance", "flags", "effective_samples", "dependent"):
            np.testing.assert_allclose(getattr(summary, field)[0], getattr(all_lanes, field)[lane], 1e-9, 1e-12)


@pytest.mark.parametrize("problem", [own.sensors(0.8), own.quantile(0.5), own.instruments(sign=-1)])
def test_the_state_is_all_that_a_resumed_run_needs(problem):
    whole, resumed = Driver(problem, range(3)), Driver(problem, range(3))
    whole.advance(700)
    assert whole.sums.savable
    resumed.feed.draw(0, 700)
    resumed.sums.restore(whole.sums.state())
    resumed.count = 700
    np.testing.assert_array_equal(resumed.advance(1500).covariance, whole.advance(1500).covariance)


@pytest.mark.parametrize("problem", ["shared_shock(0.5)", "quantile(0.9)", "instruments(given=True)"])
def test_ranks_give_the_result_of_one_process(dsgt, tmp_path, problem):
    (tmp_path / "own.py").write_text(f"import own_problems\nproblem = own_problems.{problem}")
    words = "coverage --problem own.py:problem --agents 5 --iterations 400 --replications 12 --methods corrected --json"
    for name, ranks in (("one.json", None), ("two.json", 2)):
        job = dsgt(*words.split(), name, ranks=ranks, env={"PYTHONPATH": str(ROOT / "tests")})
        assert job.returncode == 0, job.stderr
    assert_same_result(*(json.loads((tmp_path / name).read_text()) for name in ("one.json", "two.json")))


def test_a_state_without_cells_finds_the_dependence_in_later_samples():
    old, resumed = Driver(own.sensors(0.5), range(16)), Driver(own.sensors(0.5), range(16))
    old.advance(700)
    names = ["solved", "settled", "sums.anchor"]
    names = [f"{name}.shared" for name in names] + [
        f"sums.{n}" for n in ("gradient", "hessian", "scatter", "fourth", "centre")
    ]
    state = {name: old.sums.state()[name] for name in names} | {"bend.shared": old.sums.nonlinearity}
    resumed.feed.draw(0, 700)
    resumed.sums.restore_format_1(state, 700)
    resumed.count = 700
    assert not resumed.advance(700).flags.any()
    summary = resumed.advance(2000)
    np.testing.assert_allclose(summary.point, old.advance(2000).point, atol=1e-9)
    assert summary.dependent.all()
    assert summary.effective_samples.mean() == pytest.approx(8000 / 3, rel=0.1)


@pytest.mark.parametrize(
    ("problem", "effective", "dependent"),
    [
        (own.sensors(0), 8000, 0),
        (own.sensors(0.9), 8000 / 19, 1),
        (own.sensors(-0.5), 24000, 1),
        (own.shared_shock(), 3200, 1),
    ],
)
def test_the_summary_reports_dependence_and_the_effective_samples(problem, effective, dependent):
    summary = Driver(problem, range(50)).advance(2000)
    assert summary.dependent.mean() == pytest.approx(dependent, abs=0.08)
    assert np.median(summary.effective_samples) == pytest.approx(effective, rel=0.1)


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


DEPENDENT = [
    slow("Independent", own.sensors(0), 4),
    slow("AR(1), ρ = 0.2", own.sensors(0.2), 4),
    slow("AR(1), ρ = 0.2", own.sensors(0.2), 20),
    ("AR(1), ρ = 0.5", own.sensors(0.5), 4),
    slow("AR(1), ρ = 0.5", own.sensors(0.5), 20),
    slow("AR(1), ρ = 0.9", own.sensors(0.9), 1),
    ("AR(1), ρ = 0.9", own.sensors(0.9), 4),
    slow("AR(1), ρ = 0.9", own.sensors(0.9), 20),
    slow("AR(1), ρ = −0.7", own.sensors(-0.7), 4),
    ("A shared shock", own.shared_shock(), 4),
    slow("A shared shock", own.shared_shock(), 20),
    ("A shared shock, all AR(1) with ρ = 0.9", own.shared_shock(0.9), 4),
    ("Regression, features and errors AR(1) with ρ = 0.9", own.markov_regression(), 4),
    slow("Regression, features and errors AR(1) with ρ = 0.9", own.markov_regression(), 20),
    slow("A moving average of 20", own.moving_average(20), 4),
    ("Correlation 0.8 at lag 24", own.seasonal(), 4),
    slow("White noise plus 0.2 × AR(1) with ρ = 0.99", own.slow_part(0.2, 0.99), 4),
    slow("`logistic:memory=0.9`", "logistic:memory=0.9", 4),
]


@pytest.mark.parametrize("runs", RUNS)
@pytest.mark.parametrize(("name", "problem", "agents"), DEPENDENT)
def test_regions_hold_on_dependent_streams(name, problem, agents, runs):
    row = study(name, problem, agents, runs)
    assert row.coverage >= 0.94 - margin(0.94, runs)
    assert row.flagged <= 0.02 + margin(0.02, runs)
    assert 0.95 <= row.radius <= 1.15


@pytest.mark.parametrize("runs", RUNS)
@pytest.mark.parametrize("agents", [4, slow(20)])
def test_a_memory_too_long_for_the_run_is_flagged(agents, runs):
    row = study("AR(1), ρ = 0.99", own.sensors(0.99), agents, runs)
    assert row.flags["long_memory"] > 0.4
    assert row.silent_miss <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["ridge", "logistic", "poisson", "huber", "quantile", "quantile:tau=0.9"])
def test_2000_runs_on_independent_samples_keep_their_tight_region(problem):
    row = study(f"`{problem}`", problem, 20, 2000)
    assert 0.933 <= row.coverage <= 0.967
    assert row.flagged <= 0.005 + margin(0.005, 2000)
    assert row.radius <= 1.03


@pytest.mark.parametrize("runs", RUNS)
@pytest.mark.parametrize(
    ("name", "problem", "power"),
    [
        ("A jump of 10 at half-time", own.changing(lambda t: t < 0.5, 10, 4), 0.92),
        slow("A jump of 10 at half-time, in both", own.changing(lambda t: t < 0.5, 10, 4, 2), 0.99),
        slow("A jump of 10 at three quarters", own.changing(lambda t: t < 0.75, 10, 4), 0.68),
        slow("A jump of 10 at half-time, ρ = 0.9", own.changing(lambda t: t < 0.5, 10, 4, memory=0.9), 0.8),
        ("A jump of 30 at half-time", own.changing(lambda t: t < 0.5, 30, 4), 0.99),
        ("A jump of 100 in the last 2%", own.changing(lambda t: t < 0.98, 100, 4), 0.9),
        ("A line that ends 10 from its mean", own.changing(lambda t: 1 - t, 20, 4), 0.98),
        slow("A line with the range 10, in both", own.changing(lambda t: 1 - t, 10, 4, 2), 0.75),
        slow("A line with the range 10", own.changing(lambda t: 1 - t, 10, 4), 0.33),
    ],
)
def test_a_solution_that_moves_is_flagged(name, problem, power, runs):
    assert study(name, problem, 4, runs).flags["drift"] >= power - margin(power, runs)


@pytest.mark.parametrize("runs", RUNS)
@pytest.mark.parametrize(
    ("name", "problem", "agents"),
    [
        ("Instrumental variables, with `jacobian`", own.instruments(given=True), 4),
        slow("Instrumental variables", own.instruments(), 20),
        ("Instrumental variables, signs reversed, units 1e±6", own.instruments(1e6, -1), 4),
        slow("TD(0)", own.temporal_differences(), 20),
        ("TD(0), signs reversed, units 1e±6", own.temporal_differences(1e6, -1), 4),
        ("Mean and variance by moments", own.moments(), 4),
        ("Quantile 0.5, units 1e±6", own.quantile(0.5, 1e6), 4),
        ("Quantile 0.9, units 1e±6", own.quantile(0.9, 1e-6), 4),
        slow("Quantile 0.9, errors t(3)", own.quantile(0.9, errors=stats.t(3)), 4),
        ("Hinge with a ridge", own.hinge(0.5), 4),
    ],
)
def test_regions_hold_for_equations_and_for_gradients_with_jumps(name, problem, agents, runs):
    row = study(name, problem, agents, runs)
    assert row.coverage == pytest.approx(0.95, abs=margin(0.95, runs))
    assert row.flagged <= 0.01 + margin(0.01, runs)
    assert row.radius is None or 0.97 <= row.radius <= 1.06


@pytest.mark.parametrize(
    ("problem", "start"),
    [
        (own.frequency(), 1.85),
        (own.frequency(), 2.3),
        (own.angle(), 1.5),
        (own.angle(), -3),
        (own.wells(), -1.03),
        (own.wells(), -3),
    ],
)
def test_the_warm_up_stays_in_the_basin_of_its_start(problem, start):
    row = study("basin", problem, 4, 200, iterations=200, start=[start])
    assert row.coverage >= 0.95 - margin(0.95, 200)
    assert row.flagged <= 0.01 + margin(0.01, 200)


def test_a_step_does_not_land_unseen_at_the_bottom_of_another_basin():
    # With 20 agents, Newton's first step from this start ends near the minimum at 2.8 or 3.4 in 1 run of 25.
    result = dsgt_mpi.coverage(problem=own.frequency(), agents=20, iterations=80, replications=300, start=[1.85])
    assert result.row("corrected", 80).mse < 0.001  # a standard error is 0.006, and the hill is 0.45 away


def test_a_transposed_jacobian_is_refused():
    problem = own.instruments()
    problem.jacobian = lambda x, z, w, y: w[:, :, None] * z[:, None]
    with pytest.raises(dsgt_mpi.InputError, match="jacobian is not the derivative"):
        dsgt_mpi.run(problem=problem, iterations=200)


def test_a_hessian_and_a_jacobian_together_are_refused():
    with pytest.raises(dsgt_mpi.InputError, match="not both"):
        dsgt_mpi.Problem(1, sample=print, gradient=print, hessian=print, jacobian=print)


@pytest.mark.parametrize("problem", [own.instruments(given=True), own.instruments(), own.hinge(0.5)])
def test_functions_may_reuse_their_output(problem):
    def reusing(function):
        space = np.empty(10**6)

        def reused(*arguments):
            result = function(*arguments)
            space[: result.size] = result.ravel()
            return space[: result.size].reshape(result.shape)

        return function and reused

    functions = {"gradient": reusing(problem.gradient), "jacobian": reusing(problem.jacobian)}
    other = dsgt_mpi.Problem(problem.dim, sample=problem.sample, **functions)
    expected, found = (dsgt_mpi.run(problem=each, agents=4, iterations=300) for each in (problem, other))
    np.testing.assert_allclose([found.estimate, found.std_error], [expected.estimate, expected.std_error], rtol=1e-6)
