"""Each algorithm against its formula, under both recipes; and users' own algorithms, estimators and steps."""

import inspect
import runpy

import networkx as nx
import numpy as np
import plain
import pytest
from conftest import ROOT, assert_same_result
from hypothesis import given
from hypothesis import strategies as st

import dsgt_mpi
from dsgt_mpi import Algorithm, Estimator, InputError
from dsgt_mpi.algorithms import ALGORITHMS

MOMENTUM = f"{ROOT}/examples/own_algorithm.py:Momentum"
BOOTSTRAP = f"{ROOT}/examples/own_estimator.py:Bootstrap"
GRAPH = nx.Graph([(0, 1), (1, 2), (2, 3), (3, 4), (1, 3)])
HEARS = nx.to_numpy_array(GRAPH)
WEIGHTS = plain.metropolis(HEARS)


def iterates(ridge, iterations, **options):
    options = {"graph": GRAPH, "recipe": "paper", "methods": "plugin"} | options
    return dsgt_mpi.run(problem=ridge.problem(), iterations=iterations, record_every=1, **options).trace.iterates


def by_formula(algorithm, ridge, steps):
    start = ridge.gradient, np.zeros((ridge.agents, ridge.dim)), steps
    pull, push = plain.pull_and_push(HEARS)
    paths = {
        "tracking": plain.tracking(*start, lambda k: WEIGHTS, lambda k: WEIGHTS),
        "push-pull": plain.tracking(*start, lambda k: pull, lambda k: push),
        "sgd": plain.sgd(*start, WEIGHTS),
        "exact-diffusion": plain.exact_diffusion(*start, WEIGHTS),
        "central": plain.central(*start),
    }
    return np.array(list(paths[algorithm]))


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_algorithm_is_its_formula(name, compiled):
    ridge, algorithm = plain.Ridge(5, 61), ALGORITHMS[name]()
    algorithm.linear = compiled
    expected = by_formula(name, ridge, 0.03 / np.arange(1, 61) ** 0.505)
    np.testing.assert_allclose(iterates(ridge, 60, algorithm=algorithm, step_a=0.03), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("option", "rule"),
    [
        ({"step": 0.02}, lambda k: 0.02),
        ({"step": "0.02"}, lambda k: 0.02),
        ({"step_a": 0.2, "step_b": 9, "step_alpha": 1}, lambda k: 0.2 / (k + 9)),
        ({"step": lambda k: 0.02 if k < 7 else 0.01}, lambda k: 0.02 if k < 7 else 0.01),
    ],
)
def test_any_step_rule_is_followed(option, rule):
    ridge = plain.Ridge(5, 31)
    found = iterates(ridge, 30, methods="plugin,batch-means,online-batch-means", **option)
    np.testing.assert_allclose(found, by_formula("tracking", ridge, map(rule, range(30))), rtol=0, atol=1e-10)


