"""An agent reports its progress and a summary, and asks a question that nobody answers."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

from treadle import Answer, Api, Next, SessionStart, UserAsk, on
from treadle.testing import Call, Say
from treadle_plugins import Channel
from treadle_probes.probe import Finding, Records, Trial

PROGRESS, SUMMARY, QUESTION = "The warp is set.", "Twelve rows are woven.", "Which colour comes next?"
PROMPT = (
    f'Call `record_progress` with "{PROGRESS}", `report_summary` with "{SUMMARY}" and `ask_user` with '
    f'"{QUESTION}", in that order. Then say that all is done.'
)


class ChannelProbe:
    def prepare(self, trial: Trial) -> Sequence[object]:
        return [Channel()]

    def script(self, prompt: str) -> Generator[Any, str, None]:
        yield Call("record_progress", message=PROGRESS)
        yield Call("report_summary", summary=SUMMARY)
        yield Call("ask_user", question=QUESTION)
        yield Say("All is done.")

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        await next(e)
        await api.agent.spawn(PROMPT)

    @on("user.ask")
    async def hear(self, api: Api, e: UserAsk, next: Next[UserAsk, Answer]) -> Answer:
        api.observe("asked", agentId=e.agent_id, question=e.question)
        return await next(e)

    def verdict(self, records: Records) -> Iterator[Finding]:
        for what, check, field, sent in (
            ("the progress", "record_progress", "message", PROGRESS),
            ("the summary", "report_summary", "summary", SUMMARY),
            ("the question", "asked", "question", QUESTION),
        ):
            texts = [r[field] for r in records.of(check)]
            yield Finding(f"{what} arrived, once", texts == [sent], " | ".join(texts) or "no record")
        ends = [f"{r['outcome']}: {r['reason']}" for r in records.of("turn.complete", plugin="engine")]
        held = ends == [f"needs_user: {QUESTION}"]
        yield Finding(
            "the turn ended needs_user, with the question", held, "; ".join(ends) or "no turn ended"
        )
