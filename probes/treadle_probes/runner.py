"""Runs cases side by side, each in an engine of its own."""

import fcntl
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib.metadata import entry_points
from pathlib import Path
from typing import Literal, cast

import anyio
import orjson

from treadle import Engine, SetupError, TreadleError, load_plugin, plugin_name
from treadle_probes.probe import Finding, Probe, Records, Skip, Trial

_ERRORS = ("hook.error", "timer.error", "plugin.error")


@dataclass(frozen=True, kw_only=True)
class Result:
    case: str
    verdict: Literal["pass", "fail", "skipped"]
    reason: str = ""
    findings: Sequence[Finding] = field(default_factory=list)
    secs: float = 0
    log: str | None = None


def installed_cases() -> list[str]:
    return list(dict.fromkeys(entry.name for entry in entry_points(group="treadle.probes")))


def load_probe(case: str) -> Probe:
    """An installed case, or the one plugin class of a file."""
    if case.endswith(".py"):
        return _load_file(case)
    entries = entry_points(group="treadle.probes")
    if case not in entries.names:
        near = get_close_matches(case, entries.names, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(installed_cases())}."
        raise SetupError(f"unknown probe case {case!r}. {hint}")
    try:
        probe: Probe = entries[case].load()()
    except Exception as error:
        raise SetupError(
            f"the probe {case!r} cannot be loaded from {entries[case].value}: {error!r}"
        ) from error
    return probe


def _load_file(path: str) -> Probe:
    plugin = load_plugin(path)
    if missing := [name for name in ("prepare", "script", "verdict") if not hasattr(plugin, name)]:
        raise SetupError(f"{path} holds a plugin that is no probe: it lacks {', '.join(missing)}")
    return cast(Probe, plugin)


@dataclass
class Runner:
    without: Sequence[str]
    model: str | None
    """For a live run."""
    progress: Callable[[Result], None]
    _seen: set[str] = field(default_factory=set, init=False)

    async def run(self, trials: Sequence[tuple[Probe, Trial]]) -> list[Result]:
        results: dict[str, Result] = {}
        problems: list[TreadleError] = []

        async def one(probe: Probe, trial: Trial) -> None:
            try:
                async with _folder(trial.run):
                    results[trial.case] = await self._judge(probe, trial)
            except Skip as skip:
                results[trial.case] = Result(case=trial.case, verdict="skipped", reason=str(skip))
            except TreadleError as error:
                problems.append(error)
                return group.cancel_scope.cancel()
            except Exception as error:
                crash = Finding("the probe itself ran", False, repr(error))
                results[trial.case] = Result(case=trial.case, verdict="fail", findings=[crash])
            return self.progress(results[trial.case])

        async with anyio.create_task_group() as group:
            for probe, trial in trials:
                group.start_soon(one, probe, trial)
        if problems:
            raise problems[0]
        if unused := [name for name in self.without if name not in self._seen]:
            loaded = ", ".join(sorted(self._seen)) or "none"
            raise SetupError(f"--without {unused[0]} changed nothing. These cases load: {loaded}.")
        return [results[trial.case] for _, trial in trials]

    async def _judge(self, probe: Probe, trial: Trial) -> Result:
        log = trial.run / "log.jsonl"
        earlier, started = log.stat().st_size if log.exists() else 0, time.monotonic()
        plugins = {plugin_name(plugin): plugin for plugin in probe.prepare(trial)}
        self._seen.update(plugins)
        cwd: Path | None = getattr(probe, "cwd", None)
        engine = Engine(
            [*(plugin for name, plugin in plugins.items() if name not in self.without), probe],
            run_dir=trial.run,
            state_dir=cwd and cwd / ".treadle",
            cwd=cwd or trial.run,
            backend=trial.backend,
            model=self.model if trial.live else probe.script,
            env=trial.env,
        )
        limit = 120 + 600 * trial.scale + 600 * trial.live
        async with engine:
            with anyio.move_on_after(limit) as patience:
                await engine.idle()

        with log.open("rb") as file:
            file.seek(earlier)
            records = Records(orjson.loads(line) for line in file if line.strip())
        findings = list(probe.verdict(records)) or [
            Finding("the probe checks something", False, "no findings")
        ]
        if patience.cancelled_caught:
            findings.append(Finding("the session came to rest", False, f"still busy after {limit:g} s"))
        findings += [Finding(f"no {r['check']}", False, r["error"]) for r in records if r["check"] in _ERRORS]
        return Result(
            case=trial.case,
            verdict="pass" if all(finding.held for finding in findings) else "fail",
            findings=findings,
            secs=round(time.monotonic() - started, 2),
            log=str(log),
        )


@asynccontextmanager
async def _folder(path: Path) -> AsyncIterator[None]:
    """Hold a run folder. Another run in it would mix its records and files with ours, so it waits."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise SetupError(f"cannot use the run folder {path}: {error.strerror}") from None
    try:
        while not _lock(fd):
            await anyio.sleep(0.1)
        yield
    finally:
        os.close(fd)


def _lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
