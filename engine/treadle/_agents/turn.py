"""The state of one turn."""

from contextlib import AbstractContextManager
from math import inf

import anyio

from treadle._events.events import TurnComplete, TurnError
from treadle._events.usage import Usage
from treadle._tasks import Scopes

_NOTICE_GRACE = 1.0


class Turn:
    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self.calls = Scopes()
        self._notices = Scopes()
        self.prompted = False
        """Whether the model has been given anything in this turn."""
        self.thinking = False
        """Whether the model has the floor. Only then may tools run."""
        self.steps = 0
        self.usage = Usage()
        self.answer = ""
        self.output: object = None
        self.outcome: str | None = None
        self._reason = ""
        self._error: TurnError | None = None

    def end(self, outcome: str, reason: str = "", error: TurnError | None = None) -> None:
        """The first outcome stands."""
        if self.outcome is None:
            self.outcome, self._reason = outcome, reason
            self._error = error or (TurnError(kind="crash") if outcome == "error" else None)
            self.thinking = False
            self.scope.cancel()
            self.calls.cancel()
            self._notices.cancel(_NOTICE_GRACE)

    def notice(self) -> AbstractContextManager[None]:
        """Lets a notice reach the other plugins, although one of them ends the turn."""
        deadline = inf if self.outcome is None else anyio.current_time() + _NOTICE_GRACE
        return self._notices.enter(anyio.CancelScope(shield=True, deadline=deadline))

    def complete(self, agent_id: str) -> TurnComplete:
        assert self.outcome is not None
        return TurnComplete(
            agent_id=agent_id,
            answer=self.answer,
            outcome=self.outcome,
            reason=self._reason,
            usage=self.usage,
            error=self._error,
            output=self.output if self.outcome == "done" else None,
        )
