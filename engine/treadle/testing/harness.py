"""What the `treadle` fixture gives a test."""

import io
import json
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import anyio

from treadle._cli.records import FAILURES, Reader, Record
from treadle._cli.trace import Trace
from treadle._engine.api import Api
from treadle._engine.engine import Engine
from treadle._errors import TreadleError
from treadle._events.events import Script, TurnComplete
from treadle._log import plain
from treadle.testing.stand_in import Briefing, StandIn, finish

_PATIENCE = 30.0
_POLL = 0.01


class Harness:
    """Runs an engine in temp folders for one test, and holds the test to what its log says."""

    def __init__(self, folder: Path, backend: str) -> None:
        self.cwd = folder / "work"
        """The session's working folder. It starts empty."""
        self.run_dir = folder / "run"
        self.backend = backend
        self.briefings: list[Briefing] = []
        """What each agent was given, in the order in which their scripts began."""
        self.cwd.mkdir()
        self._engine: Engine | None = None
        self._session = AsyncExitStack()
        self._expected: list[Record] = []
        self._crashes: list[BaseException] = []

    @property
    def api(self) -> Api:
        if self._engine is None:
            raise TreadleError("no engine runs: first `await treadle.start(PLUGIN, ...)`")
        return self._engine.api

    async def start(self, *plugins: object, script: Script | None = None, **options: Any) -> Engine:
        """Start a session. `script` plays the agents that bring none. `options` are those of `Engine`."""
        __tracebackhide__ = True
        if self._engine is not None:
            raise TreadleError("an engine runs already: first `await treadle.stop()`")
        if "run_dir" in options or "model" in options:
            raise TypeError("the fixture sets run_dir and model: read treadle.run_dir, and pass script=")
        script = script or finish
        defaults: dict[str, Any] = {"cwd": self.cwd, "backend": self.backend}
        engine = Engine(
            [*plugins, StandIn(script, self._crashes, self.briefings)],
            run_dir=self.run_dir,
            model=script,
            **defaults | options,
        )
        self._engine = await self._session.enter_async_context(engine)
        return engine

    async def run(
        self, script: Script | None = None, *, prompt: str = "Work.", **options: Any
    ) -> TurnComplete:
        """Spawn an agent and wait for it. `options` are those of `api.agent.spawn`."""
        __tracebackhide__ = True
        if script is not None and not callable(script):
            raise TypeError(f"run takes a script, not {script!r:.60}. Pass a prompt as prompt=.")
        if "model" in options and script is not None:
            raise TypeError("run takes a script or a model, not both. Give the script to start(script=...).")
        options.setdefault("model", script)
        agent = await self.api.agent.spawn(prompt, **options)
        done = await self.api.agent.wait(agent.id)
        self._raise_crash()
        return done

    async def stop(self) -> None:
        """End the session. The next one keeps the folders, the store and the log."""
        self._engine = None
        await self._session.aclose()

    def records(self, check: str | None = None, /, **fields: object) -> list[Record]:
        """The log so far, or those of its records that have this name and these values."""
        wanted = _as_logged(fields if check is None else {"check": check, **fields})
        log = self.run_dir / "log.jsonl"
        return [record for record in Reader(log) if _has(record, wanted)] if log.exists() else []

    async def until(self, check: str, /, *, timeout: float = _PATIENCE, **fields: object) -> Record:
        """The first such record, once there is one. `timeout` is in real seconds."""
        __tracebackhide__ = True
        deadline = anyio.current_time() + timeout
        while not (found := self.records(check, **fields)):
            self._raise_crash()
            if anyio.current_time() > deadline:
                raise AssertionError(f"no {check} record came within {timeout:g} s" + _having(fields))
            await anyio.sleep(_POLL)
        return found[0]

    def expect_error(self, check: str, /, **fields: object) -> None:
        """Let such failures pass, and fail the test if there is none."""
        if check not in FAILURES:
            raise ValueError(f"{check!r} is not a failure. Choose from: {', '.join(sorted(FAILURES))}.")
        self._expected.append(_as_logged({"check": check, **fields}))

    def _failures(self) -> list[Record]:
        return [record for record in self.records(plugin="engine") if record["check"] in FAILURES]

    def _unexpected(self) -> str | None:
        found = [r for r in self._failures() if not any(_has(r, wanted) for wanted in self._expected)]
        return _accuse(found) if found else None

    def _unmet(self) -> str | None:
        for wanted in self._expected:
            if not any(_has(record, wanted) for record in self._failures()):
                return f"the test expected a failure{_having(wanted)}, and there was none"
        return None

    def _raise_crash(self) -> None:
        __tracebackhide__ = True
        if self._crashes:
            first = self._crashes[0]
            self._crashes.clear()
            raise first

    def _trace(self) -> str:
        return "".join(map(Trace(io.StringIO()).format, self.records()))


def _has(record: Record, wanted: Mapping[str, object]) -> bool:
    return all(name in record and record[name] == value for name, value in wanted.items())


def _as_logged(fields: Mapping[str, object]) -> Record:
    """So that a path, a tuple or a `Usage` finds the record to which it was given."""
    return dict(json.loads(json.dumps(fields, default=plain)))


def _having(fields: Mapping[str, object]) -> str:
    return f" with {', '.join(f'{name}={value!r}' for name, value in fields.items())}" if fields else ""


def _accuse(failures: list[Record]) -> str:
    first = failures[0]
    fields = {name: first[name] for name in ("source", "hook", "event", "tool") if first.get(name)}
    more = f" ({len(failures) - 1} more failures follow it in the log)" if failures[1:] else ""
    return (
        f"unexpected {first['check']}{_having(fields)}: {first['error']}{more}\n\n"
        f"{first.get('traceback', '')}\n"
        f"If the test means it, call treadle.expect_error({first['check']!r})."
    )
