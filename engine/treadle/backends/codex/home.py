"""The `CODEX_HOME` of one run: settings that leave the model with the engine's tools alone."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

KEY_VARIABLE = "TREADLE_CODEX_KEY"

_FEATURES_OFF = (
    *("shell_tool", "shell_snapshot", "view_image", "image_generation", "sleep_tool", "tool_suggest"),
    *("apps", "plugins", "goals", "hooks", "browser_use", "computer_use"),
    *("api_key_model_discovery", "daemon_auto_start", "daemon_updates", "unbounded_connection_retries"),
)
QUIET: Mapping[str, object] = {
    "check_for_update_on_startup": False,
    "analytics.enabled": False,
    "feedback.enabled": False,
    **{f"otel.{exporter}": "none" for exporter in ("exporter", "metrics_exporter", "trace_exporter")},
    **{f"features.{feature}": False for feature in _FEATURES_OFF},
}
_ONLY_OURS: Mapping[str, object] = {
    "web_search": "disabled",
    "agents.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "include_permissions_instructions": False,
    "include_environment_context": False,
    "skills.include_instructions": False,
    "skills.bundled.enabled": False,
    "project_doc_max_bytes": 0,
    "tool_output_token_limit": 200_000,  # The engine bounds results, and Codex would cut out their middle.
}
# Most models would otherwise get a tool that runs JavaScript, and reach ours only through that.
_DIRECT_CALLS: Mapping[str, object] = {
    "tool_mode": "direct",
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}


def write_settings(home: Path, settings: Mapping[str, object]) -> None:
    # These values are written alike in JSON and in TOML.
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
    (home / "config.toml").write_text("".join(lines), encoding="utf-8")


def furnish(home: Path, bundled: Mapping[str, Any], *, url: str, retries: bool) -> None:
    """`bundled` is the CLI's own list of models."""
    catalog = home / "models.json"
    catalog.write_text(json.dumps({"models": [{**model, **_DIRECT_CALLS} for model in bundled["models"]]}))
    provider = {
        "name": "Treadle",
        "base_url": url,
        "env_key": KEY_VARIABLE,
        "wire_api": "responses",
        **({} if retries else {"request_max_retries": 0, "stream_max_retries": 0}),
    }
    own = {f"model_providers.treadle.{key}": value for key, value in provider.items()}
    chosen = {"model_provider": "treadle", "model_catalog_json": str(catalog)}
    write_settings(home, {**QUIET, **_ONLY_OURS, **chosen, **own})


def replace_tools(sessions: Path, thread: str, tools: Sequence[Mapping[str, Any]]) -> None:
    """A resume takes no list of tools, but reads the one in the first line of the stored conversation."""
    for stored in sessions.rglob(f"rollout-*{thread}.jsonl"):
        first, _, rest = stored.read_bytes().partition(b"\n")
        head = json.loads(first)
        old = head["payload"].get("dynamic_tools") or []
        if [{key: tool[key] for key in tool.keys() - {"outputSchema"}} for tool in old] != list(tools):
            head["payload"]["dynamic_tools"] = tools
            draft = stored.with_suffix(".new")
            draft.write_bytes(json.dumps(head).encode() + b"\n" + rest)
            draft.replace(stored)
