"""The plugin: it spawns one worker from a timer, as a factory loop would, and logs what comes of it."""

from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

from treadle import Api, Next, SessionStart, SetupError, SpawnDenied, SpawnError, TurnComplete, on
from treadle_probes.probe import Finding, Records, Skip, Trial
from treadle_probes.settings import read_run_folder, read_scale
from treadle_probes.workspace.cases import DEFAULT_TIMEOUT, ESCAPES, RAISED_TIMEOUT, GateCase, TimeoutCase

TRIES = 10
_SET_FROM = {"control": None, "envset-start": "session.start", "envset-timer": "timer"}
_TIMEOUTS = ("BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS")


class WorkspaceProbe:
    """Stands in for a factory loop. PROBE_CASE, PROBE_RUN and PROBE_SCALE steer it."""

    name = "workspace-probe"
    case: TimeoutCase | GateCase

    def __init__(self) -> None:
        self._chosen: str | None = None
        self._agent_id: str | None = None
        self._resumed = False

    def prepare(self, trial: Trial) -> Sequence[object]:
        if (trial.case, trial.backend.name, trial.backend.abilities.calls) == (
            "gate",
            "gemini",
            "cooperative",
        ):
            raise Skip(
                "with its own tools, Gemini CLI refuses the escape itself, before the guard can see it"
            )
        self.choose(trial.case, trial.run, trial.scale)
        trial.env.update(dict.fromkeys(_TIMEOUTS))
        # The gate's case has no use for a short timeout, which its own commands would have to outrun.
        if trial.scale != 1 and isinstance(self.case, TimeoutCase):
            trial.env["BASH_DEFAULT_TIMEOUT_MS"] = self._millis(DEFAULT_TIMEOUT)
        return self.case.plugins()

    def script(self, prompt: str) -> Generator[Any, str, None]:
        return self.case.script()

    def verdict(self, records: Records) -> Iterable[Finding]:
        return self.case.verdict(records)

    def choose(self, case: str, run: Path, scale: float) -> None:
        """Pick the case, and clear what an earlier run of it left in the folder."""
        if case != "gate" and case not in _SET_FROM:
            raise SetupError(f"unknown PROBE_CASE {case!r}. Choose from: {', '.join(_SET_FROM)}, gate.")
        self._chosen, self._run, self._scale = case, run, scale
        self.case = GateCase(scale, run) if case == "gate" else TimeoutCase(scale, _SET_FROM[case])
        (run / "start").mkdir(parents=True, exist_ok=True)
        if isinstance(self.case, GateCase):
            self.case.slot.mkdir(exist_ok=True)
            for name in (*ESCAPES, "slot/done.txt", "start/done.txt"):
                (run / name).unlink(missing_ok=True)

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        await next(e)
        if self._chosen is None:
            run, scale = read_run_folder(api.env.get("PROBE_RUN")), read_scale(api.env.get("PROBE_SCALE"))
            self.choose(api.env.get("PROBE_CASE") or "control", run, scale)
        api.observe("session.start", run=self._run, probe=self._chosen, version=api.session.version)
        if self.case.set_from == "session.start":
            await self._raise_timeouts(api)
        elif self.case.set_from == "timer":
            api.clock.after(1 * self._scale, self._raise_timeouts, api)
        api.clock.after(4 * self._scale, self._spawn, api, 1)

    @on("turn.complete")
    async def answered(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        await next(e)
        if e.agent_id != self._agent_id:
            return
        api.observe("answered", probe=self._chosen, agentId=e.agent_id, answer=e.answer[:1500])
        if self.case.follow_up and not self._resumed:
            self._resumed = True
            sent = await api.session.send(e.agent_id, self.case.follow_up)
            api.observe(
                "resumed",
                agentId=e.agent_id,
                sent=sent.delivered,
                **({"error": sent.deny} if sent.deny else {}),
            )

    async def _raise_timeouts(self, api: Api) -> None:
        for name in _TIMEOUTS:
            api.env.set(name, self._millis(RAISED_TIMEOUT))
        api.observe("env.set", where=self.case.set_from, BASH_DEFAULT_TIMEOUT_MS=api.env.get(_TIMEOUTS[0]))

    async def _spawn(self, api: Api, tries: int) -> None:
        try:
            agent = await api.agent.spawn(
                self.case.prompt(), type=f"{self.name}:worker", cwd=self._run / "start"
            )
        except SpawnDenied as denial:
            api.observe("spawned", probe=self._chosen, tries=tries, agentId=None, deny=str(denial))
        except SpawnError as error:
            api.observe("spawned", probe=self._chosen, tries=tries, agentId=None, error=str(error))
            if tries < TRIES:
                api.clock.after(2 * self._scale, self._spawn, api, tries + 1)
        else:
            self._agent_id = agent.id
            api.observe("spawned", probe=self._chosen, tries=tries, agentId=agent.id, deny=None)

    def _millis(self, seconds: float) -> str:
        return str(max(round(seconds * self._scale * 1000), 1))
