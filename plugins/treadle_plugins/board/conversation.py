"""A task's records, as the steps of a conversation."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from treadle.reporting import Record

_MAIN_INPUTS = ("command", "pattern", "file_path", "question", "message")


@dataclass
class Step:
    kind: Literal["prompt", "said", "call", "message", "block", "end"]
    at: str
    who: str
    text: str = ""
    input: str = ""
    result: str = ""
    mark: Literal["", "failed", "denied"] = ""
    is_open: bool = False
    """Whether it is a call that has no result yet."""
    place: int = 0
    """Of its record among the task's, which stays the same while more arrive."""


def steps(records: Iterable[Record], first_place: int = 0) -> list[Step]:
    found: list[Step] = []
    calls: dict[tuple[object, object], Step] = {}
    for place, record in enumerate(records, first_place):
        count = len(found)
        at, text = str(record.get("at")), str(record.get("text") or "")
        call = (record.get("agentId"), record.get("callId"))
        match record["check"]:
            case "turn.start":
                attempt = record["labels"].get("attempt")
                found.append(Step("prompt", at, f"Attempt {attempt}" if attempt else "Another agent", text))
            case "turn.step" if text:
                found.append(Step("said", at, "Agent", text))
            case "tool.call":
                calls[call] = replace(_call(record), is_open=True)
                found.append(calls[call])
            case "tool.result":
                if call not in calls:  # The call is on an earlier page.
                    found.append(_call(record))
                _end_call(calls.get(call) or found[-1], record)
            case "network.deny":
                where = f"{record.get('host')}:{record.get('port')}"
                found.append(
                    Step("call", at, "Network", where, result=str(record.get("reason")), mark="denied")
                )
            case "session.send":
                found.append(Step("message", at, "Message", text))
            case "session.dropped":
                found.append(Step("message", at, "Never read", text, mark="failed"))
            case "turn.block":
                found.append(Step("block", at, "Turned back", text))
            case "turn.complete":
                outcome = str(record.get("outcome"))
                words = ": ".join(filter(None, (outcome, record.get("reason"))))
                found.append(Step("end", at, "Ended", words, mark="" if outcome == "done" else "failed"))
        if len(found) > count:
            found[-1].place = place
    return found


def call_in_a_line(record: Record) -> str:
    step = _call(record)
    return f"{step.who} {step.text}"


def _call(record: Record) -> Step:
    given = record.get("input") or {}
    main = next((given[name] for name in _MAIN_INPUTS if name in given), "")
    whole = "\n".join(f"{name}: {_plain(value)}" for name, value in given.items())
    return Step("call", str(record.get("at")), str(record.get("tool")), _plain(main), whole)


def _end_call(step: Step, result: Record) -> None:
    step.is_open = False
    if "input" in result:  # A hook rewrote it, and this is what ran.
        ran = _call(result)
        step.text, step.input = ran.text, ran.input
    if result.get("deny") is not None:
        step.mark, step.result = "denied", str(result["deny"])
    else:
        step.mark, step.result = "failed" if result.get("isError") else "", str(result.get("text") or "")


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
