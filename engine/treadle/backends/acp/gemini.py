"""Gemini CLI."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from acp import RequestError
from acp.schema import PromptResponse

from treadle._events.usage import Usage
from treadle.backends.acp.gemini_transcript import Transcript
from treadle.backends.acp.natives import Native, Renamed
from treadle.backends.acp.profile import Launch, Profile, retry_time, short_name, write_prompt
from treadle.backends.acp.report import Action, Report
from treadle.backends.bridge import NAME, TOKEN_VARIABLE
from treadle.backends.bridge.http import Endpoint
from treadle.backends.bridge.server import BridgeOptions
from treadle.backends.bridge.unix import Relay
from treadle.backends.protocol import BackendError
from treadle.backends.scripted.stub import gemini
from treadle.backends.scripted.stub.dialect import Dialect
from treadle.backends.scripted.stub.environment import DUMMY_KEY

PREFIX = f"mcp_{NAME}_"
NATIVES = {
    "Bash": Native("run_shell_command", {"command": "command", "run_in_background": "is_background"}),
    "Read": Native("read_file", {"file_path": "file_path"}),
    "Write": Native("write_file", {"file_path": "file_path", "content": "content"}),
    "Edit": Native(
        "replace",
        {name: name for name in ("file_path", "old_string", "new_string")}
        | {"replace_all": "allow_multiple"},
        {"instruction": "Replace the text."},
    ),
    "Glob": Native("glob", {"pattern": "pattern", "path": "dir_path"}),
    "Grep": Native("grep_search", {"pattern": "pattern", "path": "dir_path", "glob": "include_pattern"}),
}
# Without a policy of the highest priority, the workspace's settings could switch the asking off.
POLICY = '[[rule]]\ntoolName = "*"\ndecision = "ask_user"\npriority = 999\n'
LONGEST_TIMER_MS = 2**31 - 1
_SEARCH = re.compile(r"'(?P<pattern>.*)'(?: in (?P<glob>.*?))?(?: within (?P<path>.*))?", re.DOTALL)


class GeminiProfile(Profile):
    takes_system_prompt = forgetful = True
    # It parses a result such as "42" as JSON and rejects it as no object, and hides any tool named ask_user.
    manner = BridgeOptions(
        steers=True,
        structured=True,
        alias=lambda tool: "ask_the_user" if tool == "ask_user" else short_name(tool),
    )

    def launch(self, bridge: Relay | Endpoint | None, stub: str | None) -> Launch:
        host = self.host
        policy, state = host.home / "policy.toml", host.home / ".gemini"
        policy.write_text(POLICY)
        state.mkdir(exist_ok=True)
        # The CLI's own shell can write here, so a link may be waiting under this name.
        (state / "settings.json").unlink(missing_ok=True)
        with (state / "settings.json").open("x") as file:
            json.dump(self._settings(bridge, scripted=bool(stub)), file)
        self._transcript, self._counted = Transcript(state), self.requests
        self._transcript.new_requests()  # This passes over the requests of earlier processes.
        argv = [*self.options.command, "--acp", "--approval-mode=default", f"--policy={policy}"]
        argv += [f"--allowed-mcp-server-names={NAME}", "--extensions=none"]
        if model := "gemini-2.5-flash" if stub else host.agent.model:
            argv.append(f"--model={model}")
        if self.own:
            argv.append(f"--include-directories={host.agent.temp_dir}")
        env = {
            "GEMINI_CLI_HOME": str(host.home),
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",  # Without this, the CLI drops MCP servers in silence.
            "GEMINI_SYSTEM_MD": str(write_prompt(host)),
        }
        if bridge:
            env[TOKEN_VARIABLE] = bridge.token
        if stub:
            env |= {"GEMINI_API_KEY": DUMMY_KEY, "GOOGLE_GEMINI_BASE_URL": stub}
        url = host.environ().get("GOOGLE_GEMINI_BASE_URL") or "https://generativelanguage.googleapis.com"
        return Launch(argv=argv, env=env, keys=["GEMINI_API_KEY"], writable=[state], model_url=url)

    def _settings(self, bridge: Relay | Endpoint | None, *, scripted: bool) -> dict[str, Any]:
        own = [native.name for tool, native in NATIVES.items() if self.own and self.host.allows(tool)]
        return {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, **({"maxAttempts": 1} if scripted else {})},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "tools": {"core": own},
            "hooksConfig": {"enabled": False},
            "skills": {"enabled": False},
            "experimental": {"enableAgents": False},
            "context": {"includeDirectoryTree": self.own},
            # Ending a loop is the job of `brakes`, on every backend.
            "model": {"disableLoopDetection": True},
            # Only here can a server have a timeout: it is 10 minutes otherwise, whatever the progress.
            "mcpServers": {NAME: {**_server(bridge), "timeout": LONGEST_TIMER_MS}} if bridge else {},
        }

    def dialect(self, bridged: Mapping[str, str]) -> Dialect:
        return Renamed(gemini, NATIVES, PREFIX, bridged)

    def bridged(self, report: Report, tools: Collection[str]) -> str | None:
        # A call's id starts with the tool's name, which may itself hold two underscores.
        return max(
            (tool for tool in tools if report.id.startswith(f"{PREFIX}{tool}__")), key=len, default=None
        )

    def actions(self, report: Report) -> list[Action]:
        """There is no raw input: a search is known by its title, and an edit by the whole file's diff."""
        name = report.id.partition("__")[0]
        tool = next((tool for tool, native in NATIVES.items() if native.name == name), name)
        if not report.title:  # The CLI refused the call before it described it.
            return [Action(tool, {})]
        if tool in ("Glob", "Grep") and (found := _SEARCH.fullmatch(report.title)):
            return [Action(tool, {name: text for name, text in found.groupdict().items() if text})]
        if tool == "Write":
            return [Action(tool, {"file_path": diff.path, "content": diff.new_text}) for diff in report.diffs]
        return report.actions()

    async def catch_up(self) -> None:
        for text, usage, model in self._transcript.new_requests():
            self.requests += 1
            await self.host.step(text, usage, model=model)

    def usage(self, response: PromptResponse) -> Usage:
        """The transcript is not part of the protocol: should it show nothing, the total still counts."""
        stepped, self._counted = self.requests > self._counted, self.requests
        return Usage() if stepped else super().usage(response)

    def failure(self, error: RequestError) -> BackendError:
        if wait := re.search(r"retry (?:in|after) (\d{1,9}(?:\.\d+)?)s", str(error)):
            return BackendError(
                f"{self.options.name}: {error}", status=429, retry_at=retry_time(float(wait[1]))
            )
        return super().failure(error)


def _server(bridge: Relay | Endpoint) -> dict[str, Any]:
    token = f"${{{TOKEN_VARIABLE}}}"
    if isinstance(bridge, Relay):
        return {"command": bridge.argv[0], "args": bridge.argv[1:], "env": {TOKEN_VARIABLE: token}}
    return {"httpUrl": bridge.url, "headers": {"Authorization": f"Bearer {token}"}}
