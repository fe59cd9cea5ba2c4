"""The command line, environment and sandbox of the CLI."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from treadle._errors import SetupError
from treadle._events.sandbox import Sandbox
from treadle.backends.claude.backend import Claude
from treadle.backends.claude.sign_in import KEYS, PROVIDERS, confined, is_credential, model_urls, needed
from treadle.backends.protocol import Host
from treadle.backends.scripted.stub.environment import DUMMY_KEY, scripted_environ

TOOLS = ("Bash", "Read", "Write", "Edit", "Glob", "Grep", "NotebookEdit", "WebFetch", "WebSearch", "Agent")
"""The CLI's other tools wait for a person, schedule turns, or take the agent out of its folder."""

FLAGS = (
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",  # Only these hold the true count of output tokens.
    "--forward-subagent-text",
    "--permission-mode=dontAsk",
    "--setting-sources=",  # Without this, the slot's own settings would run commands.
    "--strict-mcp-config",
)

LONGEST_WAIT = 2_000_000
"""Seconds, about as many as a JavaScript timer holds. A call may wait for a person."""

DEFAULTS = {
    "CLAUDE_CODE_MAX_RETRIES": "5",  # The CLI's own default spends three minutes on a wrong key.
    "MCP_TOOL_TIMEOUT": str(LONGEST_WAIT * 1000),
    "MAX_MCP_OUTPUT_TOKENS": "1000000",  # The engine bounds results itself.
}
FIXED = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",  # Guards judge relative paths from the agent's cwd.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "ENABLE_TOOL_SEARCH": "false",
    "DISABLE_AUTOUPDATER": "1",
}
SCRIPTED = {
    "ANTHROPIC_API_KEY": DUMMY_KEY,
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_COMPACT": "1",  # A script cannot summarise itself.
}
OUTER_SESSION = ("CLAUDECODE", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_SIMPLE")
"""Set when the engine itself was started from Claude Code. The last would switch hooks off."""
_SETTING = re.compile(r"ANTHROPIC_\w+", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    sandbox: Sandbox | None
    model_urls: list[str]
    """What the CLI must reach under a network list."""


def launch(
    backend: Claude, host: Host, *, config: Path, stub: str | None, extra: Mapping[str, str]
) -> Launch:
    """`config` is the folder for a CLI that may not use the person's, and `stub` a script's address."""
    sandbox = backend.around_cli(host.sandbox)
    inherited = scripted_environ(host) if stub else host.environ()
    sign_in = [] if stub else needed(inherited)
    dropped = {*OUTER_SESSION, *KEYS, *(PROVIDERS if stub else ())} - {*sign_in}
    env = {name: value for name, value in inherited.items() if name not in dropped}
    for secret in [*(env[name] for name in filter(is_credential, sign_in)), *_header_secrets(env)]:
        host.redact(secret)

    ours = {name: env.get(name, value) for name, value in DEFAULTS.items()} | FIXED | dict(extra)
    if stub:
        ours |= {**SCRIPTED, "ANTHROPIC_BASE_URL": stub}
    if sandbox and sandbox.network is not None:  # Its telemetry would be refused, and the agent told of that.
        ours["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    if backend.tools == "own":
        ours |= dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(host.agent.temp_dir))

    writable = [Path(env["HOME"])] if stub else []
    if sandbox and sandbox.container and sandbox.container.config_dir:
        ours["CLAUDE_CONFIG_DIR"] = str(sandbox.container.config_dir)
    elif stub or confined(sandbox):
        config.mkdir(mode=0o700, parents=True, exist_ok=True)
        writable.append(config)
        ours["CLAUDE_CONFIG_DIR"] = str(config)
    else:
        _require_writable(
            Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude"))
        )

    if sandbox:
        # A key that the CLI does not sign in by, such as an admin key, stays outside.
        settings = [name for name in env if _SETTING.fullmatch(name) and not is_credential(name)]
        if not sandbox.container:
            private = [name for name in (*KEYS, *sign_in, *settings, *extra) if name not in sandbox.pass_env]
            ours["CLAUDE_ENV_FILE"] = _unsetting(private, host.home / "unset.sh")
        sandbox = sandbox.allowing(writable=writable, pass_env=[*ours, *sign_in, *settings])

    tools = [tool for tool in TOOLS if host.allows(tool)] if backend.tools == "own" else []
    if host.agent.read_only and "NotebookEdit" in tools:  # The engine holds only Write and Edit to that.
        tools.remove("NotebookEdit")
    tools += ["TaskStop"] if "Bash" in tools and host.allows("TaskStop") else []
    argv = [backend.program(env, sandbox), *FLAGS, f"--tools={','.join(tools)}"]
    if isinstance(model := host.agent.model, str):
        argv.append(f"--model={model}")
    return Launch(argv=argv, env=env | ours, sandbox=sandbox, model_urls=model_urls(env | ours))


def _header_secrets(env: Mapping[str, str]) -> list[str]:
    """A gateway's key often travels in a header. A short value is more likely an ordinary word."""
    values = (line.partition(":")[2].strip() for line in env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
    return [value for value in values if len(value) >= 16]


def _require_writable(config: Path) -> None:
    """With nowhere to keep the conversation, the CLI would succeed now and fail at the first block."""
    nearest = next(path for path in (config, *config.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise SetupError(f"Claude Code cannot write its config folder, {config}. Set CLAUDE_CONFIG_DIR.")


def _unsetting(names: list[str], script: Path) -> str:
    """A file that the CLI's shell reads before each command, so `env` does not show how the CLI signs in."""
    script.write_text(f"unset {' '.join(names)}\n")
    return str(script)
