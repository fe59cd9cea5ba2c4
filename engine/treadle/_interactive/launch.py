"""The command line and the settings that put Claude Code under the engine, and what would undo them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from treadle._agents.runner import MAX_BLOCKS
from treadle._engine.config import Config
from treadle._errors import SetupError
from treadle._text import read_text
from treadle.backends.bridge import NAME
from treadle.backends.claude.backend import Claude
from treadle.backends.claude.launch import LONGEST_WAIT

OLDEST = (2, 1, 295)
"""The first Claude Code that blocks a call when its hook cannot start or times out."""
MANAGED_FOLDER = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)

_GUARDING_EVENTS = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch")
_OTHER_EVENTS = ("SessionStart", "Stop", "StopFailure")
_OFF_VARIABLES = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")
_OFF_FLAGS = ("--bare", "--safe-mode")
_LEAVING_FLAGS = ("--bg", "--background", "--cloud", "--remote", "--environment", "--desktop", "--tmux")
_LEAVING_COMMANDS = ("agents", "attach", "respawn", "remote-control", "ultrareview")

Settings = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Launch:
    program: str
    arguments: list[str]
    """The person's, less `--settings`. Claude Code takes only one, so theirs are merged with ours."""
    settings: Settings
    settings_files: list[Path]
    """Those of the person's files that Claude Code will read, and whose hooks it runs by itself."""

    @classmethod
    def checked(cls, config: Config, arguments: Sequence[str]) -> Self:
        """Raises `SetupError` for whatever would keep a call from the plugins."""
        end = arguments.index("--") if "--" in arguments else len(arguments)
        options = list(arguments[:end])
        _refuse_options(options)
        options, given = _take_option(options, "--settings")
        settings = {} if given is None else _given_settings(given)
        files = _settings_files(config.cwd, options)
        _refuse_settings({**{str(path): _read(path) for path in files}, "--settings": settings})
        return cls(
            program=_program(config),
            arguments=[*options, *arguments[end:]],
            settings=settings,
            settings_files=files,
        )

    @property
    def only_prints(self) -> bool:
        """Whether Claude Code runs with `-p`, when it shows no hook's message."""
        return not {"-p", "--print"}.isdisjoint(takewhile("--".__ne__, self.arguments))

    def argv(self, folder: Path, hook_socket: Path, mcp_server: Mapping[str, object]) -> list[str]:
        """Both files go in `folder`, as either may hold a secret that `ps` should not show."""
        settings, servers = folder / "settings.json", folder / "mcp.json"
        settings.write_text(json.dumps(self._settings_with_hooks(hook_socket)))
        servers.write_text(json.dumps({"mcpServers": {NAME: mcp_server}}))
        return [self.program, f"--settings={settings}", f"--mcp-config={servers}", *self.arguments]

    def _settings_with_hooks(self, socket: Path) -> Settings:
        hooks = dict(self.settings.get("hooks", {}))
        relay = [sys.executable, "-IS", str(Path(__file__).with_name("relay.py")), str(socket)]
        for event in (*_GUARDING_EVENTS, *_OTHER_EVENTS):
            hook = {"type": "command", "command": f"exec {shlex.join([*relay, event])}"}
            failure = {"onFailure": "block"} if event in _GUARDING_EVENTS else {}
            hooks[event] = [*hooks.get(event, ()), {"hooks": [{**hook, "timeout": LONGEST_WAIT, **failure}]}]
        env = {
            **self.settings.get("env", {}),
            **dict.fromkeys(_OFF_VARIABLES, "0"),
            # The engine must be the one that ends a turn which is blocked too often.
            "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": str(MAX_BLOCKS + 1),
        }
        # These outrank the person's files, so an edit of those during the session switches nothing off.
        # The agent view would move the session to a process that outlives the engine.
        return {
            **self.settings,
            "hooks": hooks,
            "env": env,
            "disableAllHooks": False,
            "disableAgentView": True,
        }


