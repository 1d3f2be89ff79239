import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import checkpoint_cases
import numpy as np
import pytest
from checkpoint_cases import CASES, call, gradient, sample
from conftest import OPEN_MPI, assert_same_result, finish, spawn, start, wait_for

import dsgt_mpi
from dsgt_mpi import InputError, Problem, StoppedError
from dsgt_mpi.core import files
from dsgt_mpi.studies import checkpoint

KILLS = int(os.environ.get("DSGT_KILLS", "6"))
ENDLESS = "run", "--agents", 3, "--iterations", 10**10, "--checkpoint", "saves", "--save-every", 0.05


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def manifest(folder):
    path = folder / "checkpoint.json"
    return json.loads(path.read_text()) if path.exists() else {"save": 0}


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    """Stop a case at its first chance, and give its folder."""

    def stop(case, folder=tmp_path / "saves"):
        with monkeypatch.context() as patch:
            patch.setattr(checkpoint.Checkpoint, "poll", checkpoint_cases.signalled_poll)
            with pytest.raises(StoppedError, match="SIGUSR1 and saved"):
                call(case, checkpoint=folder)
        return folder

    return stop


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    folder = tmp_path_factory.mktemp("relay")
    job = finish(start(checkpoint_cases.__file__, ranks=3, cwd=folder), 240)
    assert job.returncode == 0, job.stderr
    return folder


@pytest.mark.parametrize("case", CASES)
def test_a_job_stopped_at_every_chance_and_moved_between_rank_counts_gives_the_same_result(relay, case):
    stops, result = json.loads((relay / f"{case}.json").read_text())
    assert stops >= (1 if case in ("paper", "study") else 2)  # these two are small, to serve as format samples
    assert result["resumed_from"] > 0
    assert_same_result(result, call(case).to_dict())


@pytest.mark.parametrize("case", ["run", "paper"])
def test_a_finished_job_gives_its_result_again_without_work(tmp_path, case):
    first, saved = call(case, checkpoint=tmp_path), contents(tmp_path)
    again = call(case, checkpoint=tmp_path)
    assert (first.resumed_from, again.resumed_from) == (0, np.max(CASES[case][1]["iterations"]))
    assert_same_result(again.to_dict(), first.to_dict())
    assert contents(tmp_path) == saved


@pytest.mark.parametrize(
    ("case", "change", "named"),
    [
        ("run", {"seed": 1}, "seed 0, not 1"),
        ("run", {"iterations": 1600}, "iterations 1500, not 1600"),
        ("run", {"graph": "star"}, "another graph"),
        ("run", {"problem": "logistic:scale=2"}, "another problem"),
        ("run", {"algorithm": "sgd"}, "algorithm tracking, not sgd"),
        ("run", {"links": "drop=0.1"}, "links None, not drop=0.1"),
        ("run", {"methods": "corrected"}, "methods"),
        ("paper", {"replications": 3}, "replications 2, not 3"),
        ("sampler", {"problem": Problem(2, gradient=np.add, sample=sample, solution=[2, 2])}, "another problem"),
        (
            "sampler-study",
            {"problem": Problem(2, gradient=gradient, sample=sample, solution=[2, 3])},
            "another problem",
        ),
    ],
)
def test_other_settings_are_refused_and_overwrite_nothing(stopped, case, change, named):
    folder = stopped(case)
    saved = contents(folder)
    with pytest.raises(InputError, match=f"other settings: it has {named}"):
        call(case, checkpoint=folder, **change)
    assert contents(folder) == saved


def test_a_job_that_saved_nothing_does_not_claim_the_folder(tmp_path):
    with pytest.raises(dsgt_mpi.DivergenceError):
        dsgt_mpi.run(recipe="paper", checkpoint=tmp_path)
    assert call("run", checkpoint=tmp_path).resumed_from == 0


@pytest.mark.parametrize("name", ["checkpoint.json", "save-1-rank-0.npz"])
@pytest.mark.parametrize(
    "damage",
    [None, lambda _: b"", lambda old: old[: len(old) // 2], lambda old: old.replace(b"iterations", b"x").swapcase()],
    ids=["missing", "empty", "cut", "changed"],
)
def test_damage_is_refused_and_overwrites_nothing(stopped, name, damage):
    path = stopped("run") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    saved = contents(path.parent)
    with pytest.raises(InputError, match=f"is damaged .{name}"):
        call("run", checkpoint=path.parent)
    assert contents(path.parent) == saved


@pytest.mark.parametrize(("edit", "message"), [({"iterations": 7}, "has been changed"), ({"format": 99}, "upgrade")])
def test_an_edited_manifest_is_refused(stopped, edit, message):
    folder = stopped("run")
    (folder / "checkpoint.json").write_text(json.dumps(manifest(folder) | edit))
    with pytest.raises(InputError, match=message):
        call("run", checkpoint=folder)


def test_other_files_in_the_folder_stay(stopped, tmp_path):
    (tmp_path / "save-notes.npz").write_text("mine")
    call("run", checkpoint=stopped("run", tmp_path))
    assert contents(tmp_path).keys() - {".lock"} == {"save-notes.npz", "checkpoint.json", "save-2-rank-0.npz"}


def test_two_jobs_cannot_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "LOCK_WAIT", 0)
    with files.lock(tmp_path / ".lock"), pytest.raises(InputError, match="another job"):
        call("run", checkpoint=tmp_path)


def test_a_stream_without_state_is_refused_before_it_is_read(tmp_path):
    source = iter(np.zeros((3, 2)))
    with pytest.raises(InputError, match=r"state\(\) and restore\(state\)"):
        call("stream", problem=Problem(2, gradient=gradient, stream=lambda agent: source), checkpoint=tmp_path)
    assert len(list(source)) == 3


def test_a_signal_does_not_wait_for_a_long_warm_up(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "WARM_UP_WAIT", -1)
        patch.setattr(checkpoint.Checkpoint, "poll", checkpoint_cases.signalled_poll)
        with pytest.raises(StoppedError, match="in a warm-up, which will be repeated"):
            call("stream", checkpoint=tmp_path)
    assert_same_result(call("stream", checkpoint=tmp_path).to_dict(), call("stream").to_dict())


def test_python_gets_its_signal_handlers_back(stopped):
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
    stopped("run")
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)] == before


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM", "SIGINT"])
def test_a_signal_saves_and_exits_75(tmp_path, name, ranks):
    if ranks and OPEN_MPI and name != "SIGUSR1":
        pytest.skip("Open MPI may end its ranks before they can save")
    job = start("-m", "dsgt_mpi", *ENDLESS, ranks=ranks, cwd=tmp_path)
    wait_for(lambda: manifest(tmp_path / "saves")["save"] >= 2)
    job.send_signal(getattr(signal, name))
    ended = finish(job, 30)
    assert ended.returncode == 75
    assert ended.stderr.count(f"dsgt: stopped by {name} and saved in saves") == 1


