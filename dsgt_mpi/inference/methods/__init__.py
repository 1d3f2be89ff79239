"""The ways to get a region from a run, one to a file. All of them see the same path."""

from dsgt_mpi.inference.methods.base import Method
from dsgt_mpi.inference.methods.batch_means import BatchMeans
from dsgt_mpi.inference.methods.corrected import Corrected
from dsgt_mpi.inference.methods.online_batch_means import OnlineBatchMeans
from dsgt_mpi.inference.methods.plugin import Plugin
from dsgt_mpi.inference.methods.random_scaling import RandomScaling

METHODS: dict[str, type[Method]] = {
    "corrected": Corrected,
    "plugin": Plugin,
    "batch-means": BatchMeans,
    "online-batch-means": OnlineBatchMeans,
    "random-scaling": RandomScaling,
}
