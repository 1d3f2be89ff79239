"""Objects whose state is a few arrays, so that a checkpoint can cut it by agent and by replication."""

from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import NDArray

State = dict[str, NDArray[Any]]
SHARED = ".shared"


class Stateful:
    local: ClassVar[tuple[str, ...]] = ()
    """Attributes of shape (hosted agent, …, lane)."""
    shared: ClassVar[tuple[str, ...]] = ()
    """Attributes of shape (…, lane) that all agents agree on."""

    def parts(self) -> Mapping[str, "Stateful"]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Stateful)}

    def state(self, prefix: str = "") -> State:
        state = {prefix + key: getattr(self, name) for key, name in self._keys().items()}
        for name, part in self.parts().items():
            state |= part.state(f"{prefix}{name}.")
        return state

    def restore(self, state: State, prefix: str = "") -> None:
        for key, name in self._keys().items():
            getattr(self, name)[...] = state[prefix + key]
        for name, part in self.parts().items():
            part.restore(state, f"{prefix}{name}.")

    def _keys(self) -> dict[str, str]:
        return {name: name for name in self.local} | {name + SHARED: name for name in self.shared}
