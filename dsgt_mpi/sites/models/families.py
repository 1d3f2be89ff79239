"""The models of ``fit``, by name."""

from dsgt_mpi.sites.models.cox import Cox
from dsgt_mpi.sites.models.glm import Binomial, Gaussian, Poisson
from dsgt_mpi.sites.models.negative_binomial import NegativeBinomial
from dsgt_mpi.sites.models.objective import Objective

FAMILIES: dict[str, type[Objective]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "negative-binomial": NegativeBinomial,
    "cox": Cox,
}
