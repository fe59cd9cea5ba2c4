"""The backend's options. Nothing here imports a provider's client."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from treadle._errors import SetupError, SpawnError
from treadle._events.events import Model
from treadle._events.sandbox import Sandbox
from treadle.backends import models
from treadle.backends.builtin.loop import Loop
from treadle.backends.builtin.model_client import MIN_CONTEXT, Limits
from treadle.backends.builtin.remote import RemoteClient
from treadle.backends.builtin.scripted import ScriptedClient
from treadle.backends.protocol import Abilities, Conversation, Host


@dataclass(frozen=True, kw_only=True)
class Builtin:
    name: ClassVar[str] = "builtin"
    abilities: ClassVar[Abilities] = Abilities()

    context_tokens: int | None = None
    """The most context to use. The default is all that the model has."""
    max_output_tokens: int | None = None
    """For one answer. The default is the provider's."""

    def __post_init__(self) -> None:
        for option, least in (("context_tokens", MIN_CONTEXT), ("max_output_tokens", 1)):
            if (value := getattr(self, option)) is not None and value < least:
                raise SetupError(f"{option} must be {least} or more, not {value}")

    def check(self, model: Model | None, env: Mapping[str, str], sandbox: Sandbox | None) -> Sequence[str]:
        return models.check(model, env) if isinstance(model, str) else ()

    def conversation(self, host: Host) -> Conversation:
        model = host.agent.model
        if model is None:
            raise SpawnError(
                'the builtin backend needs a model: give --model, such as "script:agent.py:work"'
            )
        if not isinstance(model, str):
            return Loop(host, ScriptedClient(host, model))
        return Loop(host, RemoteClient(host, model, Limits(self.context_tokens, self.max_output_tokens)))
