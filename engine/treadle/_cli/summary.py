"""What a record says, in a line. The trace and the report share these words."""

import json
from collections.abc import Callable

from treadle._cli.records import FAILURES
from treadle._cli.reporters import reporter_of
from treadle.reporting import Record, Summary, Tone

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
TONES: dict[str, Tone] = {"done": "good", "pass": "good", "unfinished": "warn"}
"""Of turns' outcomes and gates' results."""
_SHOWN_ELSEWHERE = frozenset({"at", "plugin", "check", "agentId", "labels", "error"})
_MAIN_INPUTS = ("command", "pattern", "file_path")


def summarize(record: Record) -> Summary:
    describe = _KNOWN.get((record["plugin"], record["check"])) or reporter_of(record["plugin"]).summarize
    try:
        return describe(record) or _any(record)
    except Exception:
        # The record has a known name, but other fields.
        return _any(record)


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _any(r: Record) -> Summary:
    head = _pairs({name: value for name, value in r.items() if name not in _SHOWN_ELSEWHERE})
    return Summary(head, "bad", str(r["error"])) if r.get("error") else Summary(head)


def _pairs(fields: Record) -> str:
    return " ".join(f"{name}={_value(value)}" for name, value in fields.items() if value is not None)


def _value(value: object) -> str:
    bare = isinstance(value, str) and len(value.split(maxsplit=1)) == 1
    return str(value) if bare else json.dumps(value, ensure_ascii=False)


def _join(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _spawn(r: Record) -> Summary:
    if r["deny"] is not None:
        return Summary("denied", "bad", str(r["deny"]))
    return Summary(
        _join(
            r.get("description"),
            f"{'resumed' if r['resume'] else 'started'} by {r['origin']} on {r['backend']}",
            f"in {r['cwd']}",
            r["sandbox"] and f"sandbox {r['sandbox']}",
        )
    )


def _call(r: Record) -> Summary:
    given = r["input"]
    main = next((given[name] for name in _MAIN_INPUTS if name in given), None) or _pairs(given)
    if r.get("guarded") is False:
        return Summary(f"{r['tool']} (ran unasked) {main}", "warn")
    return Summary(f"{r['tool']} {main}")


def _result(r: Record) -> Summary:
    if r["deny"] is not None:
        return Summary(f"{r['tool']} denied", "warn", str(r["deny"]))
    head = _join(
        f"{r['tool']} {'failed' if r['isError'] else 'ok'}",
        r["ms"] is not None and duration(r["ms"] / 1000),
        "input" in r and f"rewritten to {_pairs(r['input'])}",
    )
    return Summary(head, "warn", str(r["text"])) if r["isError"] else Summary(f"{head}: {r['text']}", "quiet")


def _usage(usage: Record) -> str:
    tokens, cost = sum(usage[name] for name in TOKENS), usage["cost"]
    return _join(tokens and f"{tokens:,} tokens", cost and f"${cost:.4f}")


def _complete(r: Record) -> Summary:
    head = _join(r["outcome"], _usage(r["usage"]))
    if r["outcome"] == "done":
        return Summary(head, "good", str(r["answer"]))
    return Summary(head, "bad", str(r["reason"] or r["answer"]))


def _failure(r: Record) -> Summary:
    where = _join(r.get("source") or r.get("tool"), r.get("hook") and f"hook {r['hook']} on {r['event']}")
    return Summary(f"{where}: {r['error']}".removeprefix(": "), "bad", str(r.get("traceback", "")))


def _gate(r: Record) -> Summary:
    waited = r["waitSecs"] >= 0.1 and f"after waiting {duration(r['waitSecs'])}"
    head = _join(r["result"], duration(r["secs"]), waited)
    if r["result"] == "pass":
        return Summary(head, "good")
    return Summary(
        _join(head, r["command"] and f"exit {r['exitCode']}: {r['command']}"), "bad", str(r["output"])
    )


_ENGINE: dict[str, Callable[[Record], Summary]] = {
    "engine.start": lambda r: Summary(f"Treadle {r['version']} with {_join(*r['plugins']) or 'no plugins'}"),
    "engine.end": lambda r: Summary(r["reason"], "bad" if r["reason"].startswith("error") else "plain"),
    "agent.spawn": _spawn,
    "spawn.error": lambda r: Summary(str(r["error"]), "bad"),
    "turn.start": lambda r: Summary(str(r["text"])),
    "turn.step": lambda r: Summary(_join(_usage(r["usage"]), r["text"]), "quiet"),
    "turn.block": lambda r: Summary(str(r["text"]), "warn"),
    "turn.complete": _complete,
    "tool.call": _call,
    "tool.result": _result,
    "session.send": lambda r: Summary(f"from {r['origin']}: {r['text']}"),
    "session.read": lambda r: Summary(str(r["text"]), "quiet"),
    "model.retry": lambda r: Summary(f"in {duration(r['waitSecs'])}: {r['reason']}", "warn"),
    "agent.compact": lambda r: Summary(_join(r["usage"] and _usage(r["usage"]), r["summary"])),
    "session.dropped": lambda r: Summary(f"never read ({r['reason']}): {r['text']}", "warn"),
    "network.deny": lambda r: Summary(f"{r['host']}:{r['port']}: {r['reason']}", "warn"),
    "loop.blocked": lambda r: _any(r)._replace(tone="warn"),
    **dict.fromkeys(FAILURES, _failure),
}
_KNOWN: dict[tuple[str, str], Callable[[Record], Summary]] = {
    **{("engine", check): describe for check, describe in _ENGINE.items()},
    ("gate", "gate-start"): lambda r: Summary(f"in {r['cwd']}", "quiet"),
    ("gate", "gate-end"): _gate,
    ("slot-guard", "guard-deny"): lambda r: Summary(f"{r['tool']} {r['path']}", "warn"),
}
