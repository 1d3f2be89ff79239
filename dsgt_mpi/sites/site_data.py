"""One site's rows, as the arrays that a model works on."""

from dataclasses import dataclass

from dsgt_mpi.core.arrays import Array1, Indices
from dsgt_mpi.sites.models.design import Design


@dataclass(frozen=True)
class SiteData:
    """Arrays of shape (rows,). Without an offset, weights or frequencies, those are constants that take no memory."""

    name: str
    index: int
    """Among all sites."""
    design: Design
    outcome: Array1
    """For grouped rows, the share of events. For survival, whether the event happened."""
    offset: Array1
    weights: Array1
    frequency: Array1
    """For grouped rows, times the trials."""
    clusters: Indices | None
    """Numbered from 0 within the site or, if they are shared, over all sites."""
    strata: Indices | None
    start: Array1 | None
    stop: Array1 | None

    def __len__(self) -> int:
        return len(self.outcome)