@pytest.mark.parametrize("step", [0.05, None])
def test_the_automatic_recipe_is_preconditioned_tracking_in_epochs(step):
    """On a quadratic loss every sum is exact, so the recipe can be written out. Only its step limit is taken over."""
    ridge, graph = plain.Ridge(5, 320), nx.complete_graph(5)
    job = dsgt_mpi.Run(problem=ridge.problem(), graph=graph, step=step, record_every=1, methods="plugin,corrected")
    result, weights, expected = job.advance(320), np.full((5, 5), 0.2), []

    def pooled_fit(k):
        return -np.linalg.solve(ridge.hessian(slice(k)).sum((0, 1)), ridge.gradient(np.zeros(2), slice(k)).sum((0, 1)))

    anchor = pooled_fit(20)
    x = np.tile(anchor, (5, 1))
    for k, share in zip([20, 40, 80, 160], job._cohort.step_shares[:, 0], strict=False):
        p = np.linalg.inv(ridge.hessian(slice(k)).mean(axis=(0, 1)))
        own = ridge.gradient(anchor, slice(k)).mean(axis=0)
        steps = np.full(k, step) if step else share * 1.5 / np.arange(k, 2 * k) ** 0.505

        def gradient(x, t, k=k, p=p):
            return ridge.gradient(x, k + t - 1) @ p

        start = {"g": (own - own.mean(axis=0)) @ p, "y": 0 * x}
        epoch = np.array(list(plain.tracking(gradient, x, steps, lambda _: weights, lambda _: weights, **start)))
        x, anchor = epoch[-1], epoch.mean(axis=(0, 1))
        expected += list(epoch)
    np.testing.assert_allclose(result.trace.iterates[20:], expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(result.methods["plugin"].estimates[1:], np.mean(expected, axis=0), rtol=0, atol=1e-9)
    np.testing.assert_allclose(result.methods["corrected"].estimates[0], pooled_fit(320), rtol=0, atol=1e-9)


@given(st.lists(st.floats(-1, 1), min_size=9, max_size=9))
def test_any_linear_step_runs_the_same_compiled(c):
    class Linear(Algorithm):
        def start(self, x, g, alpha):
            return {"u": x + 1, "x": x, "v": 0 * x}

        def step(self, state, g, alpha, neighbours):
            x, u, v = state["x"], state["u"], state["v"]
            mixed, shared = neighbours.mix(c[0] * x + c[1] * alpha * g), neighbours.share(u)
            x = c[2] * mixed + c[3] * shared + c[4] * v + c[5] * x + c[6] * u - alpha * g
            return {"x": x / 8, "u": c[7] * v, "v": c[8] * alpha * state["x"] + 0 * u}

    ridge, compiled = plain.Ridge(5, 10), Linear()
    compiled.linear = True
    np.testing.assert_allclose(iterates(ridge, 9, algorithm=compiled), iterates(ridge, 9, algorithm=Linear), atol=1e-12)


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, MOMENTUM])
def test_each_algorithm_finds_a_step_that_covers(algorithm):
    options = {"problem": "logistic:heterogeneity=0", "agents": 8, "iterations": 1500, "replications": 256}
    row = dsgt_mpi.coverage(algorithm=algorithm, **options).row("plugin")
    assert row.coverage >= 0.95 - 3.5 * (0.95 * 0.05 / 256) ** 0.5
    assert row.radius < 1.15
    assert row.flagged < 0.1


def test_algorithms_see_the_same_samples():
    """On a quadratic loss the corrected estimate is the pooled fit of the samples, whatever the path."""
    estimates = [dsgt_mpi.run(algorithm=name, iterations=300).estimate for name in ALGORITHMS]
    np.testing.assert_allclose(estimates, [estimates[0]] * len(estimates), rtol=1e-10)


def test_when_agents_differ_tracking_keeps_its_coverage_and_sgd_is_flagged():
    options = {"problem": "ridge:heterogeneity=1", "graph": "ring", "iterations": 2000, "replications": 256}
    tracking, sgd = (dsgt_mpi.coverage(algorithm=name, **options).row("plugin") for name in ("tracking", "sgd"))
    assert tracking.coverage > 0.9
    assert sgd.coverage < 0.3
    assert sgd.silent_miss < 0.05


@pytest.mark.parametrize("recipe", ["auto", "paper"])
@pytest.mark.parametrize("algorithm", ["exact-diffusion", "central", MOMENTUM])
def test_algorithms_and_estimators_give_one_result_on_ranks(dsgt, tmp_path, algorithm, recipe):
    options = {"problem": "ridge:high=2", "agents": 5, "graph": "ring", "recipe": recipe, "algorithm": algorithm}
    options |= {"methods": f"plugin,batch-means,{BOOTSTRAP}", "iterations": 1300, "replications": 10}
    job = dsgt("coverage", *(f"--{name}={value}" for name, value in options.items()), "--json", "out.json", ranks=2)
    assert job.returncode == 0, job.stderr
    assert_same_result(dsgt_mpi.load(tmp_path / "out.json").to_dict(), dsgt_mpi.coverage(**options).to_dict())


