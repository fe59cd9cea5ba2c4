"""Ends a runaway turn under a name that says what ran away."""

import re
from dataclasses import dataclass
from math import inf

from treadle import (
    Agent,
    AgentStop,
    Api,
    Next,
    SessionStart,
    SetupError,
    Stop,
    ToolCall,
    ToolResult,
    TurnComplete,
    TurnStart,
    TurnStep,
    on,
)

# A test run that fails the same way still prints another duration each time.
_DURATION = re.compile(r"\b\d+(?:\.\d+)? ?m?s\b")


@dataclass
class _Streak:
    failure: object
    length: int = 0
    answered: bool = True
    """Whether the model has made a request since, and so has read the last failure that was counted."""


@dataclass
class Brakes:
    """Ends a runaway turn under a name that says what ran away."""

    deny_streak: int = 3
    """Responses in a row whose calls are denied. 0 turns this brake off, as it does the next two."""
    repeated_error: int = 3
    stall_timeout: float = 600
    max_cost: float | None = None
    """US dollars for an agent and its children, over all their turns."""
    max_session_cost: float | None = None

    def __post_init__(self) -> None:
        self._streaks: dict[str, _Streak] = {}

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        for name in ("deny_streak", "repeated_error", "stall_timeout"):
            if not getattr(self, name) >= 0:
                raise SetupError(f"brakes: {name} must be 0 (off) or more, not {getattr(self, name)}")
        for name in ("max_cost", "max_session_cost"):
            if (limit := getattr(self, name)) is not None and not limit > 0:
                raise SetupError(
                    f"brakes: {name} must be more than 0, not {limit}. Leave it out for no limit."
                )
        if self.stall_timeout:
            api.clock.every(min(self.stall_timeout / 10, 5), self._end_stalled, api)
        await next(e)

    @on("tool.call")
    async def count_failures(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        result = await next(e)
        streak = self._streaks.pop(e.agent_id, None)
        if not result.failed:
            return result
        failure = "denied" if result.deny is not None else _fingerprint(e, result)
        if streak is None or streak.failure != failure:
            streak = _Streak(failure)
        self._streaks[e.agent_id] = streak
        if not streak.answered and api.agent.backend(api.agent.get(e.agent_id).backend).abilities.steps:
            return result
        streak.length += 1
        streak.answered = False
        if result.deny is not None and streak.length == self.deny_streak:
            reason = f"{streak.length} calls in a row were denied. The last, to {e.tool}: {result.deny}"
            await api.agent.abort(e.agent_id, "deny_streak", reason)
        elif result.deny is None and streak.length == self.repeated_error:
            # The next attempt's agent reads the reason.
            text = await api.agent.screen(result.text, "result", agent_id=e.agent_id, tool=e.tool)
            reason = f"One call to {e.tool} failed {streak.length} times in a row: {text[-1000:]}"
            await api.agent.abort(e.agent_id, "repeated_error", reason)
        return result

    @on("turn.start")
    async def check_first(self, api: Api, e: TurnStart, next: Next[TurnStart, None]) -> None:
        await next(e)
        await self._end_overspent(api)

    @on("turn.step")
    async def check_step(self, api: Api, e: TurnStep, next: Next[TurnStep, None]) -> None:
        if streak := self._streaks.get(e.agent_id):
            streak.answered = True
        await next(e)  # first, so that the step which broke the budget reaches every plugin
        await self._end_overspent(api)

    @on("agent.stop")
    async def check_stop(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        # Some backends name the cost only when the model stops.
        await self._end_overspent(api)
        if reason := self._overspent(api, api.agent.get(e.agent_id)):
            return Stop(outcome="over_budget", reason=reason)
        return await next(e)

    @on("turn.complete")
    async def forget(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        self._streaks.pop(e.agent_id, None)
        if (self.max_cost or self.max_session_cost) and e.usage.output_tokens and e.usage.cost is None:
            backend = api.agent.get(e.agent_id).backend
            api.session.tell(f"brakes: a model on {backend} has no known cost, so no budget can stop it.")
        await next(e)

    async def _end_stalled(self, api: Api) -> None:
        now = api.clock.now()
        for agent in api.agent.list():
            if agent.silent_since and (now - agent.silent_since).total_seconds() >= self.stall_timeout:
                await api.agent.abort(
                    agent.id, "stalled", f"The model was silent for {self.stall_timeout:g} s."
                )

    async def _end_overspent(self, api: Api) -> None:
        if self.max_cost or self.max_session_cost:
            for agent in api.agent.list():
                if agent.status == "running" and (reason := self._overspent(api, agent)):
                    await api.agent.abort(agent.id, "over_budget", reason)

    def _overspent(self, api: Api, agent: Agent) -> str | None:
        budgets = (
            ("agent", _family_cost(agent, api.agent.list()), self.max_cost),
            ("session", api.session.usage().cost or 0, self.max_session_cost),
        )
        for who, cost, limit in budgets:
            if round(cost, 9) > (limit or inf):  # rounded, or 0.1 + 0.2 would be over 0.3
                return f"The {who} has cost ${cost:g}, and its budget is ${limit:g}."
        return None


def _fingerprint(e: ToolCall, result: ToolResult) -> object:
    # Models word a command's description anew each time.
    input = {key: value for key, value in e.input.items() if (e.tool, key) != ("Bash", "description")}
    return e.tool, input, _DURATION.sub("", result.text)


def _family_cost(agent: Agent, agents: list[Agent]) -> float:
    children = (other for other in agents if other.parent_id == agent.id)
    return (agent.usage.cost or 0) + sum(_family_cost(child, agents) for child in children)
