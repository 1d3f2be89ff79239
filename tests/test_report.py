import base64
import html
import json
import os
import re
import shlex
import shutil
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
from conftest import MPIEXEC, TOOLS, assert_same_result, finish, spawn

import dsgt_mpi
from dsgt_mpi.cli import main
from dsgt_mpi.report import graph_figure

NAME = "<b>x</b>"
SMALL = {"agents": 4, "iterations": 200}
SWEEP = {"problem": ["huber"], "iterations": 100, "replications": 5}
JOBS = {
    "run": lambda: dsgt_mpi.run(
        **SMALL, problem="logistic:dim=2", graph="my ring.txt", start=[-1e-5, -2], methods="corrected,plugin", seed=3
    ),
    "paper-recipe": lambda: dsgt_mpi.run(**SMALL, problem="ridge:dim=1,high=2", recipe="paper", step_a=0.05, batches=4),
    "flagged": lambda: dsgt_mpi.run(agents=1, iterations=2),
    "own": lambda: dsgt_mpi.run(**SMALL, problem="own.py:problem", batch_size=2),
    "coverage": lambda: dsgt_mpi.coverage(agents=3, iterations=[5, 200], replications=10, level=0.9),
    "sweep": lambda: dsgt_mpi.sweep(**SWEEP, agents=[3, 4], graph=["ring", "random:p=0.2"]),
    "sweep-files": lambda: dsgt_mpi.sweep(**SWEEP, graph=["my ring.txt", "pair.txt"]),
    "paper": lambda: dsgt_mpi.paper(iterations=[50, 100], replications=8, seed=2),
    "fit": lambda: dsgt_mpi.fit(f"y ~ `{NAME}`", ["-a.csv", "b's $HOME.csv"], na=[-99, "n,a"], ridge=0.1),
    "check": lambda: dsgt_mpi.fit("y ~ 1", ["b's $HOME.csv"], check=True),
}
OWN = f"""
import dsgt_mpi
problem = dsgt_mpi.Problem(
    2, gradient=lambda x, z: x - z, sample=lambda rng, agent, n: rng.normal(size=(n, 2)), terms=[{NAME!r}, "$^$"]
)
"""


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my ring.txt").write_text("0 1\n1 2\n2 3\n3 0")
    (tmp_path / "pair.txt").write_text("0 1")
    (tmp_path / "own.py").write_text(OWN)
    for seed, name in enumerate(["-a.csv", "b's $HOME.csv"]):
        rows = np.vstack([np.random.default_rng(seed).normal(size=(30, 2)), [-99, 0]])
        np.savetxt(name, rows, "%g", ",", header=f"y,{NAME}", comments="")


def command_on(page):
    return html.unescape(re.search('<pre id="command">(.*?)</pre>', page, re.DOTALL)[1])


@pytest.mark.parametrize("job", JOBS)
def test_a_page_leads_with_the_verdict_needs_no_other_file_and_its_command_gives_the_result(tmp_path, job):
    result = JOBS[job]()
    result.save_report("page.html")
    page = (tmp_path / "page.html").read_text()
    text = html.unescape(re.sub("<style>.*?</style>|<[^>]*>", "", page.partition("<body>")[2], flags=re.DOTALL))
    assert text.strip().startswith(result.verdict)
    assert "<b>" not in page
    assert "<script" not in page
    addresses = re.findall('(?:src|href)="(.*?)"', page)
    assert len(addresses) == page.count("<figure>") >= 1 - (job == "check")
    for address in addresses:
        assert ElementTree.fromstring(base64.b64decode(address.removeprefix("data:image/svg+xml;base64,"))) is not None

    program, kind, *words = shlex.split(command_on(page))
    assert program == "dsgt"
    assert main([kind, "--json", "again.json", *words]) == (3 if job == "flagged" else 0)
    assert_same_result(json.loads((tmp_path / "again.json").read_text()), result.to_dict())


