"""Links that lose more the further they reach: dsgt coverage --links examples/own_links.py:Fading"""

import numpy as np

import dsgt_mpi


class Fading(dsgt_mpi.Link):
    """Agents stand in a row, and a message fades with the distance between its ends."""

    def delivers(self, messages):
        chance = np.exp(-np.abs(messages.sender - messages.receiver) / 20)
        return messages.happens(chance, messages.round, messages.sender, messages.receiver)
