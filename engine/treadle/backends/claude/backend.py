"""The backend's options, and what it checks before an agent starts."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar, Literal

from treadle._errors import SetupError, require_extra, unknown
from treadle._events.events import Model
from treadle._events.sandbox import Sandbox
from treadle.backends.bridge import Transport
from treadle.backends.claude.sign_in import billing, model_urls
from treadle.backends.protocol import Abilities, Conversation, Host, unlisted_model


@dataclass(frozen=True, kw_only=True)
class Claude:
    name: ClassVar[str] = "claude"

    tools: Literal["own", "engine"] = "own"
    """`own`: the CLI runs its tools, inside the sandbox. `engine`: it calls the engine's, from outside."""
    bridge: Transport = "socket"
    cli: str | None = None
    """The program to run. The default is the one that comes with the SDK."""

    def __post_init__(self) -> None:
        for option, valid in (("tools", ("own", "engine")), ("bridge", ("socket", "http"))):
            if (value := getattr(self, option)) not in valid:
                raise SetupError(f"backend claude: {unknown(f'value of {option}', str(value), valid)}")

    @property
    def abilities(self) -> Abilities:
        return Abilities(bridge=self.tools == "engine", own_tools=self.tools == "own")

    def check(self, model: Model | None, env: Mapping[str, str], sandbox: Sandbox | None) -> Sequence[str]:
        require_extra("claude", "claude_agent_sdk")
        sandbox = self.around_cli(sandbox)
        self.program(env, sandbox)
        if callable(model):
            return []
        return [billing(env, sandbox), *([] if model_urls(env) else unlisted_model(self.name, sandbox))]

    def conversation(self, host: Host) -> Conversation:
        from treadle.backends.claude.conversation import ClaudeConversation

        return ClaudeConversation(self, host)

    def around_cli(self, sandbox: Sandbox | None) -> Sandbox | None:
        return sandbox if self.tools == "own" else None

    def program(self, env: Mapping[str, str], sandbox: Sandbox | None) -> str:
        if sandbox and sandbox.container:
            return sandbox.container.cli or "claude"
        sdk = find_spec("claude_agent_sdk")
        bundled = [Path(sdk.origin).with_name("_bundled") / "claude"] if sdk and sdk.origin else []
        for program in [Path(self.cli).expanduser()] if self.cli else [*bundled, Path("claude")]:
            if found := shutil.which(program, path=env.get("PATH")):
                return str(Path(found).absolute())
        if self.cli:
            raise SetupError(f"backend claude: cli is {self.cli!r}, and there is no such program.")
        raise SetupError(
            "backend claude: claude-agent-sdk is installed without its CLI, and none is on PATH. "
            "Install that package again, or name the program with the option `cli`."
        )