def test_a_users_estimator_gets_the_path():
    ridge, bootstrap = plain.Ridge(5, 201), runpy.run_path(BOOTSTRAP.partition(":")[0])["Bootstrap"](draws=9, block=30)
    options = {"graph": GRAPH, "recipe": "paper", "step": 0.02, "iterations": 200}
    region = dsgt_mpi.run(problem=ridge.problem(), methods=[bootstrap], **options).region(
        "Bootstrap(draws=9, block=30)", 3
    )
    path = np.vstack([np.zeros(2), by_formula("tracking", ridge, [0.02] * 199)[:, 3]])
    errors = np.array([bootstrap.weights(k // 30) for k in range(200)]).T @ (path - path.mean(axis=0)) / 200
    np.testing.assert_allclose(region.covariance, errors.T @ errors / 9, rtol=1e-9)


def algorithm(step, **more):
    return type("Mine", (Algorithm,), {"step": lambda self, state, g, alpha, net: step(state["x"], g, net), **more})


def estimator(**methods):
    start = {"start": lambda self, x: {"n": 0 * x}}
    return type("Mine", (Estimator,), start | methods)


def outer(values):
    return values[:, :, None] * values[:, None]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"algorithm": "adam"}, "unknown algorithm 'adam'"),
        ({"algorithm": print}, "is not a dsgt_mpi.Algorithm"),
        ({"algorithm": Algorithm}, "cannot make the algorithm"),
        ({"algorithm": MOMENTUM + "s"}, "defines no algorithm named"),
        ({"algorithm": algorithm(lambda x, g, net: x - g)}, "must return a dict"),
        ({"algorithm": algorithm(lambda x, g, net: {"x": x, "v": g})}, "names and shapes of start"),
        ({"algorithm": algorithm(lambda x, g, net: {"x": x[:, :1]})}, "gave x the shape"),
        ({"algorithm": algorithm(lambda x, g, net: {"x": x - g.mean(axis=0)})}, "depends on more than its own"),
        ({"algorithm": algorithm(lambda x, g, net: {"x": x - g / np.linalg.norm(g)})}, "depends on more than its own"),
        ({"algorithm": algorithm(lambda x, g, net: {"x": x + net.mix(x[:, :1])})}, "a message has x's"),
        (
            {"algorithm": algorithm(lambda x, g, net: {"x": net.mix(x) - np.sign(g)}, linear=True)},
            "not the same linear",
        ),
        ({"algorithm": algorithm(lambda x, g, net: {"x": net.mix(net.mix(x)) - g}, linear=True)}, "just received"),
        ({"algorithm": algorithm(lambda x, g, net: {"x": net.mix(x) if net.round else x})}, "more messages in round 1"),
        ({"algorithm": "exact-diffusion", "graph": "directed-ring"}, "needs two-way links"),
        ({"algorithm": algorithm(lambda x, g, net: {"x": x - g.clip(-500, 500)}, linear=True)}, "not the same linear"),
        ({"algorithm": "tracking,sgd"}, "use sweep"),
        ({"methods": estimator(update=lambda self, state, iterates: {})}, "not return a new one"),
        ({"methods": 3}, "methods must be names or Estimators"),
        ({"methods": [estimator()]}, "needs a method covariance"),
        ({"methods": [estimator(covariance=lambda self, state, average, count: average)]}, "gave the shape"),
        ({"methods": [estimator(start=lambda self, x: {"n": 0})]}, r"shape \(agent, …, lane\)"),
        (
            {
                "methods": estimator(
                    update=lambda self, state, iterates: state.update(n=state["n"] + 1),
                    covariance=lambda self, state, average, count: outer(state["n"]),
                )
            },
            "in other pieces",
        ),
        ({"step": lambda k: 1 / k, "recipe": "paper"}, "failed at k = 0"),
        ({"step": lambda k: -1.0, "recipe": "paper"}, "must give a number from 0"),
        ({"step": "fast"}, "step must be a number"),
        ({"step": 0.1, "step_a": 0.1, "recipe": "paper"}, "either step, or step_a"),
        ({"checkpoint": 3}, "checkpoint"),
        ({"checkpoint": ""}, "checkpoint"),
        ({"iteration": 3}, "unknown option 'iteration'"),
    ],
)
def test_a_mistake_is_named(option, message):
    with pytest.raises(InputError, match=message):
        dsgt_mpi.run(agents=3, iterations=50, **option)


