"""The fixture's own plugin, which has a script play every agent."""

from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

from treadle._engine.api import Api
from treadle._errors import TreadleError, UnknownAgent
from treadle._events.events import AgentSpawn, Script
from treadle._events.results import Verdict
from treadle._events.usage import Usage
from treadle._hooks.chain import Next
from treadle._hooks.on import on
from treadle.backends.scripted.script import Move, Say, is_script, resolve_model


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """What an agent was given, after every hook."""

    agent_id: str
    model: str | None
    """The name that the spawn, its type or a hook chose. The script plays in that model's place."""
    prompt: str
    instructions: str
    system_prompt: str
    """The type's prompt, `instructions` and the repository's instructions, as the model reads them."""


class StandIn:
    """Loaded innermost. A script plays every agent, whatever model a plugin names, so nothing is billed."""

    name = "pytest"

    def __init__(self, script: Script, crashes: list[BaseException], briefings: list[Briefing]) -> None:
        self._script, self._crashes, self._briefings = script, crashes, briefings

    @on("agent.spawn", resume=False)
    async def script(self, api: Api, e: AgentSpawn, next: Next[AgentSpawn, Verdict]) -> Verdict:
        named = resolve_model(e.model if is_script(e.model) else e.script, api.session.cwd)
        script = self._watched(
            named if callable(named) else self._script,
            begin=lambda prompt: self._note_briefing(api, e.agent_id, prompt),
        )
        return await next(replace(e, script=script, model=script if is_script(e.model) else e.model))

    def _note_briefing(self, api: Api, agent_id: str, prompt: str) -> None:
        # A child may play its parent's script, which then begins a second time.
        if any(briefing.agent_id == agent_id for briefing in self._briefings):
            return
        with suppress(UnknownAgent):
            agent = api.agent.get(agent_id)
            briefing = Briefing(
                agent_id=agent_id,
                model=agent.chosen_model,
                prompt=prompt,
                instructions=agent.instructions,
                system_prompt=api.agent.system_prompt(agent_id),
            )
            self._briefings.append(briefing)

    def _watched(self, script: Script, *, begin: Callable[[str], None]) -> Script:
        """To the engine, a failed `assert` in a script is one more way for a turn to end."""

        @wraps(script)
        def watched(prompt: str) -> Generator[Any, str, Any]:
            __tracebackhide__ = True
            try:
                begin(prompt)
                if not isinstance(moves := script(prompt), Generator):
                    raise TypeError("a script is a plain `def` that yields its moves, as in `yield Say(...)`")
                with closing(moves), suppress(StopIteration):
                    move = next(moves)
                    while isinstance(move, Move | Usage):
                        move = moves.send((yield move))
                    raise TypeError(f"the script yielded {move!r:.80}: yield Call, Say, Fail, Hang or Usage")
            except (GeneratorExit, KeyboardInterrupt):
                raise
            except BaseException as error:  # What `pytest.fail` raises is no `Exception`.
                self._crashes.append(error)
                raise TreadleError(repr(error)) from None

        return watched


def finish(prompt: str) -> Generator[Any, str, None]:
    yield Say("done")
