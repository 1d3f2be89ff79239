"""The package as a user gets it. These tests download its dependencies and compile its kernels."""

import os
import shutil
import sys

import pytest
from conftest import ROOT, finish, spawn

import dsgt_mpi

pytestmark = pytest.mark.slow

COMMANDS = [
    ["run", "--iterations", 300],
    ["coverage", "--iterations", 100, "--replications", 10],
    ["fit", "krats ~ year", *sorted(ROOT.glob("examples/portal/plot0[123].csv")), "--family", "poisson"],
]


def succeed(*command, **how):
    job = finish(spawn(*command, **how), 600)
    assert job.returncode == 0, job.stderr
    return job


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    succeed(sys.executable, "-m", "venv", venv)
    return venv / "bin"


def check_commands(tools, folder, ranks):
    launcher = [tools / "mpiexec", "-n", ranks] * (ranks > 1)
    for command in COMMANDS:
        succeed(*launcher, tools / "dsgt", *command, "--json", "a.json", "--report", "a.html", cwd=folder)
        result = dsgt_mpi.load(folder / "a.json")
        assert (result.kind, result.layout.ranks) == (command[0], ranks)
        assert f"dsgt {command[0]} " in (folder / "a.html").read_text()


def test_a_wheel_works_without_mpi_and_with_it_and_ships_its_types(tools, tmp_path):
    succeed(tools / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    succeed(tools / "pip", "install", wheel)
    check_commands(tools, tmp_path, 1)
    succeed(tools / "pip", "install", f"{wheel}[mpich]", "mypy")
    check_commands(tools, tmp_path, 3)
    job = succeed(tools / "mypy", "-c", "import dsgt_mpi; reveal_type(dsgt_mpi.run().converged)", cwd=tmp_path)
    assert 'bool"' in job.stdout


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_git_url_works(tools, tmp_path):
    succeed(tools / "pip", "uninstall", "--yes", "dsgt-mpi")
    succeed(tools / "pip", "install", f"dsgt-mpi[mpich] @ git+file://localhost{ROOT}")
    check_commands(tools, tmp_path, 1)
    check_commands(tools, tmp_path, 3)


def test_twenty_ranks_with_a_cold_cache_compile_once(tmp_path, dsgt):
    job = dsgt("run", "--iterations", 200, ranks=20, env={"NUMBA_CACHE_DIR": str(tmp_path)}, timeout=600)
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("compiling the kernels") == 1


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("unshare"), reason="mounting needs root")
def test_a_read_only_install_and_home_still_cache_the_kernels(tmp_path):
    shutil.copytree(ROOT / "dsgt_mpi", tmp_path / "frozen/dsgt_mpi", ignore=shutil.ignore_patterns("__pycache__"))
    frozen, scratch = tmp_path / "frozen", tmp_path / "scratch"
    scratch.mkdir()
    env = {"HOME": str(frozen), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": "", "TMPDIR": str(scratch)}
    script = 'mount --bind -o ro "$HOME" "$HOME" && cd "$HOME" && "$0" -m dsgt_mpi run --iterations 200'
    jobs = [succeed("unshare", "--mount", "sh", "-c", script, sys.executable, env=env) for _ in range(2)]
    assert ["compiling the kernels" in job.stderr for job in jobs] == [True, False]
    assert jobs[0].stdout == jobs[1].stdout != ""
