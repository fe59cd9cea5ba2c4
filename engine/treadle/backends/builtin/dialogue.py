"""One agent's conversation with real models: which is asked, and when the history is compacted."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import anyio
import orjson
from pydantic_ai.messages import InstructionPart, ModelRequest, UserPromptPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from treadle._errors import SetupError
from treadle._events.results import ToolResult
from treadle.backends import models
from treadle.backends.builtin import compaction
from treadle.backends.builtin.asking import OutOfTokens, RequestFailed, ask
from treadle.backends.builtin.client import Client, Response
from treadle.backends.builtin.history import History
from treadle.backends.builtin.model_client import MIN_CONTEXT, Limits, Thought
from treadle.backends.builtin.remote import importing
from treadle.backends.protocol import Host

_ROLE = (
    "You are a coding agent, and you work unattended. Your working folder is {cwd}. Do the task with your "
    "tools, and check your work. When it is done, answer with a short summary and call no tool."
)


class Dialogue:
    """Owns the history, and a client for each model that hooks have sent it to."""

    def __init__(self, host: Host, model: str, limits: Limits) -> None:
        self._host, self._model, self._limits = host, model, limits
        self._history = History(host.home / "messages.jsonl")
        self._clients: dict[str, Client] = {}
        self._opening = anyio.Lock()
        self._last_model = model
        """The likeliest to get the next request, so its context is the one that counts."""

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            await self._client(self._model)
            yield
        finally:
            with anyio.move_on_after(5, shield=True):
                for client in self._clients.values():
                    await client.close()

    async def think(self, results: Sequence[ToolResult], messages: Sequence[str]) -> Thought:
        self._history.tell(results, messages)
        try:
            return await self._next_thought()
        except RequestFailed as failure:
            # A message that can never fit fails its own turn, and must not fail each later one too.
            if _overflowed(failure):
                self._history.rewrite(compaction.with_oversized_cut(self._history.messages))
            raise

    async def _next_thought(self) -> Thought:
        history, parameters = self._history, self._parameters()
        overhead = _overhead(parameters)
        context = self._clients[self._last_model].context
        if context and compaction.is_due(history.messages, overhead, context):
            await self._compact(context)
        try:
            response = await ask(self._host, self._model, partial(self._work, parameters, overhead))
        except RequestFailed as failure:
            if not _overflowed(failure) or not compaction.is_possible(history.messages):
                raise
            # Whatever the model's context was thought to be, it is less than this request.
            client = self._clients[failure.model]
            await self._compact(client.shrink_context(compaction.size(history.messages, overhead) * 9 // 10))
            response = await ask(self._host, self._model, partial(self._work, parameters, overhead))
        self._last_model = response.model
        if not response.is_empty:  # An API refuses a history that has a message with nothing in it.
            history.add(response.message)
        return response

    async def _work(self, parameters: ModelRequestParameters, overhead: int, model: str) -> Response:
        client = await self._client(model)
        await client.learn_of_server()
        client.refuse_silent_loss(compaction.size(self._history.messages, overhead), overhead)
        return await client.send(self._history.messages, parameters)

    async def _compact(self, context: int) -> None:
        messages = self._history.messages
        while True:
            try:
                summary = await ask(self._host, self._model, partial(self._summary, context), "summary")
                break
            except RequestFailed as failure:
                context //= 2
                if not _overflowed(failure) or context < MIN_CONTEXT // 2:
                    raise
        self._host.spend(summary.usage)
        reminder = await self._host.compacted(summary.text, summary.usage)
        task = await self._host.screened(self._host.agent.prompt, "prompt")
        # If a hook has ended the turn, the history must stay, or the model would never read its reminder.
        await anyio.lowlevel.checkpoint_if_cancelled()
        self._history.rewrite(compaction.compacted(messages, task, summary.text, reminder, context))

    async def _summary(self, context: int, model: str) -> Response:
        client = await self._client(model)
        await client.learn_of_server()
        text = compaction.summary_request(self._history.messages, min(context, client.context or context))
        response = await client.send([ModelRequest([UserPromptPart(text)])], None)
        if not response.text.strip():
            self._host.spend(response.usage)
            raise RequestFailed(
                "The model was asked for a summary of its work, and gave none.", transient=True
            )
        return response

    async def _client(self, model: str) -> Client:
        async with self._opening:
            if model not in self._clients:
                try:
                    endpoint = models.locate(model, self._host.environ())
                except SetupError as error:
                    raise RequestFailed(str(error), kind="model") from None
                secret = endpoint.key or endpoint.token or ""
                if len(secret) >= 16:  # A local server's placeholder, such as "ollama", is an ordinary word.
                    self._host.redact(secret)
                self._clients[model] = await importing(
                    partial(Client, self._host, model, endpoint, self._limits)
                )
            return self._clients[model]

    def _parameters(self) -> ModelRequestParameters:
        tools = [
            # Strict mode would rewrite or refuse the schemas of outside tools.
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema={**tool.schema},
                strict=False,
            )
            for tool in self._host.tools(engine=True)
        ]
        prompt = f"{_ROLE.format(cwd=self._host.agent.cwd)}\n\n{self._host.system_prompt()}".strip()
        return ModelRequestParameters(function_tools=tools, instruction_parts=[InstructionPart(prompt)])


def _overhead(parameters: ModelRequestParameters) -> int:
    """The tokens of the instructions and the tools, which no compaction shortens."""
    tools = [(tool.name, tool.description, tool.parameters_json_schema) for tool in parameters.function_tools]
    texts = [orjson.dumps(tools).decode(), *(part.content for part in parameters.instruction_parts or ())]
    return sum(map(compaction.tokens_in, texts))


def _overflowed(failure: RequestFailed) -> bool:
    return failure.error.kind == "context" and not isinstance(failure, OutOfTokens)
