"""The ways to get a region from a run, one to a file. All of them see the same path."""

from dsgt_mpi.estimators.base import Method
from dsgt_mpi.estimators.batch_means import BatchMeans
from dsgt_mpi.estimators.corrected import Corrected
from dsgt_mpi.estimators.online_batch_means import OnlineBatchMeans
from dsgt_mpi.estimators.plugin import Plugin
from dsgt_mpi.estimators.random_scaling import RandomScaling

METHODS: dict[str, type[Method]] = {
    "corrected": Corrected,
    "plugin": Plugin,
    "batch-means": BatchMeans,
    "online-batch-means": OnlineBatchMeans,
    "random-scaling": RandomScaling,
}
