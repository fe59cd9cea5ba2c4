"""`treadle doctor --run`: set-up and the gate on the target, in a slot like those of the factory's loop."""

import io
import secrets
from collections.abc import Mapping
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from treadle import Api, Completed, Engine, Next, ProcessRun, on
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.import_isolation import HINT, ImportIsolation
from treadle_plugins.factory.slots.pool import Owner, Slots
from treadle_plugins.factory.slots.root import slots_root
from treadle_plugins.gate import GateRun
from treadle_plugins.setup.machine import no_moves
from treadle_plugins.slot_guard import SlotGuard


@dataclass
class Rehearsal:
    where: str = ""
    failure: str | None = None
    notes: list[str] = field(default_factory=list)
    """What the factory would tell the operator on the way."""


class _Stage:
    """Stands in for the factory, which would open its queue. It owns the repository once that is open."""

    _repo: Repository
    _isolation: ImportIsolation

    @on("process.run", budget=120)
    async def confine_gate(self, api: Api, e: ProcessRun, next: Next[ProcessRun, Completed]) -> Completed:
        if next.origin != "gate" or e.slot is None:
            return await next(e)
        done = await next(await self._isolation.confine(e, e.slot))
        return replace(done, stdout=self._repo.secrets.mask(done.stdout))

    async def play(self, api: Api, options: Options) -> Rehearsal:
        repo = self._repo = await Repository.open(api, options)
        self._isolation = ImportIsolation(api, repo)
        name, tip = f"doctor-{secrets.token_hex(4)}", await repo.tip()
        # It lies beside the loop's slots, since a loop that starts would clear it from among them.
        root = slots_root(api, options).with_name(name)
        slots, where = (
            Slots(api, options, repo, root, _nothing_to_save),
            f"in a slot of {repo.target} at {tip[:10]}",
        )
        try:
            slot = await slots.open(name, tip)
            try:
                if slot.problem:
                    return Rehearsal(where, slot.problem)
                gate = await api.emit(GateRun(slot=slot.path, purpose="target"))
            finally:
                await slots.close(slot)
        finally:
            with suppress(OSError):
                root.rmdir()
        return Rehearsal(where, None if gate.result == "pass" else f"{gate.report}\n{HINT}")


async def rehearse(checkout: Path, named: Mapping[str, Any]) -> Rehearsal:
    """`named` has the loaded plugins. It fills the loop's own caches, and writes nothing to its log."""
    stage, records = _Stage(), list[dict[str, Any]]()
    plugins = [named[name] for name in named if name in ("container", "slot-guard", "gate", "forge")]
    plugins += [stage] if "slot-guard" in named else [stage, SlotGuard()]
    with TemporaryDirectory(prefix="treadle-") as run_dir, redirect_stderr(io.StringIO()):
        places: dict[str, Any] = {"cwd": checkout, "run_dir": run_dir, "state_dir": checkout / ".treadle"}
        async with Engine(plugins, model=no_moves, on_record=records.append, **places) as engine:
            records.clear()  # What the plugins say at their start is among the other findings.
            # No slot follows this one, and a place in a pool would have the name of one of the loop's.
            tried = await stage.play(engine.api, replace(named.get("factory") or Options(), keep=()))
    tried.notes = [
        record["text"].removeprefix("factory: ") for record in records if record["check"] == "note"
    ]
    return tried


async def _nothing_to_save(owner: Owner, commit: str) -> None:
    """No task owns this slot."""
