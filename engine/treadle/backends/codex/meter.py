"""Steps, tokens and cost, from Codex's notices about tokens."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from treadle._events.usage import Usage
from treadle.backends.protocol import Host


class Meter:
    """Owns what the request under way has given, and the total that was last seen.

    A notice comes after a request's calls. It is also repeated: on a resume, around a compaction, and with
    news of rate limits.
    """

    def __init__(self, host: Host, model: str) -> None:
        self.model = model
        self.texts: list[str] = []
        self.has_called = False
        self._host = host
        self._total: object = None

    def news_in(self, notice: Mapping[str, Any]) -> Usage:
        total, self._total = self._total, notice["total"]
        if total == self._total:
            return Usage()
        last = notice["last"]
        read, written = last["cachedInputTokens"], last.get("cacheWriteInputTokens", 0)
        usage = Usage(
            input_tokens=max(0, last["inputTokens"] - read - written),
            output_tokens=last["outputTokens"],
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        return usage if usage == Usage() else replace(usage, cost=self._cost(last["inputTokens"], usage))

    async def step(self, usage: Usage) -> None:
        """Report a request, unless nothing shows that there was one."""
        texts, has_called, self.texts, self.has_called = self.texts, self.has_called, [], False
        if texts or has_called or usage != Usage():
            continues = has_called or not texts
            await self._host.step("\n\n".join(texts), usage, continues=continues, model=self.model)

    def _cost(self, sent: int, usage: Usage) -> float | None:
        """Codex names none, so it comes from the price list that the `models` extra brings."""
        if not callable(self._host.agent.model):
            with suppress(ImportError, LookupError):
                import genai_prices

                counts = genai_prices.Usage(
                    input_tokens=sent,
                    output_tokens=usage.output_tokens,
                    cache_read_tokens=usage.cache_read_tokens,
                    cache_write_tokens=usage.cache_write_tokens,
                )
                return float(genai_prices.calc_price(counts, self.model, provider_id="openai").total_price)
        return None
