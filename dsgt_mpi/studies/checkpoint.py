"""Saving a job as it goes, and resuming it on any number of ranks.

Each rank writes its agents' state to a file of its own. Then rank 0 replaces the manifest, which names those
files by their digests. Only after that are the older files removed, so a kill at any moment leaves a whole save.
"""

import hashlib
import re
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.core import files, options, signals
from dsgt_mpi.core.errors import InputError, StoppedError, require
from dsgt_mpi.core.stateful import SHARED, State
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.studies import fingerprints, format_1
from dsgt_mpi.studies.manifest import FORMAT, MANIFEST, Manifest, damaged, read_manifest
from dsgt_mpi.studies.settings import SaveOptions

LEDGER = "ledger."
LOCK_WAIT = 5.0
"""Seconds that a job which was just killed may take to let go of the folder."""
WARM_UP_WAIT = 5.0
"""Seconds that a signal waits for a warm-up, which cannot be saved, to end."""
OWN_FILES = re.compile(r"save-\d+-rank-\d+\.npz|\.(save-\d+-rank-\d+\.npz|checkpoint\.json)\.\d+\.partial")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Checkpoint(ExitStack):
    """Without a folder, this saves nothing. ``ledger`` holds rank 0's outcomes so far, and is restored in place."""

    def __init__(self, given: SaveOptions, plan: Plan, network: Network, job: dict[str, Any], ledger: State) -> None:
        super().__init__()
        self.network, self.world, self.ledger = network, network.world, ledger
        self.manifest = Manifest(FORMAT, {})
        self.loaded: State = {}
        self.active = given.checkpoint is not None
        self.world.agree(job | {"checkpoint": self.active})
        if not self.active:
            return
        with ExitStack() as unless_opened:
            unless_opened.push(self)
            self.enter_context(signals.noting(True))
            with self.world.together():
                self.folder = files.as_path("checkpoint", given.checkpoint)
                self.every, self.saved_at = options.between("save_every", given.save_every, 0), time.monotonic()
                files.make_folder(self.folder)
            identity = fingerprints.identity(plan, network)
            with self.world.together():
                if self.world.rank == 0:
                    self.manifest = self._open(job | plan.settings | identity)
            self.manifest = self.world.broadcast(self.manifest)
            with self.world.together():
                if self.manifest.save:
                    self.loaded = self._read()
            unless_opened.pop_all()

    @property
    def lanes(self) -> int:
        """The replications of the saved wave that `resume` will bring back, if any."""
        return self.loaded["path_sum"].shape[-1] if self.loaded else 0

    def _open(self, settings: dict[str, Any]) -> Manifest:
        try:
            self.enter_context(files.lock(self.folder / ".lock", wait=LOCK_WAIT))
        except BlockingIOError:
            raise InputError(f"another job is using the checkpoint in {self.folder}") from None
        return read_manifest(self.folder, settings)

    def _file(self, save: int, rank: int) -> Path:
        return self.folder / f"save-{save}-rank-{rank}.npz"

    def _read(self) -> State:
        """This rank's agents, from the files of the ranks that hosted them."""
        hosted, digests = np.array(self.network.hosted), self.manifest.digests
        hosts = np.arange(self.network.agents) * len(digests) // self.network.agents
        pieces: dict[str, list[Any]] = {}
        for rank in np.unique(hosts[hosted]):
            path, rows = self._file(self.manifest.save, rank), hosted[hosts[hosted] == rank] - hosts.searchsorted(rank)
            try:
                if _digest(path) != digests[rank]:
                    raise damaged(self.folder, f"{path.name} has been changed")
            except OSError as error:
                raise damaged(self.folder, f"{path.name}: {error.strerror}") from None
            with np.load(path, allow_pickle=False) as saved:
                for key in saved:
                    if key.startswith(LEDGER):
                        self.ledger[key.removeprefix(LEDGER)][...] = saved[key]
                    elif key.endswith(SHARED):
                        pieces[key] = [saved[key]]
                    else:
                        pieces.setdefault(key, []).append(saved[key][rows])
        return {key: np.concatenate(parts) for key, parts in pieces.items()}

    def resume(self, cohorts: Sequence[Cohort]) -> None:
        """Bring new cohorts to where the save left them."""
        if not self.active:
            return
        with self.world.together():
            for cohort in cohorts:
                names = cohort.state().keys()  # refuses a stream that has no state
                if not self.loaded:
                    continue
                first = cohort.lanes.start - cohorts[0].lanes.start
                saved = {name: array[..., first : first + len(cohort.lanes)] for name, array in self.loaded.items()}
                cohort.iterations = self.manifest.iterations
                if self.manifest.format == 1:
                    format_1.restore(cohort, self.network, saved)
                    continue
                require(
                    names == saved.keys(), f"the checkpoint in {self.folder} has another algorithm's or method's state"
                )
                cohort.restore(saved)
        self.loaded = {}
        if not self.manifest.seal:
            self._commit(self.manifest)

    def poll(self, finished: int, cohorts: Sequence[Cohort], last: bool = False) -> None:
        """Save if it is time, and stop if a signal has come."""
        if not self.active:
            return
        now, savable = time.monotonic(), all(cohort.savable for cohort in cohorts)
        heeded = [name for name, then in signals.received.copy().items() if savable or now - then > WARM_UP_WAIT]
        news = self.world.allgather((heeded, now - self.saved_at >= self.every))
        names, due = [name for received, _ in news for name in received], news[0][1]
        try:
            if names or due or last:
                self._save(finished, cohorts if savable else [])
        except InputError as error:
            if not last:
                raise InputError(f"{error}; the same command resumes from the last good save") from None
            if self.world.rank == 0:  # the result is ready, and is worth more than its checkpoint
                print(f"dsgt: warning: the last save failed: {error}", file=sys.stderr, flush=True)
        if names and not last:
            outcome = f"and saved in {self.folder}" if savable else "in a warm-up, which will be repeated"
            raise StoppedError(f"stopped by {names[0]} {outcome}; the same command resumes")

    def _save(self, finished: int, cohorts: Sequence[Cohort]) -> None:
        position = finished, cohorts[0].iterations if cohorts else 0
        if position <= (self.manifest.finished, self.manifest.iterations):
            return
        path = self._file(self.manifest.save + 1, self.world.rank)
        with self.world.together():
            states = [cohort.state() for cohort in cohorts]
            names = states[0] if states else []
            arrays: dict[str, Any] = {name: np.concatenate([state[name] for state in states], -1) for name in names}
            if self.world.rank == 0:
                arrays |= {LEDGER + name: array for name, array in self.ledger.items()}
            with files.replacing(path) as file:
                np.savez(file, **arrays)
        digests = self.world.allgather(_digest(path))
        self._commit(Manifest(FORMAT, self.manifest.settings, self.manifest.save + 1, *position, digests))

    def _commit(self, manifest: Manifest) -> None:
        self.manifest = manifest.sealed()
        with self.world.together():
            if self.world.rank == 0:
                with files.replacing(self.folder / MANIFEST) as file:
                    file.write(msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n")
        current = {self._file(manifest.save, rank) for rank in range(len(manifest.digests))}
        for path in self.folder.iterdir():
            if OWN_FILES.fullmatch(path.name) and path not in current:
                path.unlink(missing_ok=True)
        self.saved_at = time.monotonic()
