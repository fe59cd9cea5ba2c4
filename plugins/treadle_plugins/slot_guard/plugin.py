"""The guard's hooks: a sandbox for each spawn and command that has a slot, and a verdict on each call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

import anyio

from treadle import (
    AgentSpawn,
    Api,
    Completed,
    Next,
    ProcessRun,
    SessionStart,
    TempFolder,
    ToolCheck,
    Verdict,
    on,
)
from treadle_plugins.secret_list import SecretList
from treadle_plugins.slot_guard.declared import with_declared_secrets
from treadle_plugins.slot_guard.judge import judge
from treadle_plugins.slot_guard.limits import Size, limited, metering
from treadle_plugins.slot_guard.policy import Policy, Refused
from treadle_plugins.slot_guard.secrets import redact_secrets
from treadle_plugins.slot_guard.withholding import WithholdingHooks

_SLOT_LINE = re.compile(r"[\ufeff\s]*factory-slot:(.*)", re.IGNORECASE)


@dataclass
class SlotGuard(WithholdingHooks):
    """Keeps each agent in its slot, and away from secrets."""

    require_slot: bool = True
    writable: Sequence[str | Path] = ()
    sandbox: Literal["auto", "bwrap", "landlock", "none"] = "auto"
    secrets: Sequence[str | Path] = ()
    pass_env: Sequence[str] = ()
    network: Sequence[str] | None = None
    max_file_size: Size | None = None
    max_memory: Size | None = None
    max_processes: int | None = None
    max_disk: Size | None = None
    allow_mounts: bool = False
    setup_env: Sequence[str] = ()

    events: ClassVar = (SecretList,)
    plugin_provides: ClassVar = ("slots",)
    """An agent is moved to the slot that its spawn or its prompt names, and kept from the user's secrets."""
    _policies: dict[str, Policy] = field(default_factory=dict, init=False, repr=False, compare=False)

    @on("session.start", budget=60)
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        policy = await self._policy(api)
        if policy.base.note:
            api.session.tell(policy.base.note)
        if not policy.contained:
            for note in api.agent.check(sandbox=policy.base):
                api.session.tell(note)
        await next(e)

    @on("agent.spawn", budget=60)
    async def confine_agent(self, api: Api, e: AgentSpawn, next: Next[AgentSpawn, Verdict]) -> Verdict:
        policy = await self._policy(api)
        redact_secrets(api, e.env)
        try:
            slot = slot_of(e)
            if slot is not None and e.slot is None and not slot.is_absolute():
                raise Refused(f"`factory-slot:` needs an absolute path, not {str(slot)!r}.")
            if slot is None and self.require_slot:
                raise Refused(
                    "this agent has no slot. Spawn it with slot=..., or begin its prompt with the line "
                    "`factory-slot: /absolute/path`. With require_slot = false it runs unconfined."
                )
            if slot is not None:
                slot = policy.real_slot(slot)
            if not e.resume:
                e = _placed(api, e, slot, policy)
        except Refused as refusal:
            return Verdict(deny=f"slot-guard: {refusal}")
        return await next(e)

    @on("process.run", budget=60)
    async def confine_command(self, api: Api, e: ProcessRun, next: Next[ProcessRun, Completed]) -> Completed:
        policy = await self._policy(api)
        redact_secrets(api, e.env)
        if e.slot is None:
            return await next(e)
        slot = e.slot.resolve()
        sandbox = metering(policy.sandbox_for(slot, e.sandbox), slot)
        if policy.contained:  # a container has a /tmp of its own
            return await next(replace(e, sandbox=sandbox))
        temp = TempFolder()
        try:
            sandbox = replace(sandbox, env={**sandbox.env, "TMPDIR": temp.name})
            return await next(replace(e, sandbox=sandbox.allowing(writable=[Path(temp.name).resolve()])))
        finally:
            if not temp.cleanup_if_empty():
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(temp.cleanup)

    @on("tool.check")
    async def check(self, api: Api, e: ToolCheck, next: Next[ToolCheck, Verdict]) -> Verdict:
        if e.tool == "Bash":
            redact_secrets(api)  # a variable may have been set since the spawn
        if denial := judge(e, api.agent.get(e.agent_id), await self._policy(api)):
            api.observe("guard-deny", agentId=e.agent_id, tool=e.tool, path=denial.path, reason=denial.reason)
            return Verdict(deny=denial.reason)
        return await next(e)

    async def _policy(self, api: Api) -> Policy:
        # Made on first use: a plugin further out may run a command before `start` is reached.
        if api.session.id not in self._policies:
            redact_secrets(api)
            policy = await Policy.make(
                api,
                kind=self.sandbox,
                writable=self.writable,
                secrets=self.secrets,
                pass_env=self.pass_env,
                setup_env=self.setup_env,
                network=self.network,
            )
            base = limited(
                replace(policy.base, allow_mounts=self.allow_mounts),
                contained=policy.contained,
                file_size=self.max_file_size,
                memory=self.max_memory,
                processes=self.max_processes,
                disk=self.max_disk,
            )
            self._policies[api.session.id] = await with_declared_secrets(api, replace(policy, base=base))
        return self._policies[api.session.id]


def slot_of(e: AgentSpawn) -> Path | None:
    """The slot that a spawn asks for, by keyword or in its prompt's first line."""
    if e.slot is None and (line := _SLOT_LINE.match(e.prompt)):
        return Path(line[1].strip())
    return e.slot


def _placed(api: Api, e: AgentSpawn, slot: Path | None, policy: Policy) -> AgentSpawn:
    """The spawn, starting in its slot and with its sandbox."""
    outer = None if e.sandbox == policy.unwalled() else e.sandbox  # from a parent that has no slot
    if e.read_only:
        sandbox = policy.read_only(outer)
    elif slot is None:
        if policy.base.network is not None:
            raise Refused("an agent with no slot has no sandbox to hold it to `network`. Give it a slot.")
        sandbox = policy.unwalled(outer)
    elif e.parent_id and outer:
        sandbox = policy.narrowed(outer, slot)
    else:
        sandbox = policy.sandbox_for(slot, outer)
        if advice := policy.worktree_advice(slot):
            api.session.tell(advice)
    if slot is None:
        return replace(e, sandbox=sandbox)
    cwd = (api.session.cwd / e.cwd).resolve() if e.cwd else slot
    return replace(
        e, slot=slot, cwd=cwd if cwd.is_relative_to(slot) else slot, sandbox=metering(sandbox, slot)
    )
