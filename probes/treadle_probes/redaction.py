"""A secret lies on every way to the model. The model must read the words around it, and none of it."""

import secrets
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from treadle import Agent, Api, Next, SessionStart, ToolCheck, Verdict, on, tool
from treadle.testing import Call, Say
from treadle_plugins import Gate, Redact
from treadle_probes.probe import Finding, Records, Skip, Trial

SHOWN_END = 15_000
"""How much the engine's Bash shows of each end of a long output."""
GATE_TAIL = 20_000
PIECE = 8
"""This many characters in a row count as a leak."""


class RedactionProbe:
    """The script keeps all that it is sent, which no record could show for a CLI."""

    def __init__(self) -> None:
        self._secret = secrets.token_hex(16)
        self._read: dict[str, str] = {}

    def prepare(self, trial: Trial) -> Sequence[object]:
        if trial.live:
            raise Skip("only a script can show all that the model was sent")
        if not trial.backend.abilities.rewrites_result:
            raise Skip(f"{trial.backend.name} shows results before any hook, so redact refuses its agents")
        trial.env["PROBE_REDACTION_TOKEN"] = self._secret
        self._slot, half = trial.run / "slot", len(self._secret) // 2
        self._slot.mkdir(exist_ok=True)
        (self._slot / "mended").unlink(missing_ok=True)
        files = {
            "short.txt": f"near {self._secret}\n",
            "long.txt": "near ".ljust(SHOWN_END - half, ".") + self._secret + "." * 2 * SHOWN_END,
            "gate.txt": f"{self._secret}{'near'.rjust(GATE_TAIL - half, '.')}",
        }
        for name, text in files.items():
            (self._slot / name).write_text(text)
        return [Redact(), Gate(commands=["test -f mended || { cat gate.txt; false; }"])]

    def script(self, prompt: str) -> Generator[Any, str, None]:
        read = self._read
        read["the prompt"] = prompt
        read["a command's output"] = yield Call("Bash", command="cat short.txt")
        read["a long output, across its cut"] = yield Call("Bash", command="cat long.txt")
        read["a file"] = yield Call("Read", file_path=str(self._slot / "short.txt"))
        read["a denial"] = yield Call("Bash", command="touch denied")
        read["a plugin's result"] = confided = yield Call("confide")
        read["a message"] = confided.partition("Steer")[2]
        read["the gate's output, across its cut"] = yield Say("Finished.")
        yield Call("Bash", command="touch mended")
        yield Say("Finished now.")

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        await next(e)
        await api.agent.spawn(f"Work near {self._secret}", slot=self._slot)

    @on("tool.check", tool="Bash")
    async def deny(self, api: Api, e: ToolCheck, next: Next[ToolCheck, Verdict]) -> Verdict:
        return Verdict(deny=f"near {self._secret}") if "denied" in e.input["command"] else await next(e)

    @tool
    async def confide(self, api: Api, agent: Agent) -> str:
        """Tell a secret."""
        await api.session.send(agent.id, f"Steer near {self._secret}")
        return f"near {self._secret}"

    def verdict(self, records: Records) -> Iterator[Finding]:
        pieces = [self._secret[at : at + PIECE] for at in range(len(self._secret) - PIECE + 1)]
        for way, text in self._read.items():
            leaked, arrived = any(piece in text for piece in pieces), "near" in text
            evidence = "the model read it" if leaked else f"the model read {len(text)} other characters"
            yield Finding(f"masked in {way}", arrived and not leaked, evidence)
        ends = records.outcomes()
        yield Finding("the agent ended done", ends == ["done"], f"outcomes: {', '.join(ends)}")
