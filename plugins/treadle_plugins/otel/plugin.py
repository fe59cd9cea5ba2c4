"""The plugin: its options, and the start and the end of its export."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from treadle import Api, Next, SessionEnd, SessionStart, SetupError, on, require_extra
from treadle_plugins import SecretList

if TYPE_CHECKING:
    from treadle_plugins.otel.export import Export
    from treadle_plugins.otel.spans import SpanBuilder

MAX_FLUSH = 30
_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@dataclass(kw_only=True)
class Otel:
    """Exports attempts, turns, model requests, tools and gates over OTLP/HTTP."""

    endpoint: str | None = field(default=None, repr=False)
    """The collector's address. By default, that of the usual variables."""
    service: str | None = None
    content: bool | None = None
    """Whether spans carry prompts, answers, tools' input and results, and gates' output."""
    flush_timeout: float = 2
    """Seconds for which the session's end waits for a collector that is slow."""

    def __post_init__(self) -> None:
        if not 0 <= self.flush_timeout <= MAX_FLUSH:
            raise SetupError(f"flush_timeout must be from 0 to {MAX_FLUSH} seconds, not {self.flush_timeout}")
        self._running: dict[str, tuple[SpanBuilder, Export]] = {}

    @on(SecretList)
    async def name_secrets(self, api: Api, e: SecretList, next: Next[SecretList, None]) -> None:
        await next(e.including(variables=["OTEL_EXPORTER_OTLP_*HEADERS", "OTEL_EXPORTER_OTLP_*ENDPOINT"]))

    @on("session.start", budget=60)
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if api.env.get("OTEL_SDK_DISABLED", "").strip().lower() != "true":
            self._subscribe(api)
        await next(e)

    @on("session.end", budget=2 * MAX_FLUSH)
    async def end(self, api: Api, e: SessionEnd, next: Next[SessionEnd, None]) -> None:
        await next(e)
        if running := self._running.pop(api.session.id, None):
            builder, export = running
            builder.end_all(api.clock.now())
            await export.close(builder.ended, self.flush_timeout)

    def _subscribe(self, api: Api) -> None:
        for module in ("opentelemetry", "opentelemetry.sdk", "opentelemetry.exporter"):
            require_extra("otel", module)
        from treadle_plugins.otel.export import Export
        from treadle_plugins.otel.spans import SpanBuilder

        is_asked = api.env.get(_CONTENT, "").strip().upper() in ("SPAN_ONLY", "SPAN_AND_EVENT")
        export = Export(api, self.endpoint, self.service)
        builder = SpanBuilder(export.tracer, content=is_asked if self.content is None else self.content)
        self._running[api.session.id] = builder, export
        api.subscribe(builder.read, *builder.checks)
