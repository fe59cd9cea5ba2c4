"""Gating commits, each tree once."""

import secrets
import time

import anyio

from treadle import Api
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.pool import Slots
from treadle_plugins.factory.store.ledger import Ledger
from treadle_plugins.gate import GateResult, GateRun

FORGIVEN = 600
"""Seconds after which a tree that failed is gated again: the fault may have been the machine's."""


class Verdicts:
    def __init__(self, api: Api, repo: Repository, slots: Slots, ledger: Ledger) -> None:
        self._api, self._repo, self._slots, self._ledger = api, repo, slots, ledger
        self._failed: dict[str, tuple[float, GateResult]] = {}
        self._gating = anyio.Lock()

    async def of(self, commit: str, record: str, *, again: bool = False, **fields: object) -> GateResult:
        """The gate's result for the commit's tree. A run of the gate leaves the given record."""
        tree = await self._repo.tree(commit)
        if not again and (known := await self._known(tree)):
            return known
        async with self._gating:
            if not again and (known := await self._known(tree)):
                return known
            slot = await self._slots.open(f"gate-{secrets.token_hex(4)}", commit)
            try:
                gate = GateResult(output=slot.problem)
                if not slot.problem:
                    gate = await self._api.emit(GateRun(slot=slot.path))
            finally:
                await self._slots.close(slot)
            await self.remember(tree, gate)
        self._api.observe(record, **fields, commit=commit, result=gate.result)
        return gate

    async def red(self, tip: str, *, again: bool = False) -> str:
        """What is wrong with the target itself, if anything."""
        gate = await self.of(tip, "target", again=again)
        if gate.result == "pass":
            return ""
        return f"The target {self._repo.target} fails its own gate at {tip[:10]}. {gate.report}"

    async def remember(self, tree: str, gate: GateResult) -> None:
        self._failed.pop(tree, None)
        if gate.result == "fail":
            self._failed[tree] = time.monotonic(), gate
        await self._ledger.record_gate(tree, gate.result == "pass")

    async def _known(self, tree: str) -> GateResult | None:
        if await self._ledger.has_passed(tree):
            return GateResult(result="pass")
        self._failed = {key: old for key, old in self._failed.items() if time.monotonic() - old[0] < FORGIVEN}
        return self._failed[tree][1] if tree in self._failed else None
