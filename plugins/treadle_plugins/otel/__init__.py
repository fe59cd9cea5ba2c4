"""Sends the log's records as OpenTelemetry spans."""

from treadle_plugins.otel.plugin import Otel

__all__ = ["Otel"]
