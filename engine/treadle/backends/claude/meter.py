"""Steps, tokens and cost, each counted once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import anyio

from treadle._events.usage import Usage
from treadle.backends.claude.wire import Frame
from treadle.backends.protocol import Host

_COUNTS = {  # Each of our counts has one name in the API, and another in the CLI's totals.
    "input_tokens": ("input_tokens", "inputTokens"),
    "output_tokens": ("output_tokens", "outputTokens"),
    "cache_read_tokens": ("cache_read_input_tokens", "cacheReadInputTokens"),
    "cache_write_tokens": ("cache_creation_input_tokens", "cacheCreationInputTokens"),
}


@dataclass
class _Message:
    model: str | None
    usage: dict[str, Any]
    texts: list[str] = field(default_factory=list)
    reported: anyio.Event = field(default_factory=anyio.Event)


class Meter:
    """Reports each request as a step. What steps lack, such as the cost, comes from the CLI's totals."""

    def __init__(self, host: Host, *, resumed: bool) -> None:
        self._host = host
        self._seen: set[str] = set()
        self._open: _Message | None = None
        self._counted = dict.fromkeys(_COUNTS, 0)
        self._cost = None if resumed else 0.0
        """The CLI's total so far, which runs on across resumes. None until `begin_at`."""
        self.unpriced = False
        """Whether tokens were used since the CLI was last asked for its total."""

    async def stream(self, event: Frame) -> None:
        match event:
            case {"type": "message_start", "message": message} if message["id"] not in self._seen:
                await self.flush()
                self._seen.add(message["id"])
                self._open = _Message(message.get("model"), {**message.get("usage", {}), "output_tokens": 0})
            case {"type": "content_block_delta", "delta": {"text": text}} if self._open:
                self._open.texts.append(text)
            case {"type": "message_delta", "usage": dict(usage)} if self._open:
                self._open.usage |= {name: count for name, count in usage.items() if count}
            case {"type": "message_stop"}:
                await self.flush()

    async def message(self, message: Frame) -> None:
        """One block of a message. It is news only if it was not streamed, as a sub-agent's are not."""
        if message["id"] in self._seen or message.get("model") == "<synthetic>":
            return
        self._seen.add(message["id"])
        # Until a message has stopped, its count of output tokens is a placeholder.
        usage = message.get("usage", {}) | ({} if message.get("stop_reason") else {"output_tokens": 0})
        texts = [block.get("text", "") for block in message["content"]]
        await self._step(_Message(message.get("model"), usage, texts))

    async def flush(self) -> None:
        message, self._open = self._open, None
        if message:
            await self._step(message)

    async def caught_up(self) -> None:
        """Wait for the step that is streaming. The CLI starts on a call before its message has ended."""
        if self._open:
            with anyio.move_on_after(5):  # A stream that broke off may be waiting for this very call.
                await self._open.reported.wait()

    def begin_at(self, cost: float, models: Mapping[str, Frame]) -> None:
        self._cost, self._counted = cost, _totals(models)

    def price(self, cost: float) -> None:
        if self._cost is not None and cost >= self._cost:
            self._host.spend(Usage(cost=cost - self._cost))
            self._cost = cost

    def settle(self, cost: float, models: Mapping[str, Frame]) -> None:
        """Count what side calls and sub-agents used beyond their steps."""
        if self._cost is not None:
            rest = {name: max(0, total - self._counted[name]) for name, total in _totals(models).items()}
            self._host.spend(self._count(rest))
        self.price(cost)

    async def _step(self, message: _Message) -> None:
        counts = {ours: message.usage.get(api) or 0 for ours, (api, _) in _COUNTS.items()}
        self.unpriced |= any(counts.values())
        await self._host.step("".join(message.texts), self._count(counts), model=message.model)
        message.reported.set()

    def _count(self, counts: dict[str, int]) -> Usage:
        self._counted = {name: self._counted[name] + count for name, count in counts.items()}
        return Usage(**counts)


def _totals(models: Mapping[str, Frame]) -> dict[str, int]:
    return {ours: sum(model.get(cli, 0) for model in models.values()) for ours, (_, cli) in _COUNTS.items()}
