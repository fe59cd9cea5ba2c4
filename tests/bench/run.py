"""Runs the benchmarks, or those named, and prints a Markdown table. A miss makes it exit with 1."""

import sys
import tempfile
from pathlib import Path

import anyio
from board import board
from claude_calls import claude
from commands import start, state
from crowd import crowd, soak
from grep import grep
from idle_loop import idle
from in_process import chain, observe, process, timers
from private_network import network
from rule_cost import rules
from task_overhead import overhead

BENCHMARKS = {
    one.__name__: one
    for one in (
        chain,
        rules,
        observe,
        process,
        network,
        grep,
        timers,
        claude,
        crowd,
        start,
        state,
        idle,
        overhead,
        board,
        soak,
    )
}


def shown(value, unit):
    if unit == "s":
        value, unit = next(
            (value * k, u) for k, u in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if value * k >= 1 or u == "µs"
        )
    return f"{value:.3g} {unit}".strip()


async def main(names):
    missed = False
    print("| Work | Treadle | Against | | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            async for row in BENCHMARKS[name](Path(folder)):
                miss = row.target is not None and row.ratio > row.target
                missed |= miss
                target = "" if row.target is None else f"{row.target:g}{', missed' * miss}"
                ours, theirs = shown(row.ours, row.unit), shown(row.theirs, row.unit)
                ratio = f"{row.ratio:.2f}" if row.ratio >= 0.1 else f"{row.ratio:.3f}"
                print(
                    f"| {row.work} | {ours} | {row.peer} | {theirs} | {ratio} | {target} |",
                    flush=True,
                )
    return missed


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"No benchmark is named {unknown.pop()}. Choose from: {', '.join(BENCHMARKS)}")
    sys.exit(anyio.run(main, sys.argv[1:] or list(BENCHMARKS)))
