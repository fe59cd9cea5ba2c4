"""Requests to one model, through pydantic-ai. It is slow to import, so `remote` does that in a thread."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters

from treadle._events.events import ErrorKind
from treadle._events.usage import Usage
from treadle.backends.builtin.asking import OutOfTokens, RequestFailed, broken_answer, refusal
from treadle.backends.builtin.history import without_blanks
from treadle.backends.builtin.model_client import MIN_CONTEXT, Limits, Thought, WantedCall
from treadle.backends.error_kinds import kind_of
from treadle.backends.model_servers import MORE_OLLAMA_CONTEXT, ServerFacts, ask_server
from treadle.backends.models import NEEDS_RESPONSES, Endpoint
from treadle.backends.protocol import Host

_KINDS: dict[type[Exception], ErrorKind] = {
    exceptions.ModelContextWindowExceededError: "context",
    exceptions.ModelQuotaExceededError: "auth",  # This is often a 429, but no wait will mend it.
    exceptions.ModelAuthenticationError: "auth",
    exceptions.ModelNotFoundError: "model",
}
_MEANINGS: dict[ErrorKind, str] = {
    "context": "The model's context is full. ",
    "refusal": "The model's provider refused to answer. ",
}
_OTHER_ENDS = {
    **dict.fromkeys(("max_tokens", "max_length", "model_length"), "length"),
    **dict.fromkeys(("error", "abort", "insufficient_system_resource"), "error"),
}
"""What compatible servers call an answer that was cut short."""


@dataclass(frozen=True, kw_only=True)
class Response(Thought):
    message: ModelResponse
    """As the history keeps it."""


class Client:
    """Owns the connection to one model, and what is known of the size of its context."""

    def __init__(self, host: Host, name: str, endpoint: Endpoint, limits: Limits) -> None:
        self._host, self._name, self._endpoint, self._limits = host, name, endpoint, limits
        self._model, self.close = _open(endpoint)
        self._server: ServerFacts | None = None
        self.context = _least(limits.context, self._model.profile.get("context_window"))

    async def learn_of_server(self) -> None:
        """A server of one's own may run the model with less context than it has, or without tools."""
        if self._server is None:
            self._server = await ask_server(self._endpoint, load=True)
            if self._server.context:
                self.context = _least(self._limits.context, self._server.context)
            for warning in self._server.warnings(self._endpoint):
                self._host.tell(warning)

    def shrink_context(self, tokens: int) -> int:
        self.context = max(min(tokens, self.context or tokens), MIN_CONTEXT)
        return self.context

    def refuse_silent_loss(self, tokens: int, overhead: int) -> None:
        """Ollama would drop the start of a request that is too long, and answer as if all were well."""
        context = self._server.context if self._server else None
        if self._endpoint.provider == "ollama" and context and tokens > context:
            raise RequestFailed(
                f"The request has about {tokens} tokens, and Ollama runs {self._endpoint.model} with a "
                f"context of {context}. {MORE_OLLAMA_CONTEXT}",
                kind="model" if overhead > context else "context",  # Then no task at all would fit.
            )

    async def send(
        self, messages: Sequence[ModelMessage], parameters: ModelRequestParameters | None
    ) -> Response:
        """One try. Without `parameters` it asks for a summary, of which even a part is of use."""
        settings: Any = {"cache": parameters is not None}
        if self._endpoint.api == "responses":
            settings["openai_store"] = False  # The history is ours to keep, as with the other APIs.
        if self._limits.output:
            settings["max_tokens"] = self._limits.output
        stream = None
        try:
            # Streamed, so that a long answer is not taken for silence.
            async with model_request_stream(
                self._model, messages, model_settings=settings, model_request_parameters=parameters
            ) as stream:
                async for _ in stream:
                    self._host.heard()
        except exceptions.ModelAPIError as error:
            if stream is not None:  # The input is paid for once the answer has begun.
                self._host.spend(_usage(stream.get()))
            if isinstance(error, exceptions.ModelConnectionError):
                self._server = (
                    None  # It may have been down when it was asked, or come back with other settings.
                )
            raise self._failure(error) from error
        except exceptions.UserError as error:
            raise self._unusable(error) from error
        message = stream.get()
        failure = self._flaw(message)
        if failure and not (parameters is None and message.finish_reason == "length" and message.text):
            self._host.spend(_usage(message))
            raise failure
        return _response(self._name, message)

    def _flaw(self, message: ModelResponse) -> RequestFailed | None:
        """Half an answer is no finish, and half a call must not run."""
        details = message.provider_details or {}
        match message.finish_reason or _OTHER_ENDS.get(details.get("finish_reason", "")):
            case "content_filter":
                return refusal(details.get("refusal", ""))
            case "length":
                used = message.usage.input_tokens + message.usage.output_tokens
                is_full = self.context is not None and used >= self.context * 19 // 20
                if is_full or details.get("finish_reason") == "model_context_window_exceeded":
                    return RequestFailed("The model's context filled up during its answer.", kind="context")
                limit = f" max_output_tokens is {self._limits.output}." if self._limits.output else ""
                return OutOfTokens(
                    f"The model ran out of tokens in the middle of its answer.{limit}", kind="context"
                )
            case "error":
                return broken_answer()
            case None if self._endpoint.api != "chat" or not details.get("finish_reason"):
                # Compatible servers have words of their own for a normal end, such as "eos".
                return broken_answer()
        return None

    def _failure(self, error: exceptions.ModelAPIError) -> RequestFailed:
        http = error if isinstance(error, exceptions.ModelHTTPError) else None
        if isinstance(error, exceptions.ModelRequestRejectedError) and not (http or error.in_stream):
            return self._unusable(error)
        status = http.status_code if http else None
        said = f"HTTP {status}: {error.body!s:.1000}" if status else f"{error.model_name}: {error!s:.1000}"
        known = (kind for category, kind in _KINDS.items() if isinstance(error, category))
        kind = next(known, None) or kind_of(status, f"{said} {error.provider_error_type}")
        transient = status is None or status in (408, 409, 429) or status >= 500
        if http and not error.in_stream and http.provider_retry_hint is not None:
            transient = http.provider_retry_hint
        meaning = _MEANINGS.get(kind, "")
        if kind == "model":
            meaning = f"{self._name} cannot be used at this address. "
        elif isinstance(error, exceptions.ModelQuotaExceededError):
            meaning = "The account has no credit left, or has reached its limit. "
        return RequestFailed(
            meaning + said, kind=kind, status=status, retry_after=error.retry_after, transient=transient
        )

    def _unusable(self, error: Exception) -> RequestFailed:
        """The library knows that the model cannot do what is asked, and has sent nothing."""
        if self._endpoint.api == "chat" and needs_responses(self._model.profile):
            return RequestFailed(NEEDS_RESPONSES.format(name=self._endpoint.model), kind="model")
        return RequestFailed(f"{self._name} cannot be used: {error}", kind="model")


