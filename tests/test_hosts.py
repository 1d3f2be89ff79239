"""Jobs across three hosts over TCP. A host is a network namespace with its own name and its own view of data/."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import MPIEXEC, OPEN_MPI, ROOT, assert_same_result, finish, spawn

import dsgt_mpi

HOSTS = [1, 2, 3]
SPACE = f"dsgt-{os.getpid()}"
SSH = f"""#!/bin/sh
while case $1 in -*) true ;; *) false ;; esac; do shift; done
host=${{1##*.}}; shift
exec ip netns exec {SPACE}-$host unshare --uts --ipc --mount sh -c \\
    "hostname node$host && mount --bind $PWD/disks/$host $PWD/data && mount -t tmpfs none $PWD/disks && $*"
"""
if OPEN_MPI:
    OVER_TCP = "--map-by node --bind-to none --mca pml ob1 --mca btl tcp,self --mca plm_rsh_no_tree_spawn 1"
    OVER_TCP += " -x OMPI_MCA_mpi_yield_when_idle --mca plm_rsh_agent"
else:
    OVER_TCP = "-genv MPIR_CVAR_NOLOCAL 1 -genv FI_PROVIDER tcp -genv UCX_TLS tcp,self -iface eth0"
    OVER_TCP += " -ppn 1 -launcher rsh -launcher-exec"


def ip(line):
    return subprocess.run(["ip", *line.split()], check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def switch():
    """The launcher has a namespace too, which holds the switch. The machine's own network is not touched."""
    head = f"{SPACE}-head"
    if not shutil.which("ip") or finish(spawn("ip", "netns", "add", head)).returncode:
        pytest.skip("network namespaces need root and iproute2")
    try:
        ip(f"-n {head} link add eth0 type bridge")
        for host in HOSTS:
            ip(f"netns add {SPACE}-{host}")
            ip(f"-n {head} link add port{host} type veth peer name eth0 netns {SPACE}-{host}")
            ip(f"-n {head} link set port{host} master eth0 up")
        for name, number in [("head", 9), *zip(HOSTS, HOSTS, strict=True)]:
            ip(f"-n {SPACE}-{name} address add 10.77.0.{number}/24 dev eth0")
            ip(f"-n {SPACE}-{name} link set eth0 up")
            ip(f"-n {SPACE}-{name} link set lo up")
        yield head
    finally:
        for name in ["head", *HOSTS]:
            finish(spawn("ip", "netns", "delete", f"{SPACE}-{name}"))


def bytes_sent():
    links = [json.loads(ip(f"-n {SPACE}-{host} -json -stats link show eth0"))[0] for host in HOSTS]
    return np.array([link["stats64"]["tx"]["bytes"] for link in links])


@pytest.fixture
def across(switch, tmp_path):
    """Run Python on the hosts of the example hostfile. Gives the job, and the bytes that each host sent."""
    for folder in ["data", *(f"disks/{host}" for host in HOSTS)]:
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "hostfile").write_text((ROOT / "launch/hostfile").read_text().replace("\nnode", "\n10.77.0."))
    (tmp_path / "ssh").write_text(SSH)
    (tmp_path / "ssh").chmod(0o755)

    def run(*arguments):
        before, launcher = bytes_sent(), [MPIEXEC, "-hostfile", "hostfile", *OVER_TCP.split(), tmp_path / "ssh"]
        job = finish(spawn("ip", "netns", "exec", switch, *launcher, "-n", 3, sys.executable, *arguments, cwd=tmp_path))
        assert job.returncode == 0, job.stderr
        return job, bytes_sent() - before

    return run


def test_a_study_sends_its_iterates_over_the_links(across, tmp_path):
    _, sent = across("-m", "dsgt_mpi", "coverage", "--iterations", 240, "--replications", 200, "--json", "study.json")
    expected = dsgt_mpi.coverage(agents=3, iterations=240, replications=200)
    assert_same_result(dsgt_mpi.load(tmp_path / "study.json").to_dict(), expected.to_dict())
    payload = (240 - 40) * 2 * (2 * 3 * 200 * 8)  # rounds after the warm-up × neighbours × x and y
    print(f"sent {sent} for a payload of {payload}")
    assert ((payload < sent) & (sent < 2 * payload)).all()


def test_a_fit_reads_each_file_on_its_own_host_and_sends_no_rows(across, tmp_path):
    files = [tmp_path / f"disks/{host}/site-{host - 1}.csv" for host in HOSTS]
    for host, file in zip(HOSTS, files, strict=True):
        np.savetxt(file, np.random.default_rng(host).normal(host, 1, (50_000, 2)), "%g", ",", header="y,x", comments="")
    (tmp_path / "fit.py").write_text(
        "import glob, sys, dsgt_mpi.cli\n"
        "assert len(glob.glob('**/*.csv', recursive=True)) == 1\n"
        "sys.exit(dsgt_mpi.cli.main(['fit', 'y ~ x', 'data/site-{rank}.csv', '--json', 'fit.json']))"
    )
    _, sent = across("fit.py")
    result, expected = dsgt_mpi.load(tmp_path / "fit.json"), dsgt_mpi.fit("y ~ x", files)
    np.testing.assert_allclose(result.estimate, expected.estimate, rtol=1e-9)
    np.testing.assert_allclose(result.covariance, expected.covariance, rtol=1e-9)
    print(f"sent {sent} for files of {files[0].stat().st_size}")
    assert result.bytes_sent < sent.sum()
    assert sent.max() < files[0].stat().st_size / 10
