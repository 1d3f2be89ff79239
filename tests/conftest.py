import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

MPIEXEC = os.environ.get("MPIEXEC") or shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def start(*arguments, ranks=None, cwd=None, env=None):
    """Start Python with these arguments, under mpiexec if ranks are given."""
    command = [*([MPIEXEC, "-n", ranks] if ranks else []), sys.executable, *arguments]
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


@pytest.fixture
def python(tmp_path):
    """Run Python in the test's folder, on real ranks if asked, under a timeout."""
    return lambda *arguments, timeout=120, **how: finish(start(*arguments, cwd=tmp_path, **how), timeout)


@pytest.fixture
def dsgt(python):
    return lambda *arguments, **how: python("-m", "dsgt_mpi", *arguments, **how)
