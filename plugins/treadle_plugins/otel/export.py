"""The way from finished spans to the collector. It runs in the SDK's own thread."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import anyio
import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from treadle import Api, SetupError
from treadle_plugins.slot_guard.secrets import SHORTEST

_PATH = "/v1/traces"
_DEFAULT = "http://localhost:4318"
_LOOK = 0.01

# With no handler, Python would print each retry over the live table. The operator is told once instead.
logging.getLogger("opentelemetry").addHandler(logging.NullHandler())


class _Connection(requests.Session):
    """Owns why the last request failed, which the exporter does not tell."""

    problem: str | None = None

    def request(self, *args: Any, **keywords: Any) -> requests.Response:
        try:
            response = super().request(*args, **keywords)
        except requests.RequestException as error:
            self.problem = f"it cannot be reached ({type(error).__name__})"
            raise
        self.problem = None if response.ok else f"it answered HTTP {response.status_code}"
        return response


class _CountingExporter(OTLPSpanExporter):
    """Owns how many spans the collector has taken, and tells the operator of those that it has not."""

    def __init__(self, api: Api, url: str, headers: dict[str, str]) -> None:
        self.connection, self.delivered = _Connection(), 0
        self.is_over = False
        self._api, self._loop = api, asyncio.get_running_loop()
        super().__init__(url, headers=headers, session=self.connection)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        if result is SpanExportResult.SUCCESS:
            self.delivered += len(spans)
        elif problem := self.connection.problem:
            with suppress(RuntimeError):  # The event loop may be gone.
                self._loop.call_soon_threadsafe(self.tell, problem)
        return result

    def tell(self, problem: str) -> None:
        if not self.is_over:
            self._api.session.tell(f"otel: the collector is missing spans, because {problem}.")


class Export:
    """Owns a tracer provider of its own, so that it neither needs nor changes the process's."""

    def __init__(self, api: Api, endpoint: str | None, service: str | None) -> None:
        self._exporter = _CountingExporter(api, _url(api, endpoint), _headers(api))
        name = service or api.env.get("OTEL_SERVICE_NAME") or "treadle"
        resource = Resource.create({"service.name": name, "service.instance.id": api.session.id})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(self._exporter))
        self.tracer = self._provider.get_tracer("treadle", api.session.version)

    async def close(self, spans: int, timeout: float) -> None:
        """Wait for the last of so many spans, but only until the collector fails to take some."""
        exporter, earlier = self._exporter, self._exporter.connection.problem
        exporter.connection.problem = None
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        with anyio.move_on_after(timeout):
            while closing.is_alive() and not exporter.connection.problem:
                await anyio.sleep(_LOOK)
        if exporter.delivered < spans:
            slow = "they came faster than it took them"
            exporter.tell(exporter.connection.problem or earlier or slow)
        exporter.is_over = True
        if closing.is_alive():
            # That ends its retries.
            exporter.shutdown()  # type: ignore[no-untyped-call]


def _url(api: Api, endpoint: str | None) -> str:
    if endpoint is not None or not (url := api.env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip()):
        base = (api.env.get("OTEL_EXPORTER_OTLP_ENDPOINT") or _DEFAULT) if endpoint is None else endpoint
        url = base.strip().rstrip("/").removesuffix(_PATH) + _PATH
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            if parts.password:
                api.redact(f":{parts.password}@")
            return url
    raise SetupError(f"otel: the endpoint must be an http:// or https:// URL, such as {_DEFAULT}")


def _headers(api: Api) -> dict[str, str]:
    """The exporter would read only the process's variables, and log a malformed one with its key."""
    names = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
    variable = next((name for name in names if api.env.get(name)), names[-1])
    headers = {}
    for pair in filter(str.strip, api.env.get(variable, "").split(",")):
        name, _, written = map(str.strip, pair.partition("="))
        if not (name and written):
            raise SetupError(f"otel: {variable} must be pairs of the form name=value, between commas")
        headers[name.lower()] = value = unquote(written)
        for secret in (written, value, value.rpartition(" ")[2]):
            if len(secret) >= SHORTEST:
                api.redact(secret)
    return headers
