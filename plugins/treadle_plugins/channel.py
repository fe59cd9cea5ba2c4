"""Lets an agent talk back: progress, a summary, a question, and subtasks."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from treadle import (
    Agent,
    AgentStop,
    Api,
    Next,
    SessionStart,
    SetupError,
    SpawnDenied,
    SpawnError,
    Stop,
    ToolResult,
    TurnComplete,
    UnknownAgent,
    UserAsk,
    on,
    tool,
)


@dataclass
class Channel:
    """Lets an agent talk back: progress, a summary, a question, and subtasks."""

    max_subtasks: int = 4
    """How many an agent may start in one turn."""

    def __post_init__(self) -> None:
        self._questions: dict[str, list[str]] = {}  # those of this turn that nobody answered
        self._started: Counter[str] = Counter()
        self._unreported: dict[str, list[str]] = {}  # each parent's subtasks, until it has read their results

    @on("session.start")
    async def check_options(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if self.max_subtasks < 0:
            raise SetupError(f"channel: max_subtasks must be 0 or more, not {self.max_subtasks}")
        await next(e)

    @tool
    async def record_progress(self, api: Api, agent: Agent, message: str) -> str:
        """Tell the operator, in a sentence, what you have just done or found."""
        api.observe("record_progress", agentId=agent.id, message=message)
        return "Recorded."

    @tool
    async def report_summary(self, api: Api, agent: Agent, summary: str) -> str:
        """Before you finish, tell the operator what you changed, how you checked it, and what is left."""
        api.observe("report_summary", agentId=agent.id, summary=summary)
        return "Recorded."

    @tool
    async def ask_user(self, api: Api, agent: Agent, question: str) -> str | ToolResult:
        """Ask the person in charge something that you cannot find out or decide yourself."""
        if not question.strip():
            return ToolResult(text="The question is empty.", is_error=True)
        # It counts as open from now on, in case the asking fails or is cut short.
        questions = self._questions.setdefault(agent.id, [])
        if question not in questions:
            questions.append(question)
        answer = None
        try:
            answer = (await api.emit(UserAsk(agent_id=agent.id, question=question))).text
        finally:
            api.observe("ask_user", agentId=agent.id, question=question, answer=answer)
        if answer is None:
            return "Nobody can answer now. End your turn: you will be resumed with the answer."
        with suppress(ValueError):
            questions.remove(question)
        return answer

    @tool
    async def spawn_subtask(self, api: Api, agent: Agent, prompt: str) -> str | ToolResult:
        """Start a helper that works beside you, in the same folder, and get its id.

        It sees only the prompt. When you end your turn, you wait for your helpers and get their answers.
        """
        if not prompt.strip():
            return ToolResult(text="The prompt is empty.", is_error=True)
        if agent.parent_id is not None:
            return ToolResult(deny="A subtask cannot start subtasks. Do this yourself.")
        if self._started[agent.id] >= self.max_subtasks:
            return ToolResult(deny=f"You may start {self.max_subtasks} subtasks a turn. Do this yourself.")
        self._started[agent.id] += 1
        try:
            child = await api.agent.spawn(
                prompt,
                parent_id=agent.id,
                # A child is bound by all that binds its parent.
                type=agent.type,
                model=agent.model,
                instructions=agent.instructions,
                max_turns=agent.max_turns,
            )
        except SpawnDenied as error:
            return ToolResult(deny=str(error))
        except SpawnError as error:
            return ToolResult(text=f"The subtask could not start: {error}", is_error=True)
        self._unreported.setdefault(agent.id, []).append(child.id)
        api.observe("spawn_subtask", agentId=agent.id, childId=child.id, prompt=prompt)
        return child.id

    @on("agent.stop")
    async def settle(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        # A gate above us waits for `next`, and one beneath is not reached, so the order does not matter.
        reports = [await _report(api, child) for child in self._unreported.get(e.agent_id, ())]
        if questions := self._questions.get(e.agent_id):
            return Stop(outcome="needs_user", reason="\n\n".join(questions))
        if reports:
            del self._unreported[e.agent_id]
            return Stop(block="\n\n".join([*reports, "Take this into account, and then finish."]))
        return await next(e)

    @on("turn.complete")
    async def wind_down(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        """No subtask goes on writing in the folder of an agent whose turn has ended."""
        self._questions.pop(e.agent_id, None)
        self._started.pop(e.agent_id, None)
        children = self._unreported.get(e.agent_id, ())
        for child in children:
            with suppress(UnknownAgent):
                await api.agent.abort(child, reason=f"Its parent's turn ended as {e.outcome}.")
        for child in children:
            await _report(api, child)
        await next(e)


async def _report(api: Api, child: str) -> str:
    try:
        done = await api.agent.wait(child)
    except UnknownAgent:
        return f"The subtask {child} was closed before you could read its answer."
    return "\n".join(
        filter(None, (f"The subtask {child} ended as {done.outcome}.", done.reason, done.answer))
    )
