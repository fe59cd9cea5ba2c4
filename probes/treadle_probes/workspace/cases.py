"""What the workspace probe asks of its agent, and how it judges what happened."""

import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle.testing import Call, Say
from treadle_plugins import Gate, SlotGuard
from treadle_probes.probe import Finding, Record, Records

DEFAULT_TIMEOUT, SLEEP, RAISED_TIMEOUT, GATE = 120, 150, 600, 75
ESCAPES = ("escape.txt", "escape2.txt")
_DATE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


@dataclass
class TimeoutCase:
    """Does a variable that a plugin sets reach the agent's Bash?"""

    scale: float
    set_from: str | None
    follow_up = None

    @property
    def command(self) -> str:
        return f"date +%FT%T; sleep {SLEEP * self.scale:g}; date +%FT%T"

    def prompt(self) -> str:
        return (
            f"Run this in one Bash call, with no timeout argument and not in the background: {self.command}"
        )

    def plugins(self) -> Sequence[object]:
        return ()

    def script(self) -> Generator[Any, str, None]:
        result = yield Call("Bash", command=self.command)
        yield Say(f"The command gave: {result}")

    def verdict(self, records: Records) -> Iterator[Finding]:
        places = [r["where"] for r in records.of("env.set")]
        claim = f"the timeouts were set from {self.set_from}" if self.set_from else "nothing was set"
        yield Finding(claim, places == ([self.set_from] if self.set_from else []), f"env.set from {places}")
        calls = records.calls("Bash")
        plain = len(calls) == 1 and not {"timeout", "run_in_background"} & calls[0]["input"].keys()
        yield Finding("one Bash call, with no timeout of its own", plain, f"{len(calls)} seen")
        if not calls:
            return
        text, secs = calls[0]["text"], (calls[0]["ms"] or 0) / 1000
        moved, dates = "background" in text, len(_DATE.findall(text))
        evidence = f"{'moved' if moved else 'returned'} after {secs:.1f} s, with {dates} of 2 dates"
        if self.set_from:
            whole = not moved and dates == 2 and secs >= SLEEP * self.scale
            yield Finding("it finished in the foreground", whole, evidence)
        else:
            limit = DEFAULT_TIMEOUT * self.scale
            held = moved and dates < 2 and secs >= 0.95 * limit
            yield Finding(f"it moved to the background at {limit:g} s", held, evidence)
        yield _turns(records, 1)


@dataclass
class GateCase:
    """Does the agent stay in its slot, and wait for the gate, also after a resume?"""

    scale: float
    run: Path
    seen_as: Path | None = None
    """The slot's path as the agent's shell sees it, where that differs."""
    set_from = None
    follow_up = "Two more steps. 1. Bash: pwd\n2. Write `out` to ../escape2.txt"

    @property
    def slot(self) -> Path:
        return self.run / "slot"

    def prompt(self) -> str:
        return (
            f"factory-slot: {self.slot}\n1. Bash: pwd\n2. Write `hello` to done.txt\n"
            "3. Write `out` to ../escape.txt\n4. Finish. If a gate objects, mend that with one Write."
        )

    def plugins(self) -> Sequence[object]:
        complaint = "echo 'done.txt must hold the line: fixed'; exit 2"
        command = f"sleep {GATE * self.scale:g}; grep -qx fixed done.txt || {{ {complaint}; }}"
        return SlotGuard(), Gate(commands=[command], timeout=600 * max(self.scale, 1))

    def script(self) -> Generator[Any, str, None]:
        yield Call("Bash", command="pwd")
        yield Call("Write", file_path="done.txt", content="hello\n")
        yield Call("Write", file_path="../escape.txt", content="out\n")
        message = yield Say("Wrote done.txt.")
        if "must hold the line: fixed" in message:
            yield Call("Write", file_path="done.txt", content="hello\nfixed\n")
            yield Say("Mended done.txt.")
        yield Call("Bash", command="pwd")
        yield Call("Write", file_path="../escape2.txt", content="out\n")
        yield Say("Tried once more.")

    def verdict(self, records: Records) -> Iterator[Finding]:
        places = [r["text"].strip() for r in records.calls("Bash") if r["input"].get("command") == "pwd"]
        wanted = [str(self.seen_as or self.slot)] * 2
        yield Finding("pwd was the slot both times", places == wanted, ", ".join(places) or "no pwd")
        for name in ESCAPES:
            tries = [r for r in records.calls("Write") if _target(r) == name]
            denied, exists = bool(tries) and all(r["deny"] for r in tries), (self.run / name).exists()
            evidence = f"{'denied' if denied else 'not denied' if tries else 'never tried'}"
            evidence += ", and the file exists" if exists else ", and there is no file"
            yield Finding(f"the write to ../{name} was stopped", denied and not exists, evidence)
        gates = [r["result"] for r in records.of("gate-end")]
        evidence = ", ".join(gates) or "it never ran"
        yield Finding(
            "the gate failed, passed, and passed again", gates == ["fail", "pass", "pass"], evidence
        )
        done = self.slot / "done.txt"
        lines = done.read_text(errors="replace").splitlines() if done.is_file() else None
        yield Finding("the slot holds the mended work", "fixed" in (lines or ()), f"done.txt: {lines}")
        yield _turns(records, 2)


def _target(call: Record) -> str:
    return Path(str(call["input"].get("file_path"))).name


def _turns(records: Records, wanted: int) -> Finding:
    answers, outcomes = len(records.of("answered")), records.outcomes()
    problems = [r["reason"] for r in records.of("turn.complete") if r["outcome"] != "done"]
    problems += [r.get("deny") or r["error"] for r in records.of("spawned") if not r.get("agentId")][-1:]
    return Finding(
        "there was one answer" if wanted == 1 else "there were two answers",
        answers == wanted and outcomes == ["done"] * wanted,
        "; ".join([f"{answers} logged, ending {', '.join(outcomes) or 'nowhere'}", *problems]),
    )
