"""Which columns are wanted from a site, how their cells are to be read, and where a header has them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.core.text import visible
from dsgt_mpi.sites.reading.faults import SiteError, at_each
from dsgt_mpi.sites.reading.labels import is_number, likeness, listing

SITE = "site"
"""The variable that holds the site's name, unless the files have such a column."""
TITLE_LINES = 100
"""The header is looked for among this many lines."""
ABSENT_HABITS = {
    r"(?:i|ib\d+)\.(.+)": "for levels, write C({0})",
    r"c\.(.+)": "for a number, write {0} alone",
    r"TRUE|FALSE": "write True or False",
}


@dataclass(frozen=True)
class Request:
    names: Sequence[str]
    levels: Collection[str] = ()
    """The columns that are used only as levels, in which words may stand among numbers."""
    computed: Collection[str] = ()
    """The columns that expressions use, in which a short float must be the decimal number that it was written as."""
    unquoted: Collection[str] = ()
    """The names that follow == or != in a condition, and so may be meant as text."""
    cluster: str | None = None
    na: Sequence[str] = ()
    encoding: str = "utf-8"
    decimal: str | None = None
    sheet: str | None = None

    @property
    def wanted(self) -> list[str]:
        return list(dict.fromkeys([*self.names, *filter(None, [self.cluster])]))

    def matches(self, cells: Sequence[str]) -> int:
        """How many of the wanted columns these cells name, if they are a header."""
        return len(set(map(likeness, self.wanted)).intersection(map(likeness, cells)))

    def is_met_by(self, header: Sequence[str]) -> bool:
        return {likeness(name) for name in self.wanted if name != SITE} <= set(map(likeness, header))

    def locate(self, header: Sequence[str], site: str) -> dict[str, int]:
        """The position of each wanted column in a header: as spelled, or else in a spelling that is like it."""
        alike = [likeness(cell) for cell in header]
        names = [name for name in self.wanted if name != SITE or SITE in alike]
        if names and not self.matches(header):  # the supposed header may be a row of data
            raise InputError(
                f"{site} has no column {names[0]!r}, nor any other of the model; it needs a header, "
                "and text needs commas, semicolons, tabs or bars between its cells"
            )
        if absent := [name for name in names if likeness(name) not in alike]:
            problem = f"{site} has no column {' or '.join(map(repr, absent))}{_habit(absent, self.unquoted)}"
            require(not any(map(is_number, header)), f"{problem}; check that it has a header")
            raise SiteError(f"{problem}; its columns are {visible(listing(header))}", problem)

        def position(name: str) -> int:
            cells, wanted = (header, name) if name in header else (alike, likeness(name))
            require(cells.count(wanted) == 1, f"{site} has {cells.count(wanted)} columns named {name!r}")
            return cells.index(wanted)

        return dict(zip(names, at_each(position, names), strict=True))


def _habit(names: Sequence[str], unquoted: Collection[str]) -> str:
    """Advice for a name that is really a notation of Stata or R."""
    for name in names:
        for pattern, advice in ABSENT_HABITS.items():
            if match := re.fullmatch(pattern, name):
                return f" ({advice.format(*match.groups())})"
        if name in unquoted:
            return f" (if it is text, put it in quotes, as in == {name!r})"
    return ""
