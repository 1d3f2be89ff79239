"""Print a table in Markdown: the ratios to peers and limits, unless other parts are named."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import fit, simulation
from benchmarks.harness import markdown, python

RATIOS = {
    "table1": simulation.table1,
    "single": simulation.single_runs,
    "default": simulation.default_recipe,
    "own": simulation.own_problem,
    "fit": fit.rows,
    "start": simulation.start_up,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(RATIOS)}")
parts = parser.parse_args().parts or list(RATIOS)
if unknown := set(parts) - set(RATIOS):
    parser.error(f"unknown part {unknown.pop()}")

python("-m", "dsgt_mpi", "run", "--iterations", 50)  # compiles, if need be
rows = []
with tempfile.TemporaryDirectory() as folder:
    for part in parts:
        for row in RATIOS[part](Path(folder)):
            rows.append(row.cells())
            print(f"measured: {row.work}, against {row.other}", file=sys.stderr, flush=True)
print(markdown(["Work", "dsgt-mpi", "Against", "Its time", "Ratio", "Target"], rows))
