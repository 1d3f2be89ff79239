"""Print tables in Markdown: the ratios to peers and limits, unless other parts are named."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import costs, extensions, fit, growth, simulation, variants
from benchmarks.harness import markdown, python

RATIOS = {
    "table1": simulation.table1,
    "ranks": simulation.table1_on_two_ranks,
    "single": simulation.single_runs,
    "default": simulation.default_recipe,
    "algorithms": variants.algorithms,
    "links": variants.links,
    "lossy": variants.against_decent_bench,
    "own": extensions.rows,
    "fit": fit.rows,
    "start": simulation.start_up,
}
SLOW_RATIOS = {"twenty": simulation.table1_on_twenty_ranks}
TABLES = {"growth": growth.sizes, "features": growth.features, "cost": costs.in_memory, "tcp": costs.over_tcp}
QUICK = 0.04
"""The share of each job that --quick runs."""

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(RATIOS | SLOW_RATIOS | TABLES)}")
parser.add_argument("--quick", action="store_true", help="check that the parts run; the figures then mean nothing")
arguments = parser.parse_args()
parts, size = arguments.parts or list(RATIOS), QUICK if arguments.quick else 1
if unknown := set(parts) - set(RATIOS | SLOW_RATIOS | TABLES):
    parser.error(f"unknown part {unknown.pop()}")

python("-m", "dsgt_mpi", "run", "--iterations", 50)  # compiles, if need be
ratios = []
with tempfile.TemporaryDirectory() as folder:
    for part in parts:
        print(f"measuring {part}", file=sys.stderr, flush=True)
        if part in TABLES:
            header, *rows = TABLES[part](Path(folder), size)
            print(markdown(header, rows), end="\n\n", flush=True)
            continue
        for row in (RATIOS | SLOW_RATIOS)[part](Path(folder), size):
            ratios.append(row.cells())
            print("  " + " | ".join(ratios[-1]), file=sys.stderr, flush=True)
if ratios:
    print(markdown(["Work", "dsgt-mpi", "Against", "Its time", "Ratio", "Target"], ratios))
