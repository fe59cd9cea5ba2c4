"""opencode."""

import json
import secrets
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from acp import RequestError
from acp.schema import PromptResponse

from treadle._events.usage import Usage
from treadle.backends.acp.natives import Native, Renamed
from treadle.backends.acp.profile import Launch, Profile, RejectedCall, mcp_servers, retry_time, write_prompt
from treadle.backends.acp.report import Action, Report
from treadle.backends.bridge import MAX_MESSAGE, NAME
from treadle.backends.bridge.http import Endpoint
from treadle.backends.bridge.unix import Relay
from treadle.backends.protocol import BackendError
from treadle.backends.scripted.stub import openai
from treadle.backends.scripted.stub.dialect import Dialect
from treadle.backends.scripted.stub.environment import DUMMY_KEY

PREFIX = f"{NAME}_"
NATIVES = {
    "Bash": Native("bash", {"command": "command", "timeout": "timeout"}),
    "Read": Native("read", {"file_path": "filePath", "offset": "offset", "limit": "limit"}),
    "Write": Native("write", {"file_path": "filePath", "content": "content"}),
    "Edit": Native(
        "edit",
        {
            "file_path": "filePath",
            "old_string": "oldString",
            "new_string": "newString",
            "replace_all": "replaceAll",
        },
    ),
    "Glob": Native("glob", {"pattern": "pattern", "path": "path"}),
    "Grep": Native("grep", {"pattern": "pattern", "path": "path", "glob": "include"}),
}
DISABLED = ("AUTOUPDATE", "LSP_DOWNLOAD", "PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS", "FFF")


class OpencodeProfile(Profile):
    takes_system_prompt = steps_carry_cost = stops_at_refusal = True
    _error: dict[str, Any] | None = None

    def launch(self, bridge: Relay | Endpoint | None, stub: str | None) -> Launch:
        state = self._state()
        password = secrets.token_urlsafe()
        self.host.redact(password)
        # Outside a sandbox it keeps the person's data folder, which holds their login.
        private = ["config", "state", "cache", *(["data"] if self.own else [])]
        env = {
            **{f"OPENCODE_DISABLE_{feature}": "1" for feature in DISABLED},
            **{f"XDG_{folder.upper()}_HOME": str(state / folder) for folder in private},
            "OPENCODE_DB": str(state / "sessions.db"),
            "OPENCODE_SERVER_PASSWORD": password,  # The CLI opens an HTTP API on loopback.
            "OPENCODE_CONFIG_CONTENT": json.dumps(self._config(stub)),
        }
        if stub:
            catalogue = self.host.home / "models.json"
            catalogue.write_text("{}")  # The CLI's own catalogue is slow to load.
            env |= {
                "OPENCODE_MODELS_PATH": str(catalogue),
                "OPENCODE_DISABLE_MODELS_FETCH": "1",
                "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            }
        provider = str(self.host.agent.model).partition("/")[0]
        return Launch(
            argv=[*self.options.command, "acp"],
            env=env,
            keys=[] if stub else [f"{provider.upper()}_API_KEY"],
            writable=[state],
            servers=mcp_servers(bridge),
        )

    def _state(self) -> Path:
        state = self.host.home / "opencode"
        if not state.exists():
            # Unless its plugin library looks installed, opencode downloads it. Our plugin imports nothing.
            config = state / "config" / "opencode"
            (config / "node_modules").mkdir(parents=True)
            lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
            (config / "package-lock.json").write_text(json.dumps(lock))
        return state

    def _config(self, stub: str | None) -> dict[str, Any]:
        own = {native.name for tool, native in NATIVES.items() if self.own and self.host.allows(tool)}
        # Asking about the bridge's tools too keeps each call behind the steps that came before it.
        asks = dict.fromkeys(
            [f"{PREFIX}*", *sorted("edit" if name == "write" else name for name in own)], "ask"
        )
        # Paths are for the hooks to judge, and repetition for `brakes`.
        unasked = dict.fromkeys(("external_directory", "doom_loop", "invalid"), "allow")
        config: dict[str, Any] = {
            "model": "stub/script" if stub else self.host.agent.model,
            "permission": {"*": "deny", **unasked, **asks},
            "instructions": [str(write_prompt(self.host))],
            "plugin": [Path(__file__).with_name("opencode_events.js").as_uri()],
            "agent": {"title": {"disable": True}},
            "share": "disabled",
            **dict.fromkeys(("snapshot", "formatter", "lsp"), False),
        }
        if not self.own:  # The engine bounds results, and opencode would drop the end of a long one.
            config["tool_output"] = {"max_lines": MAX_MESSAGE, "max_bytes": MAX_MESSAGE}
        if stub:
            provider = {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": stub, "apiKey": DUMMY_KEY},
                "models": {"script": {"limit": {"context": 10**9, "output": 10**6}}},
            }
            config |= {"provider": {"stub": provider}, "enabled_providers": ["stub"]}
            config["compaction"] = {"auto": False}
        return config

    def dialect(self, bridged: Mapping[str, str]) -> Dialect:
        return Renamed(openai, NATIVES, PREFIX, bridged)

    def bridged(self, report: Report, tools: Collection[str]) -> str | None:
        tool = report.name.removeprefix(PREFIX)
        return tool if tool != report.name and tool in tools and report.kind == "other" else None

    def rejection(self, report: Report) -> RejectedCall:
        if report.title != "Invalid Tool" or "error" not in report.input:
            return None
        return "name" if "unavailable tool" in report.input["error"] else "input"

    def shows_input(self, report: Report) -> bool:
        """A request for permission holds only part of the input, and may overtake the rest."""
        return "in_progress" in report.statuses

    def actions(self, report: Report) -> list[Action]:
        for tool, native in NATIVES.items():
            if native.name == report.name:
                return [Action(tool, native.ours(report.input))]
        return report.actions()

    def usage(self, response: PromptResponse) -> Usage:
        return Usage()

    async def on_extension(self, method: str, params: Any) -> bool:
        if method == "_treadle/error":
            self._error = params
        elif method == "_treadle/compacted":
            await self.compacted()
        elif method == "_treadle/step":
            await self.host.step(
                params["text"], _usage(params), continues=params.get("reason") == "tool-calls"
            )
        return method.startswith("_treadle/")

    def failure(self, error: RequestError) -> BackendError:
        known, self._error = self._error or {}, None
        if known.get("name") == "ContextOverflowError":
            return BackendError(f"{self.options.name}: {error}", kind="context")
        if not known.get("status"):
            return super().failure(error)
        retry_at = retry_time(known["retryAfter"])
        return BackendError(f"{self.options.name}: {error}", status=known["status"], retry_at=retry_at)


def _usage(step: dict[str, Any]) -> Usage:
    if not (tokens := step.get("tokens")):
        return Usage()
    return Usage(
        input_tokens=tokens["input"],
        output_tokens=tokens["output"] + tokens["reasoning"],
        cache_read_tokens=tokens["cache"]["read"],
        cache_write_tokens=tokens["cache"]["write"],
        cost=step["cost"] or None,  # The CLI says 0 when it knows no price.
    )
