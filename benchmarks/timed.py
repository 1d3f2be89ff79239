"""One call of dsgt_mpi, timed after its start-up: python -m benchmarks.timed FUNCTION OPTIONS-AS-JSON"""

import json
import sys
import time
from pathlib import Path

import dsgt_mpi
from dsgt_mpi.comm.world import leads

function, options = getattr(dsgt_mpi, sys.argv[1]), json.loads(sys.argv[2])
rehearsal = options | {"iterations": 30}  # loads the kernels that the job needs
if "replications" in options:
    rehearsal["replications"] = min(options["replications"], 8)
function(**rehearsal)
start = time.perf_counter()
result = function(**options)
seconds = time.perf_counter() - start
if leads():
    megabytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    print(json.dumps(result.to_dict() | {"seconds": seconds, "megabytes": megabytes}))
