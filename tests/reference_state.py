"""Runs the paper's recipe on the stored samples, and prints its largest distance from the stored state."""

import json
from pathlib import Path

import networkx as nx
import numpy as np

import dsgt_mpi
from dsgt_mpi.comm.world import connect, leads

FIXTURE = json.loads((Path(__file__).parent / "data/recursion.json").read_text())


def distances():
    w, v, gamma = np.array(FIXTURE["w"]), np.array(FIXTURE["v"]), FIXTURE["gamma"]
    problem = dsgt_mpi.Problem(
        2,
        stream=lambda agent: zip(w[:, agent], v[:, agent], strict=True),
        gradient=lambda x, w, v: 2 * w * ((w * x).sum(axis=1) - v)[:, None] + 2 * gamma * x,
        hessian=lambda x, w, v: 2 * w[:, :, None] * w[:, None] + 2 * gamma * np.eye(2),
    )
    steps = {f"step_{name}": value for name, value in FIXTURE["step"].items()}
    graph, k = nx.Graph(FIXTURE["edges"]), FIXTURE["iterations"]
    job = dsgt_mpi.Run(
        problem=problem, graph=graph, recipe="paper", methods="plugin,batch-means", batches=FIXTURE["batches"], **steps
    )
    result, cohort = job.advance(k), job._cohort
    scatter, hessian = cohort.sums()
    hosted = {"x": cohort.recursion.x[..., 0], "S": scatter[:, 0], "H": hessian[:, 0]}
    regions = [result.region("batch-means", agent) for agent in range(5)]
    whole = {
        "weights": cohort.plan.weights.matrix.toarray(),
        "average": [region.estimate for region in regions],
        "batch_means": [k * region.covariance for region in regions],
    }
    expected = {name: np.array(values) for name, values in FIXTURE["expected"].items()}
    found = {name: values - expected[name][cohort.feed.share.agents] for name, values in hosted.items()}
    found |= {name: values - expected[name] for name, values in whole.items()}
    # The round that takes x_k to x_{k+1} forms y_k, so the state holds y_{k−1}.
    state = cohort.recursion.variables
    pieces = (state["y"][..., 0], (cohort.recursion.gradient - state["g_old"])[..., 0])
    with connect() as world:
        y, change = (np.concatenate(world.allgather(piece)) for piece in pieces)
    found["y"] = whole["weights"] @ y + change - expected["y"]
    assert found.keys() == expected.keys()
    return {name: np.abs(difference).max() for name, difference in found.items()}


if __name__ == "__main__":
    worst = max(distances().values())
    assert worst < 1e-10, worst
    if leads():
        print("matches")
