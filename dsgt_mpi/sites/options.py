"""The options of ``fit``, declared once for the function, its help and the command. NumPy is not needed here."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, MISSING, dataclass, fields, replace
from numbers import Real
from typing import Any

from dsgt_mpi.core.declared import JobOptions, option
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.options import between, one_of, whole

FAMILY_NAMES = ("gaussian", "binomial", "poisson", "negative-binomial", "cox")
ERROR_NAMES = ("hc2", "cluster", "hc0", "hc1", "hc3", "cr1", "cr2", "stratified", "model")
CLUSTERED = ("cluster", "cr1", "cr2")
OTHER_NAMES = {
    "family": {
        **dict.fromkeys(["logit", "logistic", "binary", "bernoulli"], "binomial"),
        **dict.fromkeys(["linear", "normal", "ols"], "gaussian"),
        **dict.fromkeys(["nb", "negbin", "nbreg"], "negative-binomial"),
        **dict.fromkeys(["coxph", "stcox", "survival"], "cox"),
    },
    "se": {"robust": "hc2, the default, or hc1 as in Stata", "sandwich": "hc2, the default", "classical": "model"},
}
"""What other programs call some choices, and what to write here."""
EVERY_TERM = "*"
OWN_TO_A_RANK = ("sites", "graph", "min_cell", "encoding", "decimal", "sheet")
"""The options in which ranks may differ."""


@dataclass
class FitOptions(JobOptions):
    formula: str = option(MISSING, 'Such as "disease ~ age + C(cp)".', metavar="FORMULA")
    sites: Any = option(
        MISSING,
        "A file for each site, which the ranks share out, or a pattern such as site-{rank}.csv. In Python, also this "
        "rank's own tables: a pandas or Polars frame or a dict of arrays, alone, in a list or in a dict by site name.",
        metavar="FILE",
        nargs="+",
    )
    _: KW_ONLY

    family: str = option("gaussian", "gaussian, binomial, poisson, negative-binomial or cox.")
    where: str | None = option(None, 'Use only the rows that meet a condition, such as "age >= 65".', metavar="TEST")
    offset: str | None = option(None, 'Added to the linear predictor, such as "log(days)".', metavar="COLUMN")
    weights: str | None = option(None, "Multiplies each row's loss; for proportions, the trials.", metavar="COLUMN")
    frequency: str | None = option(None, "How many identical rows each row stands for.", metavar="COLUMN")
    ridge: float = option(0.0, "Adds L/2 times the squared slopes to the mean loss.", type=float, metavar="L")

    se: str | None = option(
        None,
        "The standard errors: hc2 (the default), cluster (CR2, the default with clusters), hc0, hc1, hc3, cr1, "
        "stratified or model.",
    )
    cluster: str | None = option(None, "The column whose values are the clusters, or site.", metavar="COLUMN")
    shared_clusters: bool = option(False, "Equal labels at different sites are one cluster.", action="store_true")
    by_site: bool | str | Iterable[str] | None = option(
        None,
        "Also estimate this term at each site alone, and compare the sites. Without a term, or with True, all terms.",
        action="append",
        nargs="?",
        const=EVERY_TERM,
        metavar="TERM",
    )
    margins: str | Iterable[str] | None = option(
        None, "Give this column's average marginal effect on the outcome.", action="append", metavar="COLUMN"
    )

    na: Any = option(None, "Means missing, as do empty cells and NA.", action="append", metavar="TOKEN")
    encoding: str = option("utf-8", "Of text files that have no byte-order mark.")
    decimal: str | None = option(None, "The decimal mark of text files, where it is ambiguous.", metavar="MARK")
    sheet: str | None = option(None, "The sheet to read from Excel files.", metavar="NAME")
    check: bool = option(False, "Only validate and describe the sites.", action="store_true")
    alone: bool = option(False, "Check each file as if its sums were seen alone.", action="store_true")

    min_cell: int = option(
        3,
        "The fewest people that anything another rank learns may rest on. The strictest rank's value holds, "
        "and 1 on every rank turns the guard off.",
        type=int,
        metavar="N",
    )
    no_masks: bool = option(False, "Send sums between ranks without masks.", action="store_true")
    graph: Any = option(
        "random",
        "The links between sites: random, ring, path, star, grid, complete, exponential or an edge-list file. "
        "In Python, also a NetworkX graph or a weight matrix.",
    )
    online: bool = option(False, "Estimate from one shuffled pass of gradient tracking.", action="store_true")
    max_passes: int = option(100, "Over the rows, before the solver gives up.", type=int, metavar="N")

    def checked(self) -> "FitOptions":
        """A copy with plain values, in which ``na``, ``by_site`` and ``margins`` are lists of text."""
        import webencodings

        for name in ("where", "offset", "weights", "frequency", "cluster", "sheet"):
            text = getattr(self, name)
            require(text is None or (isinstance(text, str) and text), f"{name} must be text, such as a column's name")
        for name, choices in OTHER_NAMES.items():
            given = str(getattr(self, name))
            require(given not in choices, f"unknown {name} {given!r}; write {choices.get(given)}")
        if self.se is not None:
            one_of("se", self.se, ERROR_NAMES)
            clustered = self.se in CLUSTERED
            require(clustered == bool(self.cluster), "clustered standard errors and a cluster column go together")
        require(self.cluster or not self.shared_clusters, "shared clusters need a cluster column")
        if self.family in ("cox", "negative-binomial"):
            require(not self.online, f"--online cannot fit the family {self.family}; omit it")
        if self.family == "cox":
            require(not self.margins, "a Cox model has no marginal effects, since no baseline hazard leaves a site")
        ridge = self.ridge
        require(isinstance(ridge, Real) and 0 <= ridge < math.inf, f"ridge must be a number from 0, not {ridge!r}")
        known = webencodings.lookup(str(self.encoding))
        require(known, f"unknown encoding {self.encoding!r}; try windows-1252 or utf-16")
        require(self.decimal in (None, ".", ","), f"decimal must be '.' or ',', not {self.decimal!r}")
        return replace(
            self,
            family=one_of("family", self.family, FAMILY_NAMES),
            ridge=float(ridge),
            shared_clusters=bool(self.shared_clusters),
            by_site=[EVERY_TERM] if self.by_site is True else _texts(self.by_site or None),
            margins=_texts(self.margins),
            na=_texts(self.na),
            check=bool(self.check or self.alone),
            alone=bool(self.alone),
            min_cell=whole("min_cell", self.min_cell, 0),
            no_masks=bool(self.no_masks),
            online=bool(self.online),
            max_passes=whole("max_passes", self.max_passes, 1),
            seed=whole("seed", self.seed, 0),
            level=between("level", self.level, 0, 1),
        )

    def settings(self) -> dict[str, Any]:
        """The options that bear on the result."""
        names = [field.name for field in fields(self) if field.name not in ("comm", "timeout")]
        return {name: getattr(self, name) for name in names}

    def shared(self) -> dict[str, Any]:
        """The options that every rank must give alike."""
        return {name: value for name, value in self.settings().items() if name not in OWN_TO_A_RANK}


def _texts(given: Any) -> list[str]:
    if given is None:
        return []
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [str(given)]
    return [str(item) for item in given]
