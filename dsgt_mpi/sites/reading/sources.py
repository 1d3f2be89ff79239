"""Which sites there are, and which of them this rank hosts."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dsgt_mpi.comm.world import World
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.files import RANK, matching
from dsgt_mpi.sites.reading.labels import label


class Source(NamedTuple):
    name: str
    content: Any
    """A path, or a table in memory."""


def is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_table(item: Any) -> bool:
    fields = getattr(getattr(item, "dtype", None), "names", None)
    return isinstance(item, Mapping) or hasattr(item, "columns") or bool(fields)


def listed(sites: Any) -> list[Source]:
    """The user's ``sites`` as a list. A table that has no name gets an empty one."""
    if isinstance(sites, Mapping) and all(map(_is_table, sites.values())):
        return [Source(str(name), table) for name, table in sites.items()]
    items = sites if isinstance(sites, list | tuple) else [sites]
    return [Source(os.fspath(item), Path(item)) if is_path(item) else Source("", item) for item in items]


def hosted(given: list[Source], world: World) -> tuple[int, list[Source]]:
    """The number of sites, and this rank's. Ranks share out a list of files, but bring their own tables or patterns."""
    with world.together():
        require(given, "no site was given")
        own = [not is_path(content) or bool(RANK.search(name)) for name, content in given]
        require(
            world.size == 1 or all(own) or not any(own),
            "give files that the ranks share out, or each rank's own tables or {rank} patterns, but not both",
        )
        sources = [found for source in given for found in _expand(source, world)]
        _refuse_repeats(sources)
    world.agree({"the files": "its own" if all(own) else [source.name for source in sources]})
    if world.size > 1 and not all(own):
        return len(sources), [sources[site] for site in world.share(len(sources))]
    counts = world.allgather(len(sources))
    require(len(set(counts)) == 1, f"every rank must bring the same number of sites, not {counts}")
    first = world.rank * len(sources)
    return sum(counts), [Source(name or f"site {i}", content) for i, (name, content) in enumerate(sources, first)]


def short_name(source: Source) -> str:
    """A file's name without its folder and ending."""
    return label(Path(source.name.removesuffix(".gz")).stem if is_path(source.content) else source.name)


def site_labels(own: list[Source], world: World) -> list[str]:
    """What the variable ``site`` holds at each of all sites: the short names if they all differ, or else the long."""
    pairs = [pair for rank in world.allgather([(short_name(s), s.name) for s in own]) for pair in rank]
    for spellings in zip(*pairs, strict=True):
        names = list(map(label, spellings))
        if len(set(names)) == len(names):
            return names
    return [f"site {index}" for index in range(len(pairs))]


def _expand(source: Source, world: World) -> list[Source]:
    if not is_path(source.content) or os.path.lexists(source.name):
        return [source]
    if world.size > 1 and RANK.search(source.name):

        def of_rank(rank: int) -> str:
            return RANK.sub(lambda match: format(rank, match[1] or ""), source.name)

        require(
            not os.path.lexists(of_rank(world.size)),
            f"{of_rank(world.size)} would be left out, since the ranks are 0 to {world.size - 1}; "
            "start a rank for each file, or list the files",
        )
        names = [of_rank(world.rank)]
    else:  # one process stands for every rank
        names = matching(source.name)
    return [Source(name, Path(name)) for name in names]


def _refuse_repeats(sources: list[Source]) -> None:
    seen: dict[Any, str] = {}
    for name, content in sources:
        identity = os.path.realpath(content) if is_path(content) else id(content)
        also = f", also as {seen[identity]}" if seen.get(identity, name) != name else ""
        require(identity not in seen, f"{name or 'a table'} is given twice{also}; its rows would count double")
        seen[identity] = name