@pytest.mark.parametrize("job", JOBS)
def test_a_result_file_loads_back(job):
    result = JOBS[job]()
    result.save("result.json")
    loaded = dsgt_mpi.load("result.json")
    assert type(loaded) is type(result)
    assert (loaded.to_dict(), loaded.summary(), loaded.command()) == (result.to_dict(), repr(result), result.command())


def test_the_command_of_a_job_on_ranks_runs_in_a_shell(tmp_path, dsgt):
    arguments = "fit", f"y ~ `{NAME}`", "./-a.csv", "b's $HOME.csv", "--na=-99"
    job = dsgt(*arguments, "--json", "first.json", "--report", "page.html", ranks=2)
    assert job.returncode == 0, job.stderr
    line = command_on((tmp_path / "page.html").read_text())
    assert line.startswith("mpiexec -n 2 dsgt fit ")
    job = finish(spawn("sh", "-c", f"{line.replace('mpiexec', MPIEXEC, 1)} --json again.json", env=TOOLS))
    assert job.returncode == 0, job.stderr
    assert (tmp_path / "again.json").read_text() == (tmp_path / "first.json").read_text()


def own(name):
    return dsgt_mpi.Problem(1, gradient=np.subtract, sample=lambda rng, _, n: rng.normal(size=(n, 1)), name=name)


@pytest.mark.parametrize(
    ("job", "objects"),
    [
        (lambda: dsgt_mpi.run(**SMALL, problem=own("ridge")), "problem"),
        (lambda: dsgt_mpi.run(**SMALL, problem=own("mine"), graph=nx.path_graph(4)), "problem and graph"),
        (lambda: dsgt_mpi.sweep(graph=["ring", nx.petersen_graph()], iterations=50, replications=2), "graph"),
        (lambda: dsgt_mpi.fit("y ~ 1", {"St. Louis": {"y": [1.0, 2, 4, 8]}}), "sites"),
        (lambda: dsgt_mpi.fit("y ~ 1", ["-a.csv", "b's $HOME.csv"], graph=nx.path_graph(2)), "graph"),
    ],
)
def test_python_objects_are_named_in_place_of_a_command(tmp_path, job, objects):
    job().save_report("page.html")
    page = (tmp_path / "page.html").read_text()
    assert f"its {objects} came from Python objects" in page
    assert 'id="command"' not in page


def test_results_and_regions_display_in_a_notebook():
    result = JOBS["own"]()
    for shown in (result._repr_html_(), result.region()._repr_html_()):
        assert shown.lstrip().startswith("<div")
        assert html.escape(NAME) in shown
        assert f"{result.estimate[0]:.6g}" in shown


def test_a_sparse_graph_is_drawn_with_neighbours_close():
    pairs = np.array(nx.convert_node_labels_to_integers(nx.grid_2d_graph(4, 5)).edges)
    (lines, dots) = graph_figure.draw(pairs).axes[0].collections
    assert len(dots.get_offsets()) == 20
    lengths = [np.linalg.norm(a - b) for a, b in lines.get_segments()]
    assert max(lengths) < 1.5 * min(lengths)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_a_name_as_text_and_draws_every_figure(tmp_path):
    JOBS["fit"]().save_report("page.html")
    (tmp_path / "viewer.html").write_text("""
        <iframe src="page.html" onload="const page = this.contentDocument; document.body.innerText = JSON.stringify({
            cells: [...page.querySelectorAll('td')].map(cell => cell.innerText),
            bold: page.querySelectorAll('b').length,
            drawn: [...page.images].map(image => image.naturalWidth > 0)})"></iframe>""")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom user-data-dir=profile"
    flags += " no-sandbox" * (os.geteuid() == 0)
    job = finish(spawn("chromium", *(f"--{flag}" for flag in flags.split()), (tmp_path / "viewer.html").as_uri()))
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", job.stdout, re.DOTALL)[1]))
    assert NAME in seen["cells"]
    assert (seen["bold"], seen["drawn"]) == (0, [True, True])