def test_an_algorithm_that_always_diverges_is_named():
    with pytest.raises(dsgt_mpi.DivergenceError, match=r"Mine .* does not approach the minimum"):
        dsgt_mpi.run(algorithm=algorithm(lambda x, g, net: {"x": 1.5 * x - 0.01 * g}, linear=True))
    with pytest.raises(dsgt_mpi.DivergenceError, match="Mine moves away from the minimum"):
        dsgt_mpi.run(algorithm=algorithm(lambda x, g, net: {"x": net.mix(x) + 0.01 * g}))


def test_an_algorithm_that_looks_only_at_signs_runs_under_the_automatic_recipe():
    class Signs(Algorithm):
        def step(self, state, g, alpha, neighbours):
            return {"x": neighbours.mix(state["x"]) - alpha * np.sign(g)}

    result = dsgt_mpi.run(algorithm=Signs, agents=4, iterations=1000)
    np.testing.assert_allclose(result.trace.mean[-1], result.solution, atol=1)  # its own solution is a median
    assert result.converged


def own_code(number):
    """Objects whose names and attributes stay the same when the number changes."""
    update = {"update": lambda self, state, iterates: None}
    return {
        "step": lambda k: 0.01 if k < 100 * number else 0.005,
        "algorithm": algorithm(lambda x, g, net: {"x": net.mix(x) - 0.01 * np.clip(g, -100 * number, None)}),
        "methods": estimator(covariance=lambda self, state, average, count: number * outer(average), **update),
        "links": type("Mine", (dsgt_mpi.Link,), {"delivers": lambda self, messages: messages.round % (9 * number) > 0}),
    }


@pytest.mark.parametrize("edited", list(own_code(1)))
def test_a_checkpoint_notices_an_edit_to_a_users_code(tmp_path, edited):
    options = {"problem": "logistic", "recipe": "paper", "agents": 3, "iterations": 40, "checkpoint": tmp_path}
    dsgt_mpi.run(**options, **own_code(1))
    assert dsgt_mpi.run(**options, **own_code(1)).resumed_from == 40
    with pytest.raises(InputError, match="it has another"):
        dsgt_mpi.run(**options, **own_code(1) | {edited: own_code(2)[edited]})


@pytest.mark.parametrize("name", ["run", "Run", "coverage", "sweep", "paper", "fit"])
def test_help_lists_each_parameter(name):
    function = getattr(dsgt_mpi, name)
    text, parameters = (
        (function.__init__ if name == "Run" else function).__doc__,
        inspect.signature(function).parameters,
    )
    assert len(parameters) > 5
    assert all(f"{parameter}: " in text for parameter in parameters)


@pytest.mark.parametrize("options", [{"problem": "poisson"}, {"links": "drop=0.3,bits=4"}])
def test_one_replication_of_a_study_can_be_replayed(options):
    options |= {"agents": 6, "iterations": 400, "methods": "plugin"}
    table = dsgt_mpi.coverage(replications=70, **options).replications().query("replication == 67 and agent == 'first'")
    replay = dsgt_mpi.run(replication=67, **options)
    np.testing.assert_allclose(table.filter(like="estimate").to_numpy()[0], replay.estimate, rtol=1e-9)
