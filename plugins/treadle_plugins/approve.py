"""Makes chosen tool calls wait for a person's yes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import anyio

from treadle import Api, Next, SessionStart, SetupError, ToolCheck, UserAsk, Verdict, on


@dataclass
class Approve:
    """Makes chosen tool calls wait for a person's yes."""

    tools: Sequence[str] = ("*",)
    """Names or globs."""
    patterns: Sequence[str] = ()
    """Regexes. With any, a call waits only if one is found in its input."""
    timeout: float = 300
    max_pending: int = 8

    def __post_init__(self) -> None:
        self._pending = 0

    @on("session.start")
    async def check_options(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if isinstance(self.tools, str) or not self.tools:
            raise SetupError('approve: tools must list names or globs, such as tools = ["Bash"]')
        for name in self.tools:
            if not re.fullmatch(r"[\w*?.\[\]!-]+", name):
                raise SetupError(
                    f"approve: no tool can be named {name!r}. Use `patterns` to match the input."
                )
        if isinstance(self.patterns, str):
            raise SetupError('approve: patterns must be a list, such as patterns = ["git push"]')
        for pattern in self.patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise SetupError(f"approve: the pattern {pattern!r} is not a regex: {error}") from None
        for name in ("timeout", "max_pending"):
            if not 0 < getattr(self, name) < 1e9:
                raise SetupError(f"approve: {name} must be a number above 0, not {getattr(self, name)}")
        await next(e)

    # On `tool.check`, so that what the person sees is what runs.
    @on("tool.check")
    async def ask(self, api: Api, e: ToolCheck, next: Next[ToolCheck, Verdict]) -> Verdict:
        verdict = await next(e)  # first: nobody need be asked about a call that a guard refuses
        if not verdict.allows or not self._matches(e):
            return verdict
        deny: str | None = "The call ended before anybody answered."
        try:
            deny = await self._refusal(api, e)
        finally:
            api.observe("approval", agentId=e.agent_id, callId=e.call_id, tool=e.tool, deny=deny)
        return Verdict(deny=deny)

    def _matches(self, e: ToolCheck) -> bool:
        if not any(fnmatchcase(e.tool.lower(), name.lower()) for name in self.tools):
            return False
        return not self.patterns or any(re.search(p, text) for text in _texts(e.input) for p in self.patterns)

    async def _refusal(self, api: Api, e: ToolCheck) -> str | None:
        if self._pending >= self.max_pending:
            return f"This call needs approval, and {self._pending} others are waiting for theirs."
        # A repr shows control characters, with which an input could pass for another on a terminal.
        question = f"May {e.agent_id} call {e.tool!r} with {dict(e.input)!r}?"
        waiting, answer = anyio.CancelScope(), None

        async def give_up() -> None:
            waiting.cancel()

        timer = api.clock.after(self.timeout, give_up)
        self._pending += 1
        try:
            with waiting:
                ask = UserAsk(
                    agent_id=e.agent_id, question=question, choices=("yes", "no"), kind="approval", call=e
                )
                answer = (await api.emit(ask)).text
        finally:
            self._pending -= 1
            timer.cancel()
        if waiting.cancel_called:
            return f"This call needs approval, and nobody answered within {self.timeout:g} s."
        if answer is None:
            return "This call needs approval, and nobody is there to give it."
        if answer.strip().lower() in ("yes", "y"):
            return None
        return f"This call was not approved. The answer was: {answer}"


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    else:
        yield str(value)
