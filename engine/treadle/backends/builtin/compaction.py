"""When a history is too long, and what takes its place. Sizes are in tokens, and nothing here does I/O.

The summary is asked for with a transcript in plain text, and the new history is plain text too. So both can
be cut to any size, and neither holds a signed thought that only one model, or one prefix, would accept.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

BYTES_PER_TOKEN = 3
"""Prose has more, so a guess errs toward compacting early."""
_SHORTEST_ENTRY = 60
_ENDS_OF_OVERSIZED = 300
_NOTE = {"compacted": True}
"""The metadata of the message that holds a summary."""
_ASK = (
    "Above is the transcript of a coding agent at work, with long parts cut. The agent will go on from your "
    "summary alone, beside its task. Write that summary: what is done, which files changed, what was "
    "learned, what failed or was denied and why, and what remains. Keep names, paths and commands exact, and "
    "keep what still matters of any earlier summary. Use at most {words} words."
)
_HEAD = "Your context was nearly full, so a summary has replaced your work so far:"
_UNREAD = "These were your last calls, with results that you have not read yet:"
_TAIL = "Go on with the task."


def tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN


def size(messages: Sequence[ModelMessage], overhead: int) -> int:
    """Of the next request: what the provider counted at the last one, and a guess for what came since."""
    if (last := _last_response(messages)) is not None:
        response = messages[last]
        assert isinstance(response, ModelResponse)
        counted = response.usage.input_tokens + response.usage.output_tokens
        # A server may count nothing, or only what was not in its cache.
        if counted > (overhead + _guess(messages[: last + 1])) // 2:
            return counted + _guess(messages[last + 1 :])
    return overhead + _guess(messages)


def is_possible(messages: Sequence[ModelMessage]) -> bool:
    """Whether the model has worked since the start, or since the last summary."""
    return _last_response(messages) is not None


def is_due(messages: Sequence[ModelMessage], overhead: int, context: int) -> bool:
    if not is_possible(messages) or (now := size(messages, overhead)) <= context * 3 // 4:
        return False
    # Where the task and the instructions fill most of the context, a summary at each step gains nothing.
    first = next(place for place, message in enumerate(messages) if isinstance(message, ModelResponse))
    return now > context * 9 // 10 or now - size(messages[:first], overhead) > context // 8


def summary_request(messages: Sequence[ModelMessage], context: int) -> str:
    """It leaves a third of the context for the answer."""
    entries = [entry for message in messages for entry in _entries(message)]
    # An earlier summary stands for much work, so it is not cut like one entry among the others.
    earlier = [entry for message in messages if message.metadata == _NOTE for entry in _entries(message)]
    start = entries.index(earlier[0]) if earlier else 0
    before, after = entries[:start], entries[start + len(earlier) :]
    kept = [*_fitted(before, context // 16), *_fitted(earlier, context // 6)]
    kept += _fitted(after, context * 3 // 5 - sum(map(tokens_in, kept)))
    return "\n\n".join([*kept, _ASK.format(words=min(context // 20, 2000))])


def compacted(
    messages: Sequence[ModelMessage], task: str, summary: str, reminder: str, context: int
) -> list[ModelMessage]:
    """The task and other messages, the summary, and what the model has not read.

    The first message, `task`, `reminder` and unread messages are kept whole.
    """
    last = _last_response(messages)
    assert last is not None
    first, *later = _said(messages[:last])
    whole = [
        text for text in dict.fromkeys(later) if task.strip() and text.startswith(task) and text != first
    ][-1:]
    later = _fitted([text for text in later if text not in (first, *whole)], context // 16)
    results = [_entry(part) for message in messages[last:] for part in message.parts if _is_call(part)]
    note = [_HEAD, _clipped(summary, context // 8)]
    if results:
        note += [_UNREAD, *_fitted(results, context // 8)]
    note += filter(None, [reminder, _TAIL])
    history: list[ModelMessage] = [
        _request([first, *whole, *later]),
        ModelRequest(
            [UserPromptPart("\n\n".join(note).encode(errors="replace").decode())], metadata={**_NOTE}
        ),
    ]
    if unread := _said(messages[last:]):
        history.append(_request(unread))
    return history


def with_oversized_cut(messages: Sequence[ModelMessage]) -> list[ModelMessage]:
    """Of an unread message that is a large share of the history, only the ends stay. The task stays whole."""
    unread_from, large = (_last_response(messages) or 0) + 1, _guess(messages) // 4

    def cut(part: ModelRequestPart) -> ModelRequestPart:
        if isinstance(part, UserPromptPart) and tokens_in(text := str(part.content)) > large:
            return replace(part, content=_clipped(text, _ENDS_OF_OVERSIZED))
        return part

    return [
        replace(message, parts=[*map(cut, message.parts)])
        if place >= unread_from and isinstance(message, ModelRequest) and message.metadata != _NOTE
        else message
        for place, message in enumerate(messages)
    ]


def _request(texts: Sequence[str]) -> ModelRequest:
    return ModelRequest([UserPromptPart(text) for text in texts])


def _last_response(messages: Sequence[ModelMessage]) -> int | None:
    places = reversed(range(len(messages)))
    return next((place for place in places if isinstance(messages[place], ModelResponse)), None)


def _said(messages: Sequence[ModelMessage]) -> list[str]:
    """What people and plugins have told the model."""
    parts = (part for message in messages if message.metadata != _NOTE for part in message.parts)
    return [str(part.content) for part in parts if isinstance(part, UserPromptPart)]


def _is_call(part: object) -> bool:
    return isinstance(part, ToolCallPart | ToolReturnPart)


def _guess(messages: Sequence[ModelMessage]) -> int:
    return sum(tokens_in(entry) for message in messages for entry in _entries(message))


def _entries(message: ModelMessage) -> Iterator[str]:
    return filter(None, map(_entry, message.parts))


def _entry(part: object) -> str:
    match part:
        case UserPromptPart():
            return f"[Message]\n{part.content}"
        case TextPart():
            return f"[Agent]\n{part.content}"
        case ToolCallPart():
            return f"[Call to {part.tool_name}]\n{part.args_as_json_str()}"
        case ToolReturnPart():
            return f"[Result of {part.tool_name}]\n{part.content}"
    return ""


def _fitted(entries: Sequence[str], room: int) -> list[str]:
    """The longest are cut first. Only if that is not enough are the oldest left out."""
    kept = entries[-max(room // _SHORTEST_ENTRY, 1) :] if sum(map(tokens_in, entries)) > room else entries
    longest = room
    for done, length in enumerate(sorted(map(tokens_in, kept))):
        if length > (share := room // (len(kept) - done)):
            longest = share
            break
        room -= length
    gap = [f"[{len(entries) - len(kept)} earlier entries are left out.]"] if len(kept) < len(entries) else []
    return [*gap, *(_clipped(entry, longest) for entry in kept)]


def _clipped(text: str, room: int) -> str:
    if tokens_in(text) <= room:
        return text
    data = text.encode(errors="replace")
    half = max(room * BYTES_PER_TOKEN // 2 - 20, 1)
    start, end = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return f"{start}\n[{len(text) - len(start) - len(end)} characters are cut.]\n{end}"
