"""The plugin: its options, and what it says of a task that has passed its gate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from treadle import Api, Config, Next, SessionStart, SetupError, TreadleError, Verdict, on
from treadle_plugins import CannotTell, GateResult, TaskMerge, TaskStart, TrialGate
from treadle_plugins.git import Git, shown
from treadle_plugins.git_objects import ObjectReader
from treadle_plugins.protect.change import Change
from treadle_plugins.protect.defaults import default_paths
from treadle_plugins.protect.matching import Selection, exactly, pattern_problem
from treadle_plugins.protect_list import ProtectList

MAX_NAMES = 20
MAX_REPORT = 4000
"""A task's reason keeps only its end, and the gate's words must not push the names out of it."""
_NO_SUCH_PROGRAM = (126, 127)
BUDGET = 120
"""Seconds to read the listing of a very large tree. The gate's time does not count."""


class _FailsAsItIs(Exception):
    """The work is red on the newest target even with its own tests, so an agent can mend it."""


@dataclass
class Protect:
    """Makes a task wait for a person if it changes what judges it."""

    paths: Sequence[str] | None = None
    """By default, what decides the gate or would run unsandboxed at the next start."""
    tests: Sequence[str] = ()
    """A task that touches these must also pass the gate with them as the target has them."""

    events: ClassVar = (ProtectList,)
    _config: Config = field(init=False, repr=False, compare=False)
    _objects: ObjectReader = field(init=False, repr=False, compare=False)
    _has_told: bool = field(default=False, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name in ("paths", "tests"):
            if isinstance(patterns := getattr(self, name) or (), str):
                raise SetupError(f"{name} is a list: try {name} = [{patterns!r}]")
            for pattern in patterns:
                if problem := pattern_problem(pattern):
                    raise SetupError(f"{name} cannot have {pattern!r}: {problem}")

    @on("session.start")
    async def read_config(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        self._config, self._has_told = Config.read(api.session.cwd), False
        self._objects = ObjectReader(Git(api, api.session.cwd))
        await next(e)

    @on(TaskStart, budget=BUDGET)
    async def tell_of_gaps(self, api: Api, e: TaskStart, next: Next[TaskStart, None]) -> None:
        """A list that has fallen behind the project would otherwise fail in silence."""
        if not self._has_told and (self.paths or self.tests):
            self._has_told = True
            files = [entry.path for entry in await self._objects.files("HEAD")]
            if self.tests and not Selection(self.tests).among(files):
                api.session.tell("protect: `tests` matches no committed file.")
            if self.paths:
                usual = Selection(await self._default_patterns(api, files)).among(files)
                if left_out := {*usual} - {*Selection([*self.paths, *self.tests]).among(usual)}:
                    api.session.tell(f"protect: `paths` leaves out {_listed(left_out)}.")
        await next(e)

    @on(TaskMerge, budget=BUDGET)
    async def judge(self, api: Api, e: TaskMerge, next: Next[TaskMerge, Verdict]) -> Verdict:
        try:
            reasons = await self._reasons(api, e)
        except TreadleError as error:
            return CannotTell(deny=f"protect: {error}")
        except _FailsAsItIs as failure:
            return Verdict(deny=f"It passed alone, but fails the gate when merged onto the target. {failure}")
        for reason in reasons:
            e = e.for_review(reason)
        return await next(e)

    async def _reasons(self, api: Api, e: TaskMerge) -> list[str]:
        """Why a person must see the work. Raises `TreadleError` if git or the gate could not tell."""
        if self.paths is not None and not self.paths and not self.tests:
            return []
        change = await Change.of(api, self._objects, e)
        patterns = await self._default_patterns(api, change.files) if self.paths is None else self.paths
        protected = [entry.path for entry in await change.touching(patterns)]
        reasons = [f"It changes protected files: {_listed(protected)}."] if protected else []

        tests = await change.touching(self.tests)
        # A link among the tests may lead to a test, or to the code under test. So both readings are gated.
        direct = await change.touching(self.tests, through_links=False)
        gate = GateResult(result="pass")
        for restored in dict.fromkeys([(*tests,), (*direct,)]):
            if restored and gate.result == "pass":
                gate = await _gate(api, commit := await change.without(restored))
                if gate.result == "fail" and all(entry.status == "A" for entry in restored):
                    gate = await _gate_again(api, change, commit)
        if gate.result == "pass" and (gone := [entry.path for entry in tests if entry.status == "D"]):
            api.session.tell(f"protect: {e.task_id} deletes or moves tests that still pass: {_listed(gone)}.")
        touched = [entry.path for entry in tests]
        api.observe(
            "protect",
            taskId=e.task_id,
            commit=e.commit,
            protected=[*map(shown, protected)],
            tests=[*map(shown, touched)],
            result=gate.result if tests else None,
        )
        if gate.result == "pass":
            return reasons
        outcome = "fails" if gate.result == "fail" else "could not run"
        reason = f"With {_listed(touched)} as on the target, the gate {outcome}. {_shortened(gate.report)}"
        if gate.result != "fail" and not reasons:
            raise TreadleError(reason)
        return [*reasons, reason]

    async def _default_patterns(self, api: Api, files: Sequence[str]) -> list[str]:
        paths = await default_paths(api, self._config)
        # A wildcard, as in `for t in tests/*.sh`, names a set to which honest work adds. So it stands only
        # for the files that are there, and leaves the tests among them to the second gate.
        wild = [f"/{path}" for path in paths if exactly(path) != f"/{path}" and not pattern_problem(path)]
        named = Selection(wild).among(files) if wild else []
        return [*map(exactly, [*paths, *{*named} - {*Selection(self.tests).among(named)}])]


async def _gate(api: Api, commit: str) -> GateResult:
    gate = await api.emit(TrialGate(commit=commit))
    # These commands have just run on the work, so it is the target's tests that miss a program of the work's.
    return replace(gate, result="fail") if gate.exit_code in _NO_SUCH_PROGRAM else gate


async def _gate_again(api: Api, change: Change, without_new_tests: str) -> GateResult:
    """New tests are seldom why a gate fails without them. A flake is likelier, or a clash with the target."""
    gate = await _gate(api, without_new_tests)
    if gate.result == "fail":
        as_it_is = await api.emit(TrialGate(commit=change.new))
        if as_it_is.result == "fail" and (await api.emit(TrialGate(commit=change.old))).result == "pass":
            raise _FailsAsItIs(_shortened(as_it_is.report))
    return gate


def _listed(paths: Iterable[str]) -> str:
    names = sorted(map(shown, paths))
    more = f" and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else ""
    return ", ".join(names[:MAX_NAMES]) + more


def _shortened(report: str) -> str:
    head, _, output = report.partition("\n")
    return f"{head[:MAX_REPORT]}\n{output[-MAX_REPORT:]}".strip()
