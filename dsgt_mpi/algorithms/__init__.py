"""The algorithms, one to a file. Each reads like its formula, and is the code that runs."""

from dsgt_mpi.algorithms.base import Algorithm
from dsgt_mpi.algorithms.central import Central
from dsgt_mpi.algorithms.exact_diffusion import ExactDiffusion
from dsgt_mpi.algorithms.push_pull import PushPull
from dsgt_mpi.algorithms.sgd import Sgd
from dsgt_mpi.algorithms.tracking import Tracking

ALGORITHMS: dict[str, type[Algorithm]] = {
    "tracking": Tracking,
    "sgd": Sgd,
    "exact-diffusion": ExactDiffusion,
    "push-pull": PushPull,
    "central": Central,
}
