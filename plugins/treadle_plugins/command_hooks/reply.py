"""What a hook has said, by its exit code and its output."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from treadle import Completed
from treadle_plugins.command_hooks.schema import Output, Specific, complaint
from treadle_plugins.command_hooks.settings import Hook

LONGEST = 10_000
HALTED = "hook_stopped"
_MISSING_SCRIPT = re.compile("no such file|can't open|cannot open", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Reply:
    block: str | None = None
    """Refuses the action. After a tool has run, it is feedback."""
    ask: str | None = None
    halt: str | None = None
    """Ends the turn."""
    context: str = ""
    """The model reads this."""
    message: str = ""
    """The operator is told this."""
    input: dict[str, Any] | None = None
    output: Any = None
    error: str | None = None
    """Why the hook failed, as opposed to deciding."""


def failed(hook: Hook, error: str) -> Reply:
    error = shortened(f"{hook} {error}")
    return Reply(error=error, block=f"A check could not be made: {error}" if hook.failure_blocks else None)


def reply_of(hook: Hook, done: Completed) -> Reply:
    if done.timed_out:
        return failed(hook, f"timed out after {hook.timeout:g} s")
    reply = _read(hook, done)
    if hook.decides:
        return reply
    feedback = "" if hook.event.endswith("Stop") else reply.context or reply.block or ""
    return Reply(context=feedback, message=reply.message, error=reply.error)


def _read(hook: Hook, done: Completed) -> Reply:
    code, stdout, stderr = done.exit_code, done.stdout.removeprefix("\ufeff").strip(), done.stderr.strip()
    is_json = stdout.startswith("{") and stdout.endswith("}")
    reply = _from_json(hook, stdout) if is_json else Reply()
    # sh and python also exit with 2 for a script that is not there, which no agent can mend.
    is_missing = hook.event.endswith("Stop") and not stdout and _MISSING_SCRIPT.search(stderr)
    if code == 2 and not is_missing and not hook.event.startswith("Session"):
        decided = None if reply.error else reply.block
        return replace(reply, block=decided or shortened(stderr or f"Blocked by {hook}."))
    if code and (not is_json or (hook.failure_blocks and not reply.block)):
        return failed(hook, f"ended with exit code {code}: {stderr or 'it gave no reason'}")
    if not is_json and hook.event in ("SessionStart", "UserPromptSubmit"):
        return Reply(context=shortened(stdout))
    return reply


def _from_json(hook: Hook, text: str) -> Reply:
    try:
        output = Output.model_validate(json.loads(text))
    except ValidationError as error:
        return failed(hook, f"printed JSON in which {complaint(error)}")
    except (ValueError, RecursionError) as error:
        return failed(hook, f"printed invalid JSON: {error}")
    specific = output.hook_specific_output or Specific.model_validate({"hookEventName": hook.event})
    if specific.hook_event_name != hook.event:
        return failed(hook, f"answered for the event {specific.hook_event_name!r}")
    decision, reason = _decision(hook, output, specific)
    return Reply(
        block=shortened(reason or f"Blocked by {hook}.") if decision in ("block", "deny", "defer") else None,
        ask=shortened(reason or f"Asked by {hook}.") if decision == "ask" else None,
        halt=None if output.go_on else shortened(output.stop_reason or f"Stopped by {hook}."),
        context=shortened(specific.additional_context),
        message=shortened(output.system_message),
        input=specific.updated_input,
        output=(
            specific.updated_mcp_tool_output
            if specific.updated_tool_output is None
            else specific.updated_tool_output
        ),
    )


def _decision(hook: Hook, output: Output, specific: Specific) -> tuple[str | None, str]:
    """A hook can decide in an old field and in a new one. A refusal in either stands."""
    newer = specific.permission_decision if hook.event == "PreToolUse" else None
    if newer is None or (output.decision == "block" and newer != "deny"):
        return output.decision, output.reason
    return newer, specific.permission_decision_reason or output.reason


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def joined(replies: list[Reply]) -> Reply:
    """Texts add up, and of several rewrites the last in the file stands."""

    def texts(name: str) -> str:
        return paragraphs(*(getattr(reply, name) for reply in replies))

    def last(name: str) -> Any:
        return next((value for one in reversed(replies) if (value := getattr(one, name)) is not None), None)

    return Reply(
        block=texts("block") or None,
        ask=texts("ask") or None,
        halt=texts("halt") or None,
        context=texts("context"),
        input=last("input"),
        output=last("output"),
    )


def shortened(text: str) -> str:
    half = LONGEST // 2
    return text if len(text) <= LONGEST else f"{text[:half]}\n[the middle is cut]\n{text[-half:]}"
