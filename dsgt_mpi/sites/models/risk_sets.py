"""Who is at risk at each of a site's event times. All of this stays at the site."""

from typing import Any

import numpy as np
import pandas as pd

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.sites.models.rows import Rows


class RiskSets:
    """One set for each distinct event time of each stratum, in order of stratum and then of time.

    Sets are numbered from 1, and 0 stands for none. A row is at risk in the sets after `entry`, up to `exit`.
    The exits of events are numbered on from those of censored rows, so that one look-up in a table serves both.
    Arrays by set have the sets on their last axis, and no entry for 0.
    """

    def __init__(self, rows: Rows) -> None:
        assert rows.stop is not None
        strata = np.zeros(len(rows), np.int64) if rows.strata is None else rows.strata.astype(np.int64)
        times = [rows.stop] if rows.start is None else [rows.stop, rows.start]
        distinct, rank = np.unique(np.concatenate(times), return_inverse=True)
        keys = np.arange(len(distinct))
        if rows.strata is not None:
            keys, rank = np.unique(np.tile(strata, len(times)) * len(distinct) + rank, return_inverse=True)

        has_event = np.bincount(rank[: len(rows)], rows.outcome, len(keys)) > 0
        self.strata, position = np.divmod(keys[has_event], max(len(distinct), 1))
        self.times = distinct[position]

        latest = np.cumsum(has_event)[rank].reshape(len(times), len(rows))
        latest *= np.append(-1, self.strata)[latest] == strata
        self.exit = latest[0] + (len(self) + 1) * (rows.outcome > 0)
        self.entry = None if rows.start is None else latest[1]

        # Efron: of d tied events, the one numbered k = 0, …, d − 1 finds k / d of each tied row gone.
        ties = self.sums(rows.copies)[1].astype(np.int64)
        self.event_weights = self.sums(rows.weights)[1]
        self.tied = bool((ties > 1).any())
        self.turn_sets = np.repeat(np.arange(len(ties)), ties)
        self.turn_weights = np.repeat(self.event_weights / ties, ties)
        self.gone = (np.arange(ties.sum()) - np.repeat(np.cumsum(ties) - ties, ties)) / np.repeat(ties, ties)

    def __len__(self) -> int:
        return len(self.times)

    def sums(self, values: Array1) -> tuple[Array1, Array1]:
        """For each set, the sum of the values of its rows, and of its events alone."""
        censored, events = np.bincount(self.exit, values, 2 * len(self) + 2).astype(float).reshape(2, -1)[:, 1:]
        changes = censored + events
        if self.entry is not None:
            changes -= np.bincount(self.entry, values, len(self) + 1)[1:]
        return self._running(changes[::-1], self.strata[::-1])[::-1], events

    def over_turns(self, values: Array1) -> Array1:
        """For each set, the sum over Efron's turns."""
        return np.bincount(self.turn_sets, values, len(self)) if self.tied else values

    def while_at_risk(self, values: Array1, gone: Array1) -> Array1:
        """For each row, the sum of the values of its sets, less ``gone`` at its own event."""
        running = self._running(values, self.strata)
        table = np.concatenate([[0], running, [0], running - gone])
        if self.entry is None:
            return table.take(self.exit)
        return table.take(self.exit) - table.take(self.entry)

    def at_events(self, values: Array1) -> Array1:
        """For each row, the value of the set of its event, or 0 if it has none."""
        return np.append(np.zeros(len(self) + 2), values).take(self.exit)

    @staticmethod
    def _running(values: Array1, strata: Any) -> Array1:
        """Each stratum starts afresh, so that it inherits no rounding from a larger one."""
        if not len(values) or strata[0] == strata[-1]:
            return np.cumsum(values)
        return pd.Series(values).groupby(strata, sort=False).cumsum().to_numpy()
