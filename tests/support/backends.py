"""Every backend, each with a script in place of its model."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace

from support import need
from treadle import Engine, Usage
from treadle.backends import Claude
from treadle.backends.scripted.script import Player, Say
from treadle.backends.scripted.stub.environment import DUMMY_KEY
from treadle.backends.scripted.stub.server import serve


@dataclass(frozen=True)
class Setup:
    id: str
    backend: object = "builtin"
    program: str | None = None
    late_steps: bool = False
    """Whether the CLI reports a request only after its calls have run."""
    step_model: str | None = None
    """How the name begins that the CLI gives its model."""

    @asynccontextmanager
    async def engine(self, script, plugins, folder, run="run"):
        """An engine whose agents play `script`. Engines in one `folder` share their state."""
        if self.program:
            need(self.program)
        async with AsyncExitStack() as stack:
            options = await self._model(script, folder, stack)
            places = {"run_dir": folder / run, "state_dir": folder / "state", "cwd": folder}
            yield await stack.enter_async_context(Engine(plugins, backend=self.backend, **places, **options))

    async def _model(self, script, folder, stack):
        return {"model": script}


@dataclass(frozen=True, kw_only=True)
class Client(Setup):
    """`builtin` through a provider's real client."""

    model: str
    dialect: str
    path: str = ""

    async def _model(self, script, folder, stack):
        dialect = import_module(f"treadle.backends.scripted.stub.{self.dialect}")

        def read(request):
            """A request with no tools asks for a summary, which is no move of the script."""
            return (
                dialect.read(request)
                if request.body.get("tools")
                else dialect.answer(request, Say("So far."), Usage())
            )

        summarising = SimpleNamespace(read=read, answer=dialect.answer, fail=dialect.fail)
        url = await stack.enter_async_context(serve(Player(script, folder), summarising))
        provider = self.id.partition("-")[0].upper()
        env = {f"{provider}_BASE_URL": url + self.path, f"{provider}_API_KEY": DUMMY_KEY}
        return {"model": self.model, "env": env}


BACKENDS = [
    Setup("builtin"),
    Client("anthropic", model="anthropic:claude-sonnet-5-5", dialect="messages"),
    Client("openai", model="openai:gpt-4o", dialect="openai", path="/v1"),
    Client("openai-responses", model="openai-responses:gpt-6.2-sol", dialect="responses", path="/v1"),
    Setup("claude-own", Claude(), step_model="claude-"),
    Setup("claude-engine", Claude(tools="engine"), step_model="claude-"),
    Setup("codex", "codex", program="codex", late_steps=True, step_model="gpt-"),
    Setup("gemini", "gemini", program="gemini", step_model="gemini-"),
    Setup("opencode", "opencode", program="opencode", late_steps=True),
]
