"""Print tables in Markdown: the ratios to peers and limits, unless other parts are named."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import fit, growth, simulation
from benchmarks.harness import markdown, python

RATIOS = {
    "table1": simulation.table1,
    "single": simulation.single_runs,
    "default": simulation.default_recipe,
    "own": simulation.own_problem,
    "fit": fit.rows,
    "start": simulation.start_up,
}
TABLES = {"growth": growth.sizes, "features": growth.features, "cost": growth.cost_model}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(RATIOS | TABLES)}")
parts = parser.parse_args().parts or list(RATIOS)
if unknown := set(parts) - set(RATIOS | TABLES):
    parser.error(f"unknown part {unknown.pop()}")

python("-m", "dsgt_mpi", "run", "--iterations", 50)  # compiles, if need be
ratios = []
with tempfile.TemporaryDirectory() as folder:
    for part in parts:
        print(f"measuring {part}", file=sys.stderr, flush=True)
        if part in RATIOS:
            ratios += [row.cells() for row in RATIOS[part](Path(folder))]
        else:
            header, *rows = TABLES[part](Path(folder))
            print(markdown(header, rows), end="\n\n", flush=True)
if ratios:
    print(markdown(["Work", "dsgt-mpi", "Against", "Its time", "Ratio", "Target"], ratios))
