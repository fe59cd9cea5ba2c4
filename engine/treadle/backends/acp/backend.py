"""The options of the ACP backends, and whether they can be honoured. Nothing here imports an SDK."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from treadle._errors import SetupError, require_extra, unknown
from treadle._events.events import Model
from treadle._events.sandbox import Sandbox
from treadle.backends.bridge import Transport
from treadle.backends.protocol import Abilities, Conversation, Host, unlisted_model

Tools = Literal["engine", "own"]


@dataclass(frozen=True, kw_only=True)
class Options:
    name: str
    command: Sequence[str]
    tools: Tools = "engine"
    bridge: Transport = "socket"
    writable: Sequence[Path] = ()
    """With its own tools: more paths that the CLI may write, such as its state."""
    pass_env: Sequence[str] = ()
    """With its own tools: the keys that the CLI needs inside the sandbox."""
    auth_method: str | None = None
    """The id of one of the ways to sign in that the agent lists. Needed only where it lists several."""

    def __post_init__(self) -> None:
        for option, kind in (("tools", Tools), ("bridge", Transport)):
            if (value := getattr(self, option)) not in get_args(kind):
                raise self._refusal(unknown(option, str(value), get_args(kind)))
        for option in ("command", "writable", "pass_env"):
            if isinstance(value := getattr(self, option), str):
                raise self._refusal(f"{option} is a list: try {value.split()!r}")
        if not self.command:
            raise self._refusal("command is empty")
        if self.tools == "engine" and (self.writable or self.pass_env):
            raise self._refusal('writable and pass_env need tools = "own": only then is the CLI sandboxed')
        # An agent starts in its slot, where a relative path would name a file that it can write.
        program, *words = map(os.path.expanduser, self.command)
        vars(self).update(
            command=(str(Path(program).absolute()) if os.sep in program else program, *words),
            writable=tuple(Path(path).expanduser().absolute() for path in self.writable),
        )

    @property
    def abilities(self) -> Abilities:
        if self.tools == "engine":
            return Abilities(bridge=True)
        return Abilities(
            calls="cooperative", rewrites_input=False, rewrites_result=False, bridge=True, own_tools=True
        )

    def _check_machine(self, env: Mapping[str, str], sandbox: Sandbox | None, hint: str) -> None:
        require_extra("acp", "acp")
        if shutil.which(self.command[0], path=env.get("PATH")) is None:
            raise self._refusal(f"{self.command[0]!r} was not found. {hint}")
        if self.tools == "own" and sandbox and sandbox.container:
            raise self._refusal('a CLI with tools = "own" cannot run in a container')

    def _refusal(self, why: str) -> SetupError:
        return SetupError(f"backend {self.name}: {why}")


@dataclass(frozen=True, kw_only=True)
class Acp(Options):
    """Any agent that `command` starts. It keeps its own tools, settings and model."""

    tools: Tools = "own"

    def __post_init__(self) -> None:
        if self.tools == "engine":
            raise self._refusal('ACP has no way to turn an agent\'s tools off: use tools = "own"')
        super().__post_init__()

    @property
    def abilities(self) -> Abilities:
        return Abilities(
            calls="cooperative",
            rewrites_input=False,
            rewrites_result=False,
            steps=False,
            bridge=True,
            own_tools=True,
        )

    def check(self, model: Model | None, env: Mapping[str, str], sandbox: Sandbox | None) -> Sequence[str]:
        self._check_machine(env, sandbox, "Install it, or correct command.")
        if model is not None:
            raise self._refusal("it takes no model or script: choose the model in its command")
        return unlisted_model(self.name, sandbox)

    def conversation(self, host: Host) -> Conversation:
        from treadle.backends.acp.conversation import AcpConversation
        from treadle.backends.acp.profile import Profile

        return AcpConversation(host, Profile(self, host))


@dataclass(frozen=True, kw_only=True)
class Gemini(Options):
    """Gemini CLI."""

    name: str = "gemini"
    command: Sequence[str] = ("gemini",)

    def check(self, model: Model | None, env: Mapping[str, str], sandbox: Sandbox | None) -> Sequence[str]:
        self._check_machine(env, sandbox, "Run: npm install -g @google/gemini-cli")
        if callable(model):
            return []
        if not env.get("GEMINI_API_KEY"):
            raise self._refusal("set GEMINI_API_KEY. Agents get a private config folder, without your login")
        return ["Gemini CLI bills GEMINI_API_KEY."]

    def conversation(self, host: Host) -> Conversation:
        from treadle.backends.acp.conversation import AcpConversation
        from treadle.backends.acp.gemini import GeminiProfile

        return AcpConversation(host, GeminiProfile(self, host))


@dataclass(frozen=True, kw_only=True)
class Opencode(Options):
    """opencode."""

    name: str = "opencode"
    command: Sequence[str] = ("opencode",)

    def check(self, model: Model | None, env: Mapping[str, str], sandbox: Sandbox | None) -> Sequence[str]:
        self._check_machine(env, sandbox, "Run: npm install -g opencode-ai")
        if callable(model):
            return []
        # Left to choose, it may send the repository to a free hosted model.
        if model is None or "/" not in model:
            raise self._refusal('name a model as "PROVIDER/MODEL": `opencode models` lists them')
        login = "its login or " if self.tools == "engine" else ""
        billed = f"opencode bills {model.partition('/')[0]}, through {login}the provider's key."
        return [billed, *unlisted_model(self.name, sandbox if self.tools == "own" else None)]

    def conversation(self, host: Host) -> Conversation:
        from treadle.backends.acp.conversation import AcpConversation
        from treadle.backends.acp.opencode import OpencodeProfile

        return AcpConversation(host, OpencodeProfile(self, host))
