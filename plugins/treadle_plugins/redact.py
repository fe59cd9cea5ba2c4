"""Masks secrets in everything that a model reads."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from treadle import (
    Agent,
    AgentSpawn,
    Api,
    ModelRead,
    Next,
    SessionStart,
    SetupError,
    Shown,
    ToolCheck,
    TreadleError,
    Verdict,
    on,
    read_text,
)
from treadle_plugins.slot_guard.secrets import SHORTEST, redact_secrets

MASK = "[redacted]"
"""What `api.masked` puts in the place of a secret."""
LARGEST_FILE = 16 << 20
"""Write refuses to replace a larger one."""


@dataclass
class Redact:
    """Masks secrets in everything that a model reads."""

    patterns: Sequence[str] = ()

    @on("session.start")
    async def learn_patterns(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if isinstance(self.patterns, str):
            raise SetupError(f"redact: patterns is a list of regular expressions: try [{self.patterns!r}]")
        for pattern in self.patterns:
            try:
                api.redact(re.compile(pattern))
            except re.error as error:
                raise SetupError(f"redact: {pattern!r} is no regular expression: {error}") from None
        await next(e)

    @on("model.read")
    async def mask(self, api: Api, e: ModelRead, next: Next[ModelRead, Shown]) -> Shown:
        _learn_variables(api, api.agent.get(e.agent_id) if e.agent_id else None)
        # The hooks beneath must not see a secret, and what they add must not hold one.
        shown = await next(replace(e, text=api.masked(e.text)))
        return Shown(text=api.masked(shown.text))

    @on("agent.spawn")
    async def refuse_unmaskable(self, api: Api, e: AgentSpawn, next: Next[AgentSpawn, Verdict]) -> Verdict:
        with suppress(SetupError):  # The spawn itself reports a backend that does not exist.
            if not api.agent.backend(e.backend).abilities.rewrites_result:
                return Verdict(
                    deny=f"redact cannot mask the results of the tools that {e.backend} runs itself. "
                    'Set tools = "engine" for it, or use another backend.'
                )
        return await next(e)

    @on("tool.check", tool="Write")
    async def keep_secret_in_file(self, api: Api, e: ToolCheck, next: Next[ToolCheck, Verdict]) -> Verdict:
        """A model that writes back the file that it read would put the mask where the secret was."""
        content = str(e.input.get("content"))
        if MASK in content and e.path and e.path.is_file():
            with suppress(TreadleError):
                old = read_text(e.path, limit=LARGEST_FILE)
                if api.masked(old) != old and content.count(MASK) > old.count(MASK):
                    return Verdict(
                        deny=f"{e.path} holds a secret that you see as {MASK}, and this would overwrite it. "
                        "Use Edit on the text around it."
                    )
        return await next(e)


def _learn_variables(api: Api, agent: Agent | None) -> None:
    """Variables may be set at any time, so they are looked at before each text."""
    redact_secrets(api, agent.env if agent else None)
    if agent is None or agent.sandbox is None:
        return
    # Whatever else the guard keeps out of this agent's sandbox was declared a secret by name.
    outside = api.env.all()
    for name in outside.keys() - agent.sandbox.environ(outside).keys():
        for line in map(str.strip, outside[name].splitlines()):
            if len(line) >= SHORTEST:
                api.redact(line)
