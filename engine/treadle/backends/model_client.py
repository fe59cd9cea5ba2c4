"""Requests to a model, through pydantic-ai. It is slow to import: `models` does that in a thread."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import InstructionPart, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from treadle._events.events import ErrorKind
from treadle._events.results import ToolResult
from treadle._events.usage import Usage
from treadle.backends.model_history import History
from treadle.backends.protocol import BackendError, Host
from treadle.backends.thinker import Thought, WantedCall

if TYPE_CHECKING:
    from treadle.backends.models import Endpoint

RETRIES = 4
_ROLE = (
    "You are a coding agent, and you work unattended. Your working folder is {cwd}. Do the task with your "
    "tools, and check your work. When it is done, answer with a short summary and call no tool."
)
_CUT_SHORT: dict[str | None, tuple[ErrorKind, str]] = {
    "length": ("context", "The model ran out of tokens in the middle of its answer."),
    "content_filter": ("crash", "The model's provider refused to give the answer."),
    "error": ("crash", "The model failed in the middle of its answer."),
    None: ("crash", "The model's answer broke off."),
}


class Client:
    def __init__(self, host: Host, endpoint: "Endpoint") -> None:
        self._host = host
        self._history = History(host.home / "messages.jsonl")
        self._model, self.close = _open(endpoint)

    async def think(self, results: Sequence[ToolResult], messages: Sequence[str]) -> Thought:
        self._history.tell(results, messages)
        try:
            # Streamed, so that a long answer is not taken for silence.
            async with model_request_stream(
                self._model,
                self._history.messages,
                model_settings={"cache": True},
                model_request_parameters=self._parameters(),
            ) as stream:
                async for _ in stream:
                    self._host.heard()
                response = stream.get()
        except exceptions.ModelAPIError as error:
            raise _failure(error) from error
        usage = _usage(response)
        if response.finish_reason in _CUT_SHORT:  # half an answer is no finish, and half a call must not run
            self._host.spend(usage)
            kind, reason = _CUT_SHORT[response.finish_reason]
            raise BackendError(reason, kind=kind)
        self._history.add(response)
        calls = [
            WantedCall(tool=call.tool_name, input=call.args_as_dict(), call_id=call.tool_call_id)
            for call in response.tool_calls
        ]
        return Thought(text=response.text or "", calls=calls, usage=usage)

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


def _open(endpoint: "Endpoint") -> tuple[Model, Callable[[], Awaitable[None]]]:
    # Given no key, a client would look for one in the process's environment and the home folder.
    key = endpoint.key or "none"
    if endpoint.provider == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AsyncAnthropic(
            api_key=None if endpoint.token else key,
            auth_token=endpoint.token,
            base_url=endpoint.url,
            max_retries=RETRIES,
        )
        provider = AnthropicProvider(anthropic_client=anthropic)
        return AnthropicModel(endpoint.model, provider=provider), anthropic.close

    from openai import AsyncOpenAI
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    openai = AsyncOpenAI(api_key=key, base_url=endpoint.url, max_retries=RETRIES)
    # Or a stream that breaks off would pass for a whole answer.
    profile = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
    if endpoint.provider == "ollama":
        ollama = OllamaProvider(openai_client=openai)
        return OllamaModel(endpoint.model, provider=ollama, profile=profile), openai.close
    chat = OpenAIProvider(openai_client=openai)
    return OpenAIChatModel(endpoint.model, provider=chat, profile=profile), openai.close


def _usage(response: ModelResponse) -> Usage:
    used, cost = response.usage, None
    with suppress(LookupError):  # a model with no known price
        cost = float(response.cost().total_price)
    return Usage(
        input_tokens=used.input_tokens - used.cache_read_tokens - used.cache_write_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
        cost=cost,
    )


def _failure(error: exceptions.ModelAPIError) -> BackendError:
    status = error.status_code if isinstance(error, exceptions.ModelHTTPError) else None
    said = f"HTTP {status}: {error.body!s:.1000}" if status else f"{error.model_name}: {error}"
    if isinstance(error, exceptions.ModelContextWindowExceededError) or status == 413:
        return BackendError(f"The model's context is full. {said}", kind="context", status=status)
    if isinstance(error, exceptions.ModelQuotaExceededError):  # often a 429, but no wait will mend it
        return BackendError(f"The account has no credit left. {said}", kind="auth", status=status)
    retry_at = None if error.retry_after is None else datetime.now(UTC) + timedelta(seconds=error.retry_after)
    return BackendError(said, status=status, retry_at=retry_at)
