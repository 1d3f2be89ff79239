"""The paper's experiment: Table 1 and Figures 1 to 3."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from dsgt_mpi.comm.world import connect
from dsgt_mpi.core import files
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.declared import takes
from dsgt_mpi.regions.region import Region
from dsgt_mpi.report import command
from dsgt_mpi.report.result import count
from dsgt_mpi.report.tables import Table, number
from dsgt_mpi.studies.coverage import study
from dsgt_mpi.studies.coverage_result import CoverageResult
from dsgt_mpi.studies.rows import LEADING, percent
from dsgt_mpi.studies.settings import PaperOptions, StudyOptions
from dsgt_mpi.studies.tally import AGENTS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PUBLISHED = {2000: [89.4, 89.6, 63, 63.4], 5000: [93.8, 94, 70, 70], 30000: [94.6, 94.8, 82, 82]}
"""Table 1 of Zhao and Liu, in the order of a study's rows: plug-in, then batch means; agent 1, then the average."""
DENSITY_RUNS, REGION_RUNS = 100, 50
"""The runs behind the paper's Figure 1, and behind its Figures 2 and 3."""
FILES = ("table1.json", "table1.txt", "figure1.png", "figure2.png", "figure3.png")
DEPARTURE = """\
The paper prints w uniform on [0, 20]³. There its first step is over 100 times too long, and the iterates diverge.
This is w uniform on [0, 2]³, with what the paper leaves open set to 20 agents, x₀ = 0, link probability 0.7
and ⌈1.5 k^((1−α)/2)⌉ batches. It was chosen because it fits the table; what the authors ran is not known."""


@dataclass(kw_only=True, repr=False, eq=False)
class PaperResult(CoverageResult):
    kind: ClassVar[str] = "paper"

    def _published(self) -> list[float | None]:
        """The paper's figure for each row, where it has one."""
        found: list[float | None] = []
        for place, row in enumerate(self.rows):
            figures = PUBLISHED.get(row.iterations) if self.settings["level"] == 0.95 else None
            found.append(figures[place % len(figures)] if figures else None)
        return found

    @property
    def verdict(self) -> str:
        gaps: dict[str, float] = {}
        for row, published in zip(self.rows, self._published(), strict=True):
            if published:
                gaps[row.method] = max(gaps.get(row.method, 0), abs(100 * row.coverage - published))
        if not gaps:
            return "The paper has no rows like these."
        within = " and ".join(f"{gap:.1f} points by {method}" for method, gap in gaps.items())
        return f"Coverage differs from the published Table 1 by up to {within}."

    def command_words(self) -> list[str]:
        chosen = {name: self.settings[name] for name in ("iterations", "replications", "seed", "level")}
        return [self.kind, *command.words(chosen | {"out": "paper"})]

    def errors(self) -> dict[str, Array]:
        """√k (x̂ − x*) at the last horizon, as (run, d), for the first agent and the average."""
        scaled = np.sqrt(self.rows[-1].iterations) * (self.examples.estimate[-2:] - self.solution)
        return dict(zip(AGENTS, scaled, strict=True))

    def normality(self) -> dict[str, Array]:
        """Kolmogorov–Smirnov p-values for each term of `errors`, against its limit."""
        from scipy import stats

        return {
            agent: stats.kstest(errors / self._spread(), "norm", axis=0).pvalue
            for agent, errors in self.errors().items()
        }

    def _spread(self) -> Array:
        assert self.true_covariance is not None
        return np.sqrt(np.diag(self.true_covariance))

    def sections(self) -> list[Table | str]:
        cells = [
            [*(cell(row) for cell in LEADING.values()), number(published, ".1f"), percent(row.covariance_error)]
            for row, published in zip(self.rows, self._published(), strict=True)
        ]
        header = [*LEADING, "published", "error in Σ %"]
        tests = [[agent, *(f"{p:.3f}" for p in values)] for agent, values in self.normality().items()]
        return [
            f"{DEPARTURE}\n{self.layout}",
            Table(f"Table 1, from {count(self.settings['replications'], 'run')}", header, cells, labels=2),
            Table("Figure 1: Kolmogorov–Smirnov p-values against the limit", ["agent", *self.terms], tests),
        ]

    def _mean_regions(self, method: str) -> dict[int, dict[str, Region]]:
        """At each horizon: the regions of the mean estimate and covariance over runs, and the true one."""
        assert self.true_covariance is not None
        regions: dict[int, dict[str, Region]] = {}
        level = self.settings["level"]
        for r, row in enumerate(self.rows):
            if row.method == method:
                estimate = self.examples.estimate[r, :REGION_RUNS].mean(axis=0)
                covariance = self.examples.covariance[r, :REGION_RUNS].mean(axis=0)
                true = Region(self.terms, self.solution, self.true_covariance / row.iterations, level)
                named = regions.setdefault(row.iterations, {"true": true})
                named[row.agent] = Region(self.terms, estimate, covariance, level)
        return regions

    def paper_figures(self) -> dict[str, "Figure"]:
        from dsgt_mpi.report import figures

        return {
            "Figure 1: densities against the limit": figures.densities(
                self.terms, self.errors(), self._spread(), self.normality(), self.rows[-1].iterations
            ),
            "Figure 2: plug-in regions": figures.slices(self._mean_regions("plugin"), "plugin"),
            "Figure 3: batch-means regions": figures.slices(self._mean_regions("batch-means"), "batch-means"),
        }

    def figures(self) -> dict[str, "Figure"]:
        usual = CoverageResult.figures(self)
        return self.paper_figures() | {title: usual[title] for title in ("Coverage", "Convergence")}

    def write(self, folder: Path) -> None:
        self.save(folder / "table1.json")
        with files.replacing(folder / "table1.txt") as file:
            file.write(f"{self.summary()}\n".encode())
        for place, figure in enumerate(self.paper_figures().values(), 1):
            with files.replacing(folder / f"figure{place}.png") as file:
                figure.savefig(file, format="png", dpi=150)


@takes(PaperOptions)
def paper(given: PaperOptions) -> PaperResult:
    """Run the experiment. With ``out``, write the table and the figures in that folder."""
    with connect(given.comm, given.timeout) as world:
        with world.together():
            folder = None if given.out is None or world.rank > 0 else files.as_path("out", given.out)
            if folder:
                files.make_folder(folder)
                for name in FILES:
                    files.check_writable(folder / name)
        chosen = {name: value for name, value in vars(given).items() if name != "out"}
        setting = StudyOptions(problem="ridge:high=2", agents=20, recipe="paper", **chosen)
        result = PaperResult(**vars(study(setting, DENSITY_RUNS)))
        with world.together():
            if folder:
                result.write(folder)
    return result
