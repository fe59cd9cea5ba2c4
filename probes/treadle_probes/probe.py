"""What a probe is: an ordinary plugin with a script and a verdict."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from treadle import Config, SetupError
from treadle.backends import Backend

Record = dict[str, Any]


class Skip(SetupError):
    """The case cannot apply here, for this reason. Raise it from `prepare` or `session.start`."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The setting of one run of one case."""

    case: str
    run: Path
    """The run folder. An earlier run may have left files in it."""
    scale: float
    """Multiplies every duration."""
    live: bool
    """Whether a real model stands where the script would."""
    backend: Backend
    config: Config
    """The working folder's treadle.toml. Its plugins are not loaded."""
    env: dict[str, str | None] = field(default_factory=dict)
    """The session's environment layer, which `prepare` may add to."""


@dataclass(frozen=True)
class Finding:
    claim: str
    held: bool
    evidence: str


class Records(list[Record]):
    """What one run logged."""

    def of(self, check: str, **fields: object) -> list[Record]:
        """The records of one check that have these values."""
        return [r for r in self if r["check"] == check and all(r.get(k) == v for k, v in fields.items())]

    def calls(self, tool: str) -> list[Record]:
        """The results of one tool's calls, each with its `input`."""
        inputs = {r["callId"]: r["input"] for r in self.of("tool.call")}
        return [{"input": inputs.get(r["callId"], {}), **r} for r in self.of("tool.result", tool=tool)]

    def outcomes(self) -> list[str]:
        return [r["outcome"] for r in self.of("turn.complete", plugin="engine")]


class Probe(Protocol):
    """The runner makes one with no arguments, and runs a session until it is idle. Its hooks spawn agents."""

    def prepare(self, trial: Trial) -> Sequence[object]:
        """Lay out the run folder, and return the plugins under test. They are loaded ahead of the probe.

        The session works in the run folder, unless this sets the probe's `cwd` to another.
        """

    def script(self, prompt: str) -> Generator[Any, str, Any]:
        """The session's model, unless the trial is live."""

    def verdict(self, records: Records) -> Iterable[Finding]:
        """Judge from the log and the files on disk, never from what the agent says."""