def test_a_second_ctrl_c_ends_a_job_that_cannot_reach_a_save(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import pathlib, time, dsgt_mpi\n"
        "def sample(rng, agent, size): pathlib.Path('stuck').touch(); time.sleep(100)\n"
        "problem = dsgt_mpi.Problem(1, gradient=abs, sample=sample)"
    )
    job = start("-m", "dsgt_mpi", *ENDLESS, "--problem", "stuck.py:problem", cwd=tmp_path)
    wait_for((tmp_path / "stuck").exists)
    job.send_signal(signal.SIGINT)
    time.sleep(1.5)
    job.send_signal(signal.SIGINT)
    assert finish(job, 30).returncode == 130


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if not shutil.which("mount") or finish(spawn("mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", disk)).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_full_disk_leaves_the_last_good_save(small_disk, stopped, dsgt, capsys):
    folder, expected = stopped("run", small_disk / "saves"), call("run").to_dict()
    saved = contents(folder)
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 4096))

    options = [f"--{key.replace('_', '-')}={value}" for key, value in CASES["run"][1].items()]
    job = dsgt("run", *options, "--checkpoint", folder, "--save-every", 1e-9, ranks=2)
    assert job.returncode == 2
    assert job.stderr.count("No space left on device") == 1
    assert "Traceback" not in job.stderr
    assert contents(folder) == saved

    result = call("run", checkpoint=folder)  # only its last save fails, which must not cost the result
    assert result.resumed_from > 0
    assert_same_result(result.to_dict(), expected)
    assert "the last save failed" in capsys.readouterr().err


def ranks_of(job):
    """The Python processes among a job and its descendants."""
    found, waiting = [], [job.pid]
    while waiting:
        process = Path("/proc", str(pid := waiting.pop()))
        waiting += [int(child) for file in process.glob("task/*/children") for child in file.read_text().split()]
        found += [pid] * (process / "comm").read_text().startswith("python")
    return found


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="finds the ranks in /proc")
def test_kills_at_random_moments_lose_nothing(tmp_path, dsgt):
    """Saves follow every few iterations, and every other kill waits for a half-written file."""
    rng, folder, horizons = random.Random(0), tmp_path / "saves", range(100, 100 + 20 * 12 * KILLS, 20)
    expected = dsgt_mpi.coverage(**checkpoint_cases.AUTO, iterations=horizons, replications=24)
    command = ["coverage", *(f"--{key}={value}" for key, value in checkpoint_cases.AUTO.items()), "--replications=24"]
    command += ["--iterations", ",".join(map(str, horizons)), "--checkpoint", folder, "--json", "result.json"]
    torn = 0
    for kill in range(KILLS):
        goal = manifest(folder)["save"] + rng.randint(1, 3)
        job = start("-m", "dsgt_mpi", *command, "--save-every", 1e-9, ranks=rng.choice([None, 2, 3]), cwd=tmp_path)
        wait_for(lambda: manifest(folder)["save"] >= goal or job.poll() is not None)  # noqa: B023
        assert job.poll() is None, job.communicate()
        victim = rng.choice(ranks_of(job))
        time.sleep(rng.uniform(0, 0.02))
        while kill % 2 and job.poll() is None and not any(folder.glob(".*.partial")):
            pass
        os.kill(victim, signal.SIGKILL)
        assert finish(job, 30).returncode not in (0, 2)
        torn += len(contents(folder)) > 2 + len(manifest(folder)["digests"])
    print(f"{torn} of {KILLS} kills interrupted a save")
    assert torn

    job = dsgt(*command, ranks=2)
    assert job.returncode == 0, job.stderr
    result = dsgt_mpi.load(tmp_path / "result.json")
    assert 0 < result.resumed_from < horizons[-1]
    assert_same_result(result.to_dict(), expected.to_dict())
    assert len(contents(folder)) == 4  # the lock, the manifest and a file for each rank
