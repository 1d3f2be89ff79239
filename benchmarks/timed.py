"""One call of dsgt_mpi, timed after its start-up: python -m benchmarks.timed FUNCTION OPTIONS-AS-JSON"""

import json
import sys
import time

import dsgt_mpi
from dsgt_mpi.comm.world import leads

function, options = getattr(dsgt_mpi, sys.argv[1]), json.loads(sys.argv[2])
dsgt_mpi.run(iterations=30)
start = time.perf_counter()
result = function(**options)
seconds = time.perf_counter() - start
if leads():
    with open("/proc/self/status") as status:  # noqa: PTH123
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(json.dumps(result.to_dict() | {"seconds": seconds, "megabytes": peak / 1024}))
