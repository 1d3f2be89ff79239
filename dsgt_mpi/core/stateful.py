"""Objects whose state is a few arrays, so that a checkpoint can cut it by agent and by replication."""

from typing import Any

from numpy.typing import NDArray

State = dict[str, NDArray[Any]]
SHARED = ".shared"


class Stateful:
    def state(self) -> State:
        """The live arrays, under the names that checkpoints store. A changed name needs a migration.

        Each has the shape (hosted agent, …, lane), or (…, lane) if all agents agree on it and its name ends in SHARED.
        """
        return {}

    def restore(self, state: State) -> None:
        for name, array in self.state().items():
            array[...] = state[name]


def under(prefix: str, state: State) -> State:
    """A part's state, as its owner saves it."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def part(prefix: str, state: State) -> State:
    """The reverse of `under`."""
    return {name.removeprefix(f"{prefix}."): array for name, array in state.items() if name.startswith(f"{prefix}.")}
