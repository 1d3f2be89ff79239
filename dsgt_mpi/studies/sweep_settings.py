"""The options of ``sweep``: those of a study, without a checkpoint, where each may also be a list."""

import dataclasses
from typing import Any

from dsgt_mpi.core.declared import JobOptions
from dsgt_mpi.studies.settings import SaveOptions, StudyOptions

JUDGED_TOGETHER = ("iterations", "methods")
"""Lists that each study takes whole."""
SINGLE = ("timeout", "comm")
"""These do not change a result."""

_LEFT_OUT = [*dataclasses.fields(SaveOptions), *dataclasses.fields(JobOptions)]
SweepOptions: Any = dataclasses.make_dataclass(
    "SweepOptions",
    [
        (field.name, Any, dataclasses.field(default=field.default, metadata=field.metadata))
        for field in dataclasses.fields(StudyOptions)
        if field not in _LEFT_OUT
    ],
    bases=(JobOptions,),
    kw_only=True,
)
