"""The options of the `codex` backend, and whether an agent could run with them."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from treadle._errors import SetupError
from treadle._events.events import Model
from treadle._events.sandbox import Sandbox
from treadle.backends.protocol import Abilities, Conversation, Host

VERSION = "0.177.3"
"""The one that the tests run."""
OPENAI = "https://api.openai.com/v1"


@dataclass(frozen=True, kw_only=True)
class Codex:
    command: Sequence[str] = ("codex",)
    """The program and its first arguments."""
    effort: str | None = None
    """How hard the model thinks, such as "high". By default, as Codex has it for the model."""

    name: ClassVar[str] = "codex"
    abilities: ClassVar[Abilities] = Abilities()

    def __post_init__(self) -> None:
        if isinstance(self.command, str) or not self.command:
            raise SetupError('backend codex: command is a list of words, such as ["codex"]')
        # The CLI starts in another folder, where a relative path would lead nowhere.
        program = Path(self.command[0]).expanduser()
        if os.sep in self.command[0]:
            vars(self)["command"] = (str(program.absolute()), *self.command[1:])

    def check(self, model: Model | None, env: Mapping[str, str], sandbox: Sandbox | None) -> Sequence[str]:
        if shutil.which(self.command[0], path=env.get("PATH")) is None:
            raise SetupError(
                f"backend codex: {self.command[0]!r} was not found. "
                f"Run: npm install -g @openai/codex@{VERSION}"
            )
        if callable(model):
            return []
        url, key = endpoint(env)
        if not url.lower().startswith(("http://", "https://")):
            raise SetupError("backend codex: OPENAI_BASE_URL must start with http:// or https://")
        if url == OPENAI and not key:
            raise SetupError(
                "backend codex: set OPENAI_API_KEY. Agents get a private config folder, without your login"
            )
        return ["Codex is billed by the token, to the account of your API key."] if url == OPENAI else []

    def conversation(self, host: Host) -> Conversation:
        from treadle.backends.codex.conversation import CodexConversation

        return CodexConversation(self, host)


def endpoint(env: Mapping[str, str]) -> tuple[str, str]:
    """The address of the model's API, and the key if there is one."""
    key = env.get("CODEX_API_KEY", "").strip() or env.get("OPENAI_API_KEY", "").strip()
    return env.get("OPENAI_BASE_URL", "").strip().rstrip("/") or OPENAI, key
