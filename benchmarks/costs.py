"""The cost model beside measurements, on 2 ranks: in shared memory, and over TCP between two network namespaces.

A round takes latency + neighbours · 16 d R / bandwidth + R c. All three constants are measured apart from the jobs.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import MPIEXEC, ONE_THREAD, PAPER, duration, output, python, timed, weights_file

Table = Iterator[list[str]]
HEADER = ["Link", "Latency", "Bandwidth", "d", "R", "Predicted round", "Measured"]
JOBS = [(3, 1), (3, 64), (3, 1000), (20, 256)]
SMALL, LARGE = 6, 60_000
"""Numbers in the messages that give the latency and the bandwidth."""
SECONDS = 1.0
"""About how long each measurement lasts."""
DELAYS = ["100us", "1ms"]
TCP_ONLY = {
    "MPIR_CVAR_NOLOCAL": "1",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "eth0",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": "eth0",
}


def in_memory(folder: Path, size: float) -> Table:
    yield HEADER
    yield from _model("Shared memory", partial(python, ranks=2), folder, size)


def over_tcp(folder: Path, size: float) -> Table:
    """It needs root, iproute2 and MPICH, whose ranks reach their launcher without a network."""
    yield HEADER
    if os.geteuid() or not shutil.which("ip") or "HYDRA" not in output([MPIEXEC, "--version"]):
        print("  left out: network namespaces need root, iproute2 and MPICH", file=sys.stderr)
        return
    with _joined_namespaces() as spaces:

        def on_both(*arguments: Any) -> str:
            first, second = (["-n", 1, *_as_a_host(space), sys.executable, *arguments] for space in spaces)
            return output([MPIEXEC, "-launcher", "fork", "-hosts", ",".join(spaces), *first, ":", *second], TCP_ONLY)

        yield from _model("TCP", on_both, folder, size)
        for delay in DELAYS:
            try:
                for space in spaces:
                    output(f"tc -n {space} qdisc replace dev eth0 root netem delay {delay}".split())
            except (OSError, subprocess.CalledProcessError):
                print("  left out: this machine cannot add a delay with tc netem", file=sys.stderr)
                return
            yield from _model(f"TCP, delayed by {delay}", on_both, folder, size)


def _as_a_host(space: str) -> list[str]:
    """Runs a command in the namespace, under a host name of its own."""
    return ["ip", "netns", "exec", space, "unshare", "--uts", "--ipc", "sh", "-c", 'hostname "$0" && exec "$@"', space]


@contextmanager
def _joined_namespaces() -> Iterator[list[str]]:
    """Two new ones, with a virtual cable between them. The machine's own network is not touched."""
    spaces = [f"dsgt-bench-{os.getpid()}-{host}" for host in (1, 2)]
    with ExitStack() as cleanup:
        for space in spaces:
            output(["ip", "netns", "add", space])
            cleanup.callback(output, ["ip", "netns", "delete", space])
        output(f"ip -n {spaces[0]} link add eth0 type veth peer name eth0 netns {spaces[1]}".split())
        for host, space in enumerate(spaces, 1):
            for step in (f"address add 10.78.0.{host}/24 dev eth0", "link set eth0 up", "link set lo up"):
                output(f"ip -n {space} {step}".split())
        time.sleep(2)  # the kernel reports a new link as running up to a second later, and UCX skips it until then
        yield spaces


def _model(link: str, on_two_ranks: Callable[..., str], folder: Path, size: float) -> Table:
    def seconds(*arguments: Any) -> float:
        return json.loads(on_two_ranks("-m", *arguments).splitlines()[-1])["seconds"]

    def exchange(numbers: int) -> float:
        bare = partial(seconds, "benchmarks.peers.messages", weights_file(folder, 2), numbers)
        rounds = _rounds(bare(50) / 50, size)
        return bare(rounds) / rounds

    latency = exchange(SMALL)
    bandwidth = 8 * LARGE / (exchange(LARGE) - latency)
    for dim, runs in JOBS if size == 1 else JOBS[:1]:
        job = PAPER | {"problem": f"ridge:high=2,dim={dim}", "step_a": 0.01, "agents": 2, "methods": "plugin"}
        job |= {"replications": runs, "iterations": _rounds(3e-7 + 1e-8 * dim * runs, size)}
        computing = timed("coverage", env=ONE_THREAD, **job)["seconds"] / (2 * job["iterations"])
        predicted = latency + 16 * dim * runs / bandwidth + computing
        job["iterations"] = _rounds(predicted, size)
        measured = seconds("benchmarks.timed", "coverage", json.dumps(job)) / job["iterations"]
        constants = [duration(latency), f"{bandwidth / 1e9:.2g} GB/s"]
        yield [link, *constants, str(dim), f"{runs:,}", duration(predicted), duration(measured)]


def _rounds(each: float, size: float) -> int:
    return max(round(size * SECONDS / each), 50)
