"""One request, on its way through the `model.request` hooks and the retries beneath them."""

import random
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeVar

import anyio

from treadle._errors import HookError
from treadle._events.events import ErrorKind, ModelReply, ModelRequest
from treadle.backends.builtin.model_client import Thought
from treadle.backends.protocol import BackendError, Host

RETRIES = 4
FIRST_WAIT = 0.5
LONGEST_WAIT = 60
"""Seconds. If a provider asks for more, the turn ends, and whoever started it can wait without a slot."""
LONGEST_BELIEVED = 86400
"""Seconds. Some servers put a point in time where the length of a wait belongs."""

T = TypeVar("T", bound=Thought)


class RequestFailed(BackendError):
    """One try at a request gave no answer that can be used."""

    def __init__(
        self,
        message: str,
        *,
        kind: ErrorKind | None = None,
        status: int | None = None,
        retry_after: float | None = None,
        transient: bool = False,
    ) -> None:
        retry_after = retry_after and min(retry_after, LONGEST_BELIEVED)
        retry_at = None if retry_after is None else datetime.now(UTC) + timedelta(seconds=retry_after)
        super().__init__(message, kind=kind, status=status, retry_at=retry_at)
        self.retry_after = retry_after
        self.transient = transient and self.error.kind in ("crash", "rate_limit")
        self.model = ""
        """The one that was asked, after the hooks."""


class OutOfTokens(RequestFailed):
    """The answer was too long, so a shorter history would not help."""


async def ask(
    host: Host, model: str, send: Callable[[str], Awaitable[T]], purpose: Literal["work", "summary"] = "work"
) -> T:
    """The answer that the hooks choose. `send` takes a model's name, and raises `RequestFailed`.

    Counting that answer's usage is left to the caller. Those that the hooks throw away are counted here.
    """
    outcomes: list[tuple[ModelReply, T | RequestFailed]] = []

    async def core(e: ModelRequest) -> ModelReply:
        try:
            thought = await _with_retries(host, e.model, send)
        except RequestFailed as failure:
            failure.model = e.model
            outcomes.append((ModelReply(model=e.model, error=failure.error, reason=str(failure)), failure))
        else:
            outcomes.append((ModelReply(model=e.model, text=thought.text, usage=thought.usage), thought))
        return outcomes[-1][0]

    chosen = None
    try:
        reply = await host.request(ModelRequest(agent_id=host.agent.id, model=model, purpose=purpose), core)
        chosen = next((outcome for given, outcome in outcomes if given is reply), None)
    finally:
        for given, outcome in outcomes:
            if outcome is not chosen:
                host.spend(given.usage)
    if chosen is None:
        raise HookError("A model.request hook returned a reply that `next` did not give it.")
    if isinstance(chosen, RequestFailed):
        raise chosen
    return chosen


async def _with_retries(host: Host, model: str, send: Callable[[str], Awaitable[T]]) -> T:
    """The providers' clients would retry only until an answer begins, and one would sleep for hours."""
    for retry in range(RETRIES):
        try:
            return await send(model)
        except RequestFailed as failure:
            # Agents that one outage has hit must not all come back at once.
            wait = failure.retry_after or FIRST_WAIT * 2**retry * random.uniform(0.75, 1)
            if not failure.transient or wait > LONGEST_WAIT:
                raise
            host.observe("model.retry", model=model, reason=str(failure), waitSecs=round(wait, 3))
        host.heard()
        await anyio.sleep(wait)
    return await send(model)


def refusal(explanation: str) -> RequestFailed:
    return RequestFailed(f"The model's provider refused to answer. {explanation}".strip(), kind="refusal")


def broken_answer() -> RequestFailed:
    return RequestFailed("The model's answer broke off.", transient=True)
