import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

MPIEXEC = os.environ.get("MPIEXEC") or shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
ENVIRONMENT = {
    "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",  # waiting ranks give up their core, which other tests are using
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
OPEN_MPI = bool(shutil.which(MPIEXEC)) and "open-mpi" in subprocess.getoutput(f"'{MPIEXEC}' --version")
ROOT = Path(__file__).parent.parent
TOOLS = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "MPIEXEC": MPIEXEC}
"""What the launch scripts need, to find this environment."""
COMPILE_ALL = """
import importlib, pkgutil, dsgt_mpi.core.compiled
for module in pkgutil.walk_packages(dsgt_mpi.__path__, "dsgt_mpi."):
    if module.name != "dsgt_mpi.__main__":
        importlib.import_module(module.name)
dsgt_mpi.core.compiled.prepare()
"""


def pytest_sessionstart(session):
    """Before the whole suite, compile the kernels, so that no test's timeout has to allow for that."""
    if session.config.args_source is not pytest.Config.ArgsSource.ARGS and "PYTEST_XDIST_WORKER" not in os.environ:
        subprocess.run([sys.executable, "-c", COMPILE_ALL], check=True)


def start(*arguments, ranks=None, cwd=None, env=None):
    """Start Python with these arguments, under mpiexec if ranks are given."""
    return spawn(*([MPIEXEC, "-n", ranks] if ranks else []), sys.executable, *arguments, cwd=cwd, env=env)


def spawn(*command, cwd=None, env=None):
    return subprocess.Popen(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | ENVIRONMENT | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(job, timeout=120):
    try:
        out, err = job.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(job.pid, signal.SIGTERM)
        pytest.fail(f"{job.args} still ran after {timeout} s: {job.communicate(timeout=20)}")
    return subprocess.CompletedProcess(job.args, job.returncode, out, err)


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.002)


def leaves(content, path=""):
    """Nested dicts and lists as one flat dict."""
    if not isinstance(content, dict | list):
        return {path: content}
    items = content.items() if isinstance(content, dict) else enumerate(content)
    return {place: leaf for key, value in items for place, leaf in leaves(value, f"{path}/{key}").items()}


def assert_same_result(found, expected):
    """Two results' JSON agrees to 1e-9, apart from how they were computed."""
    how = ("/resumed_from", "/layout/ranks", "/layout/mpi", "/versions")
    found, expected = (
        {place: leaf for place, leaf in leaves(content).items() if not place.startswith(how)}
        for content in (found, expected)
    )
    assert found == {
        place: pytest.approx(leaf, rel=1e-9, abs=1e-12) if isinstance(leaf, float) else leaf
        for place, leaf in expected.items()
    }


@pytest.fixture
def python(tmp_path):
    """Run Python in the test's folder, on real ranks if asked, under a timeout."""
    return lambda *arguments, timeout=120, **how: finish(start(*arguments, cwd=tmp_path, **how), timeout)


@pytest.fixture
def dsgt(python):
    return lambda *arguments, **how: python("-m", "dsgt_mpi", *arguments, **how)