def _program(config: Config) -> str:
    """The Claude Code that the person uses every day comes before the SDK's."""
    cli = config.backends.get("claude", {}).get("cli") or shutil.which("claude")
    if not isinstance(cli, str | None):
        raise SetupError("`cli` under [backends.claude] is one path, in quotes")
    program = Claude(cli=cli).program(os.environ, None)
    said = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True).stdout
    version = re.search(rb"(\d+)\.(\d+)\.(\d+)", said)
    if version is None or tuple(map(int, version.groups())) < OLDEST:
        raise SetupError(
            f"{program} is not Claude Code {'.'.join(map(str, OLDEST))} or later, so a hook that fails would "
            "let a call through. Run `claude update`, or name another as `cli` under [backends.claude]."
        )
    return program


def _refuse_options(options: Sequence[str]) -> None:
    for index, word in enumerate(options):
        name = word.partition("=")[0]
        if name in _OFF_FLAGS:
            raise _unguarded(f"{name} switches Claude Code's hooks off")
        if name in _LEAVING_FLAGS or (index == 0 and word in _LEAVING_COMMANDS):
            raise _unguarded(f"{name} runs the session in another process")
        if name == "--json-schema":
            raise SetupError(
                "--json-schema lets Claude Code finish although a gate or a plugin objects. Go without that, "
                "or use `spawn(output=...)` in a plugin."
            )


def _refuse_settings(sources: Mapping[str, Settings]) -> None:
    """`sources` are by name, and a later one outranks an earlier."""
    policies = [MANAGED_FOLDER / "managed-settings.json", *MANAGED_FOLDER.glob("managed-settings.d/*.json")]
    managed = {str(path): _read(path) for path in policies}
    for where, settings in managed.items():
        for key in ("disableAllHooks", "allowManagedHooksOnly"):
            if settings.get(key):
                raise _unguarded(f"{key} in {where} switches Treadle's hooks off")
    # Overruling this in silence would also start the hooks that the person meant to keep from running.
    deciding = [where for where, settings in sources.items() if "disableAllHooks" in settings]
    if deciding and sources[deciding[-1]]["disableAllHooks"]:
        raise _unguarded(f"disableAllHooks in {deciding[-1]} switches Claude Code's hooks off")
    for where, settings in {"the environment": {"env": dict(os.environ)}, **sources, **managed}.items():
        env = settings.get("env")
        for name in _OFF_VARIABLES if isinstance(env, dict) else ():
            if str(settings["env"].get(name)).strip().lower() in ("1", "true", "yes", "on"):
                raise _unguarded(f"{name} in {where} switches Claude Code's hooks off")


def _unguarded(cause: str) -> SetupError:
    return SetupError(f"{cause}, so no plugin would see its calls. Go without that, or run plain `claude`.")


def _take_option(options: Sequence[str], name: str) -> tuple[list[str], str | None]:
    """The other words, and the option's last value, which is the one that Claude Code would use."""
    others, value, words = [], None, iter(options)
    for word in words:
        if word == name:
            if (value := next(words, None)) is None:
                raise SetupError(f"{name} needs a value")
        elif word.startswith(f"{name}="):
            value = word.removeprefix(f"{name}=")
        else:
            others.append(word)
    return others, value


def _given_settings(given: str) -> Settings:
    try:
        settings = json.loads(given if given.lstrip().startswith("{") else read_text(Path(given)))
    except ValueError as error:
        raise SetupError(f"--settings is not valid JSON: {error}") from None
    if not isinstance(settings, dict) or not all(
        isinstance(settings.get(key, {}), dict) for key in ("hooks", "env")
    ):
        raise SetupError("--settings must be a JSON object, and so must its `hooks` and `env`")
    return settings


def _settings_files(cwd: Path, options: Sequence[str]) -> list[Path]:
    files = {
        "user": Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json"),
        "project": cwd / ".claude/settings.json",
        "local": cwd / ".claude/settings.local.json",
    }
    _, named = _take_option(options, "--setting-sources")
    if "--restricted" in options:
        return []
    return [path for source, path in files.items() if named is None or source in named]


def _read(path: Path) -> Settings:
    """A file that is missing or broken switches nothing off, and Claude Code reports a broken one itself."""
    with suppress(OSError, ValueError):
        if isinstance(settings := json.loads(path.read_bytes()), dict):
            return settings
    return {}