def needs_responses(profile: Any) -> bool:
    reasons = profile.get("thinking_enabled_by_default") or profile.get("thinking_always_enabled")
    return bool(reasons and profile.get("openai_chat_function_tools_require_reasoning_off"))


def _least(*limits: int | None) -> int | None:
    return min(filter(None, limits), default=None)


def _open(endpoint: Endpoint) -> tuple[Model, Callable[[], Awaitable[None]]]:
    # Given no key, a client would look for one in the process's environment and the home folder.
    key = endpoint.key or "none"
    if endpoint.api == "messages":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AsyncAnthropic(
            api_key=None if endpoint.token else key,
            auth_token=endpoint.token,
            base_url=endpoint.url,
            max_retries=0,
        )
        provider = AnthropicProvider(anthropic_client=anthropic)
        return AnthropicModel(endpoint.model, provider=provider), anthropic.close

    from openai import AsyncOpenAI
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    openai = AsyncOpenAI(api_key=key, base_url=endpoint.url, max_retries=0)
    if endpoint.api == "responses":
        return OpenAIResponsesModel(
            endpoint.model, provider=OpenAIProvider(openai_client=openai)
        ), openai.close
    # Or a stream that breaks off would pass for a whole answer.
    profile = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
    if endpoint.provider == "ollama":
        ollama = OllamaProvider(openai_client=openai)
        return OllamaModel(endpoint.model, provider=ollama, profile=profile), openai.close
    chat = OpenAIProvider(openai_client=openai)
    return OpenAIChatModel(endpoint.model, provider=chat, profile=profile), openai.close


def _response(model: str, message: ModelResponse) -> Response:
    message = without_blanks(message)
    calls = [
        WantedCall(tool=call.tool_name, input=call.args_as_dict(), call_id=call.tool_call_id)
        for call in message.tool_calls
    ]
    text = message.text or ""
    return Response(
        model=model,
        text=text,
        calls=calls,
        usage=_usage(message),
        is_empty=not (text or calls),
        message=message,
    )


def _usage(response: ModelResponse) -> Usage:
    used, cost = response.usage, None
    with suppress(LookupError, ValueError):  # The price may be unknown, or the server may count no tokens.
        cost = float(response.cost().total_price)
    return Usage(
        input_tokens=used.input_tokens - used.cache_read_tokens - used.cache_write_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
        cost=cost,
    )
