"""The options of ``fit``."""

from argparse import ArgumentParser
from typing import Any


def add_command(commands: Any) -> ArgumentParser:
    purpose = "one regression over site files, without pooling rows"
    command = commands.add_parser("fit", help=purpose, description=purpose)
    add = command.add_argument
    add("formula", metavar="FORMULA", help='such as "disease ~ age + C(cp)"')
    add("sites", metavar="FILE", nargs="+", help="a CSV, TSV or Parquet file for each site, or site-{rank}.csv")

    add = command.add_argument_group("the model").add_argument
    add("--family", help="gaussian (default), binomial or poisson")
    add("--offset", metavar="COLUMN", help="added to the linear predictor, such as the log of exposure")
    add("--weights", metavar="COLUMN", help="multiplies each row's loss")
    add("--ridge", type=float, metavar="L", help="adds L/2 times the squared slopes to the mean loss (default 0)")
    add("--se", help="standard errors: hc0 (default), stratified (centred per site), model or cluster")
    add("--cluster", metavar="COLUMN", help="cluster the standard errors on this column, within sites")

    add = command.add_argument_group("the files").add_argument
    add("--na", action="append", metavar="TOKEN", help="means missing, as do empty cells and NA; may be repeated")
    add("--encoding", help="of text files without a byte-order mark (default utf-8)")
    add("--check", action="store_true", help="only validate and describe the files")

    add = command.add_argument_group("the network").add_argument
    add("--min-cell", type=int, metavar="ROWS", help="fewest rows behind a sum for another rank (default 3; 1 is off)")
    add("--graph", help="random (default), ring, path, star, grid, complete, exponential, or an edge-list file")
    add("--online", action="store_true", help="estimate by one shuffled pass of gradient tracking")
    add("--max-passes", type=int, metavar="N", help="over the rows, before the solver gives up (default 100)")
    return command
