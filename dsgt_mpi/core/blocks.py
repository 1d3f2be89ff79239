"""Running sums of 3 × 3 vectors, for kernels. Nine sums keep the processor busy, and fit its registers."""

from dsgt_mpi.core.compiled import inline
from dsgt_mpi.core.vectors import Vector, repeat

BLOCK = 3

Row = tuple[Vector, Vector, Vector]
Block = tuple[Row, Row, Row]


@inline
def zero_row() -> Row:
    return repeat(0.0), repeat(0.0), repeat(0.0)


@inline
def zero_block() -> Block:
    return zero_row(), zero_row(), zero_row()


@inline
def plus_multiple(total: Row, factor: Vector, row: Row) -> Row:
    return total[0] + factor * row[0], total[1] + factor * row[1], total[2] + factor * row[2]


@inline
def plus_outer(block: Block, left: Row, right: Row) -> Block:
    """block + left rightᵀ"""
    return (
        plus_multiple(block[0], left[0], right),
        plus_multiple(block[1], left[1], right),
        plus_multiple(block[2], left[2], right),
    )
