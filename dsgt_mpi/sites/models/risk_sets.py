"""Who is at risk at each of a site's event times. All of this stays at the site."""

from typing import Any

import numpy as np
import pandas as pd

from dsgt_mpi.core.arrays import Array1, Indices
from dsgt_mpi.sites.models.rows import Rows


class RiskSets:
    """One set for each distinct event time of each stratum, in order of stratum and then of time.

    Sets are numbered from 1, and 0 stands for none. A row is at risk in the sets after `entry`, up to `exit`.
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

        self.events = np.flatnonzero(rows.outcome)
        has_event = np.zeros(len(keys), bool)
        has_event[rank[self.events]] = True
        self.strata, position = np.divmod(keys[has_event], max(len(distinct), 1))
        self.times = distinct[position]

        latest = np.cumsum(has_event)[rank].reshape(len(times), len(rows))
        latest *= np.append(-1, self.strata)[latest] == strata
        self.exit = latest[0]
        self.entry = None if rows.start is None else latest[1]
        self.event_sets = self.exit[self.events]

        # Efron: of d tied events, the one numbered k = 0, …, d − 1 finds k / d of each tied row gone.
        ties = self.among_events(rows.copies[self.events]).astype(np.int64)
        self.event_weights = self.among_events(rows.weights[self.events])
        self.tied = bool((ties > 1).any())
        self.turn_sets = np.repeat(np.arange(len(ties)), ties)
        self.turn_weights = np.repeat(self.event_weights / ties, ties)
        self.gone = (np.arange(ties.sum()) - np.repeat(np.cumsum(ties) - ties, ties)) / np.repeat(ties, ties)

    def __len__(self) -> int:
        return len(self.times)

    def at_risk(self, values: Array1) -> Array1:
        """For each set, the sum of its rows' values."""
        changes = self._by_set(self.exit, values)
        if self.entry is not None:
            changes -= self._by_set(self.entry, values)
        return self._running(changes[::-1], self.strata[::-1])[::-1]

    def among_events(self, values: Array1) -> Array1:
        """For each set, the sum over its events, given a value for each of the site's events."""
        return self._by_set(self.event_sets, values)

    def over_turns(self, values: Array1) -> Array1:
        """For each set, the sum over Efron's turns."""
        return np.bincount(self.turn_sets, values, len(self)) if self.tied else values

    def while_at_risk(self, values: Array1) -> Array1:
        """For each row, the sum of the values of its sets."""
        running = np.append(0.0, self._running(values, self.strata))
        if self.entry is None:
            return running[self.exit]
        return running[self.exit] - running[self.entry]

    def at_events(self, values: Array1) -> Array1:
        """For each event, the value of its set."""
        return values[self.event_sets - 1]

    def _by_set(self, sets: Indices, values: Array1) -> Array1:
        return np.bincount(sets, values, len(self) + 1)[1:].astype(float, copy=False)

    @staticmethod
    def _running(values: Array1, strata: Any) -> Array1:
        """Each stratum starts afresh, so that it inherits no rounding from a larger one."""
        if not len(values) or strata[0] == strata[-1]:
            return np.cumsum(values)
        return pd.Series(values).groupby(strata, sort=False).cumsum().to_numpy()
