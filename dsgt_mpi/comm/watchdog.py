"""End the job when this rank has waited too long for another."""

import os
import sys
import threading
import time
from typing import NoReturn

from dsgt_mpi.core.errors import DsgtError

GRACE = 3.0
"""Seconds that a failed rank waits to share its error, before it ends the job by itself."""
TICK = 0.1


class Watchdog:
    """A thread that watches ``waits``, which the rank increments before and after every MPI call."""

    def __init__(self, rank: int, timeout: float) -> None:
        self.rank = rank
        self.timeout = timeout
        self.waits = 0
        self.failure: DsgtError | None = None
        self.done = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def __enter__(self) -> None:
        self.waits += 1

    def __exit__(self, *exception: object) -> None:
        self.waits += 1

    def _watch(self) -> None:
        # Time is counted in ticks, so that a job which is suspended as a whole does not time out on waking.
        seen, waited, failed = 0, 0.0, 0.0
        while not self.done.wait(TICK):
            waited = waited + TICK if self.waits == seen and seen % 2 else 0.0
            failed = failed + TICK if self.failure else 0.0
            seen = self.waits
            if self.failure and failed > GRACE:
                self._end(str(self.failure), self.failure.exit_status)
            # Ranks take turns, so that one of them speaks for all.
            if waited > self.timeout + min(self.rank, 10) * 5 * TICK:
                self._end(
                    f"rank {self.rank} waited over {self.timeout:g} s for another rank, which has stalled; "
                    "if it is only slow, raise --timeout",
                    1,
                )

    @staticmethod
    def _end(message: str, status: int) -> NoReturn:
        print(f"dsgt: error: {message}", file=sys.stderr, flush=True)
        time.sleep(TICK)  # lets the launcher forward the message
        os._exit(status)  # the main thread may be inside MPI; the launcher ends the other ranks
