"""A step that halves whenever k has grown fourfold: dsgt run --recipe paper --step examples/own_step.py:stairs …"""


def stairs(k):
    return 0.02 / 2 ** ((k // 100).bit_length() // 2)
