"""`builtin` through the providers' real clients, against a script on loopback."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import orjson

from treadle import Builtin, Engine, Usage
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import messages, openai, responses
from treadle.backends.scripted.stub.dialect import Response, as_json
from treadle.backends.scripted.stub.server import serve
from treadle.testing import Fail, Say

KEY = "dummy-key-of-the-session"
MODELS = {
    "anthropic": "claude-sonnet-5-5",
    "openai": "gpt-4o",
    "openai-responses": "gpt-6.2-sol",
    "ollama": "loom:7b",
}
APIS = ("anthropic", "openai", "openai-responses")
_DIALECTS = {"anthropic": messages, "openai-responses": responses}


@dataclass
class Api:
    """A provider's dialect that keeps its requests, and can refuse some or spoil its answers."""

    provider: str
    refusals: list = field(default_factory=list)
    spoil: tuple = (b"", b"")
    pages: dict = field(default_factory=dict)
    """What the server says of itself, by path."""
    backend: Builtin = field(default_factory=Builtin)
    tools: list | None = None
    """Those that `turn` allows."""
    requests: list = field(default_factory=list)

    def __post_init__(self):
        self.dialect = _DIALECTS.get(self.provider, openai)
        self.fail = self.dialect.fail

    def read(self, request):
        if request.path in self.pages:  # The server answers a GET by itself.
            return as_json(self.pages[request.path])
        if not request.body.get("stream"):
            return Response(status=404)
        self.requests.append(request)
        return self.refusals.pop() if self.refusals else self.dialect.read(request)

    def answer(self, request, move, usage):
        response = self.dialect.answer(request, move, usage)
        return replace(response, body=response.body.replace(*self.spoil))

    @asynccontextmanager
    async def served(self, script, folder):
        """Yields the variables that lead to it."""
        async with serve(Player(script, folder), self) as url:
            name = self.provider.partition("-")[0].upper()
            yield {f"{name}_BASE_URL": url, f"{name}_API_KEY": KEY}

    @asynccontextmanager
    async def engine(self, script, folder, *plugins, model=None, **env):
        async with self.served(script, folder) as address:
            options = {
                "run_dir": folder / "run",
                "cwd": folder,
                "env": address | env,
                "backend": self.backend,
            }
            model = model or f"{self.provider}:{MODELS[self.provider]}"
            async with Engine(plugins, model=model, **options) as engine:
                yield engine.api

    async def turn(self, script, folder, *plugins, prompt="Work.", **env):
        async with self.engine(script, folder, *plugins, **env) as api:
            return await turn(api, prompt, instructions="Be brief.", allowed_tools=self.tools)


@dataclass
class SmallModel(Api):
    """Counts four bytes of a request as a token, refuses more than `context`, and writes summaries itself."""

    context: int = 8000
    tools: list | None = field(default_factory=lambda: ["weave", "todo", "Write"])
    """Few, so that a test does not depend on the length of every tool's description."""
    overflow: Fail = field(default_factory=lambda: Fail(400, "prompt is too long: maximum context length"))
    summary: object = field(default_factory=lambda: Say("Some cloth is woven."))
    summaries: list = field(default_factory=list)
    overflows: int = 0
    billed: Usage = field(default_factory=Usage)

    def read(self, request):
        prompt = super().read(request)
        if isinstance(prompt, Response):
            return prompt
        if tokens(request) > self.context:
            self.overflows += 1
            return self.fail(request, self.overflow)
        if not request.body.get("tools"):
            self.summaries.append(self.requests.pop())
            return self.answer(request, self.summary, Usage())
        return prompt

    def answer(self, request, move, usage):
        usage = Usage(input_tokens=tokens(request), output_tokens=10)
        self.billed += usage
        return super().answer(request, move, usage)


def tokens(request):
    return len(orjson.dumps(request.body)) // 4


async def turn(api, prompt="Work.", **options):
    return await api.agent.wait((await api.agent.spawn(prompt, **options)).id)


def ollama_pages(context, capabilities=("completion", "tools")):
    return {
        "/api/show": {"capabilities": capabilities},
        "/api/ps": {"models": [{"name": "other:1b"}, {"name": MODELS["ollama"], "context_length": context}]},
    }


def llama_pages(context, tools=True):
    settings = {"default_generation_settings": {"n_ctx": context}}
    return {"/props": {**settings, "chat_template_caps": {"supports_tools": tools}}}
