"""Holds an agent's finish until the project's checks pass in its slot."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

from treadle import (
    Agent,
    AgentStop,
    Api,
    Event,
    Next,
    SessionStart,
    SetupError,
    Stop,
    TreadleError,
    TurnComplete,
    UnknownAgent,
    event,
    on,
)
from treadle_plugins.protect_list import ProtectList

TAIL_LINES = 150
TAIL_CHARACTERS = 20_000
NOT_RUNNABLE = (126, 127)
"""What sh exits with for a command that it cannot execute or find."""
_NEVER_RAN = -1
MAX_TIMEOUTS = 2
"""In one turn. A gate that hangs keeps all others waiting, so its agent gets one chance to mend that."""

Purpose = Literal["work", "target", "merge"]


@dataclass(frozen=True, kw_only=True)
class GateResult:
    result: Literal["pass", "fail", "unknown"] = "unknown"
    """`unknown`: the gate could not run, which says nothing about the work."""
    command: str = ""
    """The last one that was tried."""
    exit_code: int | None = None
    output: str = ""
    timed_out: bool = False

    @property
    def report(self) -> str:
        """The command, its exit code and its output, for an agent or a person to read."""
        if self.exit_code is None:
            return self.output
        return f"`{self.command}` ended with exit code {self.exit_code}:\n{self.output}"


@event("gate.run", result=GateResult)
class GateRun(Event[GateResult]):
    slot: Path
    agent_id: str | None = None
    stop_hook_active: bool = False
    purpose: Purpose = "work"
    """What the slot holds: somebody's work, the target as it is, or work merged onto that."""
    task_ids: Sequence[str] = ()
    """The tasks whose work it is, for the records of a run that has no agent."""


@dataclass
class Gate:
    """Holds an agent's finish until the project's checks pass in its slot."""

    commands: Sequence[str] = ()
    max_blocks: int = 3
    concurrency: int = 1
    timeout: float = 600

    events: ClassVar = (GateRun,)
    _blocks: Counter[str] = field(default_factory=Counter, init=False, repr=False, compare=False)
    _timeouts: Counter[str] = field(default_factory=Counter, init=False, repr=False, compare=False)
    _ran_on_target: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    @on("session.start")
    async def check_options(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if isinstance(self.commands, str) or not self.commands or not all(map(str.strip, self.commands)):
            raise SetupError('gate: commands must list what has to pass, such as commands = ["pytest -q"]')
        if self.max_blocks < 0:
            raise SetupError(f"gate: max_blocks must be 0 or more, not {self.max_blocks}")
        for name in ("concurrency", "timeout"):
            if not getattr(self, name) > 0:
                raise SetupError(f"gate: {name} must be more than 0, not {getattr(self, name)}")
        await next(e)

    @on("agent.stop")
    async def hold(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        # The plugins beneath go first: a finish that one of them turns back needs no gate.
        stop = await next(e)
        agent = api.agent.get(e.agent_id)
        if not stop.allows or agent.read_only or _shares_parents_slot(api, agent):
            return stop
        if agent.slot is None:
            api.session.tell(
                "The gate does not check an agent that has no slot. Give it one, as with --slot."
            )
            return stop
        try:
            gate = await api.emit(
                GateRun(slot=agent.slot, agent_id=agent.id, stop_hook_active=e.stop_hook_active)
            )
        except TreadleError as error:
            gate = GateResult(output=str(error))
        if gate.result == "pass":
            return stop
        if gate.result != "fail":
            return Stop(outcome="gate_unknown", reason=f"The gate could not run. {gate.report}")
        self._timeouts[agent.id] += gate.timed_out
        if self._blocks[agent.id] >= self.max_blocks or self._timeouts[agent.id] >= MAX_TIMEOUTS:
            return Stop(outcome="gate_failed", reason=f"The gate failed. {gate.report}")
        self._blocks[agent.id] += 1
        return Stop(block=f"The gate failed, so you are not done. Mend the cause. {gate.report}")

    @on("turn.complete")
    async def forget(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        self._blocks.pop(e.agent_id, None)
        self._timeouts.pop(e.agent_id, None)
        await next(e)

    @on(ProtectList)
    async def name_commands(self, api: Api, e: ProtectList, next: Next[ProtectList, None]) -> None:
        await next(e.including(commands=self.commands))

    @on(GateRun)
    async def run(self, api: Api, e: GateRun, next: Next[GateRun, GateResult]) -> GateResult:
        # A plugin beneath may prepare the slot or turn the work down, but only the commands can pass it.
        beneath = await next(e)
        if beneath.result != "pass" and beneath != GateResult():
            return beneath
        about = {
            "agentId": e.agent_id,
            "purpose": e.purpose,
            **({"taskIds": e.task_ids} if e.task_ids else {}),
        }
        queued = time.monotonic()
        async with api.queue("gate", self.concurrency):
            started = time.monotonic()
            api.observe("gate-start", **about, cwd=e.slot, stopHookActive=e.stop_hook_active)
            gate = GateResult(output="The gate was cut short.")
            try:
                gate = await self._run_all(api, e, started + self.timeout)
                return gate
            finally:
                api.observe(
                    "gate-end",
                    **about,
                    result=gate.result,
                    command=gate.command,
                    exitCode=gate.exit_code,
                    secs=round(time.monotonic() - started, 3),
                    waitSecs=round(started - queued, 3),
                    output=gate.output,
                )

    async def _run_all(self, api: Api, e: GateRun, deadline: float) -> GateResult:
        gate = GateResult()
        for command in self.commands:
            try:
                gate = await self._run_one(api, command, e, max(deadline - time.monotonic(), 0.001))
            except TreadleError as error:
                gate = GateResult(command=command, output=str(error))
            if e.purpose == "target" and gate.result == "unknown":
                self._ran_on_target.discard(command)
            elif e.purpose == "target":
                self._ran_on_target.add(command)
            elif gate.exit_code in NOT_RUNNABLE and command in self._ran_on_target:
                gate = replace(gate, result="fail")  # It ran without this work, so the work is in its way.
            if gate.result != "pass":
                break
        return gate

    async def _run_one(self, api: Api, command: str, e: GateRun, timeout: float) -> GateResult:
        # The two streams are joined, so that the tail is what a terminal would have shown last.
        script = f"exec 2>&1; {command}"
        done = await api.process.run(["sh", "-c", script], cwd=e.slot, slot=e.slot, timeout=timeout)
        code, output = done.exit_code, done.stdout + done.stderr
        result: Literal["pass", "fail", "unknown"] = "fail" if code else "pass"
        if done.timed_out:
            result, output = "fail", f"{output}\n[The gate timed out after {self.timeout:g} s.]"
        elif code in (*NOT_RUNNABLE, _NEVER_RAN):
            result = "unknown"
        elif code == 2:  # This is also sh's code for bad syntax, which the agent cannot mend.
            parsed = await api.process.run(["sh", "-n", "-c", script], cwd=e.slot, slot=e.slot)
            result = "unknown" if parsed.exit_code else "fail"
        output = await api.agent.screen(output, "gate", agent_id=e.agent_id)
        tail = "\n".join(output.strip("\n").split("\n")[-TAIL_LINES:])[-TAIL_CHARACTERS:]
        return GateResult(
            result=result, command=command, exit_code=code, output=tail, timed_out=done.timed_out
        )


def _shares_parents_slot(api: Api, agent: Agent) -> bool:
    try:
        return agent.parent_id is not None and api.agent.get(agent.parent_id).slot == agent.slot
    except UnknownAgent:
        return False  # The parent has gone, so nobody else will be gated for this work.
