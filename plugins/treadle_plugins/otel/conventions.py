"""Attributes by the GenAI conventions. Their names are still changing, so all of them are here."""

import json
from collections.abc import Mapping
from typing import Any

Record = Mapping[str, Any]
Attributes = dict[str, Any]
"""One whose value is None is left out."""

_PROVIDERS = {"claude": "anthropic", "codex": "openai", "gemini": "gcp.gemini", "google": "gcp.gemini"}
_SEPARATORS = {"builtin": ":", "opencode": "/"}
"""On these backends a model's name begins with its provider's."""


def of_workflow(name: str) -> Attributes:
    return {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": name}


def of_agent(spawn: Record) -> Attributes:
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.id": spawn.get("agentId"),
        "gen_ai.agent.name": spawn.get("type"),
        **_of_model(spawn, spawn.get("model")),
    }


def of_request(spawn: Record, step: Record) -> Attributes:
    return {"gen_ai.operation.name": "chat", **_of_model(spawn, step["model"]), **of_usage(step["usage"])}


def of_tool(call: Record) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call["tool"],
        "gen_ai.tool.call.id": call["callId"],
        "gen_ai.tool.type": "function",
    }


def of_usage(usage: Record) -> Attributes:
    """The conventions count cached tokens among the input, where the log counts each token once."""
    read, written = usage["cache_read_tokens"], usage["cache_write_tokens"]
    return {
        "gen_ai.usage.input_tokens": usage["input_tokens"] + read + written,
        "gen_ai.usage.output_tokens": usage["output_tokens"],
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_write.input_tokens": written,
        "treadle.cost": usage["cost"],
    }


def of_prompt(text: str) -> Attributes:
    return {"gen_ai.input.messages": _messages(text, role="user")}


def of_answer(text: str, finish_reason: str) -> Attributes:
    return {"gen_ai.output.messages": _messages(text, role="assistant", finish_reason=finish_reason)}


def of_arguments(arguments: object) -> Attributes:
    return {"gen_ai.tool.call.arguments": json.dumps(arguments, ensure_ascii=False)}


def of_result(text: str) -> Attributes:
    return {"gen_ai.tool.call.result": text}


def name_of(attributes: Attributes) -> str:
    """A span's name is its operation and what that works on, and never has an id."""
    operation = attributes["gen_ai.operation.name"]
    subject = {
        "invoke_workflow": "gen_ai.workflow.name",
        "invoke_agent": "gen_ai.agent.name",
        "chat": "gen_ai.request.model",
        "execute_tool": "gen_ai.tool.name",
    }[operation]
    return f"{operation} {attributes[subject] or ''}".strip()


def _of_model(spawn: Record, model: str | None) -> Attributes:
    provider = backend = spawn.get("backend", "unknown")
    separator = ":" if model and model.startswith("script:") else _SEPARATORS.get(backend)
    if model and separator and separator in model:
        provider, _, model = model.partition(separator)
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model,
        "gen_ai.conversation.id": spawn.get("agentId"),
    }


def _messages(text: str, **fields: str) -> str:
    return json.dumps([{**fields, "parts": [{"type": "text", "content": text}]}], ensure_ascii=False)
