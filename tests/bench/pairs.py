"""Measuring Treadle against a peer, in alternating rounds."""

from dataclasses import dataclass
from statistics import median


@dataclass
class Row:
    work: str
    peer: str
    ours: float
    theirs: float
    ratio: float
    target: float | None
    unit: str = "s"


async def paired(work, peer, ours, theirs, *, rounds, target):
    """`ours` and `theirs` are async, and return seconds. Each goes first in half of the rounds."""
    await ours(), await theirs()  # to warm up
    pairs = []
    for n in range(rounds):
        if n % 2:
            pairs.append((await ours(), await theirs()))
        else:
            pairs.append((await theirs(), await ours())[::-1])
    mine, others = zip(*pairs, strict=True)
    return Row(work, peer, median(mine), median(others), median(a / b for a, b in pairs), target)
